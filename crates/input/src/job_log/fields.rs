//! Turns the named groups of a message's pattern into typed values.

use std::{
    net::{IpAddr, Ipv6Addr},
    ops::Range,
    str::FromStr,
};

use rdmascope_catalog::{Sign, verbs::Status};
use rdmascope_types::{Lid, parse_number};
use regex::bytes::{Captures, Regex};

use super::{Failure, Mention};

/// A group is one field. A name or an address that is longer than this is none.
const MAX_FIELD_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;
/// A connection that has carried so many requests was set up right.
const MANY_SENT: u64 = 256;

/// The named groups that took part in one match.
pub(super) struct Fields<'a> {
    pub span: Range<usize>,
    values: Vec<(&'static str, &'a str)>,
}

impl<'a> Fields<'a> {
    pub fn new(regex: &'static Regex, found: &Captures, text: &'a str) -> Self {
        let mut values = Vec::new();
        for (name, group) in regex.capture_names().zip(found.iter()) {
            if let Some(name) = name
                && let Some(value) = group.and_then(|group| text.get(group.range()))
                && value.len() <= MAX_FIELD_BYTES
            {
                // A pattern cannot use a name twice, so `peer2` is `peer` too.
                values.push((name.trim_end_matches('2'), value));
            }
        }
        let span = found.get_match().range();
        Self { span, values }
    }

    pub fn find(regex: &'static Regex, text: &'a str) -> Option<Self> {
        // Finding groups takes several times as long as finding the match.
        if regex.captures_len() == 1 {
            let span = regex.find(text.as_bytes())?.range();
            return Some(Self {
                span,
                values: Vec::new(),
            });
        }
        Some(Self::new(regex, &regex.captures(text.as_bytes())?, text))
    }

    pub fn find_all(regex: &'static Regex, text: &'a str) -> impl Iterator<Item = Self> {
        regex
            .captures_iter(text.as_bytes())
            .map(move |found| Self::new(regex, &found, text))
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.values
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| *value)
    }

    pub fn name(&self, name: &str) -> Option<String> {
        self.text(name)
            .filter(|text| text.len() <= MAX_NAME_BYTES)
            .map(str::to_owned)
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    /// Decimal, or hex after `0x`.
    fn number(&self, name: &str) -> Option<u64> {
        parse_number(self.text(name)?)
    }

    pub fn address(&self, name: &str) -> Option<IpAddr> {
        address(self.text(name)?)
    }

    pub fn status(&self) -> Option<&'static Status> {
        if let Some(hex) = self.text("syndrome") {
            return Status::of_syndrome(u8::from_str_radix(hex, 16).ok()?);
        }
        Status::named(self.text("status").or(self.text("words"))?)
    }

    pub fn is_success(&self) -> bool {
        self.number("status") == Some(0)
    }

    /// Gives a failure what it does not have yet.
    pub fn add_to(&self, failure: &mut Failure) {
        failure.local.fill_from(&self.local());
        failure.peer.fill_from(&self.peer());
        failure.meaning.take_status(self.status());
        failure.signs.extend(&failure.meaning.signs);
        failure.gid_index = failure.gid_index.or(self.parse("gid_index"));
        let limit_in_kib = self.number("limit_kib").map(|kib| kib.saturating_mul(1024));
        failure.memlock_limit = failure
            .memlock_limit
            .or(limit_in_kib)
            .or(self.number("limit_bytes"));

        if self.text("gid").is_some() && failure.local.gid.is_none() {
            failure.signs.insert(Sign::EmptyGid);
        }
        if let Some(collective) = self.number("sequence") {
            failure.signs.insert(if collective > 1 {
                Sign::AfterWork
            } else {
                Sign::FirstTransfer
            });
        }
        failure
            .signs
            .extend(self.text("link_layer").and_then(link_layer));
        match self.number("sent") {
            Some(0) if !failure.shows(Sign::AfterWork) => {
                failure.signs.extend([Sign::FirstTransfer])
            }
            Some(MANY_SENT..) if !failure.shows(Sign::FirstTransfer) => {
                failure.signs.extend([Sign::AfterWork])
            }
            _ => {}
        }
    }

    fn local(&self) -> Mention {
        Mention {
            host: self.name("host"),
            adapter: self.name("adapter").map(adapter_name),
            pci: self.name("any_function").map(pci_address),
            gid: self.address("gid"),
            ..Default::default()
        }
    }

    fn peer(&self) -> Mention {
        let address = self.address("peer");
        Mention {
            host: if address.is_none() {
                self.name("peer")
            } else {
                None
            },
            adapter: self.name("peer_adapter").map(adapter_name),
            address,
            gid: self.address("peer_gid"),
            lid: self.number("peer_lid").and_then(Lid::unicast),
            rank: self.parse("peer_rank"),
            pci: None,
            gpu: None,
        }
    }
}

/// NCCL's and UCX's word for a link layer.
pub(super) fn link_layer(word: &str) -> Option<Sign> {
    match word.to_ascii_lowercase().as_str() {
        "ib" => Some(Sign::Infiniband),
        "roce" | "ethernet" => Some(Sign::Roce),
        _ => None,
    }
}

/// Adapters' names begin in lower case, so one that does not has been through an editor.
pub(super) fn adapter_name(name: String) -> String {
    if name.starts_with(char::is_uppercase) {
        name.to_lowercase()
    } else {
        name
    }
}

/// The IOMMU leaves out the domain where it is 0.
pub(super) fn pci_address(address: String) -> String {
    let domain = if address.matches(':').count() == 1 {
        "0000:"
    } else {
        ""
    };
    format!("{domain}{}", address.to_ascii_lowercase())
}

/// An IP address or a GID. perftest prints a GID as 16 decimal bytes.
pub(super) fn address(text: &str) -> Option<IpAddr> {
    let address = match text.parse::<IpAddr>() {
        Ok(address) => address,
        Err(_) => {
            let bytes: Option<Vec<u8>> = text.split(':').map(|byte| byte.parse().ok()).collect();
            Ipv6Addr::from(<[u8; 16]>::try_from(bytes?).ok()?).into()
        }
    };
    Some(address.to_canonical()).filter(|address| !address.is_unspecified())
}
