//! What broke or slowed a job: what its log shows, held against the captures where there are any.

mod advice;
mod answer;
mod assembly;
mod bandwidth;
mod blind_spots;
mod causes;
mod clues;
mod common_peer;
mod culprit;
mod culprits;
mod dead_peer;
mod description;
mod digest;
mod doubts;
mod endpoints;
mod first_cause;
mod gids;
mod gpus;
mod investigation;
mod last_resorts;
mod memlock;
mod mtus;
mod names;
mod naming;
mod order;
mod others;
mod pair;
mod paths;
mod proofs;
mod proposal;
mod remarks;
mod scheduler;
mod sequence;
mod shared_leaf;
mod since;
mod slowness;
mod stall;
mod suspects;
mod timing;
mod waits;
mod weak_signs;

use std::net::IpAddr;

use rdmascope_catalog::{FailureClass, Rule, Sign};
use rdmascope_input::{Mention, Settings};
use rdmascope_model::{Cluster, Index, Job};

pub(super) use self::causes::causes_of_call;
pub use self::{
    answer::{Confidence, ErrorRole, LastOutput, LoggedError, Suspect, Wait, WhyAnswer},
    names::in_general,
    sequence::FailureSequence,
    since::{Intervals, changes_since},
    timing::FailureTime,
};
use self::{investigation::Investigation, suspects::Candidate};
use super::{Diagnosis, Memory, check_newest, extent, fabric::FabricView, observe};

/// What `why` is asked about.
pub enum Question {
    Log(Box<FailureSequence>),
    Between(Box<[Mention; 2]>),
}

/// What comparing the two ends of a pair has shown.
#[derive(Default)]
struct Comparison {
    candidates: Vec<Candidate>,
    /// The sign that a usual cause is not this failure's.
    ruled_out: Option<Sign>,
    /// The GIDs that the two ends used.
    gids: Option<[IpAddr; 2]>,
}

impl Question {
    fn sequence(&self) -> Option<&FailureSequence> {
        match self {
            Self::Log(sequence) => Some(sequence),
            Self::Between(_) => None,
        }
    }

    /// Asking about two hosts is asking why packets between them would be lost.
    fn class(&self) -> Option<FailureClass> {
        self.sequence().map_or(
            Some(FailureClass::RetryExceeded),
            FailureSequence::class_to_search,
        )
    }

    pub fn failure_time(&self) -> Option<FailureTime> {
        FailureTime::of(self.sequence()?)
    }

    pub fn has_log(&self) -> bool {
        self.sequence()
            .is_some_and(|sequence| sequence.log.files_read > 0)
    }

    pub fn job(&self) -> Option<&Job> {
        self.sequence()?.job.as_ref()
    }

    /// The hosts that the job is known to have run on.
    pub fn hosts(&self) -> Vec<String> {
        self.sequence()
            .map_or_else(Vec::new, FailureSequence::hosts)
    }

    /// The names and addresses of the ends of its connections, some of which may be those of no host.
    pub fn ends(&self) -> Vec<String> {
        let mentions: Vec<&Mention> = match self {
            Self::Log(sequence) => sequence
                .followed()
                .into_iter()
                .flat_map(|it| [&it.local, &it.peer])
                .collect(),
            Self::Between(ends) => ends.iter().collect(),
        };
        let mut names = Vec::new();
        for Mention { host, address, .. } in mentions {
            names.extend(
                host.as_deref()
                    .and_then(endpoints::before_interface)
                    .map(str::to_owned),
            );
            names.extend(host.clone());
            names.extend(address.map(|address| address.to_string()));
        }
        names
    }

    /// Whether its cause may show in one interval and not in the next.
    pub fn rests_on_growth(&self) -> bool {
        self.class()
            .is_some_and(|class| Rule::LinkFlap.explains(class) || Rule::DeadPeer.explains(class))
    }

    /// Whether readings of a host can add to the answer.
    pub fn needs_host(&self) -> bool {
        self.class()
            .is_some_and(|class| class != FailureClass::NotRdma)
    }

    /// Whether a sweep of the fabric can.
    pub fn needs_fabric(&self) -> bool {
        self.class()
            .is_some_and(|class| Rule::LinkMissing.explains(class))
    }
}

/// Answers the question, and gives the doctor's diagnosis of the same readings too.
/// `is_look_back` says that later readings have been judged already.
pub fn why(
    question: &Question,
    cluster: &Cluster,
    settings: &Settings,
    is_look_back: bool,
) -> (WhyAnswer, Diagnosis) {
    let index = Index::new(cluster, &settings.ignore);
    let mut memory = Memory::default();
    let mut report = observe(&index, settings, &mut memory);
    let observations = report.observations.clone();
    let views = FabricView::all(&index, settings);
    check_newest(&views, &memory, &mut report);
    let diagnosis = report.finish(cluster, extent(cluster), cluster.window());

    let mut investigation = Investigation::new(&index, &views, question.sequence(), observations);
    let answer = match question {
        Question::Log(sequence) => {
            assembly::of_log(sequence, &mut investigation, &diagnosis, is_look_back)
        }
        Question::Between(ends) => assembly::of_pair(ends, &mut investigation, &diagnosis),
    };
    (answer, diagnosis)
}
