//! Where an adapter sits on the PCI bus.

use std::fmt;

use rdmascope_capture::Dir;
use rdmascope_types::Reading;
use strum::IntoEnumIterator;

/// Source validation, request redirect and completion redirect.
const ACS_REDIRECTS: u64 = 0b1101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PcieLink {
    pub gigatransfers: f64,
    pub lanes: u8,
}

impl PcieLink {
    fn decode(dir: &Dir, which: &str) -> Option<Self> {
        let speed = dir.text(&format!("{which}_link_speed")).ok()?;
        let gigatransfers = speed
            .split_once(" GT/s")?
            .0
            .parse()
            .ok()
            .filter(|speed| (2.5..=1024.0).contains(speed))?;
        let lanes = dir
            .parse(&format!("{which}_link_width"))
            .ok()
            .filter(|lanes| (1..=32).contains(lanes))?;
        Some(Self {
            gigatransfers,
            lanes,
        })
    }

    pub fn generation(self) -> u8 {
        // 2.5, 5, 8, and then doubling.
        if self.gigatransfers < 8.0 {
            (self.gigatransfers / 2.5) as u8
        } else {
            self.gigatransfers.log2() as u8
        }
    }

    pub fn data_gbps(self) -> f64 {
        let coding = if self.generation() < 3 {
            8.0 / 10.0
        } else {
            128.0 / 130.0
        };
        self.gigatransfers * f64::from(self.lanes) * coding
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Gen{} x{}", self.generation(), self.lanes)
    }
}

#[derive(Debug)]
pub struct Hop {
    pub address: Option<String>,
    pub current: Option<PcieLink>,
    pub maximum: Option<PcieLink>,
    /// Whether access control sends peer traffic through the root.
    pub redirects: Reading<bool>,
    /// `None` where the kernel does not handle AER.
    pub errors: Option<Vec<PcieError>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum PcieErrorKind {
    Correctable,
    Nonfatal,
    Fatal,
}

/// One of a function's AER counters that is above zero.
#[derive(Debug)]
pub struct PcieError {
    pub kind: PcieErrorKind,
    pub name: String,
    pub total: u64,
}

/// Each file has a line `NAME COUNT` for each error, and one for their total.
fn pcie_errors(dir: &Dir) -> Option<Vec<PcieError>> {
    let mut errors = Vec::new();
    for kind in PcieErrorKind::iter() {
        for line in dir.text(&format!("aer_dev_{kind}")).ok()?.lines() {
            if let Some((name, total)) = line.rsplit_once(' ')
                && let Ok(total @ 1..) = total.parse()
                && !name.starts_with("TOTAL")
            {
                errors.push(PcieError {
                    kind,
                    name: name.to_owned(),
                    total,
                });
            }
        }
    }
    Some(errors)
}

impl Hop {
    pub(super) fn decode(dir: &Dir, address: Option<&str>) -> Self {
        Self {
            address: address.map(str::to_owned),
            current: PcieLink::decode(dir, "current"),
            maximum: PcieLink::decode(dir, "max"),
            errors: pcie_errors(dir),
            redirects: dir
                .number("acs_control")
                .map(|control| control & ACS_REDIRECTS != 0),
        }
    }
}

#[derive(Debug)]
pub struct Pci {
    pub own: Hop,
    /// From the adapter's slot up to the root port.
    pub bridges: Vec<Hop>,
    /// `vendor:device`
    pub id: Option<String>,
    /// The physical function, if this is a virtual one or a sub-function.
    pub parent: Option<String>,
    pub is_subfunction: bool,
    /// The names of the driver's auxiliary devices on this function.
    pub auxiliary: Vec<String>,
    pub has_virtual_functions: bool,
    pub numa_node: Option<u32>,
    pub interrupt_vectors: Option<u32>,
}

impl Pci {
    pub(super) fn decode(adapter: &Dir) -> Self {
        let dir = adapter.dir("device");
        let path = adapter.text("device").unwrap_or_default();
        let mut addresses = path.rsplit('/').filter(|address| !address.is_empty());
        let own = Hop::decode(&dir, addresses.next());
        let is_subfunction = dir.raw("subfunction").is_some();
        let auxiliary = dir.text("auxiliary").unwrap_or_default();
        let id = dir.number("vendor").ok().zip(dir.number("device").ok());
        Self {
            bridges: addresses
                .map(|address| Hop::decode(&adapter.dir("pci").dir(address), Some(address)))
                .collect(),
            id: id.map(|(vendor, device)| format!("{vendor:04x}:{device:04x}")),
            parent: match dir.string("physfn") {
                None if is_subfunction => own.address.clone(),
                parent => parent,
            },
            own,
            is_subfunction,
            auxiliary: auxiliary.lines().map(str::to_owned).collect(),
            has_virtual_functions: dir.number("sriov_numvfs").is_ok_and(|count| count > 0),
            numa_node: dir.parse("numa_node").ok(),
            interrupt_vectors: dir.parse("msi_irqs").ok(),
        }
    }

    /// Whether every bridge below the root port was read, and none redirects traffic between its peers.
    pub fn is_acs_known_off(&self) -> bool {
        self.bridges
            .split_last()
            .is_some_and(|(_, below)| below.iter().all(|bridge| bridge.redirects == Ok(false)))
    }

    /// The adapter's own function, and then each bridge above it.
    pub fn path(&self) -> impl Iterator<Item = &Hop> {
        [&self.own].into_iter().chain(&self.bridges)
    }

    /// The narrowest link of the path, when each has trained to the best that its two ends can do.
    pub fn best_link(&self) -> Option<PcieLink> {
        let hops: Vec<&Hop> = self.path().collect();
        let of_ends = |ends: &[&Hop]| {
            ends.iter()
                .filter_map(|hop| hop.maximum)
                .reduce(|one, other| PcieLink {
                    gigatransfers: one.gigatransfers.min(other.gigatransfers),
                    lanes: one.lanes.min(other.lanes),
                })
        };
        // The hops pair up into links from the adapter.
        let links = hops.chunks(2).filter_map(of_ends);
        links.min_by(|one, other| one.data_gbps().total_cmp(&other.data_gbps()))
    }

    pub fn address(&self) -> Option<&String> {
        self.own.address.as_ref()
    }

    /// The card, and the number of this function on it.
    pub fn card_and_function(&self) -> Option<(&str, &str)> {
        self.address()?.rsplit_once('.')
    }
}
