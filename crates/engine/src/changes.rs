//! Chooses the readings that show what has changed for a job's hosts since a date.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rdmascope_diagnose::{FailureTime, Intervals, WhyAnswer, changes_since};
use rdmascope_types::{hostlist::HostSet, words};

use super::{Observer, SpanStart, past::USUAL_DAY};

/// A source's reading for the date may be of this long before it, and its next one of days later.
const NEAR: Duration = Duration::from_secs(900);
const NO_READINGS: &str = "nothing was compared with the time of --since, for want of the job's hosts or of their readings from then";

pub(super) fn add_changes(
    answer: &mut WhyAnswer,
    observer: &Observer,
    date: Timestamp,
    failure: FailureTime,
) -> Result<()> {
    let hosts: HostSet = answer
        .hosts
        .iter()
        .cloned()
        .chain(observer.hosts.iter().map(str::to_owned))
        .collect();
    let since = observer.across(date, failure.latest)?;
    let mut firsts = Vec::new();
    for host in since.hosts.iter().filter(|host| hosts.contains(&host.name)) {
        firsts.extend(host.earlier.as_ref().map(|earlier| earlier.time));
    }
    for fabric in since.fabrics.iter().filter(|_| !hosts.is_empty()) {
        firsts.extend(
            fabric
                .window
                .and_then(|window| fabric.time.checked_sub(window).ok()),
        );
    }
    let Some(first) = firsts
        .into_iter()
        .max()
        .filter(|first| date.max(*first) < failure.latest)
    else {
        answer.notes.push(NO_READINGS.into());
        return Ok(());
    };
    let start = answer.job.as_ref().and_then(|job| job.start);
    let intervals = Intervals {
        before: observer.across(
            SpanStart::Before(USUAL_DAY).time(date),
            SpanStart::Before(NEAR).time(date),
        )?,
        of_job: observer.across(
            start.unwrap_or(failure.likely_from).max(date),
            failure.latest,
        )?,
        since,
    };
    if intervals.before.window().is_none() {
        answer.notes.push(
            "waiting was not compared, as there are no readings from before the time of --since"
                .into(),
        );
    }
    let changes = changes_since(&intervals, &hosts, &observer.settings);
    if answer.suspects.is_empty() && !changes.is_empty() {
        answer.summary += &format!("; its hosts show {}", words::count(changes.len(), "change"));
    }
    answer.changes = Some(changes);
    answer.changes_since = Some(date.max(first));
    Ok(())
}
