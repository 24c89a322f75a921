//! Runs `why` on the interval around a failure, and on those before it while nothing is found.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rdmascope_diagnose::{
    Diagnosis, FailureTime, Intervals, Question, WhyAnswer, changes_since, why,
};
use rdmascope_input::Settings;
use rdmascope_model::{Cluster, Host};
use rdmascope_types::{hostlist::HostSet, words};

use super::{Observer, SpanStart, observer::USUAL_DAY};

const NEAR: Duration = Duration::from_secs(900);

/// An answer, with the readings that it rests on.
pub struct WhyOutcome {
    pub cluster: Cluster,
    pub answer: WhyAnswer,
    pub diagnosis: Diagnosis,
}

impl WhyOutcome {
    pub fn of(
        question: &Question,
        mut cluster: Cluster,
        settings: &Settings,
        is_look_back: bool,
    ) -> Self {
        // A RoCE host has no fabric to sweep, which is no fault.
        let is_roce = |host: &Host| host.ports().all(|(_, port)| port.is_ethernet());
        if !cluster.hosts.is_empty() && cluster.hosts.iter().all(is_roce) {
            cluster.fabrics.retain(|fabric| !fabric.nodes.is_empty());
        }
        let (answer, diagnosis) = why(question, &cluster, settings, is_look_back);
        Self {
            cluster,
            answer,
            diagnosis,
        }
    }
}

pub fn investigate(observer: &mut Observer, question: &Question) -> Result<WhyOutcome> {
    let mut outcome = search(observer, question)?;
    if let Some((span, failure)) = observer.span.zip(question.failure_time()) {
        add_changes(
            &mut outcome.answer,
            observer,
            span.time(failure.latest),
            failure,
        )?;
    }
    Ok(outcome)
}

fn add_changes(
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
        answer.notes.push("nothing was compared with the time of --since, for want of the job's hosts or of their readings from then".into());
        return Ok(());
    };
    let start = answer.job.as_ref().and_then(|job| job.start);
    let intervals = Intervals {
        // Where a source's reading at the date is of a little before it, the next is long after.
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
    answer.changes = Some(changes_since(&intervals, &hosts, &observer.settings));
    answer.changes_since = Some(date.max(first));
    Ok(())
}

fn search(observer: &mut Observer, question: &Question) -> Result<WhyOutcome> {
    let mut cluster = observer.observe()?;
    // On a laptop the log is all there is, and the lack of adapters is no finding.
    if observer.is_rolling() && cluster.is_empty() && matches!(question, Question::Log(_)) {
        cluster = Cluster {
            gaps: observer.gaps.clone(),
            ..Cluster::default()
        };
    }
    let mut best = WhyOutcome::of(question, cluster, &observer.settings, false);
    if observer.read_cables_of(best.answer.suspects.iter().map(|suspect| &suspect.finding))? {
        best = WhyOutcome::of(question, observer.current()?, &observer.settings, false);
    }
    let failure = question.failure_time();
    // Two hosts have no time of failure, and a span's two ends may hide what lies between them.
    let end = failure
        .map(|failure| failure.latest)
        .or(best.cluster.time());
    let limit = match (observer.span, end) {
        (Some(span), Some(end)) => Some(span.time(end)),
        _ => failure.map(|failure| failure.earliest),
    };
    if !question.rests_on_growth() {
        return Ok(best);
    }
    let (Some(end), Some(limit)) = (end, limit) else {
        return Ok(best);
    };
    let mut intervals = 1;
    while !best.answer.has_likely_suspect()
        && let Some(cluster) = observer.look_back(end, intervals, limit)?
    {
        intervals += 1;
        let earlier = WhyOutcome::of(question, cluster, &observer.settings, true);
        let is_first_sign = best.answer.suspects.is_empty() && !earlier.answer.suspects.is_empty();
        if earlier.answer.has_likely_suspect() || is_first_sign {
            best = earlier;
        } else if best.answer.suspects.is_empty()
            && best.answer.complete
            && !earlier.answer.complete
        {
            // The cause may lie where the readings have a gap.
            best = earlier;
        }
    }
    if intervals > 1 {
        let others = words::count(intervals - 1, "other interval");
        best.answer
            .notes
            .push(format!("{others} showed no better suspect"));
    }
    Ok(best)
}
