//! What the failed jobs of a span have in common.

mod allocation;
mod chance;
mod ending;
mod naming;

use itertools::Itertools;
use jiff::Timestamp;
use rdmascope_model::Job;
use rdmascope_types::words;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::ending::FailedJob;
use crate::{Verdict, why::Suspect};

#[derive(Debug, Serialize, JsonSchema)]
pub struct JobsAnswer {
    /// `warning` with a suspect. Without one it is `ok` if `complete`, and else `unknown`.
    pub verdict: Verdict,
    pub summary: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// The runs that have ended in that time, but for those that were cancelled or preempted.
    pub jobs_ended: usize,
    /// Those of them that failed, the newest first.
    pub jobs: Vec<FailedJob>,
    /// The hosts, adapters and cables that stand out among them, the clearest first.
    pub suspects: Vec<Suspect>,
    /// What could not be seen.
    pub notes: Vec<String>,
    /// False where an empty list of suspects proves nothing.
    pub complete: bool,
}

/// `sound` are the jobs that ended well in the same time. With any of `gaps`, the answer is incomplete.
pub fn in_common(
    mut failed: Vec<FailedJob>,
    sound: &[Job],
    [since, until]: [Timestamp; 2],
    mut gaps: Vec<String>,
) -> JobsAnswer {
    failed.sort_by_key(|it| std::cmp::Reverse(it.job.end));
    let mut suspects = naming::suspects(&failed);
    // A host is named once, with what both ways of counting show.
    for suspect in allocation::suspects(&failed, sound) {
        let hosts = suspect
            .finding
            .subjects
            .iter()
            .filter_map(|it| it.host_name())
            .collect_vec();
        let is_same = |known: &&mut Suspect| {
            known
                .finding
                .subjects
                .iter()
                .any(|it| it.host_name().is_some_and(|host| hosts.contains(&host)))
        };
        match suspects.iter_mut().find(is_same) {
            Some(known) => known.finding.evidence.push(suspect.finding.summary),
            None => suspects.push(suspect),
        }
    }
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    let unread = failed.iter().filter(|it| !it.has_output).count();
    if unread > 0 {
        gaps.push(format!(
            "the output of {} could not be read, so only Slurm's record counts; `why --job` says why",
            words::count(unread, "failed job")
        ));
    }
    let jobs_ended = failed.len() + sound.len();
    let summary = match suspects.first() {
        Some(first) => first.finding.summary.clone(),
        None if jobs_ended == 0 => "Slurm shows this user no job that ended in that time".into(),
        None if failed.is_empty() => "no job failed".into(),
        None => "no host, adapter or cable stands out among the failed jobs".into(),
    };
    let complete = gaps.is_empty() && jobs_ended > 0;
    JobsAnswer {
        verdict: Verdict::of(
            suspects.first().map(|first| first.finding.severity),
            complete,
        ),
        summary,
        since,
        until,
        jobs_ended,
        jobs: failed,
        suspects,
        notes: gaps,
        complete,
    }
}
