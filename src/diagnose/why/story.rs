//! Which of a log's messages is the first failure that is no mere consequence.

use itertools::Itertools;
use jiff::SignedDuration;

use super::{slowness, watchdog};
use crate::{
    catalog::{FailureClass, Rule, Sign, messages::Role},
    input::{Failure, JobLog, LogTime, Mention},
};

/// A warning that stands this far before a failure did not cause it.
const LONG_BEFORE: SignedDuration = SignedDuration::from_mins(10);
/// A peer of a rank that has crashed runs out of retries within this time.
const LONGEST_RETRIES: SignedDuration = SignedDuration::from_mins(5);
/// The same for an exception in a log without times. Tracebacks of several ranks fit in between.
const MANY_LINES_BEFORE: u64 = 500;

/// A log, read for what went wrong.
pub(crate) struct Story {
    pub(super) log: JobLog,
    /// With what other lines add to it.
    pub(super) first: Option<Failure>,
    /// Why a failure of class `not-rdma` does not clear the network.
    pub(super) doubts: Vec<String>,
}

impl Story {
    pub fn new(mut log: JobLog) -> Self {
        name_hosts(&mut log);
        let first = first_failure(&log).map(|first| completed(first, &log));
        let doubts = match &first {
            Some(first) if first.is(FailureClass::NotRdma) => doubts(first, &log),
            _ => Vec::new(),
        };
        Self { log, first, doubts }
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
        let class = self.class()?;
        let failures = self.log.run().failures.iter();
        failures.filter(|other| !other.is_outlived).find(|other| {
            let is_error = matches!(other.role(), Role::Failure | Role::Warning);
            is_error && other.class().is_some_and(|own| own.leads_to(class))
        })
    }
}

fn is_same_line(one: &Failure, other: &Failure) -> bool {
    one.place == other.place
        && one.class() == other.class()
        && one.local.may_be_same_host(&other.local)
}

/// Gives each end the host that the log ties to its address or rank, and the adapter of a host
/// that uses only one.
fn name_hosts(log: &mut JobLog) {
    for run in [&mut log.latest, &mut log.earlier] {
        for failure in &mut run.failures {
            for end in [&mut failure.local, &mut failure.peer] {
                let by_address = [end.gid, end.address]
                    .into_iter()
                    .flatten()
                    .find_map(|address| log.host_names.get(&address));
                let by_rank = end.rank.and_then(|rank| run.rank_hosts.get(&rank));
                end.host = end.host.take().or(by_address.or(by_rank).cloned());
            }
            let is_of_adapter =
                failure.message.library != "pytorch" && !failure.is(FailureClass::NotRdma);
            let facts = failure
                .local
                .host
                .as_ref()
                .and_then(|host| run.hosts.get(host));
            if is_of_adapter
                && let Some(facts) = facts
                && let Ok(only) = facts.adapters.keys().exactly_one()
            {
                failure.local.adapter.get_or_insert_with(|| only.clone());
            }
        }
    }
}

fn first_failure(log: &JobLog) -> Option<Failure> {
    let all = &log.run().failures;
    let with_role = |role| {
        all.iter()
            .filter(move |failure| failure.role() == role && !failure.is_outlived)
    };
    let is_primary = |failure: &&Failure| match failure.role() {
        Role::Failure if !failure.is(FailureClass::NotRdma) => true,
        Role::Failure => !was_recovered_from(failure, all),
        Role::Application => !was_recovered_from(failure, all) && !is_passed_on(failure, all),
        _ => false,
    };
    let primary = earliest(
        all.iter()
            .filter(|failure| !failure.is_outlived)
            .filter(is_primary),
    );
    let end = primary.or_else(|| earliest(with_role(Role::Consequence)));
    let warning = earliest(
        with_role(Role::Warning).filter(|warning| end.is_none_or(|end| explains(warning, end))),
    );
    let unexplained =
        || earliest(with_role(Role::Unexplained).filter(|failure| failure.class().is_some()));
    if let Some(failure) = warning.or(end).or_else(unexplained) {
        return Some(failure.clone());
    }
    if let Some(slow) = slowness::find(log).into_iter().next() {
        return Some(slow.line);
    }
    let mut outlived = all.iter().filter(|failure| {
        failure.is_outlived && !matches!(failure.role(), Role::Slowness | Role::Unexplained)
    });
    earliest(with_role(Role::Unexplained))
        .or_else(|| outlived.next_back())
        .cloned()
}

/// Whether `one` is known to have come before `other`.
fn is_before(one: &Failure, other: &Failure) -> bool {
    if one.place.file == other.place.file {
        return one.place.line <= other.place.line;
    }
    LogTime::between(one.time, other.time).is_some_and(|time| !time.is_negative())
}

fn is_before_by(one: &Failure, other: &Failure, time: SignedDuration) -> bool {
    LogTime::between(one.time, other.time).is_some_and(|between| between > time)
}

/// The first in time. Between files without times, the one that cannot follow from the others.
fn earliest<'a>(failures: impl Iterator<Item = &'a Failure>) -> Option<&'a Failure> {
    failures.reduce(|best, other| {
        if goes_before(other, best) {
            other
        } else {
            best
        }
    })
}

/// `later` stands behind `best` in the run's list.
fn goes_before(later: &Failure, best: &Failure) -> bool {
    let is_same_file = later.place.file == best.place.file;
    // Two libraries may write their times in different zones.
    let has_same_clock = !is_same_file || later.message.library == best.message.library;
    if let Some(time) = LogTime::between(best.time, later.time)
        && has_same_clock
        && !time.is_zero()
    {
        return time.is_negative();
    }
    match (later.class(), best.class()) {
        (Some(own), Some(other)) if !is_same_file => {
            own.leads_to(other)
                || best.role() == Role::Application && !other.leads_to(own) && own != other
        }
        _ => false,
    }
}

/// Whether the job went on after an error of the GPU or the application, to fail in another way.
fn was_recovered_from(error: &Failure, all: &[Failure]) -> bool {
    let is_exception = error.role() == Role::Application;
    all.iter().any(|other| {
        if other.is_outlived || other.is(FailureClass::NotRdma) || is_before(other, error) {
            return false;
        }
        match other.role() {
            Role::Failure => {
                let is_far_below = error.place.file == other.place.file
                    && error.place.line + MANY_LINES_BEFORE < other.place.line;
                let can_follow = other
                    .class()
                    .is_some_and(|class| FailureClass::NotRdma.leads_to(class));
                is_before_by(error, other, LONGEST_RETRIES)
                    || is_exception && (is_far_below || !can_follow)
            }
            // A crash closes sockets at once. Anything else may come of a job that ran on.
            Role::Consequence if other.is(FailureClass::PeerExited) => false,
            Role::Consequence => is_exception && !is_fatal(error),
            Role::Unexplained => error.message.is_general() && !is_fatal(error),
            _ => false,
        }
    })
}

/// Whether an error that is not the network's is known to have ended its process.
fn is_fatal(error: &Failure) -> bool {
    // PyTorch puts the rank before an exception only if nothing caught it.
    error.role() == Role::Failure || error.has_ended_job || error.local.rank.is_some()
}

/// Whether an exception may only pass on an error that stands above it.
fn is_passed_on(exception: &Failure, all: &[Failure]) -> bool {
    let is_other_process = |other: &Failure| {
        let is_other_rank = exception
            .local
            .rank
            .zip(other.local.rank)
            .is_some_and(|(one, other)| one != other);
        is_other_rank || !exception.local.may_be_same_host(&other.local)
    };
    all.iter().any(|other| {
        let may_be_its_source = match other.role() {
            Role::Unexplained => true,
            // Output from different processes can be out of order, and a crash does close sockets.
            Role::Consequence => {
                other.is(FailureClass::WatchdogTimeout) || !is_other_process(other)
            }
            _ => false,
        };
        may_be_its_source && !other.is_outlived && is_before(other, exception)
    })
}

/// Whether a warning is the reason for the failure that ended the job.
fn explains(warning: &Failure, end: &Failure) -> bool {
    let Some((own, class)) = warning.class().zip(end.class()) else {
        return false;
    };
    // A warning of the same class usually gives the reason for the failure below it.
    if own != class && !own.leads_to(class) || is_before(end, warning) && end.place != warning.place
    {
        return false;
    }
    if end.role() == Role::Consequence {
        return true;
    }
    // Of the warnings about a port, only a link that went down is sure to break a connection.
    let is_grave = match own {
        FailureClass::PortEvent => warning.proves().is_some(),
        _ => class != FailureClass::RetryExceeded,
    };
    let is_at_an_end = [&end.local, &end.peer]
        .iter()
        .any(|end| end.may_be_same_host(&warning.local));
    is_grave && is_at_an_end && !is_before_by(warning, end, LONG_BEFORE)
}

/// The first failure, with what its neighbours in the log add.
fn completed(mut first: Failure, log: &JobLog) -> Failure {
    for other in &log.run().failures {
        if other.place.file != first.place.file || !other.local.may_be_same_adapter(&first.local) {
            continue;
        }
        // The kernel knows which adapter refused, and gives its name on some lines only.
        let is_same_function = other.local.pci.is_some() && other.local.pci == first.local.pci;
        let is_kernels_account =
            other.message.library == "kernel" && other.class() == first.class();
        if first.local.adapter.is_none() && (is_same_function || is_kernels_account) {
            first.local.adapter.clone_from(&other.local.adapter);
        }
        // The host that refuses a request learns of its peer only from the flushes that follow.
        let is_own_flush =
            other.role() == Role::Consequence && other.status.is_some() && other.pid == first.pid;
        if first.is(FailureClass::RemoteAccess) && first.peer == Mention::default() && is_own_flush
        {
            first.peer = other.peer.clone();
            first.local.gid = other.local.gid;
        }
    }
    if first.is(FailureClass::WatchdogTimeout) {
        let reading = watchdog::read(log.run());
        if let Some(odd) = reading.odd_ranks.iter().map(|odd| odd.rank).min() {
            first.peer.rank = Some(odd);
            first.signs.insert(Sign::OddRank);
        } else if reading.have_all_waited {
            first.signs.insert(Sign::AllRanksWaited);
        }
    }
    first
}

fn doubts(first: &Failure, log: &JobLog) -> Vec<String> {
    let mut doubts = Vec::from_iter(first.message.doubt.clone());
    if first.is_outlived && first.role() == Role::Application {
        doubts.push("the job continued after this error, so it may not be what ended it".into());
    }
    let facts = log
        .run()
        .hosts
        .get(first.local.host.as_deref().unwrap_or_default());
    if first.signs.contains(&Sign::TcpSetUp) && facts.is_some_and(|facts| facts.uses_ipoib) {
        doubts.push("these TCP connections go over IPoIB, so the fabric can be at fault".into());
    }
    let casts_doubt = |other: &&Failure| match other.role() {
        _ if other.is_outlived || other.is(FailureClass::NotRdma) => false,
        Role::Failure => !follows_from(other, first),
        Role::Warning => other.proves().is_some() && !other.has_recovered,
        // PyTorch wraps every error of NCCL's in one of its own.
        Role::Unexplained => other.message.library != "pytorch" && is_before(other, first),
        _ => false,
    };
    if let Some(other) = log.run().failures.iter().find(casts_doubt) {
        let place = log.name_of(&other.place);
        doubts.push(format!(
            "{place} has another error, which may have its own cause: {}",
            other.text
        ));
    }
    doubts
}

/// Whether a failure of the network is what `error` would cause at the other ranks.
fn follows_from(failure: &Failure, error: &Failure) -> bool {
    if !failure
        .class()
        .is_some_and(|class| FailureClass::NotRdma.leads_to(class))
    {
        return false;
    }
    if failure.peer.is_same_host(&error.local) {
        return true;
    }
    is_fatal(error) && is_before(error, failure)
}
