//! The likely causes of a failure, in order, from its class and from what else the log shows.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use itertools::Itertools;

use super::{inquiry::LikelyCause, slowness};
use crate::{
    capture::traffic::FailedCall,
    catalog::{
        self, CauseText, FailureClass, Sign,
        operations::{Errno, Operation},
    },
    input::{Failure, Mention, Run},
    types::{PortName, hostlist::short},
};

const MOST_CAUSES: usize = 4;
/// Both neighbours of a dead host in a ring name it.
const FEWEST_ACCUSERS: usize = 2;

/// What the words such as `{host}` in the catalogue's texts stand for.
pub(super) struct Names {
    pub host: Option<String>,
    pub adapter: Option<String>,
    pub peer: String,
    pub gid_index: Option<u32>,
    pub subnets: Option<String>,
    pub common_peer: Option<String>,
}

impl Names {
    pub fn of(failure: &Failure) -> Self {
        Self {
            host: match (&failure.local.host, failure.local.rank) {
                (None, Some(rank)) => Some(format!("the host of rank {rank}")),
                _ => failure
                    .local
                    .host
                    .clone()
                    .or(failure.local.address.map(|address| address.to_string())),
            },
            adapter: failure.local.adapter.clone().or(failure.local.pci.clone()),
            peer: failure.peer.name().unwrap_or_else(|| "the peer".into()),
            gid_index: failure.gid_index,
            subnets: None,
            common_peer: None,
        }
    }

    fn host(&self) -> String {
        self.host.clone().unwrap_or_else(|| "the host".into())
    }

    /// The host with its adapter, as in `gpu020 mlx5_1`.
    pub fn local(&self) -> String {
        match (&self.host, &self.adapter) {
            (Some(host), Some(adapter)) => format!("{host} {adapter}"),
            (None, Some(adapter)) => adapter.clone(),
            (_, None) => self.host(),
        }
    }

    /// As in `the adapter mlx5_1 of gpu020`.
    pub fn device(&self) -> String {
        match (&self.host, &self.adapter) {
            (Some(host), Some(adapter)) => format!("the adapter {adapter} of {host}"),
            (None, Some(adapter)) => format!("the adapter {adapter}"),
            (_, None) => format!("an adapter of {}", self.host()),
        }
    }

    fn value(&self, word: &str) -> Option<String> {
        Some(match word {
            "host" | "who" => self.host(),
            "device" => self.device(),
            "local" => self.local(),
            "adapter" => self.adapter.clone().unwrap_or_else(|| "the adapter".into()),
            "through" => self
                .adapter
                .as_ref()
                .map(|adapter| format!(" through {adapter}"))
                .unwrap_or_default(),
            "peer" => self.peer.clone(),
            "gid_index" => self.gid_index?.to_string(),
            "subnets" => self.subnets.clone()?,
            "common_peer" => self.common_peer.clone()?,
            _ => return None,
        })
    }
}

/// Puts the names into a text of the catalogue.
pub(super) fn fill(text: &str, names: &Names) -> String {
    catalog::fill(text, |word| names.value(word).unwrap_or_default())
}

/// A peer that most of the failing hosts name.
pub(super) struct CommonPeer {
    pub mention: Mention,
    pub name: String,
    pub accusers: Vec<String>,
}

impl CommonPeer {
    pub fn among(failures: &[&Failure]) -> Option<Self> {
        let class = failures.first()?.class()?;
        if !matches!(
            class,
            FailureClass::RetryExceeded | FailureClass::PeerExited
        ) {
            return None;
        }
        let mut peers: HashMap<String, (&Mention, BTreeSet<String>)> = HashMap::new();
        let mut hosts = HashSet::new();
        for failure in failures.iter().filter(|failure| failure.is(class)) {
            if let Some(host) = &failure.local.host
                && let Some(peer) = failure.peer.name()
                && !failure.local.is_same_host(&failure.peer)
            {
                hosts.insert(short(host));
                peers
                    .entry(peer)
                    .or_insert((&failure.peer, BTreeSet::new()))
                    .1
                    .insert(short(host));
            }
        }
        let most_named = peers
            .into_iter()
            .max_set_by_key(|(_, (_, accusers))| accusers.len());
        let (name, (mention, accusers)) = most_named.into_iter().exactly_one().ok()?;
        // The peer's own complaints do not count against it.
        let others = hosts.iter().filter(|host| **host != short(&name)).count();
        let is_common = accusers.len() >= FEWEST_ACCUSERS && 2 * accusers.len() > others;
        is_common.then(|| Self {
            mention: mention.clone(),
            name,
            accusers: accusers.into_iter().collect(),
        })
    }
}

pub(super) fn is_link_local(gid: IpAddr) -> bool {
    matches!(gid, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// The likely subnet of a routable GID. A log gives no prefix length, so the usual one is taken.
pub(super) fn subnet(gid: IpAddr) -> Option<String> {
    match gid {
        IpAddr::V4(address) => Some(format!("{}.x", address.octets()[..3].iter().join("."))),
        IpAddr::V6(_) if is_link_local(gid) => None,
        IpAddr::V6(address) => Some(format!(
            "{:x}::/64",
            address.segments()[..4].iter().format(":")
        )),
    }
}

/// The signs that a failure's causes depend on, and the names to put into them.
pub(super) struct Clues {
    pub signs: BTreeSet<Sign>,
    pub names: Names,
}

impl Clues {
    pub fn of_log(first: &Failure, run: &Run, common_peer: Option<&CommonPeer>) -> Self {
        let mut clues = Self {
            signs: first.signs.clone(),
            names: Names::of(first),
        };
        clues.add_link_layer(first, run);
        clues.add_gids(first.local.gid, first.peer.gid);
        clues.names.gid_index = gid_index(first, run);
        clues.names.common_peer = common_peer.map(|peer| peer.name.clone());
        // A host's name in a log can be that of an interface, such as gpu017-ib0.
        let names = first.local.host.as_deref().zip(first.peer.host.as_deref());
        let is_self = names.is_some_and(|(own, peer)| {
            short(peer) == short(own) || short(peer).starts_with(&format!("{}-", short(own)))
        });
        for (sign, is_seen) in [
            (Sign::GidIndexSet, clues.names.gid_index.is_some()),
            (Sign::CommonPeer, common_peer.is_some()),
            (Sign::PeerIsSelf, is_self),
            (Sign::ReasonLogged, first.meaning.cause.is_some()),
            (
                Sign::MixedLinkLayers,
                run.hosts.values().any(slowness::mixes_link_layers),
            ),
        ] {
            if is_seen {
                clues.signs.insert(sign);
            }
        }
        clues
    }

    fn add_link_layer(&mut self, first: &Failure, run: &Run) {
        let adapter = first.local.adapter.as_deref();
        if adapter.is_some_and(|name| name.starts_with("efa") || name.starts_with("rdmap")) {
            self.signs.insert(Sign::Efa);
        }
        if [Sign::Efa, Sign::Infiniband, Sign::Roce]
            .iter()
            .any(|layer| self.signs.contains(layer))
        {
            return;
        }
        let facts = run
            .hosts
            .get(first.local.host.as_deref().unwrap_or_default());
        let listed = facts.into_iter().flat_map(|facts| &facts.adapters);
        let in_use = listed.filter(|(name, _)| adapter.is_none_or(|adapter| adapter == *name));
        if let Ok(layer) = in_use.filter_map(|(_, layer)| *layer).all_equal_value() {
            self.signs.insert(layer);
        } else if first.peer.lid.is_some() {
            self.signs.insert(Sign::Infiniband);
        } else if first.local.gid.or(first.peer.gid).is_some() {
            // The libraries print GIDs only where there are no LIDs.
            self.signs.insert(Sign::Roce);
        }
    }

    /// Notes what the GIDs of the two ends show.
    pub fn add_gids(&mut self, own: Option<IpAddr>, theirs: Option<IpAddr>) {
        if own.into_iter().chain(theirs).any(is_link_local) {
            self.signs.insert(Sign::LinkLocalGids);
        }
        if let Some(own) = own.and_then(subnet)
            && let Some(theirs) = theirs.and_then(subnet)
            && own != theirs
        {
            self.signs.insert(Sign::OtherSubnet);
            self.names.subnets = Some(format!("{own} and {theirs}"));
        }
    }

    /// The message's own cause, and then those of its class that fit the signs.
    pub fn causes(&self, first: &Failure) -> Vec<LikelyCause> {
        self.causes_of(first.class(), first.meaning.cause)
    }

    fn causes_of(&self, class: Option<FailureClass>, own: Option<&CauseText>) -> Vec<LikelyCause> {
        let has = |sign| self.signs.contains(sign);
        let of_class = class.into_iter().flat_map(FailureClass::causes);
        let fitting =
            of_class.filter(|cause| cause.needs.iter().all(has) && !cause.unless.iter().any(has));
        let texts = own.into_iter().chain(fitting.map(|cause| &cause.text));
        let filled = |text: &CauseText| LikelyCause {
            summary: fill(&text.summary, &self.names),
            check: fill(&text.check, &self.names),
        };
        texts.take(MOST_CAUSES).map(filled).collect()
    }

    /// What the time of the failure suggests, in a sentence.
    pub fn timing(&self, class: FailureClass) -> Option<&'static str> {
        let may_be_a_setting = matches!(
            class,
            FailureClass::RetryExceeded
                | FailureClass::RemoteAccess
                | FailureClass::LocalProtection
                | FailureClass::ConnectFailed
        );
        if !may_be_a_setting {
            None
        } else if self.signs.contains(&Sign::AfterWork) {
            Some(
                "The job had been working, so a setting is less likely than something that changed.",
            )
        } else if self.signs.contains(&Sign::FirstTransfer) {
            Some(
                "It seems to have failed at the first transfer, so a wrong setting is more likely than broken hardware.",
            )
        } else {
            None
        }
    }
}

/// The GID index that the failing process used, if it was fixed or printed.
pub(super) fn gid_index(failure: &Failure, run: &Run) -> Option<u32> {
    let host = failure.local.host.as_deref().unwrap_or_default();
    failure.gid_index.or_else(|| run.hosts.get(host)?.gid_index)
}

/// The likely causes of a call that failed in `test`.
pub(in crate::diagnose) fn causes_of_call(
    call: &FailedCall,
    host: &str,
    port: &PortName,
) -> Vec<LikelyCause> {
    let link_layer = if port.is_ethernet {
        Sign::Roce
    } else {
        Sign::Infiniband
    };
    let of_errno =
        Errno::numbered(call.errno.unsigned_abs().into()).map(|errno| errno.signs.clone());
    let clues = Clues {
        signs: [link_layer, Sign::FirstTransfer]
            .into_iter()
            .chain(of_errno.unwrap_or_default())
            .collect(),
        names: Names {
            host: Some(host.to_owned()),
            adapter: Some(port.adapter.clone()),
            peer: "the peer".into(),
            gid_index: None,
            subnets: None,
            common_peer: None,
        },
    };
    clues.causes_of(
        Operation::of_call(&call.name).map(|operation| operation.class),
        None,
    )
}
