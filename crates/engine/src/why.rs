//! Runs `why` on the interval around a failure, and on those before it while nothing is found.

use anyhow::Result;
use rdmascope_diagnose::{Diagnosis, Question, WhyAnswer, why};
use rdmascope_input::Settings;
use rdmascope_model::{Cluster, Host, Job};
use rdmascope_types::words;

use super::{Observer, changes::add_changes};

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
    if best.answer.suspects.is_empty() || observer.span.is_some() {
        observer.read_earlier();
    }
    let failure = question.failure_time();
    // Two hosts have no time of failure, and a span's two ends may hide what lies between them.
    let end = failure
        .map(|failure| failure.latest)
        .or(best.cluster.time());
    let limit = match (observer.span, end) {
        // What came before a job that ended well is among the changes, and is no suspect.
        (Some(span), Some(end)) if !question.job().is_some_and(Job::has_succeeded) => {
            Some(span.time(end))
        }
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
        if earlier.answer.has_likely_suspect() || earlier.answer.outweighs(&best.answer) {
            best = earlier;
        } else if best.answer.suspects.is_empty()
            && best.answer.complete
            && !earlier.answer.complete
        {
            // The cause may lie where the readings have a gap.
            best = earlier;
        }
    }
    for gap in observer
        .gaps
        .iter()
        .filter(|gap| !best.cluster.gaps.contains(gap))
    {
        best.answer.notes.push(gap.clone());
    }
    if intervals > 1 {
        let others = words::count(intervals - 1, "other interval");
        best.answer
            .notes
            .push(format!("{others} showed no better suspect"));
    }
    Ok(best)
}
