//! How one job failed, in brief.

use rdmascope_catalog::FailureClass;
use rdmascope_model::Job;
use rdmascope_types::hostlist::is_same_host;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Confidence, Subject, WhyAnswer};

#[derive(Debug, Serialize, JsonSchema)]
pub struct FailedJob {
    #[serde(flatten)]
    pub job: Job,
    /// That of its first failure. Null where its log does not tell.
    pub class: Option<FailureClass>,
    /// The headline of `why --job`.
    pub summary: String,
    /// Some of its output could be read.
    pub has_output: bool,
    /// What its log or the readings point to: hosts, each perhaps with an adapter, or the two ends of a cable.
    #[serde(skip)]
    pub(super) named: Vec<Vec<Subject>>,
}

impl FailedJob {
    pub fn new(job: Job, answer: &WhyAnswer, has_output: bool) -> Self {
        Self {
            named: named(&job, answer),
            job,
            class: answer.class(),
            summary: answer.summary.clone(),
            has_output,
        }
    }
}

fn named(job: &Job, answer: &WhyAnswer) -> Vec<Vec<Subject>> {
    // Logs and readings may call a host by a longer name than Slurm's.
    let on_host = |name: &str, adapter: Option<&str>| {
        Some(vec![Subject {
            host: Some(
                job.hosts
                    .iter()
                    .find(|host| is_same_host(host, name))?
                    .clone(),
            ),
            adapter: adapter.map(str::to_owned),
            ..Subject::default()
        }])
    };
    let first = answer.suspects.first();
    if let Some(first) = first.filter(|it| it.is_measured || it.confidence == Confidence::Likely) {
        let subjects = &first.finding.subjects;
        let of_host = subjects
            .iter()
            .find_map(|it| on_host(it.host_name()?, it.adapter_name()));
        let of_cable = || {
            subjects
                .iter()
                .any(|it| it.switch.is_some())
                .then(|| subjects.clone())
        };
        return Vec::from_iter(of_host.or_else(of_cable));
    }
    let is_of_hardware = |class| {
        !matches!(
            class,
            FailureClass::NotRdma | FailureClass::Software | FailureClass::WatchdogTimeout
        )
    };
    let Some(failure) = answer
        .first_failure
        .as_ref()
        .filter(|it| it.class.is_some_and(is_of_hardware))
    else {
        return Vec::new();
    };
    let adapter = failure.adapter.as_deref();
    let own = failure
        .host
        .as_ref()
        .and_then(|host| on_host(host, adapter));
    let peer = failure
        .peer
        .as_ref()
        .and_then(|peer| match peer.split_once(' ') {
            Some((host, adapter)) => on_host(host, Some(adapter)),
            None => on_host(peer, None),
        });
    own.into_iter().chain(peer).collect()
}
