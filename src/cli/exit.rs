//! Exit codes. Those of `doctor` are the numbers of its verdicts.

pub(super) type Exit = u8;
pub(super) const DONE: Exit = 0;
pub(super) const LISTED: Exit = 1;
/// Also for bad usage: a mistyped flag must not look like a critical finding.
pub(super) const FAILED: Exit = 3;
