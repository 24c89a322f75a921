//! From what a log or the user says of one end of a connection to the ports that it may be.

use itertools::Itertools;
use rdmascope_input::Mention;
use rdmascope_model::{CapturedPort, Host, HostId, Index, IndexedPort, PortRef, Selector, Subnet};
use rdmascope_types::hostlist::{is_same_host, without_domain};

use crate::Subject;

/// One end of a connection that failed.
#[derive(Default)]
pub(super) struct Endpoint<'a> {
    /// Its host, or else whatever is known of it. Empty if nothing is.
    pub host: String,
    /// `None` if no reading has the host.
    pub id: Option<HostId>,
    /// With the adapter, if that is known.
    pub label: String,
    pub captured: Option<&'a Host>,
    /// The ports that the connection may have used.
    pub ports: Vec<&'a IndexedPort<'a>>,
    /// Every port of the same host.
    pub host_ports: &'a [IndexedPort<'a>],
    /// The log names an adapter, and none of the host's has that name.
    pub unmatched_adapter: Option<String>,
    /// The log names no host, so it is taken to be the only one that was captured.
    pub is_assumed: bool,
}

impl<'a> Endpoint<'a> {
    /// An end in a log. Its adapter may have another name inside the job's container, so one
    /// that is not found stands for all of its host's.
    pub fn of(index: &'a Index, mention: &Mention) -> Self {
        Self::on_subnet(index, mention, None)
    }

    /// The same for the peer of `local`, whose LID counts on that end's subnet.
    pub fn of_peer(index: &'a Index, mention: &Mention, local: &Self) -> Self {
        let subnet = local.ports.iter().map(|port| port.subnet).all_equal_value();
        Self::on_subnet(index, mention, subnet.ok().flatten())
    }

    /// The same for the end that wrote the log, which many programs do not name.
    pub fn of_logger(index: &'a Index, mention: &Mention) -> Self {
        let endpoint = Self::of(index, mention);
        let is_unnamed = mention.host.is_none() && mention.address.is_none();
        match &index.cluster.hosts[..] {
            [only] if endpoint.ports.is_empty() && is_unnamed => {
                let named = Mention {
                    host: Some(only.name.clone()),
                    ..mention.clone()
                };
                Self {
                    is_assumed: true,
                    ..Self::of(index, &named)
                }
            }
            _ => endpoint,
        }
    }

    /// The same for an end that the user typed, whose adapter must exist.
    pub fn typed(index: &'a Index, mention: &Mention) -> Self {
        let endpoint = Self::of(index, mention);
        let Some(adapter) = &endpoint.unmatched_adapter else {
            return endpoint;
        };
        let label = format!("{}:{adapter}", endpoint.host);
        Self {
            host: label.clone(),
            label,
            ..Self::default()
        }
    }

    pub fn is_on_same_host(&self, other: &Self) -> bool {
        match (self.id, other.id) {
            (None, None) => !self.host.is_empty() && is_same_host(&self.host, &other.host),
            (one, other) => one == other,
        }
    }

    fn unknown(mention: &Mention) -> Self {
        let host = mention.name().unwrap_or_default();
        let adapter = mention.adapter.iter().chain(&mention.pci).take(1);
        let label = [&host].into_iter().chain(adapter).join(" ");
        Self {
            label: label.trim().to_owned(),
            host,
            ..Self::default()
        }
    }

    fn on_subnet(index: &'a Index, mention: &Mention, subnet: Option<usize>) -> Self {
        let exact = exact_port(index, mention, subnet);
        let Some(id) = exact
            .map(|port| port.host)
            .or_else(|| host_of(index, mention))
        else {
            return Self::unknown(mention);
        };
        let host = index.host(id);
        let mut ports = match exact {
            Some(port) => vec![index.port(port)],
            None => host
                .ports
                .iter()
                .filter(|port| fits(port, mention))
                .collect(),
        };
        let mut unmatched_adapter = None;
        if ports.is_empty() {
            ports = host.ports.iter().collect();
            unmatched_adapter.clone_from(&mention.adapter);
        }
        let adapter = match &ports[..] {
            [only] => Some(only.adapter_name()),
            _ => mention.adapter.as_deref(),
        };
        let label = match adapter {
            Some(name) if !name.is_empty() && !is_same_host(name, &host.name) => {
                format!("{} {name}", host.name)
            }
            _ => host.name.clone(),
        };
        Self {
            host: host.name.clone(),
            id: Some(id),
            label,
            captured: host.captured,
            ports,
            host_ports: &host.ports,
            unmatched_adapter,
            is_assumed: false,
        }
    }
}

fn fits(port: &IndexedPort, mention: &Mention) -> bool {
    let has_name = mention
        .adapter
        .as_ref()
        .is_some_and(|name| name.eq_ignore_ascii_case(port.adapter_name()));
    let Some(CapturedPort { adapter, port, .. }) = port.captured else {
        return has_name;
    };
    let has_address = mention.pci.is_some() && mention.pci.as_ref() == adapter.pci.address();
    let has_gid = port
        .gids
        .iter()
        .any(|gid| Some(gid.address.to_canonical()) == mention.gid);
    has_name || has_address || has_gid
}

/// The one port that a mention names, if it names one.
fn exact_port(index: &Index, mention: &Mention, subnet: Option<usize>) -> Option<PortRef> {
    let by_lid = mention.lid.and_then(|lid| index.port_with_lid(lid, subnet));
    if let Some(port) = by_lid.or_else(|| index.port_with_guid_in(mention.gid?)) {
        return Some(port);
    }
    if host_of(index, mention).is_some() {
        // A host's name stands for all its ports.
        return None;
    }
    let selector: Selector = mention.host.as_ref()?.parse().ok()?;
    if let Some(lid) = selector.lid() {
        return index.port_with_lid(lid, subnet);
    }
    let by_guid = selector.guid().and_then(|guid| index.port_with_guid(guid));
    by_guid.or_else(|| index.port_of_node_named(&selector.text))
}

fn host_of(index: &Index, mention: &Mention) -> Option<HostId> {
    if let Some(name) = &mention.host
        && let Some(host) = index
            .host_named(name)
            .or_else(|| index.host_named(before_interface(name)?))
    {
        return Some(host.id);
    }
    let mut addresses = [mention.gid, mention.address].into_iter().flatten();
    let by_address = addresses.find_map(|address| index.host_with_address(address));
    by_address.or_else(|| Some(index.port_with_guid_in(mention.address?)?.host))
}

/// A name in a log can be that of an interface, such as gpu017-ib0.
pub(super) fn before_interface(name: &str) -> Option<&str> {
    let (host, interface) = without_domain(name).rsplit_once('-')?;
    interface.starts_with(char::is_alphabetic).then_some(host)
}

pub(super) fn subject(index: &Index, port: &IndexedPort) -> Subject {
    let mut subject = Subject::default();
    if let Some(Subnet { now, before, .. }) = index.subnet_of(port)
        && let Some((fabric, id)) = Some(*now).zip(port.now).or(before.zip(port.before))
    {
        subject = Subject::of_node(&fabric.nodes[id.node]);
        subject.port = Some(id.number.into());
    }
    if let Some(CapturedPort {
        host,
        adapter,
        port,
    }) = port.captured
    {
        subject.host = Some(host.name.clone());
        subject.adapter = Some(adapter.name.clone());
        subject.port = Some(port.number);
    }
    subject
}
