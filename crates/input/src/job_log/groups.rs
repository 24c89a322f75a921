//! The errors of one run in one file, grouped so that a flood costs no more memory than one line.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use rdmascope_catalog::{FailureClass, Role, Rule};

use super::{Failure, Mention, reading::Reading};

/// Twice as many are kept if the later ones say what went wrong.
const MAX_GROUPS: usize = 2048;
/// Of errors that differ in their two ends, beyond the first of each group.
const MAX_FAILURES: usize = 8192;
/// A job that shows so many signs of life after an error has outlived it.
pub(super) const SIGNS_OF_LIFE: u64 = 3;

/// How often the errors of one group were printed, and by whom.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub count: u64,
    /// Places among the run's processes.
    pub processes: FixedBitSet,
}

/// How many lines of work and of start-up had been printed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Life {
    pub work: u64,
    pub start_up: u64,
}

/// When an error was printed, and by whom.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub line: u64,
    pub process: usize,
    pub life: Life,
}

pub(super) struct Kept {
    pub failure: Failure,
    pub moment: Moment,
}

/// A repeat that came after signs of life. It is read only if it is the last such.
pub(super) struct Deferred {
    pub text: Vec<u8>,
    pub reading: Arc<Reading>,
    pub moment: Moment,
}

#[derive(Default)]
pub(super) struct Group {
    pub tally: Tally,
    pub reads: usize,
    /// The run's life at the last repeat.
    pub last_life: Life,
    pub deferred: Option<Deferred>,
    pub kept: Vec<Kept>,
    by_ends: HashMap<[Mention; 2], usize>,
}

#[derive(Default)]
pub(super) struct Groups {
    pub all: HashMap<u64, Group>,
    failures: usize,
    /// The work that had been done when room was last made.
    work_when_swept: u64,
    /// Lines of errors that were counted in no group.
    pub left_out: u64,
    /// A failure of the network was not read, and may name other ends than those that were.
    pub is_cut: bool,
}

impl Groups {
    /// `None` if there is no room. Errors that the job has outlived make room for new ones.
    pub fn of(&mut self, reading: &Reading, work: u64) -> Option<&mut Group> {
        if self.all.len() >= MAX_GROUPS && !self.all.contains_key(&reading.group) {
            self.sweep(work);
            let meaning = reading.meaning.as_ref()?;
            let limit = match meaning.role {
                Role::Failure | Role::Application => 2 * MAX_GROUPS,
                _ if meaning.class.is_some() => MAX_GROUPS * 3 / 2,
                _ => MAX_GROUPS,
            };
            if self.all.len() >= limit {
                self.left_out += 1;
                return None;
            }
        }
        Some(self.all.entry(reading.group).or_default())
    }

    fn sweep(&mut self, work: u64) {
        if work < self.work_when_swept + SIGNS_OF_LIFE {
            return;
        }
        self.work_when_swept = work;
        self.all.retain(|_, group| {
            let is_over = group.last_life.work + SIGNS_OF_LIFE <= work
                && group.kept.iter().all(|kept| can_be_outlived(&kept.failure));
            if is_over {
                self.left_out += group.tally.count;
                self.failures -= group.kept.len();
            }
            !is_over
        });
    }

    /// `is_news` says whether a failure takes the place of an earlier one with the same ends.
    pub fn keep(&mut self, new: Kept, is_news: impl Fn(&Kept) -> bool) {
        let Some(group) = self.all.get_mut(&new.failure.group) else {
            return;
        };
        let mut local = new.failure.local.clone();
        // The ranks of one host share its faults.
        if local.host.is_some() {
            local.rank = None;
        }
        let ends = [local, new.failure.peer.clone()];
        match group.by_ends.get(&ends) {
            Some(&known) if is_news(&group.kept[known]) => group.kept[known] = new,
            Some(_) => {}
            None if self.failures >= MAX_FAILURES && !group.kept.is_empty() => {
                self.is_cut |= new.failure.role() == Role::Failure;
            }
            None => {
                self.failures += 1;
                group.by_ends.insert(ends, group.kept.len());
                group.kept.push(new);
            }
        }
    }
}

/// Lines of work below a failed transfer prove nothing, since buffered output is written at exit.
pub(super) fn can_be_outlived(failure: &Failure) -> bool {
    use FailureClass::{
        ConnectFailed, MemoryRegistration, NoDevice, NotRdma, ResourceExhausted, Software,
    };
    match failure.role() {
        _ if failure.is_uncaught => false,
        Role::Failure => matches!(
            failure.class(),
            Some(
                NotRdma
                    | FailureClass::GpuLink
                    | Software
                    | NoDevice
                    | ConnectFailed
                    | MemoryRegistration
                    | ResourceExhausted
            )
        ),
        Role::Slowness => false,
        // A port that went down stays down until a line says otherwise.
        Role::Warning if failure.proves() == Some(Rule::PortDown) => failure.has_recovered,
        _ => true,
    }
}
