//! `why --jobs`: explains each failed job of a span, and asks what they have in common.

use anyhow::{Result, anyhow};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;
use rdmascope_diagnose::{FailedJob, JobsAnswer, Question, in_common, why};
use rdmascope_input::Settings;
use rdmascope_model::{Cluster, Job, SACCT_DELIMITER, SACCT_FIELDS};
use rdmascope_probe::slurm;
use rdmascope_types::words;

use super::{Observer, investigate};

/// Each takes some dozens of queries, or a search through the captures.
const MOST_WITH_READINGS: usize = 50;
const MOST_MISSES: usize = 3;

/// `ask` reads a job's log. `observe` gives the past readings for it, if there are any.
pub fn explain_failed_jobs(
    [since, until]: [Timestamp; 2],
    ask: impl Fn(Job) -> Question + Sync,
    observe: impl Fn(&Question) -> Result<Option<Observer<'static>>>,
) -> Result<JobsAnswer> {
    let ago = |time| {
        Timestamp::now()
            .duration_since(time)
            .try_into()
            .unwrap_or_default()
    };
    let printed = slurm::accounted_jobs(ago(since), ago(until), &SACCT_FIELDS, SACCT_DELIMITER);
    let mut jobs =
        Job::all_in_sacct(&printed.map_err(|why| anyhow!("the jobs cannot be listed: {why}"))?);
    jobs.retain(|job| {
        !job.hosts.is_empty() && job.end.is_some_and(|end| (since..=until).contains(&end))
    });
    let mut failed = jobs
        .extract_if(.., |job| job.has_failed() && job.state != "CANCELLED")
        .collect_vec();
    jobs.retain(Job::has_succeeded);
    failed.sort_by_key(|job| std::cmp::Reverse(job.end));

    let settings = Settings::default();
    let from_log = |job: Job| {
        let question = ask(job.clone());
        let (answer, _) = why(&question, &Cluster::default(), &settings, false);
        let needs_readings =
            answer.class().is_some() && question.rests_on_growth() && !answer.has_likely_suspect();
        (
            FailedJob::new(job, &answer, question.has_log()),
            needs_readings,
        )
    };
    let (mut explained, needs): (Vec<FailedJob>, Vec<bool>) =
        failed.into_par_iter().map(from_log).unzip();
    let wanting = explained
        .iter_mut()
        .zip(needs)
        .filter(|(_, needs)| *needs)
        .map(|(job, _)| job);
    let gaps = add_readings(wanting.collect(), ask, observe)?;
    Ok(in_common(explained, &jobs, [since, until], gaps))
}

/// Returns what could not be seen.
fn add_readings(
    mut jobs: Vec<&mut FailedJob>,
    ask: impl Fn(Job) -> Question,
    observe: impl Fn(&Question) -> Result<Option<Observer<'static>>>,
) -> Result<Vec<String>> {
    let mut gaps = Vec::new();
    let mut unseen = jobs.len();
    for failed in jobs.iter_mut().take(MOST_WITH_READINGS) {
        let question = ask(failed.job.clone());
        let Some(mut observer) = observe(&question)? else {
            break;
        };
        if observer.is_live() {
            gaps.append(&mut observer.gaps);
            // A server that is slow would cost its whole deadline each time.
            if gaps.len() >= MOST_MISSES {
                break;
            }
            continue;
        }
        let answer = investigate(&mut observer, &question)?.answer;
        unseen -= usize::from(!answer.readings.is_empty());
        **failed = FailedJob::new(failed.job.clone(), &answer, failed.has_output);
    }
    if unseen > 0 {
        gaps.push(format!(
            "{} of the {} that may have failed in the network were held against no readings, so a cable may be missed. \
             --prometheus or --from gives them, for the newest {MOST_WITH_READINGS}",
            words::number(unseen),
            words::count(jobs.len(), "job")
        ));
    }
    Ok(gaps.into_iter().unique().collect())
}
