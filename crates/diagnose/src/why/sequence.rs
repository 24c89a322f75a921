//! A log, read for what went wrong.

use std::{mem, sync::Arc};

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Role, Rule, Sign};
use rdmascope_input::{Failure, JobLog, LogFile, Meaning, Mention, Place, Run};
use rdmascope_model::Job;

use super::{
    bandwidth, causes,
    clues::{self, Clues},
    culprit::Culprit,
    culprits,
    digest::Silence,
    doubts, first_cause, gpus, last_resorts, naming,
    order::is_before,
    scheduler, slowness, stall,
    waits::{self, Hang, Waits},
};

pub struct FailureSequence {
    pub(super) log: JobLog,
    /// With what other lines add to it.
    pub(super) first: Option<Failure>,
    pub(super) culprits: Vec<Culprit>,
    /// Why a failure of class `not-rdma` does not clear the network.
    pub(super) doubts: Vec<String>,
    /// What dumps or RAS show, if there are any.
    pub(super) waits: Option<Waits>,
    /// The scheduler's record.
    pub(super) job: Option<Job>,
}

impl FailureSequence {
    /// `job` is the scheduler's record, for a log that it led to.
    pub fn new(mut log: JobLog, job: Option<Job>) -> Self {
        for run in [&mut log.latest, &mut log.earlier] {
            naming::name_ends(run, &log.host_names);
        }
        let run = log.run();
        let mut first = first_failure(&log).map(|first| naming::completed(first, run));
        let has_failed =
            first.as_ref().is_some_and(is_end) || job.as_ref().is_some_and(Job::has_failed);
        let mut waits = waits::of_traces(&log, job.as_ref(), has_failed);
        if let Some(waits) = &waits {
            first = held_against(first, waits);
        }
        let mut awaited = waits
            .as_mut()
            .map_or_else(Vec::new, |waits| mem::take(&mut waits.culprits));
        let mut doubts = Vec::new();
        let mut culprits = Vec::new();
        if let Some(first) = &mut first {
            if is_fault_of_software(first, run) {
                first.meaning.class = Some(FailureClass::Software);
                if !first.shows(Sign::InLibrary) {
                    first.meaning.text = FailureClass::Software.meaning();
                }
            }
            culprits = culprits::named(run, first);
            // The others wait for a rank with an error of its own too, which says more.
            if !culprits.is_empty() || is_end(first) && !is_symptom(first) {
                awaited.clear();
            }
            let hang = waits.as_ref().and_then(|waits| waits.hang.as_ref());
            let is_stalled = hang.is_some_and(|hang| hang.is_stalled);
            if culprits.is_empty() && awaited.is_empty() && !is_stalled {
                culprits = culprits::inferred(run, first);
            }
            add_signs_of_ranks(first, run, culprits.iter().chain(&awaited), is_stalled);
            if first.is(FailureClass::NotRdma) {
                doubts = doubts::of(first, &log);
            }
        }
        culprits.extend(awaited);
        Self {
            log,
            first,
            culprits,
            doubts,
            waits,
            job,
        }
    }

    /// For a log that the user named, which stands alone if it cannot be that job's.
    pub fn beside_job(log: JobLog, mut job: Job) -> Self {
        if !scheduler::can_be_of(&log, &job) {
            return Self::new(log, None);
        }
        job.are_files_guessed = false;
        Self::new(log, Some(job))
    }

    /// Where a job went wrong and no error says how, all that its hosts depend on is searched, as after a timeout.
    pub(super) fn class_to_search(&self) -> Option<FailureClass> {
        let is_unexplained = |job: &Job| !job.has_succeeded() || self.log.files_read == 0;
        match self.class() {
            None | Some(FailureClass::Hang) if self.job.as_ref().is_some_and(is_unexplained) => {
                Some(FailureClass::WatchdogTimeout)
            }
            Some(FailureClass::Hang) if self.hang().is_some_and(|hang| hang.is_stalled) => {
                Some(FailureClass::WatchdogTimeout)
            }
            // A GPU's error in a job that Slurm knows is worth a look at its hosts' Xids.
            Some(FailureClass::NotRdma)
                if self.job.is_some() && self.first.as_ref().is_some_and(gpus::may_be_of_gpu) =>
            {
                Some(FailureClass::GpuLink)
            }
            class => class,
        }
    }

    pub(super) fn hang(&self) -> Option<&Hang> {
        self.waits.as_ref()?.hang.as_ref()
    }

    /// The scheduler's, or else those in the log.
    pub(super) fn hosts(&self) -> Vec<String> {
        match &self.job {
            Some(job) => job.hosts.clone(),
            None => {
                let named = self.waits.iter().flat_map(|waits| &waits.hosts);
                let hosts = self.log.run().hosts.keys().chain(named);
                hosts
                    .filter(|name| !name.is_empty())
                    .unique()
                    .cloned()
                    .collect()
            }
        }
    }

    pub(super) fn class(&self) -> Option<FailureClass> {
        self.first.as_ref()?.class()
    }

    /// The failures to hold against the captures: the first, others of its class, and those that
    /// can have led to it.
    pub(super) fn followed(&self) -> Vec<&Failure> {
        let Some(first) = &self.first else {
            return Vec::new();
        };
        let mut followed = vec![first];
        let Some(class) = first
            .class()
            .filter(|class| *class != FailureClass::NotRdma)
        else {
            return followed;
        };
        for other in &self.log.run().failures {
            let Some(own) = other.class() else { continue };
            let is_alike = own == class && other.role() == first.role();
            let may_be_cause = match other.role() {
                Role::Failure => own != FailureClass::NotRdma && own.leads_to(class),
                Role::Warning => own.leads_to(class) && other.proves().is_some(),
                _ => false,
            };
            let is_wanted = is_alike || may_be_cause || other.proves() == Some(Rule::DeadPeer);
            if is_wanted && !other.is_outlived && !is_same_line(other, first) {
                followed.push(other);
            }
        }
        followed
    }

    /// The earliest error that was passed over, though it can lead to a failure like the first.
    pub(super) fn rival(&self) -> Option<&Failure> {
        let first = self.first.as_ref()?;
        let class = first.class()?;
        let failures = self.log.run().failures.iter();
        failures.filter(|other| !other.is_outlived).find(|other| {
            let is_error = other.role() == Role::Failure || first_cause::is_known_warning(other);
            // One process prints its own errors in order.
            let is_its_next = other.process == first.process && is_before(first, other);
            is_error
                && !is_its_next
                && !other.peer.is_same_end(&first.local)
                && !first_cause::is_often_harmless(other)
                && other.class().is_some_and(|own| own.leads_to(class))
        })
    }
}

/// What ended the job, or else what made it slow, or else where it stopped.
fn first_failure(log: &JobLog) -> Option<Failure> {
    let run = log.run();
    if let Some(first) = first_cause::of_end(run).or_else(|| last_resorts::before_exit(run)) {
        return Some(first);
    }
    let slowness = || Some(slowness::find(log).into_iter().next()?.line);
    last_resorts::last_warning(run)
        .or_else(slowness)
        .or_else(|| last_resorts::unusable_adapter(run))
        .or_else(|| last_resorts::outlived(run))
        .or_else(|| slow_benchmark(run))
        .or_else(|| hang(run))
        .or_else(|| last_resorts::any_error(run))
}

/// Whether it is an error that the job did not get past.
fn is_end(failure: &Failure) -> bool {
    !failure.is_outlived && !matches!(failure.role(), Role::Warning | Role::Slowness)
}

/// Whether it only says that ranks waited or ended, and not why.
fn is_symptom(failure: &Failure) -> bool {
    matches!(failure.role(), Role::Consequence | Role::Echo)
        || failure.is(FailureClass::WatchdogTimeout)
        || failure.shows(Sign::RanksDisagree)
        || failure.class().is_none()
}

/// A hang that dumps or RAS show goes before a warning, an error of no known kind, and the log's own guess at a hang.
fn held_against(first: Option<Failure>, waits: &Waits) -> Option<Failure> {
    let Some(hang) = &waits.hang else {
        let is_refuted = waits.is_sound || !waits.culprits.is_empty();
        return first.filter(|first| !(first.is(FailureClass::Hang) && is_refuted));
    };
    let says_more = |first: &Failure| {
        let is_proof =
            first.role() == Role::Warning && first.proves().is_some() && !first.is_outlived;
        is_end(first) && first.class().is_some() && !first.shows(Sign::Stopped) || is_proof
    };
    if first.as_ref().is_some_and(says_more) {
        return first;
    }
    let file = Arc::new(LogFile {
        name: hang.file.clone(),
        changed: None,
        rank: None,
    });
    let mut line = Failure::of_line(Meaning::unexplained(), Place { file, line: 0 });
    line.quote.line.clone_from(&hang.summary);
    line.time = hang.time.map(Into::into);
    line.signs.insert(Sign::AfterWork);
    let mut line = as_class(line, FailureClass::Hang);
    line.meaning.text = "Ranks wait in calls that do not finish.";
    Some(line)
}

fn add_signs_of_ranks<'a>(
    first: &mut Failure,
    run: &Run,
    culprits: impl Iterator<Item = &'a Culprit>,
    is_stalled: bool,
) {
    let odd = culprits.filter(|culprit| matches!(culprit.rule, Rule::OddRank | Rule::WaitedFor));
    let have_all_timed_out = || {
        first.is(FailureClass::WatchdogTimeout)
            && Silence::of(run, first).is_some_and(|ranks| ranks.silent.is_empty())
            && run.ranks.is_some()
    };
    if let Some(odd) = odd.min_by_key(|culprit| &culprit.ranks) {
        first.peer = Mention {
            rank: odd.ranks.first().copied(),
            host: odd.host.clone().filter(|_| odd.ranks.is_empty()),
            ..Mention::default()
        };
        first.signs.insert(Sign::OddRank);
    } else if is_stalled || have_all_timed_out() {
        first.signs.insert(Sign::AllRanksWaited);
    }
}

fn as_class(line: Failure, class: FailureClass) -> Failure {
    let meaning = Meaning {
        role: Role::Slowness,
        class: Some(class),
        text: class.meaning(),
        ..Meaning::unexplained()
    };
    Failure { meaning, ..line }
}

fn slow_benchmark(run: &Run) -> Option<Failure> {
    bandwidth::judge(run).filter(|judged| judged.is_slow)?;
    let line = run
        .benchmark
        .average
        .as_ref()
        .unwrap_or(&run.benchmark.best.as_ref()?.line);
    Some(as_class((**line).clone(), FailureClass::Slow))
}

fn hang(run: &Run) -> Option<Failure> {
    let last = stall::last_before_hang(run)?;
    let mut line = Failure::of_line(Meaning::unexplained(), last.place.clone());
    (line.quote, line.time) = (last.quote(), last.time());
    line.signs.insert(if run.has_worked {
        Sign::AfterWork
    } else {
        Sign::FirstTransfer
    });
    Some(as_class(line, FailureClass::Hang))
}

/// An error that says little is the software's if versions differ, or if it is a known defect of one.
/// So is a crash inside a communication library.
fn is_fault_of_software(first: &Failure, run: &Run) -> bool {
    if first.shows(Sign::InLibrary) {
        return true;
    }
    let says_little = first.meaning.is_vague() || first.shows(Sign::Crashed);
    let is_misunderstanding = first.shows(Sign::RanksDisagree)
        || first.is(FailureClass::ConnectFailed)
            && first.meaning.message.is_none()
            && !first.shows(Sign::NoRoute);
    if !clues::differing_versions(run).is_empty() {
        return is_misunderstanding || says_little && first.is_of_network();
    }
    says_little && {
        let ranked = causes::ranked(&Clues::of_log(first, run, None), first.class());
        ranked
            .first()
            .is_some_and(|best| best.cause.version.is_some())
    }
}

fn is_same_line(one: &Failure, other: &Failure) -> bool {
    one.place == other.place
        && one.class() == other.class()
        && one.local.may_be_same_host(&other.local)
}
