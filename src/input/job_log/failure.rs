//! One message of a log, with what it says of both ends.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use jiff::Timestamp;

use super::LogTime;
use crate::{
    catalog::{
        CauseText, FailureClass, Rule, Sign,
        messages::{Message, Role},
        verbs::{Event, Status},
    },
    types::{Lid, hostlist::is_same_host},
};

/// What a log says of one end of a connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mention {
    pub host: Option<String>,
    pub adapter: Option<String>,
    /// The kernel names an adapter by its PCI address.
    pub pci: Option<String>,
    /// That of the set-up socket, which is often on another network.
    pub address: Option<IpAddr>,
    pub gid: Option<IpAddr>,
    pub lid: Option<Lid>,
    pub rank: Option<u32>,
}

impl Mention {
    /// The best that it has for a name: its host, an address, its LID or its rank.
    pub fn name(&self) -> Option<String> {
        if let Some(host) = &self.host {
            return Some(host.clone());
        }
        if let Some(address) = self.address.or(self.gid) {
            return Some(address.to_string());
        }
        let lid = self.lid.map(|lid| format!("lid {lid}"));
        lid.or(self.rank.map(|rank| format!("rank {rank}")))
    }

    /// Takes from `other` what this one does not say.
    pub fn fill_from(&mut self, other: &Self) {
        self.host = self.host.take().or_else(|| other.host.clone());
        self.adapter = self.adapter.take().or_else(|| other.adapter.clone());
        self.pci = self.pci.take().or_else(|| other.pci.clone());
        self.address = self.address.or(other.address);
        self.gid = self.gid.or(other.gid);
        self.lid = self.lid.or(other.lid);
        self.rank = self.rank.or(other.rank);
    }

    pub fn is_same_host(&self, other: &Self) -> bool {
        match (&self.host, &other.host) {
            (Some(one), Some(other)) => is_same_host(one, other),
            _ => false,
        }
    }

    /// Whether nothing says that the two are on different hosts.
    pub fn may_be_same_host(&self, other: &Self) -> bool {
        self.host.is_none() || other.host.is_none() || self.is_same_host(other)
    }

    /// Whether nothing says that the two are different adapters.
    pub fn may_be_same_adapter(&self, other: &Self) -> bool {
        let may_be_same = |one: &Option<String>, other: &Option<String>| {
            one.is_none() || other.is_none() || one == other
        };
        self.may_be_same_host(other)
            && may_be_same(&self.adapter, &other.adapter)
            && may_be_same(&self.pci, &other.pci)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct LogFile {
    pub name: String,
    /// When it was last written. What it tells of was no later.
    pub changed: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub file: Arc<LogFile>,
    pub line: u64,
}

/// A message that tells of trouble. Its role says how much that weighs.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub message: &'static Message,
    pub place: Place,
    /// The line, without colours and with its white space folded.
    pub text: String,
    pub time: Option<LogTime>,
    pub pid: Option<u32>,
    pub local: Mention,
    pub peer: Mention,
    pub status: Option<&'static Status>,
    pub event: Option<&'static Event>,
    /// The class that follows from the call that failed, or from other lines.
    pub inferred_class: Option<FailureClass>,
    pub gid_index: Option<u32>,
    /// In bytes, where the message gives it.
    pub memlock_limit: Option<u64>,
    pub signs: BTreeSet<Sign>,
    /// The job went on working after it.
    pub is_outlived: bool,
    /// The launcher saw a rank end right after it, before any error of the network.
    pub has_ended_job: bool,
    /// The port came up again.
    pub has_recovered: bool,
}

impl Failure {
    /// `None` where the message says too little.
    pub fn class(&self) -> Option<FailureClass> {
        let of_status = self.status.and_then(|status| status.class);
        let of_event = self.event.and_then(|event| event.class);
        self.message
            .class
            .or(of_status)
            .or(of_event)
            .or(self.inferred_class)
    }

    /// The message's role, unless its status or event says otherwise.
    pub fn role(&self) -> Role {
        if let Some(event) = self.event {
            return event.role;
        }
        match (self.message.role, self.class()) {
            (Role::Failure, None) => Role::Unexplained,
            // A flush only follows another error.
            (Role::Failure, Some(FailureClass::PeerExited)) if self.status.is_some() => {
                Role::Consequence
            }
            (role, _) => role,
        }
    }

    pub fn is(&self, class: FailureClass) -> bool {
        self.class() == Some(class)
    }

    /// The fault that this message alone proves.
    pub fn proves(&self) -> Option<Rule> {
        self.message
            .proves
            .or(self.event.and_then(|event| event.proves))
    }

    pub fn meaning(&self) -> &'static str {
        // A call of an unknown program says no more than its class does.
        if self.message.is_general()
            && let Some(class) = self.inferred_class
        {
            return class.meaning();
        }
        let of_status = self.status.map(|status| &status.meaning);
        let of_event = self.event.map(|event| &event.meaning);
        of_status.or(of_event).unwrap_or(&self.message.meaning)
    }

    /// The cause that the message itself suggests.
    pub fn own_cause(&self) -> Option<&'static CauseText> {
        let of_event = self.event.and_then(|event| event.cause.as_ref());
        self.message.cause.as_ref().or(of_event)
    }
}
