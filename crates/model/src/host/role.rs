//! What each port is for. It is worked out here once, before any rule runs.

use itertools::Itertools;
use rdmascope_capture::{AdapterSample, keys};
use rdmascope_catalog::Concept;
use rdmascope_types::{Guid, LinkLayer, PortState};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Adapter, Host, Port, routes::Routes};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    JsonSchema,
    strum::Display,
    strum::EnumString
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// It has a cable of its own, or a bond of them, and carries jobs.
    Cabled,
    /// It is down, and shows no sign of having been in use.
    Spare,
    /// It carries the default route, while other ports carry the jobs.
    Management,
    /// It is in an active-backup bond with a port of another adapter, which stands in for it.
    BondMember,
    /// The port with the cable, on an adapter in switchdev mode.
    Uplink,
    /// It stands for a function on an adapter in switchdev mode.
    Representor,
    /// A virtual function that carries jobs.
    VirtualFunction,
    /// A virtual function that waits for a guest.
    IdleVirtualFunction,
    /// One plane of an XDR port, on the device that only serves subnet management.
    Smi,
}

/// A port of this host, in a form that outlives a rename.
#[derive(Clone, Debug)]
pub struct CableOwner {
    pub identity: String,
    pub number: u32,
}

/// What shows that a port has been in use. The strongest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignOfUse {
    Traffic,
    LinkAndAddress,
    Link,
    Address,
}

impl Role {
    /// Whether the rules judge such a port at all.
    pub fn is_judged(self) -> bool {
        !matches!(
            self,
            Self::Representor | Self::IdleVirtualFunction | Self::Smi
        )
    }
}

impl Port {
    pub fn is_down(&self) -> bool {
        self.state == Ok(PortState::Down)
    }

    fn has_had_traffic(&self) -> bool {
        // The ports of an adapter in switchdev mode all show the function's own traffic.
        self.role != Role::Uplink
            && [Concept::RxPackets, Concept::RxBytes]
                .into_iter()
                .any(|concept| self.counters.total(concept) > Some(0))
    }

    /// More than the stray packets of a library that tries every device.
    fn has_done_rdma_work(&self) -> bool {
        const LEAST_BYTES: u128 = 100_000_000;
        let has_moved = |concept| self.counters.total(concept) >= Some(LEAST_BYTES);
        self.has_had_traffic() && (has_moved(Concept::RxBytes) || has_moved(Concept::TxBytes))
    }

    fn is_switched_off(&self) -> bool {
        self.is_ethernet()
            && self
                .netdev
                .as_ref()
                .is_some_and(|netdev| netdev.is_enabled == Some(false))
    }
}

impl Adapter {
    pub fn sign_of_use(&self, port: &Port) -> Option<SignOfUse> {
        if port.has_had_traffic() {
            return Some(SignOfUse::Traffic);
        }
        match (self.has_had_link(port), port.routable_gid().is_some()) {
            (true, true) => Some(SignOfUse::LinkAndAddress),
            (true, false) => Some(SignOfUse::Link),
            (false, true) => Some(SignOfUse::Address),
            (false, false) => None,
        }
    }

    fn has_had_link(&self, port: &Port) -> bool {
        if port.link_layer == Some(LinkLayer::InfiniBand) {
            // A port keeps the LID that a subnet manager once gave it.
            return port.counters.total(Concept::LinkDowns) > Some(0) || port.lid.is_some();
        }
        if port.is_switched_off() {
            return false;
        }
        if self
            .driver
            .is_some_and(|driver| driver.counts_false_carriers)
        {
            return port.counters.physical_link_downs() > Some(0);
        }
        port.netdev
            .as_ref()
            .is_some_and(|netdev| netdev.has_had_carrier)
    }
}

impl Host {
    /// Whether some port other than `own` is up, and can carry jobs without the default route.
    pub fn has_other_job_port(&self, own: &Port) -> bool {
        self.ports().any(|(_, other)| {
            let has_address = !other.is_ethernet() || other.routable_gid().is_some();
            // Such a port carries jobs as soon as a subnet manager comes.
            let awaits_manager = matches!(other.state, Ok(PortState::Init | PortState::Armed))
                && !other.is_ethernet();
            let can_carry_jobs = other.is_active() && has_address
                || awaits_manager
                || other.is_addressed_otherwise && !other.is_down();
            !std::ptr::eq(own, other)
                && other.role.is_judged()
                && can_carry_jobs
                && !other.has_default_route
        })
    }

    /// Whether a virtual function is at work on the cable of this port.
    pub fn has_guest_at_work(&self, adapter: &Adapter, port: &Port) -> bool {
        self.ports().any(|(_, guest)| {
            guest.role == Role::VirtualFunction
                && guest.is_active()
                && guest.cable_owner.as_ref().is_some_and(|owner| {
                    owner.number == port.number && owner.identity == adapter.identity()
                })
        })
    }

    /// Each step needs the one before it done for all ports.
    pub(super) fn assign_roles(&mut self, routes: &Routes) {
        for index in 0..self.adapters.len() {
            self.adapters[index].is_smi |= self.has_fewer_ported_twin(&self.adapters[index]);
            self.adapters[index].card_guid = self.card_guid(&self.adapters[index]);
        }
        self.set_on_each_port(
            |_, adapter, port| {
                (
                    routes.has_default_through(port),
                    adapter.is_iwarp() && routes.is_addressed_otherwise(port),
                )
            },
            |port, found| (port.has_default_route, port.is_addressed_otherwise) = found,
        );
        self.set_on_each_port(Self::role_by_function, |port, role| port.role = role);
        self.set_on_each_port(
            |_, _, port| port.has_default_route && !port.has_done_rdma_work(),
            |port, found| port.only_manages = found,
        );
        self.set_on_each_port(Self::role_by_use, |port, role| port.role = role);
        self.set_on_each_port(Self::cable_owner, |port, owner| port.cable_owner = owner);
    }

    /// Our own exporter says what each port is for. In node_exporter's series only the model tells a virtual function.
    pub(super) fn take_recorded_roles(&mut self, samples: &[&AdapterSample]) {
        let is_virtual =
            |adapter: &Adapter| adapter.model.as_ref().is_some_and(|it| it.ends_with(" VF"));
        let is_guest = self.adapters.iter().all(is_virtual);
        for (adapter, sample) in self.adapters.iter_mut().zip(samples) {
            let by_model = (is_virtual(adapter) && !is_guest).then_some(Role::IdleVirtualFunction);
            for port in &mut adapter.ports {
                let files = sample
                    .files
                    .root()
                    .dir(format_args!("ports/{}", port.number));
                port.role = files
                    .parse(keys::ROLE)
                    .ok()
                    .or(by_model)
                    .unwrap_or(port.role);
                port.has_default_route = port.role == Role::Management;
                port.only_manages = port.has_default_route && !port.has_done_rdma_work();
            }
        }
    }

    fn set_on_each_port<T>(
        &mut self,
        find: impl Fn(&Self, &Adapter, &Port) -> T,
        set: impl Fn(&mut Port, T),
    ) {
        let found: Vec<T> = self
            .ports()
            .map(|(adapter, port)| find(self, adapter, port))
            .collect();
        let ports = self
            .adapters
            .iter_mut()
            .flat_map(|adapter| &mut adapter.ports);
        for (port, value) in ports.zip(found) {
            set(port, value);
        }
    }

    /// A Socket Direct card takes two slots. A system GUID that is in more is the whole server's.
    fn card_guid(&self, adapter: &Adapter) -> Option<Guid> {
        let guid = adapter.system_guid?;
        let sharing = self
            .adapters
            .iter()
            .filter(|other| other.system_guid == Some(guid) && !other.is_virtual_function());
        let slots = sharing.filter_map(|other| Some(other.pci.card_and_function()?.0));
        let is_shared = adapter
            .driver
            .is_some_and(|driver| driver.shares_system_guid);
        (slots.unique().count() <= 2 && !is_shared).then_some(guid)
    }

    /// An SMI device shares its PCI function with its parent, and has a port for each plane.
    fn has_fewer_ported_twin(&self, adapter: &Adapter) -> bool {
        adapter.pci.address().is_some()
            && adapter.pci.parent.is_none()
            && adapter.is_infiniband()
            && self.adapters.iter().any(|other| {
                other.pci.parent.is_none()
                    && other.pci.address() == adapter.pci.address()
                    && (1..adapter.ports.len()).contains(&other.ports.len())
            })
    }

    fn role_by_function(&self, adapter: &Adapter, port: &Port) -> Role {
        if adapter.is_smi {
            return Role::Smi;
        }
        if !adapter.is_virtual_function() {
            return port.role;
        }
        // Where the host has nothing else, as in a guest, its virtual functions are its adapters.
        let is_all_it_has = adapter.pci.parent.is_none()
            || self.adapters.iter().all(|other| other.pci.parent.is_some());
        // One that a guest has given back keeps its counters, but not its address, netdev or GUID.
        let is_set_up = if port.is_ethernet() {
            port.netdev.is_some() && !port.is_switched_off()
        } else {
            adapter.node_guid.is_some()
        };
        let holds_jobs = || {
            self.resources
                .queue_pairs
                .iter()
                .any(|qp| qp.pid.is_some() && *qp.adapter == *adapter.name)
        };
        if is_all_it_has
            || port.routable_gid().is_some()
            || port.has_had_traffic() && (is_set_up || port.is_active())
            || holds_jobs()
        {
            Role::VirtualFunction
        } else {
            Role::IdleVirtualFunction
        }
    }

    fn role_by_use(&self, adapter: &Adapter, port: &Port) -> Role {
        if !port.role.is_judged() {
            port.role
        } else if port.has_default_route && self.has_other_job_port(port) {
            Role::Management
        } else if port.role != Role::Cabled {
            port.role
        } else if port.is_ethernet()
            && port
                .netdev
                .as_ref()
                .is_some_and(|netdev| netdev.has_stand_in)
        {
            // A bond of IPoIB netdevs fails over for IP alone, and jobs use each adapter by itself.
            Role::BondMember
        } else if self.listed_by.is_some() {
            // Other tools' output has no signs of use, so it cannot show that a port is spare.
            Role::Cabled
        } else if port.is_down() && !adapter.is_software() && adapter.sign_of_use(port).is_none() {
            Role::Spare
        } else {
            Role::Cabled
        }
    }

    fn cable_owner(&self, adapter: &Adapter, port: &Port) -> Option<CableOwner> {
        let owner = self
            .parent_of(adapter)
            .or_else(|| self.first_half_of(adapter))?;
        let mut uplinks = owner.ports.iter().filter(|port| port.role == Role::Uplink);
        let number = match (uplinks.next(), uplinks.next()) {
            (None, _) => port.number,
            (Some(only), None) => only.number,
            _ => return None,
        };
        owner
            .ports
            .iter()
            .any(|port| port.number == number)
            .then(|| CableOwner {
                identity: owner.identity(),
                number,
            })
    }

    /// A Socket Direct card shows each port on two PCIe links, as the same function of both.
    fn first_half_of(&self, adapter: &Adapter) -> Option<&Adapter> {
        let (_, function) = adapter.pci.card_and_function()?;
        let is_half = |other: &&Adapter| {
            !other.is_smi
                && !other.is_virtual_function()
                && other.card_guid.is_some()
                && other.card_guid == adapter.card_guid
                && other.board == adapter.board
                && other
                    .pci
                    .card_and_function()
                    .is_some_and(|(_, own)| own == function)
        };
        let [first, second] = self.adapters.iter().filter(is_half).collect::<Vec<_>>()[..] else {
            return None;
        };
        let link = |port: &Port| (port.state, port.rate_gbps);
        let has_same_links = first
            .ports
            .iter()
            .map(link)
            .eq(second.ports.iter().map(link));
        (std::ptr::eq(second, adapter) && has_same_links).then_some(first)
    }
}
