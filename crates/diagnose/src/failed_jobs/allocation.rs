//! Hosts on which jobs fail more often than like jobs of the same users do elsewhere.
//! This needs no log, and finds a host that passes every check.

use std::{collections::HashMap, hash::Hash};

use itertools::Itertools;
use rdmascope_catalog::FailureClass;
use rdmascope_model::Job;
use rdmascope_types::{hostlist, words};

use super::{
    FailedJob,
    chance::{Tally, suspect},
};
use crate::{Confidence, Subject, why::Suspect};

const MOST_ROUNDS: usize = 20;
/// A group's own share of failures is weighed against that of the wider group, as if that had so many jobs.
const WEIGHT_OF_WIDER: f64 = 2.0;
/// Without its worst user, a host must still be as unusual as one in twenty.
const SURPRISE_OF_OTHERS: f64 = 3.0;
/// With so many jobs of other users, a host would have shown its fault to them too.
const ENOUGH_OF_OTHERS: usize = 5;

struct Run<'a> {
    job: &'a Job,
    failure: Option<&'a FailedJob>,
    /// Places among all the hosts.
    hosts: Vec<usize>,
    /// From the widest to the narrowest: jobs of its size, its user's among those, and those with its name.
    groups: [usize; 3],
    /// Failures of one user's job, with no success between them, have one number.
    streak: usize,
}

/// `None` stands for every failure.
type Kind = Option<FailureClass>;

struct Best {
    host: usize,
    kind: Kind,
    tally: Tally,
}

/// Gives each thing a number, counting from zero.
struct Numbers<K>(HashMap<K, usize>);

impl<K: Eq + Hash> Numbers<K> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn of(&mut self, key: K) -> usize {
        let next = self.0.len();
        *self.0.entry(key).or_insert(next)
    }
}

impl Run<'_> {
    fn is_hit(&self, kind: Kind) -> bool {
        self.failure
            .is_some_and(|failure| kind.is_none() || failure.class == kind)
    }
}

pub(super) fn suspects(failed: &[FailedJob], sound: &[Job]) -> Vec<Suspect> {
    let (mut runs, names) = runs(failed, sound);
    let mut kinds = failed
        .iter()
        .map(|it| it.class)
        .filter(Option::is_some)
        .unique()
        .collect_vec();
    kinds.push(None);
    let mut suspects = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let Some(best) = clearest(&runs, &kinds, names.len()) else {
            break;
        };
        suspects.extend(judge(&runs, &best, &names));
        // The hosts that shared those jobs have failed with it.
        runs.retain(|run| !run.hosts.contains(&best.host));
    }
    suspects
}

/// In the order of their streaks, and with the names of their hosts.
fn runs<'a>(failed: &'a [FailedJob], sound: &'a [Job]) -> (Vec<Run<'a>>, Vec<&'a str>) {
    let all = failed
        .iter()
        .map(|it| (&it.job, Some(it)))
        .chain(sound.iter().map(|job| (job, None)));
    // The jobs of a sweep differ in the numbers in their names.
    let stem = |job: &Job| job.name.replace(|letter: char| letter.is_ascii_digit(), "");
    let (mut hosts, mut groups) = (Numbers::new(), Numbers::new());
    let mut runs: Vec<Run> = Vec::new();
    for (job, failure) in all.sorted_by_cached_key(|(job, _)| (&job.user, stem(job), job.end)) {
        let size = job.hosts.len().next_power_of_two();
        let is_streak = |last: &&Run| {
            failure.is_some()
                && last.failure.is_some()
                && last.job.user == job.user
                && stem(last.job) == stem(job)
        };
        runs.push(Run {
            job,
            failure,
            hosts: job
                .hosts
                .iter()
                .map(|host| hosts.of(host.as_str()))
                .collect(),
            groups: [
                (None, None),
                (Some(&job.user), None),
                (Some(&job.user), Some(stem(job))),
            ]
            .map(|(user, name)| groups.of((size, user, name))),
            streak: runs
                .last()
                .filter(is_streak)
                .map_or(runs.len(), |last| last.streak),
        });
    }
    let names = hosts.0.into_iter().sorted_by_key(|(_, number)| *number);
    (runs, names.map(|(name, _)| name).collect())
}

/// For each run, the share of the other jobs like it that failed so.
fn chances(runs: &[Run], kind: Kind) -> Vec<f64> {
    let count = runs
        .iter()
        .flat_map(|run| run.groups)
        .max()
        .map_or(0, |last| last + 1);
    let mut groups = vec![Tally::default(); count];
    for run in runs {
        for group in run.groups {
            groups[group].add(0.0, run.is_hit(kind));
        }
    }
    let overall =
        (runs.iter().filter(|run| run.is_hit(kind)).count() + 1) as f64 / (runs.len() + 2) as f64;
    let chance = |run: &Run| {
        let narrowed = |wider: f64, group: usize| {
            let Tally { trials, hits, .. } = groups[group];
            let others = hits - usize::from(run.is_hit(kind));
            (others as f64 + WEIGHT_OF_WIDER * wider) / ((trials - 1) as f64 + WEIGHT_OF_WIDER)
        };
        run.groups.into_iter().fold(overall, narrowed)
    };
    runs.iter().map(chance).collect()
}

/// For each host. A streak counts once, as its bug would have failed anywhere.
fn tallies(
    runs: &[Run],
    kind: Kind,
    hosts: usize,
    is_counted: impl Fn(&Run) -> bool,
) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); hosts];
    let mut last_streaks = vec![None; hosts];
    for (run, chance) in runs
        .iter()
        .zip(chances(runs, kind))
        .filter(|(run, _)| is_counted(run))
    {
        for &host in &run.hosts {
            if !run.is_hit(kind) || last_streaks[host].replace(run.streak) != Some(run.streak) {
                tallies[host].add(chance, run.is_hit(kind));
            }
        }
    }
    tallies
}

fn clearest(runs: &[Run], kinds: &[Kind], hosts: usize) -> Option<Best> {
    let mut all = Vec::new();
    for &kind in kinds {
        let of_hosts = tallies(runs, kind, hosts, |_| true).into_iter().enumerate();
        all.extend(of_hosts.map(|(host, tally)| Best { host, kind, tally }));
    }
    let best = all
        .into_iter()
        .max_by(|a, b| a.tally.surprise().total_cmp(&b.tally.surprise()));
    best.filter(|best| best.tally.stands_out_among(hosts * kinds.len()))
}

/// `None` where one user's jobs fail there, and those of others do not.
fn judge(runs: &[Run], &Best { host, kind, tally }: &Best, names: &[&str]) -> Option<Suspect> {
    let own = runs
        .iter()
        .filter(|run| run.hosts.contains(&host))
        .collect_vec();
    let hits = own.iter().filter(|run| run.is_hit(kind)).collect_vec();
    let streaks = hits
        .iter()
        .unique_by(|run| run.streak)
        .counts_by(|run| &run.job.user);
    let (worst, _) = streaks
        .into_iter()
        .max_by_key(|(user, count)| (*count, *user))?;
    let of_others = tallies(runs, kind, names.len(), |run| run.job.user != *worst)[host];
    let confidence = match of_others.surprise() {
        SURPRISE_OF_OTHERS.. => Confidence::Likely,
        _ if of_others.trials < ENOUGH_OF_OTHERS => Confidence::Possible,
        _ => return None,
    };
    // Hosts that were in all the same failed jobs, and in hardly more sound ones, cannot be told from it.
    let all = tallies(runs, kind, names.len(), |_| true);
    let is_alike = |other: &&usize| {
        all[**other].surprise() >= tally.surprise() - SURPRISE_OF_OTHERS
            && hits.iter().all(|run| run.hosts.contains(other))
    };
    let alike = hits[0]
        .hosts
        .iter()
        .filter(is_alike)
        .map(|other| names[*other])
        .collect_vec();
    let place = match alike[..] {
        [only] => only.to_owned(),
        _ => format!(
            "{}, which ran them together,",
            hostlist::for_prose(alike.iter().copied())
        ),
    };
    let expected: f64 = runs
        .iter()
        .zip(chances(runs, kind))
        .filter(|(run, _)| run.hosts.contains(&host))
        .map(|(_, chance)| chance)
        .sum();
    let summary = format!(
        "{} of the {} on {place} failed{}, where {expected:.1} would be usual",
        words::number(hits.len()),
        words::count(own.len(), "job"),
        kind.map(|class| format!(" as {class}")).unwrap_or_default(),
    );
    let subjects = alike.iter().map(|name| Subject {
        host: Some((*name).to_owned()),
        ..Subject::default()
    });
    let jobs = hits
        .iter()
        .filter_map(|run| run.failure)
        .sorted_by_key(|it| std::cmp::Reverse(it.job.end));
    Some(suspect(
        subjects.collect(),
        summary,
        tally,
        confidence,
        &jobs.collect_vec(),
    ))
}
