//! The parts of a cluster that can be at fault. Observations are joined by these, never by their text.

use rdmascope_catalog::Rule;
use rdmascope_model::{AdapterId, CableId, HostPortId, NodeKey, RouteFault};

/// Something that a finding can be about, and that a job can depend on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Component {
    Cable(CableId),
    /// The addresses and MTU of a host's port, as opposed to its cable.
    Port(HostPortId),
    Adapter(AdapterId),
    /// A card with all its PCI functions, by its address without the function.
    Card {
        host: String,
        address: String,
    },
    /// A PCIe link, by the card or bridge at its lower end.
    PcieLink {
        host: String,
        address: String,
    },
    /// A GPU or an NVSwitch with a fault that is its own.
    Gpu {
        host: String,
        address: String,
    },
    /// Its links, whose errors may come from their other ends or end no job.
    GpuLinks {
        host: String,
        address: String,
    },
    Host(String),
    /// A switch, or an adapter that is known only from the fabric.
    Node(NodeKey),
    /// The entries of a switch's forwarding table that have one fault.
    Routes {
        switch: NodeKey,
        fault: RouteFault,
    },
    /// An InfiniBand subnet with its manager, by its place among the fabrics, if it was swept.
    Subnet(Option<usize>),
    /// A link between CPU sockets, by its label.
    CpuLink(String),
    /// The processes of one host that one setting affects alike, such as the ranks of a job.
    Processes {
        host: String,
        group: String,
    },
    /// Hosts that all differ from their peers in one way.
    HostGroup {
        hostlist: String,
        difference: String,
    },
}

/// Observations with the same cause become one finding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cause {
    pub component: Component,
    /// Set where the component can have several faults with cures of their own.
    pub rule: Option<Rule>,
}

impl Component {
    /// Whether all that is wrong with it has one cure, whichever rules saw it.
    pub fn has_one_cure(&self) -> bool {
        matches!(self, Self::Cable(_) | Self::Subnet(_))
    }
}
