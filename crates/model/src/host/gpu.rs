//! A host's GPUs, as far as their links go.

use std::collections::BTreeMap;

use rdmascope_capture::{Dir, keys};
use rdmascope_catalog::xids::card_address;
use rdmascope_types::Version;

use super::{Hop, PciFunction};

/// What the six bits of a link's width hold when a device does not answer, and what the kernel makes of that.
const NO_ANSWER: [u64; 2] = [63, 255];
const DATA_CENTRE_CLASS: u64 = 0x03_0200;
const NVIDIA: u64 = 0x10de;

#[derive(Debug)]
pub struct Gpu {
    /// As in `0000:9b:00`.
    pub address: String,
    /// Its own function, and then each bridge up to the root port. Time series show none.
    pub path: Vec<Hop>,
    /// Its PCI function is still listed, and answers no read.
    pub is_unreachable: bool,
    /// It is of a kind that NVIDIA gives GPUDirect RDMA.
    pub can_go_direct: bool,
    /// The code of its last Xid, where dcgm-exporter has one. It stays set.
    pub last_xid: Option<u32>,
    /// Those of dcgm-exporter, by name.
    pub errors: BTreeMap<String, u64>,
}

impl Gpu {
    /// A GPU that a guest has, or a virtual function of one, is left out.
    pub(super) fn all(host: &Dir, functions: &[PciFunction]) -> Vec<Self> {
        let mut gpus = Vec::new();
        for function in functions.iter().filter(|function| function.is_gpu) {
            let dir_of = |address: &str| host.dir("pci").dir(address);
            let dir = dir_of(&function.address);
            let is_lent = function
                .driver
                .as_ref()
                .is_some_and(|it| it.contains("vfio"));
            if is_lent || dir.raw("physfn").is_some() {
                continue;
            }
            let upwards = function.path.iter().rev();
            gpus.push(Self {
                address: card_address(&function.address),
                path: upwards
                    .map(|address| Hop::decode(&dir_of(address), Some(address)))
                    .collect(),
                is_unreachable: dir
                    .number("current_link_width")
                    .is_ok_and(|it| NO_ANSWER.contains(&it)),
                can_go_direct: dir.number("vendor") == Ok(NVIDIA)
                    && dir.number("class") == Ok(DATA_CENTRE_CLASS),
                last_xid: None,
                errors: BTreeMap::new(),
            });
        }
        for (address, dir) in host.dir(keys::RECORDED_GPUS).subdirs() {
            let counters = dir.dir("errors");
            let count = |name: &&str| Some(((*name).to_owned(), counters.number(name).ok()?));
            gpus.push(Self {
                address: card_address(address),
                path: Vec::new(),
                is_unreachable: false,
                can_go_direct: false,
                last_xid: dir.parse("xid").ok(),
                errors: GPU_ERRORS.iter().filter_map(count).collect(),
            });
        }
        gpus
    }
}

/// The names that `series.toml` gives them.
const GPU_ERRORS: [&str; 5] = [
    "nvlink_replays",
    "nvlink_recoveries",
    "nvlink_flit_crc",
    "nvlink_data_crc",
    "pcie_replays",
];

/// What lets an adapter reach the memory of NVIDIA's GPUs. Either of the two is enough.
#[derive(Clone, Copy, Debug)]
pub struct GpuDirect {
    pub has_peer_memory: bool,
    pub has_open_driver: bool,
    /// DMA-BUF needs Linux 5.12, or Red Hat's port of it.
    pub is_kernel_too_old: bool,
}

impl GpuDirect {
    /// `None` without NVIDIA's driver.
    pub(super) fn decode(host: &Dir) -> Option<Self> {
        let driver = host.text(keys::NVIDIA_DRIVER).ok()?;
        let release = host.text(keys::KERNEL_RELEASE).unwrap_or_default();
        let kernel = release
            .split('-')
            .next()
            .and_then(|it| it.parse::<Version>().ok());
        Some(Self {
            has_peer_memory: keys::PEER_MEMORY.iter().any(|key| host.text(key).is_ok()),
            has_open_driver: driver.contains("Open Kernel Module"),
            is_kernel_too_old: kernel.is_some()
                && kernel < "5.12".parse().ok()
                && !release.contains(".el"),
        })
    }
}
