//! Hosts, adapters and cables that the errors and readings of failed jobs point to again and again.
//! This finds one that nearly every job has used.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::SignedDuration;
use rdmascope_types::{commonest, words};

use super::{
    FailedJob,
    chance::{Tally, suspect},
};
use crate::{Confidence, Subject, why::Suspect};

/// A job that fails sooner has failed at its start, and would do the same each time.
const START: SignedDuration = SignedDuration::from_mins(5);

/// The name of a host, or of a cable between switches.
fn key(named: &[Subject]) -> String {
    named[0]
        .host
        .clone()
        .unwrap_or_else(|| named.iter().join(" <-> "))
}

pub(super) fn suspects(failed: &[FailedJob]) -> Vec<Suspect> {
    let is_at_start = |it: &FailedJob| {
        it.job
            .start
            .zip(it.job.end)
            .is_some_and(|(start, end)| end.duration_since(start) < START)
    };
    let telling = failed
        .iter()
        .filter(|it| !it.named.is_empty() && it.job.hosts.len() > 1);
    let mut jobs = telling
        .unique_by(|it| {
            (
                &it.job.user,
                &it.job.hosts,
                (!is_at_start(it)).then_some(it.job.start),
            )
        })
        .collect_vec();
    let hosts = failed.iter().flat_map(|it| &it.job.hosts).unique().count();
    let mut suspects = Vec::new();
    // The neighbours of a faulty host name it and are named with it, so its jobs are then left out.
    while let Some((name, tally)) = clearest(&jobs, hosts) {
        let own = jobs
            .extract_if(.., |job| points_to(job, &name).is_some())
            .collect_vec();
        let named = own
            .iter()
            .filter_map(|job| points_to(job, &name))
            .collect_vec();
        let mut subjects = named[0].clone();
        if subjects[0].host.is_some() {
            let usual = commonest(named.iter().filter_map(|it| it[0].adapter.as_ref()));
            let known = named.iter().filter(|it| it[0].adapter.is_some()).count();
            subjects[0].adapter = usual
                .filter(|(_, count)| *count >= 3 && 4 * count >= 3 * known)
                .map(|(name, _)| name.clone());
        }
        let summary = format!(
            "{} point to {}, where chance would give {:.1}",
            words::count(tally.hits, "failed job"),
            subjects.iter().join(" <-> "),
            tally.expected
        );
        suspects.push(suspect(subjects, summary, tally, Confidence::Likely, &own));
    }
    suspects
}

/// A job's first host runs its script and its first rank, and so is in many an error that it has not caused.
fn points_to<'a>(job: &'a FailedJob, name: &str) -> Option<&'a Vec<Subject>> {
    job.named
        .iter()
        .find(|named| key(named) == name && job.job.hosts[0] != name)
}

/// `hosts` is the number in the cluster, which has at least as many cables between its switches.
fn clearest(jobs: &[&FailedJob], hosts: usize) -> Option<(String, Tally)> {
    let mut tallies: HashMap<&str, Tally> = HashMap::new();
    let cables = jobs
        .iter()
        .flat_map(|job| &job.named)
        .filter(|it| it[0].host.is_none())
        .map(|it| key(it))
        .unique()
        .collect_vec();
    for job in jobs {
        let named = job.named.iter().map(|it| key(it)).unique().collect_vec();
        let others = &job.job.hosts[1..];
        let chance = (named.len() as f64 / others.len() as f64).min(1.0);
        for name in others {
            tallies
                .entry(name)
                .or_default()
                .add(chance, named.contains(name));
        }
        for name in &cables {
            tallies
                .entry(name)
                .or_default()
                .add(1.0 / hosts as f64, named.contains(name));
        }
    }
    let best = tallies
        .iter()
        .max_by(|a, b| a.1.surprise().total_cmp(&b.1.surprise()).then(b.0.cmp(a.0)));
    let (name, tally) = best.filter(|(_, tally)| tally.stands_out_among(hosts))?;
    Some(((*name).to_owned(), *tally))
}
