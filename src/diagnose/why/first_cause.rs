//! Which of a log's errors is the first that is no mere consequence.

use jiff::SignedDuration;

use crate::{
    catalog::{FailureClass, Rule, Sign, messages::Role},
    input::{Failure, LogTime, Run},
};

/// A warning that stands this far before a failure did not cause it.
const LONG_BEFORE: SignedDuration = SignedDuration::from_mins(10);
/// A peer of a rank that has crashed runs out of retries within this time.
const LONGEST_RETRIES: SignedDuration = SignedDuration::from_mins(5);
/// The same for an exception in a log without times. Tracebacks of several ranks fit in between.
const MANY_LINES_BEFORE: u64 = 500;
/// The lines in which a library passes one error up through its layers.
const LINES_OF_ONE_ERROR: u64 = 50;
/// Only the earliest errors of each role are weighed against all others.
const MOST_WEIGHED: usize = 256;

/// The error that ended the job, if one did.
pub(super) fn of_end(run: &Run) -> Option<Failure> {
    let live: Vec<&Failure> = run
        .failures
        .iter()
        .filter(|failure| !failure.is_outlived)
        .collect();
    let end = origin(&live)
        .or_else(|| consequence(&live))
        .or_else(|| vague(&live))?;
    let explaining = live
        .iter()
        .copied()
        .filter(|warning| explains(warning, end));
    if let Some(warning) = earliest(explaining) {
        return Some(warning.clone());
    }
    let Some(start) = earliest(live.iter().copied().filter(|error| leads_up_to(error, end))) else {
        return Some(end.clone());
    };
    // The first line of an error is the most exact, and a later one may say of what kind it is.
    let mut first = start.clone();
    if end.role() == Role::Failure || !start.is_of_network() {
        first.meaning = end.meaning.clone();
        first.signs.extend(&end.signs);
        first.local.fill_from(&end.local);
        first.peer.fill_from(&end.peer);
    }
    Some(first)
}

/// Where nothing ended the job: a warning that it did not get past.
pub(super) fn last_warning(run: &Run) -> Option<Failure> {
    let is_telling = |failure: &&Failure| {
        failure.role() == Role::Warning && failure.class().is_some() && !failure.is_outlived
    };
    earliest(run.failures.iter().filter(is_telling)).cloned()
}

/// The last resort: an error that the job went on from, or a line that says only that it ended.
pub(super) fn outlived_or_echo(run: &Run) -> Option<Failure> {
    let is_echo = |failure: &&Failure| failure.role() == Role::Echo && !failure.is_outlived;
    let echoes = run.failures.iter().filter(is_echo);
    let echo =
        earliest(echoes.clone().filter(|echo| echo.class().is_some())).or_else(|| earliest(echoes));
    let is_worth_telling = |failure: &&Failure| match failure.role() {
        Role::Failure | Role::Application | Role::Consequence => true,
        Role::Warning => failure.class().is_some() && !is_often_harmless(failure),
        _ => false,
    };
    let outlived = run.failures.iter().filter(|failure| failure.is_outlived);
    // Buffered output is written at exit, so the work below the last error may have come before it.
    let last_error = outlived
        .clone()
        .rfind(|failure| failure.role() != Role::Warning && is_worth_telling(failure));
    let is_stopped = echo.is_some_and(|echo| echo.shows(Sign::Stopped));
    let chosen = last_error.filter(|_| !is_stopped).or(echo);
    let unexplained = || {
        outlived
            .clone()
            .rfind(|failure| failure.role() == Role::Unexplained)
    };
    chosen
        .or_else(|| outlived.clone().find(is_worth_telling))
        .or_else(unexplained)
        .cloned()
}

/// The earliest error that says what went wrong, and does not follow from another.
fn origin<'a>(live: &[&'a Failure]) -> Option<&'a Failure> {
    let with_role = |role| {
        live.iter()
            .copied()
            .filter(move |failure| failure.role() == role)
    };
    let is_origin = |failure: &&Failure| match failure.role() {
        Role::Failure if !failure.is(FailureClass::NotRdma) => true,
        Role::Failure => !was_recovered_from(failure, live),
        _ => !was_recovered_from(failure, live) && !is_passed_on(failure, live),
    };
    let weighed = earliest_of(with_role(Role::Application), MOST_WEIGHED);
    let is_weighed = |failure: &&Failure| {
        failure.role() == Role::Failure || weighed.iter().any(|own| std::ptr::eq(*own, *failure))
    };
    let origins: Vec<&Failure> = live
        .iter()
        .copied()
        .filter(is_weighed)
        .filter(is_origin)
        .collect();
    // A kill does not say why, so it gives way to an error that does, wherever that stands.
    let (kills, others): (Vec<_>, Vec<_>) = origins
        .iter()
        .copied()
        .partition(|own| own.shows(Sign::Killed));
    let Some(first) = earliest(others.into_iter()) else {
        return earliest(kills.into_iter());
    };
    // A death is reported late, and the transfers to that process fail before the report.
    let is_its_peer = |death: &&Failure| {
        let is_same_rank = first.peer.rank.is_some() && first.peer.rank == death.local.rank;
        let is_other_host = !first.local.is_same_host(&death.local);
        death.proves() == Some(Rule::RankFailed)
            && (is_same_rank || is_other_host && first.peer.is_same_host(&death.local))
    };
    let can_follow = first.is(FailureClass::RetryExceeded) || first.shows(Sign::RemoteOperation);
    let is_of_peers_own = |death: &&Failure| !has_logged_error(death, live);
    let death = origins
        .iter()
        .copied()
        .filter(is_its_peer)
        .find(is_of_peers_own);
    death.filter(|_| can_follow).or(Some(first))
}

/// Whether the host of a dead process had an error of the network itself.
fn has_logged_error(death: &Failure, live: &[&Failure]) -> bool {
    live.iter()
        .any(|other| other.local.is_same_host(&death.local) && other.meaning.status.is_some())
}

/// One that names the rank at fault goes before the others.
fn consequence<'a>(live: &[&'a Failure]) -> Option<&'a Failure> {
    let all = live
        .iter()
        .copied()
        .filter(|failure| failure.role() == Role::Consequence);
    earliest(all.clone().filter(|failure| failure.proves().is_some())).or_else(|| earliest(all))
}

/// Errors that do not say what went wrong. Those of a communication stack weigh most.
fn vague<'a>(live: &[&'a Failure]) -> Option<&'a Failure> {
    let with_role = |role| {
        live.iter()
            .copied()
            .filter(move |failure| failure.role() == role)
    };
    let is_telling = |error: &&Failure| error.is_of_network() || error.class().is_some();
    let telling = earliest(with_role(Role::Unexplained).filter(is_telling));
    let is_own_end = |echo: &&Failure| !echo.shows(Sign::Stopped);
    let echoes = with_role(Role::Echo).filter(is_own_end);
    let with_class = earliest(echoes.clone().filter(|echo| echo.class().is_some()));
    let of_network = earliest(echoes.filter(|echo| echo.is_of_network() && !echo.is_reported));
    telling
        .or(of_network)
        .or(with_class)
        .or_else(|| earliest(with_role(Role::Unexplained)))
}

/// Whether `one` is known to have come before `other`.
pub(super) fn is_before(one: &Failure, other: &Failure) -> bool {
    if one.place.file == other.place.file {
        return one.place.line <= other.place.line;
    }
    LogTime::between(one.time, other.time).is_some_and(|time| !time.is_negative())
}

fn is_before_by(one: &Failure, other: &Failure, time: SignedDuration) -> bool {
    LogTime::between(one.time, other.time).is_some_and(|between| between > time)
}

fn is_lines_before(one: &Failure, other: &Failure, lines: u64) -> bool {
    one.place.file == other.place.file && one.place.line + lines < other.place.line
}

/// The first in time. Between files without times, the one that cannot follow from the others.
pub(super) fn earliest<'a>(failures: impl Iterator<Item = &'a Failure>) -> Option<&'a Failure> {
    failures.reduce(|best, other| {
        if goes_before(other, best) {
            other
        } else {
            best
        }
    })
}

/// The first in time, and then the first in the run's list.
fn earliest_of<'a>(
    failures: impl Iterator<Item = &'a Failure> + Clone,
    most: usize,
) -> Vec<&'a Failure> {
    earliest(failures.clone())
        .into_iter()
        .chain(failures.take(most))
        .collect()
}

/// `later` stands behind `best` in the run's list.
fn goes_before(later: &Failure, best: &Failure) -> bool {
    let is_same_file = later.place.file == best.place.file;
    // Two libraries may write their times in different zones.
    let has_same_clock = !is_same_file || later.meaning.library() == best.meaning.library();
    // Where one of them gives whole seconds, less than a second says nothing.
    if let Some(time) = LogTime::between(best.time, later.time)
        && has_same_clock
        && (time.as_secs() != 0 || !is_same_file && later.group == best.group)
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
fn was_recovered_from(error: &Failure, live: &[&Failure]) -> bool {
    let is_exception = error.role() == Role::Application;
    live.iter().any(|other| {
        if other.role() != Role::Failure
            || other.is(FailureClass::NotRdma)
            || is_before(other, error)
        {
            return false;
        }
        let can_follow = other
            .class()
            .is_some_and(|class| FailureClass::NotRdma.leads_to(class));
        let is_far_below = is_lines_before(error, other, MANY_LINES_BEFORE);
        is_before_by(error, other, LONGEST_RETRIES) || is_exception && (is_far_below || !can_follow)
    })
}

/// Whether an error that is not the network's is known to have ended its process.
pub(super) fn is_fatal(error: &Failure) -> bool {
    error.role() == Role::Failure || error.has_ended_job
}

/// Whether an exception or a crash may only pass on an error that stands above it.
fn is_passed_on(exception: &Failure, live: &[&Failure]) -> bool {
    let is_other_process = |other: &Failure| {
        let ranks = exception.local.rank.zip(other.local.rank);
        let is_death = exception.proves() == Some(Rule::RankFailed);
        ranks.map_or(is_death && exception.is_reported, |(one, other)| {
            one != other
        }) || !exception.local.may_be_same_host(&other.local)
    };
    live.iter().any(|other| {
        let may_be_its_source = match other.role() {
            Role::Unexplained => other.is_of_network(),
            // Output from different processes can be out of order, and a crash does close sockets.
            Role::Consequence => {
                other.is(FailureClass::WatchdogTimeout) || !is_other_process(other)
            }
            _ => false,
        };
        may_be_its_source && is_before(other, exception)
    })
}

pub(super) fn is_often_harmless(warning: &Failure) -> bool {
    warning
        .meaning
        .message
        .is_some_and(|message| message.is_often_harmless)
}

/// Whether a warning is the reason for the failure that ended the job.
fn explains(warning: &Failure, end: &Failure) -> bool {
    let Some(own) = warning.class().filter(|_| warning.role() == Role::Warning) else {
        return false;
    };
    if is_before(end, warning) && end.place != warning.place {
        return false;
    }
    let Some(class) = end.class() else {
        return !is_often_harmless(warning) && (end.role() == Role::Echo || end.is_of_network());
    };
    // A warning of the same class usually gives the reason for the failure below it.
    if own != class && (!own.leads_to(class) || is_often_harmless(warning)) {
        return false;
    }
    if end.role() == Role::Consequence {
        return true;
    }
    // Of the warnings about a port, only a link that went down is sure to break a connection.
    let is_grave = match own {
        FailureClass::PortEvent => warning.proves().is_some(),
        _ => class != FailureClass::RetryExceeded && warning.meaning.message.is_some(),
    };
    let is_at_an_end = [&end.local, &end.peer]
        .iter()
        .any(|end| end.may_be_same_host(&warning.local));
    is_grave && is_at_an_end && !is_before_by(warning, end, LONG_BEFORE)
}

/// Whether an error of no known kind is where the one that ended the job began.
fn leads_up_to(error: &Failure, end: &Failure) -> bool {
    let is_vague = error.role() == Role::Unexplained && error.class().is_none();
    if !is_vague || error.place == end.place || !is_before(error, end) {
        return false;
    }
    let is_close = error.place.file == end.place.file
        && !is_lines_before(error, end, LINES_OF_ONE_ERROR)
        && !is_before_by(error, end, LONGEST_RETRIES);
    match end.role() {
        // An error of one rank comes before the timeouts of the others, however long they take.
        Role::Consequence => error.is_of_network() && !end.shows(Sign::Flushed),
        Role::Echo => is_close,
        Role::Failure => {
            let is_composed = end.meaning.message.is_none();
            is_composed && is_close && error.is_of_network() && error.process == end.process
        }
        _ => false,
    }
}
