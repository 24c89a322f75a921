//! What a log shows beside its first failure, and what limits the reading of it.

use rdmascope_catalog::{FailureClass, Role, Sign};
use rdmascope_input::{Failure, JobLog};
use rdmascope_types::words;

use super::{
    answer::{Confidence, LikelyCause, WhyAnswer},
    bandwidth,
    causes::likely,
    clues::Clues,
    scheduler,
    sequence::FailureSequence,
};

/// Why the log as it was read cannot give an all-clear.
pub(super) fn gaps(sequence: &FailureSequence) -> Vec<String> {
    let log = &sequence.log;
    let mut gaps = sequence.doubts.clone();
    gaps.extend(
        sequence
            .job
            .iter()
            .flat_map(|job| scheduler::gaps(log, job)),
    );
    if !log.unreadable.is_empty() {
        gaps.push(format!(
            "not read to the end: {}",
            words::list(&log.unreadable)
        ));
    }
    if log.run().is_cut && sequence.class() != Some(FailureClass::NotRdma) {
        gaps.push(
            "the log has more failures than are followed, so the later ones were left out".into(),
        );
    }
    if log.run().left_out > 0 {
        let lines = words::count(log.run().left_out, "line");
        gaps.push(format!(
            "the log has more distinct errors than are kept, so {lines} are in no group"
        ));
    }
    if log.is_of_earlier_run() {
        gaps.push("the log goes on with a later run, which did not fail in this way".into());
    }
    gaps
}

/// What else is worth knowing.
pub(super) fn asides(sequence: &FailureSequence) -> Vec<String> {
    let log = &sequence.log;
    let mut asides = Vec::from_iter(sequence.job.as_ref().and_then(scheduler::note_on_files));
    asides.extend(log.traces.notes.iter().cloned());
    asides.extend(sequence.waits.iter().flat_map(|waits| waits.notes.clone()));
    if !log.passed_over.is_empty() {
        asides.push(format!("passed over: {}", words::list(&log.passed_over)));
    }
    let is_error = |failure: &&Failure| failure.role() != Role::Slowness;
    if !log.is_of_earlier_run()
        && let Some(old) = log.earlier.failures.iter().find(is_error)
    {
        let place = log.name_of(&old.place);
        asides.push(format!(
            "an earlier run failed at {place}{}, and was ignored",
            tag(old)
        ));
    }
    let Some(first) = &sequence.first else {
        asides.extend(of_sound_log(log));
        return asides;
    };
    if first.is_outlived && sequence.doubts.is_empty() {
        asides.push("the job seems to have continued after this line".into());
    }
    asides
}

fn tag(failure: &Failure) -> String {
    failure
        .class()
        .map(|class| format!(" [{class}]"))
        .unwrap_or_default()
}

/// What the captures confirm, or else what the class and the log suggest.
pub(super) fn causes(
    sequence: &FailureSequence,
    first: &Failure,
    clues: &Clues,
    answer: &WhyAnswer,
) -> Vec<LikelyCause> {
    let mut causes = Vec::new();
    for suspect in &answer.suspects {
        if suspect.is_measured && suspect.confidence == Confidence::Likely
            || suspect.is_waited_for()
        {
            causes.push(LikelyCause {
                summary: suspect.finding.summary.clone(),
                check: suspect.finding.action.clone(),
                evidence: Vec::new(),
            });
        }
    }
    if causes.is_empty() {
        causes.extend(rival_cause(sequence));
        causes.extend(likely(clues, first.class(), first.meaning.cause));
    }
    causes
}

/// Another error in the log, from which the first failure may follow although it stands first.
fn rival_cause(sequence: &FailureSequence) -> Option<LikelyCause> {
    let rival = sequence.rival()?;
    let place = sequence.log.name_of(&rival.place);
    let on_host = rival
        .local
        .name()
        .map(|name| format!(" on {name}"))
        .unwrap_or_default();
    Some(LikelyCause {
        summary: format!(
            "It follows from the error{on_host} at {place}. {}",
            rival.meaning.text
        ),
        check: format!(
            "Read the lines around {place}. The output of several ranks can be out of order."
        ),
        evidence: Vec::new(),
    })
}

/// Says what a log without a failure does show.
pub(super) fn without_failure(log: &JobLog) -> String {
    let run = log.run();
    if let Some(judged) = bandwidth::judge(run) {
        format!("the log shows no failure, and {}", judged.measured)
    } else if run.signs.contains(&Sign::Finished) {
        "the log shows no failure".into()
    } else if let Some(work) = &run.last_work {
        format!(
            "the log shows no failure, and the job at work up to {}",
            log.name_of(&work.place)
        )
    } else {
        "the log has no error, and no sign of a job at work".into()
    }
}

/// What a log without a failure says of the job's speed and its warnings.
fn of_sound_log(log: &JobLog) -> Vec<String> {
    let run = log.run();
    let mut notes = Vec::from_iter(bandwidth::judge(run).map(|judged| judged.expected));
    if run.hosts.values().any(|facts| facts.has_rdma_channel) {
        notes.push("NCCL uses RDMA with GPUDirect".into());
    } else if run
        .hosts
        .values()
        .any(|facts| facts.chose_sockets.is_some())
    {
        notes.push(
            "NCCL chose TCP, which slows the job if it has a second host; this log shows none"
                .into(),
        );
    }
    let mut warnings = run
        .failures
        .iter()
        .filter(|failure| failure.role() == Role::Warning);
    if let Some(first) = warnings
        .clone()
        .find(|warning| warning.is_of_network())
        .or_else(|| warnings.next())
    {
        let place = log.name_of(&first.place);
        notes.push(format!(
            "{place} has a warning that ended nothing: {}",
            first.quote.message
        ));
    }
    notes
}
