//! The processes that print into a log, and what ties each to its host and rank.

use std::{collections::BTreeMap, net::IpAddr};

use foldhash::HashMap;

use super::{Place, Quote, cleaning::CleanText, fields::address, prefix::Printer};

pub(super) const MAX_PROCESSES: usize = 1 << 17;

/// A process as one kind of prefix names it. The same process may print with several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub host: Option<String>,
    pub address: Option<IpAddr>,
    pub rank: Option<u32>,
    /// The number that `srun --label` gives.
    pub task: Option<u32>,
    pub pid: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Process {
    pub identity: Identity,
    pub last_line: Option<LastLine>,
}

#[derive(Clone, Debug)]
pub(crate) struct LastLine {
    pub place: Place,
    /// The same for lines that differ only in numbers and names.
    pub shape: u64,
    pub(super) raw: Vec<u8>,
}

impl LastLine {
    pub fn quote(&self) -> Quote {
        CleanText::of(&self.raw).quote(0)
    }
}

impl Identity {
    pub(super) fn of(printer: &Printer) -> Self {
        Self {
            host: Some(String::from_utf8_lossy(printer.host).into_owned())
                .filter(|host| !host.is_empty()),
            address: str::from_utf8(printer.address).ok().and_then(address),
            rank: printer.rank,
            task: printer.task,
            pid: printer.pid,
        }
    }
}

/// What lines that name two things at once have tied together.
#[derive(Debug, Default)]
pub(crate) struct Ties {
    pub rank_hosts: BTreeMap<u32, String>,
    task_hosts: HashMap<u32, String>,
    /// The processes with each pid, which may stand on several hosts.
    by_pid: HashMap<u32, Vec<Identity>>,
    /// Some task runs several ranks, so a task's number is no rank.
    has_ranks_in_tasks: bool,
    /// How many ties were learnt, which is limited.
    count: usize,
}

impl Ties {
    pub(super) fn learn(&mut self, identity: &Identity) {
        if self.count >= 4 * MAX_PROCESSES {
            return;
        }
        self.count += 1;
        let Identity {
            host,
            rank,
            task,
            pid,
            ..
        } = identity;
        self.has_ranks_in_tasks |= rank.zip(*task).is_some_and(|(rank, task)| rank != task);
        if let Some(host) = host {
            if let Some(rank) = rank {
                self.rank_hosts.entry(*rank).or_insert_with(|| host.clone());
            }
            if let Some(task) = task {
                self.task_hosts.entry(*task).or_insert_with(|| host.clone());
            }
        }
        // mpirun says PID 0 where it knows none.
        if let Some(pid) = pid.filter(|pid| *pid > 0 && rank.is_some()) {
            self.by_pid.entry(pid).or_default().push(identity.clone());
        }
    }

    /// Fills in the host and the rank, where other lines give them.
    pub fn complete(&self, identity: &mut Identity) {
        let of_task = identity.task.and_then(|task| self.task_hosts.get(&task));
        identity.host = identity.host.take().or(of_task.cloned());
        if identity.rank.is_none() {
            let known = identity.pid.and_then(|pid| self.by_pid.get(&pid));
            let may_be_it = |other: &&Identity| {
                identity.host.is_none() || other.host.is_none() || identity.host == other.host
            };
            let mut ranks = known
                .into_iter()
                .flatten()
                .filter(may_be_it)
                .map(|other| other.rank);
            let first = ranks.next().flatten();
            identity.rank = first.filter(|_| ranks.all(|rank| rank == first));
        }
        if !self.has_ranks_in_tasks {
            identity.rank = identity.rank.or(identity.task);
        }
        let of_rank = identity.rank.and_then(|rank| self.rank_hosts.get(&rank));
        identity.host = identity.host.take().or(of_rank.cloned());
    }

    /// A larger communicator has begun, whose numbers are the job's own.
    pub(super) fn forget_ranks(&mut self) {
        self.rank_hosts.clear();
        self.by_pid.clear();
    }

    /// A launcher such as torchrun starts several ranks in each of srun's tasks.
    pub(super) fn note_ranks_in_tasks(&mut self) {
        self.has_ranks_in_tasks = true;
    }

    pub(super) fn absorb(&mut self, other: Self) {
        if self.count >= 4 * MAX_PROCESSES {
            return;
        }
        self.count += other.count;
        self.rank_hosts.extend(other.rank_hosts);
        self.task_hosts.extend(other.task_hosts);
        for (pid, identities) in other.by_pid {
            self.by_pid.entry(pid).or_default().extend(identities);
        }
        self.has_ranks_in_tasks |= other.has_ranks_in_tasks;
    }
}
