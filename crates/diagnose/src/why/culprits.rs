//! The ranks and hosts that a log points at: by their own end, by the others' word, or by their silence.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Role, Rule, Sign};
use rdmascope_input::{Failure, Run};
use rdmascope_types::{commonest, hostlist, words};

use super::{
    culprit::{Culprit, MOST_NAMED, who},
    digest::{Printers, Silence},
    waits::{self, FEWEST_WAITING},
};

/// All that printed an error, as the subject of a sentence.
pub(super) fn all_who(printers: &Printers) -> Option<String> {
    let hosts = match printers.hosts.len() {
        0 => None,
        1..=words::MOST_NAMED => Some(hostlist::fold(printers.hosts.iter().map(String::as_str))),
        count => Some(words::count(count, "host")),
    };
    match (printers.ranks.len(), hosts) {
        (0 | 1, hosts) => who(printers.ranks.first().copied(), hosts.as_deref()),
        (count, Some(hosts)) => Some(format!("{} on {hosts}", words::count(count, "rank"))),
        (count, None) => Some(words::count(count, "rank")),
    }
}

/// By an error that names its culprit.
pub(super) fn named(run: &Run, first: &Failure) -> Vec<Culprit> {
    if first.is_outlived {
        return Vec::new();
    }
    match first.proves() {
        Some(Rule::OpenFiles) => {
            by_own_error(run, first, Rule::OpenFiles, "ran out of file descriptors")
        }
        Some(Rule::RankFailed) if is_of_few(run, first) => by_own_error(
            run,
            first,
            Rule::RankFailed,
            first.meaning.predicate.unwrap_or_default(),
        ),
        Some(Rule::OddRank) => Vec::from_iter(most_accused(run, first)),
        _ => Vec::new(),
    }
}

/// By how the ranks' timeouts differ, and by who printed none.
pub(super) fn inferred(run: &Run, first: &Failure) -> Vec<Culprit> {
    if first.is_outlived || first.role() != Role::Consequence || first.shows(Sign::Flushed) {
        return Vec::new();
    }
    let mut culprits = waits::of_watchdog(run);
    if culprits.is_empty() && waits::is_of_whole_job(run) {
        culprits = by_silence(run, first);
        if culprits.is_empty() {
            culprits.extend(by_traceback(run, first));
        }
    }
    culprits
}

/// What strikes most ranks at once is no fault of one.
fn is_of_few(run: &Run, first: &Failure) -> bool {
    let Printers { hosts, ranks, .. } = Printers::of(first, run);
    let other_hosts = run
        .processes
        .iter()
        .filter_map(|process| process.identity.host.as_ref());
    let has_other_hosts = other_hosts
        .chain(run.hosts.keys())
        .any(|host| !host.is_empty() && !hosts.contains(host));
    match ranks.len() {
        // Any helper of the job can crash or be killed.
        0 => hosts.len() == 1 && (first.is_reported || first.pid.is_some()),
        1 => hosts.len() <= 1,
        _ => hosts.len() == 1 && has_other_hosts,
    }
}

fn by_own_error(run: &Run, first: &Failure, rule: Rule, predicate: &str) -> Vec<Culprit> {
    let Printers { hosts, ranks, .. } = Printers::of(first, run);
    let is_one = hosts.len() <= 1 && ranks.len() <= 1;
    let culprit = |host: Option<String>| Culprit {
        rule,
        ranks: Vec::from_iter(first.local.rank.filter(|_| is_one)),
        host,
        pid: first.pid.filter(|pid| is_one && *pid > 0),
        predicate: predicate.into(),
        evidence: Vec::new(),
        action: None,
        is_sure: true,
    };
    if hosts.len() <= 1 {
        return vec![culprit(hosts.into_iter().next())];
    }
    hosts.into_iter().map(Some).map(culprit).collect()
}

/// The rank that most of these errors name. The one at fault names another in its own.
fn most_accused(run: &Run, first: &Failure) -> Option<Culprit> {
    let alike = run
        .failures
        .iter()
        .filter(|other| other.meaning.text == first.meaning.text);
    let accused = alike.filter_map(|failure| failure.peer.rank).collect_vec();
    let (rank, count) = commonest(accused.iter().copied())?;
    let is_mutual = first.shows(Sign::RanksDisagree);
    if 2 * count <= accused.len() || is_mutual && count < FEWEST_WAITING {
        return None;
    }
    let evidence = "the errors of the other ranks name it".into();
    Some(Culprit {
        is_sure: true,
        ..Culprit::odd_rank(run, rank, first.meaning.predicate?, evidence)
    })
}

/// The one rank that timed out in another call than all the rest.
fn by_traceback(run: &Run, first: &Failure) -> Option<Culprit> {
    let mut calls = BTreeMap::new();
    for process in &run.processes {
        calls.extend(process.identity.rank.zip(process.traceback));
    }
    let (usual, count) = commonest(calls.values())?;
    let (odd, _) = calls
        .iter()
        .filter(|(_, own)| *own != usual)
        .exactly_one()
        .ok()?;
    let have_all_timed_out = run
        .failures
        .iter()
        .all(|other| other.is_outlived || !other.is(FailureClass::PeerExited));
    if count <= FEWEST_WAITING || !first.is(FailureClass::WatchdogTimeout) || !have_all_timed_out {
        return None;
    }
    let evidence = format!(
        "its traceback differs from that of the other {}",
        words::count(count, "rank")
    );
    Some(Culprit::odd_rank(
        run,
        *odd,
        "waits in another call than the rest",
        evidence,
    ))
}

fn by_silence(run: &Run, first: &Failure) -> Vec<Culprit> {
    let Some(Silence { loud, silent }) = Silence::of(run, first) else {
        return Vec::new();
    };
    // Many silent ranks are those whose logs were not given, and so is a block that no line mentions.
    let is_block = silent.len() >= 4 && silent.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let is_missing_log = is_block && !silent.iter().any(|rank| run.rank_host(*rank).is_some());
    if loud.len() < FEWEST_WAITING || 3 * silent.len() > loud.len() || is_missing_log {
        return Vec::new();
    }
    let predicate = if first.is(FailureClass::PeerExited) {
        "may have died without a word"
    } else {
        "may never have joined the collective"
    };
    let evidence = format!(
        "{} printed errors, and it printed none",
        words::count(loud.len(), "rank")
    );
    let most = silent.iter().take(MOST_NAMED);
    most.map(|rank| Culprit::odd_rank(run, *rank, predicate, evidence.clone()))
        .collect()
}
