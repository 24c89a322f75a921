//! What a sweep of the fabric read: the answers of each node and port, and who is cabled to whom.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    mad::{Attribute, Payload, perf::Offer, subnet::PortInfo},
    types::Reason,
};

pub(crate) type Answers = BTreeMap<Attribute, Payload>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FabricSample {
    /// The first is the node that the sweep started from.
    pub nodes: Vec<NodeSample>,
    pub unanswered: Vec<Unanswered>,
    /// Why the fabric could not be swept at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct NodeSample {
    /// The directed route by which it was asked.
    #[serde(with = "hex")]
    pub route: Vec<u8>,
    pub answers: Answers,
    pub ports: BTreeMap<u8, PortSample>,
    /// The blocks of a switch's forwarding table.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub forwarding: BTreeMap<u16, Payload>,
    /// When its counters were read, after the start of the sample.
    pub counted_after_us: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PortSample {
    /// The index of the node at the far end, and its port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<(usize, u8)>,
    pub answers: Answers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Unanswered {
    pub node: usize,
    pub port: Option<u8>,
    /// With a port, `NodeInfo` is the question to whatever is at its far end.
    pub attribute: Attribute,
    pub reason: Reason,
}

impl NodeSample {
    pub fn port_answer(&self, port: u8, attribute: Attribute) -> Option<&Payload> {
        self.ports.get(&port)?.answers.get(&attribute)
    }

    pub fn port_info(&self, port: u8) -> Option<PortInfo<'_>> {
        let own = self.port_answer(port, Attribute::PortInfo)?;
        let base = if self.ports.contains_key(&0) { self.port_answer(0, Attribute::PortInfo)? } else { own };
        Some(PortInfo { own, base, mellanox: self.port_answer(port, Attribute::MellanoxPortInfo) })
    }

    /// The port at whose LID `port`'s counters are asked for: itself, or a switch's port 0.
    pub fn agent_port(&self, port: u8) -> u8 {
        if self.ports.contains_key(&0) { 0 } else { port }
    }

    pub fn offer(&self, port: u8) -> Option<Offer> {
        self.port_answer(self.agent_port(port), Attribute::ClassPortInfo).map(Offer::decode)
    }
}
