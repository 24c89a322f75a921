//! What to do next, where there is neither a likely suspect nor an all-clear.

use std::time::Duration;

use rdmascope_catalog::{FailureClass, Sign};
use rdmascope_model::Cluster;

use super::sequence::FailureSequence;

const ONLY_THE_LOG: &str = "only the log was read. To confirm a cause, run this on one of the job's \
    hosts, or give their captures with --from";
const NO_READINGS: &str =
    "there are no readings of the job's hosts; give their captures with --from";
const NEXT_TIME: &str = "if there are captures from before the failure, give them with --since. \
    rdmascope-capture.timer and rdmascope-baseline.timer keep such captures for next time";
const SAY_MORE: &str = "give the output of all ranks, with standard error";
const MAY_HANG: &str = "a job that hangs ends its log in the same way. If it is still running, take the stack \
    of every rank with py-spy or gdb";
const WHILE_IT_HANGS: &str = "while it hangs, run `rdmascope why --ras` and `rdmascope doctor` on its hosts, and \
    take the stack of every rank with py-spy or gdb. A log that was only cut short looks the same";

pub(super) fn of(sequence: &FailureSequence, cluster: &Cluster) -> Option<&'static str> {
    let has_readings = !cluster.hosts.is_empty() || !cluster.fabrics.is_empty();
    let has_captures = cluster
        .window()
        .is_some_and(|window| window >= Duration::from_secs(60));
    let run = sequence.log.run();
    match sequence.class() {
        None | Some(FailureClass::Hang) if sequence.waits.is_some() => {
            let is_stalled = sequence.hang().is_some_and(|hang| hang.is_stalled);
            (is_stalled && !has_readings).then_some(NO_READINGS)
        }
        None if sequence.job.is_some() && sequence.class_to_search().is_some() && !has_readings => {
            Some(NO_READINGS)
        }
        None if sequence.job.as_ref().is_some_and(|job| job.end.is_some()) => None,
        None if run.benchmark.is_finished || run.signs.contains(&Sign::Finished) => None,
        None if sequence
            .first
            .as_ref()
            .is_some_and(|first| !first.is_outlived) =>
        {
            None
        }
        None if run.has_worked => Some(MAY_HANG),
        None => Some(SAY_MORE),
        Some(FailureClass::Hang) => Some(WHILE_IT_HANGS),
        Some(FailureClass::Software) => None,
        Some(FailureClass::NotRdma | FailureClass::WatchdogTimeout | FailureClass::PeerExited) => {
            None
        }
        Some(_) if !has_readings => Some(ONLY_THE_LOG),
        Some(FailureClass::RetryExceeded) if !has_captures => Some(NEXT_TIME),
        Some(_) => None,
    }
}
