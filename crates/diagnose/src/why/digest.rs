//! The distinct errors of a run, with who printed each and who printed none.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Role, Rule};
use rdmascope_input::{Failure, JobLog, LogTime, MAX_RANKS, Run};

use super::{
    answer::{ErrorRole, LoggedError},
    order::earliest,
};

/// The hosts and ranks that printed the errors of one group.
#[derive(Default)]
pub(super) struct Printers {
    pub hosts: BTreeSet<String>,
    pub ranks: BTreeSet<u32>,
    /// Some process that printed one has no known rank.
    pub has_unranked: bool,
}

impl Printers {
    pub fn of(failure: &Failure, run: &Run) -> Self {
        let mut printers = Self::default();
        let tally = run.tallies.get(&failure.group);
        for process in tally.iter().flat_map(|tally| tally.processes.ones()) {
            let identity = &run.processes[process].identity;
            let is_own = process == failure.process;
            let host = identity
                .host
                .clone()
                .or(identity.address.map(|address| address.to_string()));
            let rank = identity.rank.or(failure.local.rank.filter(|_| is_own));
            printers
                .hosts
                .extend(host.or(failure.local.host.clone().filter(|_| is_own)));
            printers.ranks.extend(rank);
            printers.has_unranked |= rank.is_none();
        }
        // The message itself may name them.
        printers.hosts.extend(failure.local.host.clone());
        printers.ranks.extend(failure.local.rank);
        printers
    }
}

/// One failure of each group: `first`, and then the others in the order in which they came.
fn distinct<'a>(run: &'a Run, first: &'a Failure) -> Vec<&'a Failure> {
    let groups: HashMap<u64, Vec<&Failure>> = run
        .failures
        .iter()
        .into_group_map_by(|failure| failure.group);
    let mut others = Vec::new();
    for group in run.failures.iter().map(|failure| failure.group).unique() {
        let all = groups[&group].iter().copied();
        let chosen =
            earliest(all.clone().filter(|failure| !failure.is_outlived)).or_else(|| earliest(all));
        // Reasons for slowness are no errors.
        let is_error = |failure: &&Failure| match failure.role() {
            Role::Slowness if !failure.meaning.has_error_level => false,
            _ => first.group != group,
        };
        others.extend(chosen.filter(is_error));
    }
    let is_one_file = others.iter().map(|failure| &failure.place.file).all_equal();
    let start = others.first().and_then(|failure| failure.time);
    let since_start = |failure: &&Failure| LogTime::between(start, failure.time);
    if is_one_file {
        others.sort_by_key(|failure| failure.place.line);
    } else {
        others.sort_by_key(|failure| (since_start(failure).is_none(), since_start(failure)));
    }
    let is_error = |first: &&Failure| {
        run.tallies.contains_key(&first.group)
            && (first.role() != Role::Slowness || first.meaning.has_error_level)
    };
    Some(first)
        .filter(is_error)
        .into_iter()
        .chain(others)
        .collect()
}

pub(super) fn errors(log: &JobLog, first: &Failure) -> Vec<LoggedError> {
    let run = log.run();
    let mut errors = Vec::new();
    for failure in distinct(run, first) {
        let printers = Printers::of(failure, run);
        let file = &failure.place.file;
        errors.push(LoggedError {
            text: failure.quote.line.clone(),
            file: file.name.clone(),
            line: failure.place.line,
            time: failure.time.and_then(|time| time.timestamp(file.changed)),
            count: run.tallies[&failure.group].count,
            hosts: printers
                .hosts
                .into_iter()
                .sorted_by(|a, b| natord::compare(a, b))
                .collect(),
            ranks: printers.ranks.into_iter().collect(),
            class: failure.class(),
            standing: standing(failure, first),
            message: failure.quote.message.clone(),
            when: failure
                .time
                .map_or_else(|| format!("line {}", failure.place.line), LogTime::label),
        });
    }
    errors
}

fn standing(failure: &Failure, first: &Failure) -> ErrorRole {
    let classes = first.class().zip(failure.class());
    let can_follow = classes.is_some_and(|(first, own)| first != own && first.leads_to(own));
    match failure.role() {
        _ if failure.group == first.group => ErrorRole::First,
        _ if failure.is_outlived => ErrorRole::Survived,
        Role::Echo => ErrorRole::Echo,
        Role::Warning | Role::Slowness => ErrorRole::Warning,
        Role::Consequence if first.role() != Role::Consequence => ErrorRole::Follows,
        _ if failure.is(FailureClass::RetryExceeded)
            && first.proves() == Some(Rule::RankFailed) =>
        {
            ErrorRole::Follows
        }
        _ if can_follow => ErrorRole::Follows,
        _ => ErrorRole::Other,
    }
}

/// The ranks of a job, by whether they printed an error at its end.
pub(super) struct Silence {
    pub loud: BTreeSet<u32>,
    pub silent: Vec<u32>,
}

impl Silence {
    /// `None` unless every error that matters is of a known rank.
    pub fn of(run: &Run, first: &Failure) -> Option<Self> {
        let mut loud = BTreeSet::new();
        for failure in distinct(run, first) {
            let is_own = !failure.is_reported || failure.group == first.group;
            if !is_own || failure.is_outlived || failure.role() == Role::Warning {
                continue;
            }
            let printers = Printers::of(failure, run);
            if printers.has_unranked && failure.role() != Role::Echo {
                return None;
            }
            loud.extend(printers.ranks);
        }
        let named = run
            .processes
            .iter()
            .filter_map(|process| process.identity.rank);
        let last = named
            .chain(run.ties.rank_hosts.keys().copied())
            .chain(loud.iter().copied())
            .max()?;
        let count = run.ranks.unwrap_or(0).max(last.saturating_add(1));
        if loud.is_empty() || count > MAX_RANKS {
            return None;
        }
        let silent = (0..count).filter(|rank| !loud.contains(rank)).collect();
        Some(Self { loud, silent })
    }
}
