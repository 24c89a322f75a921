//! One way in which two readings differ.

use schemars::JsonSchema;
use serde::Serialize;

use super::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    NodeLost,
    NodeAdded,
    NodeReplaced,
    LinkLost,
    LinkAdded,
    LinkMoved,
    LinkDegraded,
    LinkImproved,
    CableReplaced,
    CableWorsened,
    SwitchWorsened,
    FirmwareChanged,
    WaitingGrown,
    CountersGrown,
    FindingAdded,
    FindingGone,
    PairWorsened,
    PairImproved,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub kind: ChangeKind,
    pub subjects: Vec<Subject>,
    pub summary: String,
}
