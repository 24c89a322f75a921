//! A log, read for what went wrong.

use rdmascope_catalog::{FailureClass, Role, Rule, Sign};
use rdmascope_input::{Failure, JobLog, Meaning, Mention, Run};
use rdmascope_model::Job;

use super::{
    bandwidth, causes,
    clues::{self, Clues},
    culprits::{self, Culprit},
    digest::Silence,
    doubts, first_cause, last_resorts, naming,
    order::is_before,
    scheduler, slowness, stall,
};

pub struct FailureSequence {
    pub(super) log: JobLog,
    /// With what other lines add to it.
    pub(super) first: Option<Failure>,
    pub(super) culprits: Vec<Culprit>,
    /// Why a failure of class `not-rdma` does not clear the network.
    pub(super) doubts: Vec<String>,
    /// The scheduler's record.
    pub(super) job: Option<Job>,
}

impl FailureSequence {
    pub fn new(mut log: JobLog) -> Self {
        for run in [&mut log.latest, &mut log.earlier] {
            naming::name_ends(run, &log.host_names);
        }
        let run = log.run();
        let first = first_failure(&log);
        let Some(mut first) = first.map(|first| naming::completed(first, run)) else {
            return Self {
                log,
                first: None,
                culprits: Vec::new(),
                doubts: Vec::new(),
                job: None,
            };
        };
        if is_fault_of_software(&first, run) {
            first.meaning.class = Some(FailureClass::Software);
            if !first.shows(Sign::InLibrary) {
                first.meaning.text = FailureClass::Software.meaning();
            }
        }
        let culprits = culprits::find(run, &first);
        let odd_ranks = culprits
            .iter()
            .filter(|culprit| culprit.rule == Rule::OddRank);
        if let Some(odd) = odd_ranks.filter_map(|culprit| culprit.rank).min() {
            first.peer = Mention {
                rank: Some(odd),
                ..Mention::default()
            };
            first.signs.insert(Sign::OddRank);
        } else if first.is(FailureClass::WatchdogTimeout)
            && Silence::of(run, &first).is_some_and(|ranks| ranks.silent.is_empty())
            && run.ranks.is_some()
        {
            first.signs.insert(Sign::AllRanksWaited);
        }
        let doubts = if first.is(FailureClass::NotRdma) {
            doubts::of(&first, &log)
        } else {
            Vec::new()
        };
        Self {
            log,
            first: Some(first),
            culprits,
            doubts,
            job: None,
        }
    }

    /// For a log that Slurm led to.
    pub fn of_job(log: JobLog, job: Job) -> Self {
        Self {
            job: Some(job),
            ..Self::new(log)
        }
    }

    /// For a log that the user named, which stands alone if it cannot be that job's.
    pub fn beside_job(log: JobLog, mut job: Job) -> Self {
        if !scheduler::can_be_of(&log, &job) {
            return Self::new(log);
        }
        job.are_files_guessed = false;
        Self::of_job(log, job)
    }

    /// Where a job went wrong and no error says how, all that its hosts depend on is searched, as after a timeout.
    pub(super) fn class_to_search(&self) -> Option<FailureClass> {
        let is_unexplained = |job: &Job| !job.has_succeeded() || self.log.files_read == 0;
        match self.class() {
            None | Some(FailureClass::Hang) if self.job.as_ref().is_some_and(is_unexplained) => {
                Some(FailureClass::WatchdogTimeout)
            }
            class => class,
        }
    }

    /// The scheduler's, or else those in the log.
    pub(super) fn hosts(&self) -> Vec<String> {
        match &self.job {
            Some(job) => job.hosts.clone(),
            None => self
                .log
                .run()
                .hosts
                .keys()
                .filter(|name| !name.is_empty())
                .cloned()
                .collect(),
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
