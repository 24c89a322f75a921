//! The rank that a hung or slow job waits for.

mod dumps;
mod meetings;
mod ras;
mod recording;
mod standing;
mod stragglers;
mod watchdog;
mod wording;

use jiff::Timestamp;
use rdmascope_input::{JobLog, Run};
use rdmascope_model::Job;
use rdmascope_types::hostlist::is_same_host;

pub(super) use self::{meetings::FEWEST_WAITING, watchdog::is_of_whole_job};
use self::{
    meetings::{Ends, Fault, Meeting, Member},
    recording::Recording,
};
use super::{answer::Wait, culprit::Culprit};

/// What dumps or RAS say of a job.
#[derive(Default)]
pub(super) struct Waits {
    pub hang: Option<Hang>,
    /// Those that the others wait for, or else the slow ones.
    pub culprits: Vec<Culprit>,
    pub rows: Vec<Wait>,
    /// What to say if there is neither a hang nor a culprit.
    pub all_clear: String,
    /// Every rank was seen, and none waits.
    pub is_sound: bool,
    pub notes: Vec<String>,
    pub hosts: Vec<String>,
}

pub(super) struct Hang {
    /// One of the files that show it.
    pub file: String,
    pub time: Option<Timestamp>,
    pub summary: String,
    /// Some collective lacks no rank and still does not finish, so its data is lost on the way.
    pub is_stalled: bool,
}

/// What one source shows, before the waits are followed.
#[derive(Default)]
pub(super) struct Reading {
    members: Vec<Member>,
    meetings: Vec<Meeting>,
    file: String,
    time: Option<Timestamp>,
    /// The source can prove what it shows.
    is_certain: bool,
    /// A member that says nothing is to blame, and was not just left out.
    blames_silence: bool,
    /// Its collectives run on the CPU, as Gloo's do.
    is_on_cpu: bool,
    /// The summary of a hang whose members it does not name.
    nameless_hang: Option<String>,
    all_clear: String,
    is_sound: bool,
    notes: Vec<String>,
}

impl Reading {
    fn follow(&self, has_timed_out: bool) -> Ends {
        let mut ends = meetings::follow(&self.members, &self.meetings, has_timed_out);
        ends.blamed
            .retain(|_, blame| blame.fault != Fault::Silent || self.blames_silence);
        let count = ends.blamed.len();
        for blame in ends.blamed.values_mut() {
            // Beside another fault, a file that is missing may only have been lost.
            let may_be_lost = blame.fault == Fault::Silent && count > 1;
            blame.is_sure &= self.is_certain && !may_be_lost;
        }
        ends
    }
}

/// `has_failed` says that the log or the scheduler shows a bad end. `None` without dumps or answers of RAS.
pub(super) fn of_traces(log: &JobLog, job: Option<&Job>, has_failed: bool) -> Option<Waits> {
    let of_dumps = (!log.traces.dumps.is_empty()).then(|| of_dumps(log, job, has_failed));
    let of_ras =
        ras::read(log).map(|reading| wording::waits(&reading, &reading.follow(true), log.run()));
    match (of_dumps, of_ras) {
        // Dumps say more, but RAS also knows the ranks that wrote none.
        (Some(dumps), Some(ras)) if dumps.culprits.is_empty() && !ras.culprits.is_empty() => {
            Some(ras)
        }
        (dumps, ras) => dumps.or(ras),
    }
}

fn of_dumps(log: &JobLog, job: Option<&Job>, has_failed: bool) -> Waits {
    let recording = Recording::of(log, job);
    let mut reading = dumps::read(log, &recording, has_failed);
    let placing = Placing::new(log.run(), job, reading.members.len());
    for member in &mut reading.members {
        member.host = member.rank.and_then(|rank| placing.host_of(rank));
    }
    let mut waits = wording::waits(&reading, &reading.follow(has_failed), log.run());
    if waits.hang.is_none() {
        let lateness = stragglers::find(&recording, |rank| placing.host_of(rank));
        wording::add_lateness(&mut waits, &lateness, |rank| placing.host_of(rank));
    }
    let is_guessed = |rank: &u32| log.run().rank_host(*rank).is_none();
    if waits
        .culprits
        .iter()
        .flat_map(|culprit| &culprit.ranks)
        .any(is_guessed)
    {
        waits.notes.push(placing.note().into());
    }
    waits
}

/// From the watchdog's lines, which do not show the ranks that printed none.
pub(super) fn of_watchdog(run: &Run) -> Vec<Culprit> {
    let (mut members, meetings) = watchdog::read(run);
    for member in &mut members {
        member.host = member.rank.and_then(|rank| run.rank_host(rank).cloned());
    }
    let reading = Reading {
        members,
        meetings,
        ..Reading::default()
    };
    wording::culprits(&reading, &reading.follow(true), run)
}

/// Ties ranks to hosts.
struct Placing<'a> {
    run: &'a Run,
    /// Slurm's hosts, if the ranks seem to fill them in that order.
    hosts: &'a [String],
    ranks_per_host: usize,
}

impl<'a> Placing<'a> {
    fn new(run: &'a Run, job: Option<&'a Job>, ranks: usize) -> Self {
        let hosts = job.map_or(&[][..], |job| &job.hosts);
        let ranks_per_host = ranks.checked_div(hosts.len()).unwrap_or(0).max(1);
        let fits = |(rank, host): (&u32, &String)| {
            hosts
                .get(*rank as usize / ranks_per_host)
                .is_some_and(|own| is_same_host(own, host))
        };
        let is_in_blocks =
            hosts.len() * ranks_per_host == ranks && run.ties.rank_hosts.iter().all(fits);
        Self {
            run,
            hosts: if is_in_blocks { hosts } else { &[] },
            ranks_per_host,
        }
    }

    fn host_of(&self, rank: u32) -> Option<String> {
        let by_order = self.hosts.get(rank as usize / self.ranks_per_host);
        self.run.rank_host(rank).or(by_order).cloned()
    }

    fn note(&self) -> &'static str {
        if self.hosts.is_empty() {
            "a dump names no host; to learn it, give the job's log too, or its number with --job"
        } else {
            "the log does not name this rank's host, so the ranks were taken to fill Slurm's hosts in order"
        }
    }
}
