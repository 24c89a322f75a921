//! What a log shows beside its first failure, and what limits the reading of it.

use super::{inquiry::LikelyCause, story::Story};
use crate::{
    catalog::{FailureClass, messages::Role},
    input::{Failure, JobLog},
    types::{hostlist, words},
};

/// Why the log as it was read cannot give an all-clear.
pub(super) fn gaps(story: &Story) -> Vec<String> {
    let log = &story.log;
    let mut gaps = story.doubts.clone();
    if !log.unreadable.is_empty() {
        gaps.push(format!(
            "not read to the end: {}",
            words::list(&log.unreadable)
        ));
    }
    if log.run().is_cut && story.class() != Some(FailureClass::NotRdma) {
        gaps.push(
            "the log has more failures than are followed, so the later ones were left out".into(),
        );
    }
    if log.is_of_earlier_run() {
        gaps.push("the log goes on with a later run, which did not fail in this way".into());
    }
    gaps
}

/// What else is worth knowing.
pub(super) fn asides(story: &Story) -> Vec<String> {
    let log = &story.log;
    let mut asides = Vec::new();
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
    let Some(first) = &story.first else {
        return asides;
    };
    if first.is_outlived && story.doubts.is_empty() {
        asides.push("the job seems to have continued after this line".into());
    }
    let was_got_over = |other: &&Failure| {
        let is_over = other.is_outlived || other.has_recovered;
        is_over && other.class().is_some() && other.class() != first.class()
    };
    if let Some(other) = log
        .run()
        .failures
        .iter()
        .filter(is_error)
        .find(was_got_over)
    {
        let place = log.name_of(&other.place);
        asides.push(format!(
            "the job seems to have continued after an error at {place}{}",
            tag(other)
        ));
    }
    asides
}

fn tag(failure: &Failure) -> String {
    failure
        .class()
        .map(|class| format!(" [{class}]"))
        .unwrap_or_default()
}

/// Another error in the log, from which the first failure may follow although it stands first.
pub(super) fn rival_cause(story: &Story) -> Option<LikelyCause> {
    let rival = story.rival()?;
    let place = story.log.name_of(&rival.place);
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
    })
}

/// Says what a log without a failure does show.
pub(super) fn without_failure(log: &JobLog) -> String {
    let hosts = &log.run().hosts;
    if hosts.values().any(|facts| facts.has_rdma_channel) {
        let named = hostlist::fold(
            hosts
                .keys()
                .filter(|host| !host.is_empty())
                .map(String::as_str),
        );
        let place = if named.is_empty() {
            named
        } else {
            format!(" on {named}")
        };
        format!(
            "the log has no failure that rdmascope knows, and NCCL{place} uses RDMA with GPUDirect"
        )
    } else if hosts.values().any(|facts| facts.chose_sockets.is_some()) {
        let reason = log
            .run()
            .failures
            .iter()
            .find(|reason| reason.is(FailureClass::SocketFallback));
        let place = reason.map(|reason| format!(" (see {})", log.name_of(&reason.place)));
        format!(
            "NCCL chose TCP{}, which slows the job if it has a second host; this log shows none",
            place.unwrap_or_default()
        )
    } else if hosts.is_empty() {
        "the log has no message that rdmascope knows".into()
    } else {
        "the log has NCCL's start-up lines, and no failure that rdmascope knows".into()
    }
}
