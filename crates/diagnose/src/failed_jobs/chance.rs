//! How likely chance alone is to give so many failures.

use itertools::Itertools;
use rdmascope_catalog::Rule;
use rdmascope_types::words;

use super::FailedJob;
use crate::{Confidence, Observation, Severity, Subject, why::Suspect};

/// At most this share of the answers about a cluster with only random failures names a suspect, for each way of counting.
const FALSE_ALARMS: f64 = 0.001;
const MOST_EXAMPLES: usize = 5;

/// Trials that each have a chance of their own to be a hit.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub trials: usize,
    pub hits: usize,
    /// The sum of the chances.
    pub expected: f64,
}

impl Tally {
    pub fn add(&mut self, chance: f64, is_hit: bool) {
        self.trials += 1;
        self.hits += usize::from(is_hit);
        self.expected += chance;
    }

    /// The negative logarithm of the chance of so many hits or more, by Hoeffding's bound, which never overstates it.
    pub fn surprise(self) -> f64 {
        let (trials, hits) = (self.trials as f64, self.hits as f64);
        // Among thousands of jobs a small flaw in what was expected would count too, so the odds must have doubled.
        let is_clear = hits * (trials - self.expected) >= 2.0 * self.expected * (trials - hits);
        if hits <= self.expected || !is_clear {
            return 0.0;
        }
        let term = |seen: f64, expected: f64| {
            if seen > 0.0 {
                seen * (seen / expected).ln()
            } else {
                0.0
            }
        };
        term(hits, self.expected) + term(trials - hits, trials - self.expected)
    }

    /// Whether it stands out, though so many were looked at.
    pub fn stands_out_among(self, candidates: usize) -> bool {
        self.surprise() > (candidates as f64 / FALSE_ALARMS).ln()
    }
}

/// `jobs` are the failures that count against it, the newest first.
pub(super) fn suspect(
    subjects: Vec<Subject>,
    summary: String,
    tally: Tally,
    confidence: Confidence,
    jobs: &[&FailedJob],
) -> Suspect {
    let users = jobs.iter().map(|it| &it.job.user).unique().count();
    let examples = jobs
        .iter()
        .map(|it| &it.job.id)
        .unique()
        .take(MOST_EXAMPLES);
    let classes = jobs.iter().counts_by(|it| {
        it.class
            .map_or(it.job.state.clone(), |class| class.to_string())
    });
    let classes = classes
        .into_iter()
        .sorted_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let evidence = [
        format!(
            "the jobs are of {}, and the newest are {}",
            words::count(users, "user"),
            words::list(examples)
        ),
        format!(
            "they ended as {}",
            words::list(classes.map(|(class, count)| format!("{class} ({count})")))
        ),
    ];
    let observation = Observation::new(Rule::FailedJobs, Severity::Warning, subjects, summary);
    Suspect {
        finding: observation.evidence(evidence).into_finding(),
        confidence,
        score: tally.surprise(),
        is_measured: false,
    }
}
