//! One cause, with its evidence and what to do.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    catalog::Rule,
    model::{Adapter, CablePort, Host, Place, Port},
    types::Guid,
};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Worth knowing, and no fault.
    Info,
    /// Worth a look.
    Warning,
    /// Jobs will fail or crawl now.
    Critical,
}

/// Whose fault a finding is. Only a critical finding of scope `Host` should drain a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    /// The host, its adapters or their cables.
    Host,
    /// Switches, the links between them, or the subnet manager.
    Fabric,
}

/// A host, adapter, node or port that a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Subject {
    /// The host's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The adapter's name on that host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    /// The node's GUID in the fabric.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guid: Option<Guid>,
    /// The port's number.
    pub port: Option<u32>,
    /// The address from which a router answered a trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// An Ethernet switch's name, by LLDP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<String>,
}

/// One cause of trouble, or one thing worth knowing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name, as `rdmascope explain` takes it.
    pub rule: String,
    /// How much it matters.
    pub severity: Severity,
    /// Whose fault it is.
    pub scope: Scope,
    /// What it is about. A link has both its ends.
    pub subjects: Vec<Subject>,
    /// What is wrong, in one line.
    pub summary: String,
    /// The readings that show it.
    pub evidence: Vec<String>,
    /// What to do.
    pub action: String,
    /// The rules that found it critical. `rule` is only the one that leads.
    #[serde(skip)]
    pub(crate) critical_rules: Vec<Rule>,
}

impl Subject {
    pub(super) fn of_port(host: &Host, adapter: &Adapter, port: &Port) -> Self {
        Self {
            host: Some(host.name.clone()),
            adapter: Some(adapter.name.clone()),
            port: Some(port.number),
            ..Self::default()
        }
    }

    /// Whether it is the host's port that this cable was read at.
    pub(crate) fn names(&self, end: &CablePort) -> bool {
        let Place::Host {
            host,
            adapter,
            port,
        } = end.place
        else {
            return false;
        };
        self.host.as_ref() == Some(&host.name)
            && self.adapter.as_ref() == Some(&adapter.name)
            && self.port == Some(port.number)
    }

    /// Whether both name one port or node. One view may know its host, and another only its GUID.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let same_adapter =
            self.host.is_some() && self.host == other.host && self.adapter == other.adapter;
        let same_node = self.guid.is_some() && self.guid == other.guid;
        self == other || self.port == other.port && (same_adapter || same_node)
    }
}

impl Finding {
    /// The lines of evidence that text shows. JSON has the rest.
    pub(crate) const SHOWN_EVIDENCE: usize = 8;

    /// Whether it is grounds for draining the node.
    pub(crate) fn drains(&self) -> bool {
        self.severity == Severity::Critical && self.scope == Scope::Host
    }

    pub(crate) fn is_problem(&self) -> bool {
        self.severity > Severity::Info
    }
}
