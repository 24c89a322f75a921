//! A rank, a process or a host that a job's own output points at.

use rdmascope_catalog::Rule;
use rdmascope_input::Run;
use rdmascope_types::words;

use super::suspects::Candidate;
use crate::{Component, Observation, Severity::Warning, Subject};

pub(super) const MOST_NAMED: usize = 128;

pub(super) struct Culprit {
    pub rule: Rule,
    /// In rising order. There are several only for a host as a whole.
    pub ranks: Vec<u32>,
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// What it did, as the rest of a sentence.
    pub predicate: String,
    pub evidence: Vec<String>,
    /// In place of the rule's own.
    pub action: Option<&'static str>,
    pub is_sure: bool,
}

impl Culprit {
    pub fn odd_rank(run: &Run, rank: u32, predicate: &str, evidence: String) -> Self {
        Self {
            rule: Rule::OddRank,
            ranks: vec![rank],
            host: run.rank_host(rank).cloned(),
            pid: None,
            predicate: predicate.into(),
            evidence: [evidence]
                .into_iter()
                .chain(last_line_of(run, rank))
                .collect(),
            action: None,
            is_sure: false,
        }
    }

    fn name(&self) -> String {
        let host = self.host.as_deref();
        match (&self.ranks[..], host, self.pid) {
            ([_, _, ..], Some(host), _) => {
                format!("ranks {} on {host}", words::ranges(&self.ranks))
            }
            ([], Some(host), Some(pid)) if self.rule == Rule::WaitedFor => {
                format!("process {pid} on {host}")
            }
            (ranks, ..) => who(ranks.first().copied(), host).unwrap_or_else(|| "a process".into()),
        }
    }

    pub fn candidate(&self) -> Candidate {
        let who = self.name();
        let subject = |rank| Subject {
            host: self.host.clone(),
            rank,
            pid: self.pid,
            ..Subject::default()
        };
        let mut subjects: Vec<Subject> =
            self.ranks.iter().map(|rank| subject(Some(*rank))).collect();
        if subjects.is_empty() && subject(None) != Subject::default() {
            subjects.push(subject(None));
        }
        let summary = format!("{who} {}", self.predicate);
        let mut observation = Observation::new(self.rule, Warning, subjects, summary)
            .evidence(self.evidence.clone())
            .about(Component::Processes {
                host: self.host.clone().unwrap_or_default(),
                group: who,
            });
        if let Some(action) = self.action {
            observation = observation.action(action);
        }
        Candidate::new(observation, self.is_sure)
    }
}

pub(super) fn last_line_of(run: &Run, rank: u32) -> Option<String> {
    let processes = run
        .processes
        .iter()
        .filter(|process| process.identity.rank == Some(rank));
    let lines = processes.filter_map(|process| process.last_line.as_ref());
    let last = lines.max_by_key(|last| last.place.line)?;
    Some(format!("its last line is: {}", last.quote().message))
}

/// As in `rank 2 on gpu003`.
pub(super) fn who(rank: Option<u32>, host: Option<&str>) -> Option<String> {
    match (rank, host) {
        (Some(rank), Some(host)) => Some(format!("rank {rank} on {host}")),
        (Some(rank), None) => Some(format!("rank {rank}")),
        (None, host) => host.map(str::to_owned),
    }
}
