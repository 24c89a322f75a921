//! The paths in a capture that name no file, and that both the probe and the model must spell alike.

/// A line `PORT NETDEV` for each uplink of an adapter in switchdev mode.
pub const UPLINKS: &str = "uplinks";
/// It is there for a virtual function that was idle, and so was read only in brief.
pub const IN_BRIEF: &str = "in_brief";
/// The netdevs that are stacked on a netdev, such as its VLANs and its bond, at any depth.
pub const UPPERS: &str = "uppers";
/// A line for each auxiliary device of a PCI function, which ends in ` bound` if a driver has it.
pub const AUXILIARY: &str = "auxiliary";
/// It is there for a PCI function whose netdev is in a bond.
pub const BONDED: &str = "bonded";
pub const RESOURCE_COUNTS: &str = "netlink/counts";
pub const DEVLINK_HEALTH: &str = "netlink/devlink_health";
/// The records of `/dev/kmsg` that bear on RDMA.
pub const KERNEL_LOG: &str = "dev/kmsg";
/// Under a netdev's name in a reading of cables: the module's memory, and two answers of ethtool's netlink.
pub const MODULE_MEMORY: &str = "memory";
pub const FEC: &str = "fec";
pub const LINK_STATE: &str = "link_state";
/// For a host that is known from other tools' output: their names, and the error that one ended with.
pub const LISTED_BY: &str = "listed_by";
pub const LISTING_FAILURE: &str = "listing_failure";
/// The folder of the numbers that ibv_devinfo printed, under an adapter or a port.
pub const LISTED_ATTRIBUTES: &str = "listed_attributes";
/// Under a netdev: its answer to `RTM_GETDCB`.
pub const DCB: &str = "dcb";
/// The host's IPv4 addresses, as `RTM_GETADDR` dumps them.
pub const ADDRESSES: &str = "netlink/addresses";
/// For each address that shares its subnet with another netdev, the route from it to a neighbour.
pub const ROUTES_FROM: &str = "netlink/route_from";
/// What `lldpcli` printed, and the folder of the LLDP frame that each netdev received.
pub const LLDPCLI: &str = "lldp/lldpcli";
pub const LLDP_FRAMES: &str = "lldp/frames";
/// Under a netdev: the bond, bridge or VRF that it is in.
pub const ENSLAVED_TO: &str = "enslaved_to";
/// For a host that is known from a site's time series: what keeps them, and the addresses that it asks.
pub const RECORDED_BY: &str = "recorded_by";
pub const REACHED_AT: &str = "reached_at";
/// The times of such a host's answers before and after its last silence. The second lacks while that lasts.
pub const LAST_ANSWER: &str = "outage/last_answer";
pub const NEXT_ANSWER: &str = "outage/next_answer";
/// What our own exporter has worked out: under an adapter its driver and model, and under a port its role.
pub const DRIVER: &str = "driver";
pub const MODEL: &str = "model";
pub const ROLE: &str = "role";
/// Under a port of such a host: how often its state has left active. Not every port has a counter for that.
pub const SEEN_GOING_DOWN: &str = "seen_going_down";

/// Below it, what dcgm-exporter had of each GPU, by its PCI address.
pub const RECORDED_GPUS: &str = "gpus";
pub const NVIDIA_DRIVER: &str = "proc/driver/nvidia/version";
pub const KERNEL_RELEASE: &str = "proc/sys/kernel/osrelease";
/// One of these is there while a module gives adapters the memory of NVIDIA's GPUs.
pub const PEER_MEMORY: [&str; 3] = [
    "sys/module/nvidia_peermem/version",
    "sys/kernel/mm/memory_peers/nv_mem/version",
    "sys/kernel/mm/memory_peers/nv_mem_nc/version",
];
