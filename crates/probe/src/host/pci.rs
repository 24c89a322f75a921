//! An adapter's PCI function, the path from it to the root, and the other functions that matter.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use rdmascope_capture::Raw;
use rdmascope_types::Reason;

use super::{
    lane::{Lane, Place},
    options::Sources,
    sysfs,
};

const LINK_FILES: [&str; 4] = [
    "current_link_speed",
    "current_link_width",
    "max_link_speed",
    "max_link_width",
];

const AER_FILES: [&str; 3] = ["aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal"];

/// The address, if a directory is named like `0000:03:00.1`.
fn address_of(dir: &Path) -> Option<&str> {
    let name = dir.file_name()?.to_str()?;
    let is_hex = |part: &str| u32::from_str_radix(part, 16).is_ok();
    (name.split([':', '.']).filter(|part| is_hex(part)).count() == 4 && name.contains('.'))
        .then_some(name)
}

/// The PCI functions from `dir` up to the root.
pub(super) fn functions_above(dir: &Path) -> Vec<PathBuf> {
    let real = fs::read_link(dir)
        .map(|target| dir.canonicalize().unwrap_or(target))
        .unwrap_or_else(|_| address_of(dir).map(|_| dir.to_owned()).unwrap_or_default());
    real.ancestors()
        .filter(|ancestor| address_of(ancestor).is_some())
        .map(Path::to_owned)
        .collect()
}

pub(super) fn path_text(functions: &[PathBuf]) -> Raw {
    Raw::Text(
        functions
            .iter()
            .rev()
            .filter_map(|dir| address_of(dir))
            .collect::<Vec<_>>()
            .join("/"),
    )
}

pub(super) struct Function {
    dir: Place,
    bridges: Vec<PathBuf>,
    is_subfunction: bool,
}

impl Function {
    /// Whether it is a virtual function or a sub-function of one that has an RDMA device here.
    pub fn has_parent_adapter(&self) -> bool {
        let parent = if self.is_subfunction {
            self.dir.path.clone()
        } else {
            self.dir.path.join("physfn")
        };
        sysfs::names_in(&parent.join("infiniband")).is_ok_and(|names| !names.is_empty())
    }
}

/// Records where an adapter is on the bus and which driver has it.
pub(super) fn locate(lane: &Lane, device: &Place) -> Function {
    lane.link(&device.join("driver"));
    let mut functions = functions_above(&device.path);
    if functions.is_empty() {
        return Function {
            dir: device.clone(),
            bridges: functions,
            is_subfunction: false,
        };
    }
    lane.put(&device.key, path_text(&functions));
    let own = functions.remove(0);
    // A sub-function's device sits below the PCI function that it belongs to.
    let subfunction =
        sysfs::link_name(&device.path).filter(|name| Some(name.as_str()) != address_of(&own));
    let is_subfunction = subfunction.is_some();
    if let Some(name) = subfunction {
        lane.put(device.join("subfunction").key, Raw::Text(name));
    }
    Function {
        dir: Place::new(
            &device.key,
            if own.is_absolute() {
                own
            } else {
                device.path.clone()
            },
        ),
        bridges: functions,
        is_subfunction,
    }
}

/// A driver's parts, such as `mlx5_core.eth.0`. A sub-function is an adapter of its own.
fn auxiliary_devices(function: &Path) -> Vec<String> {
    let mut names = sysfs::names_in(function).unwrap_or_default();
    names.retain(|name| match name.split('.').collect::<Vec<_>>()[..] {
        [_, part, number] => part != "sf" && number.parse::<u32>().is_ok(),
        _ => false,
    });
    names
}

pub(super) fn read(lane: &Lane, Function { dir, bridges, .. }: &Function, sources: Sources) {
    lane.link(&dir.join("physfn"));
    lane.files(dir, &["vendor", "device", "numa_node"]);
    if sources.contains(Sources::ADDRESSES) {
        lane.files(dir, &LINK_FILES);
    }
    if let Some(Ok(vectors)) = sources
        .contains(Sources::DETAILS)
        .then(|| sysfs::names_in(&dir.path.join("msi_irqs")))
    {
        lane.put(
            dir.join("msi_irqs").key,
            Raw::Text(vectors.len().to_string()),
        );
    }
    if !sources.contains(Sources::HEALTH) {
        return;
    }
    lane.file(dir.join("sriov_numvfs"));
    let auxiliary = auxiliary_devices(&dir.path);
    if !auxiliary.is_empty() {
        lane.put(dir.join("auxiliary").key, Raw::Text(auxiliary.join("\n")));
    }
    lane.files(dir, &AER_FILES);
    for bridge in bridges {
        lane.files(&read_bridge(lane, bridge), &AER_FILES);
    }
    let hwmon = dir.join("hwmon");
    for chip in lane.list(&hwmon).iter().map(|name| hwmon.join(name)) {
        let is_wanted = |name: &&String| {
            name.starts_with("temp")
                && ["_input", "_label", "_max", "_crit"]
                    .iter()
                    .any(|end| name.ends_with(end))
        };
        for name in lane.list(&chip).iter().filter(is_wanted) {
            lane.file(chip.join(name));
        }
    }
}

/// Reads its link and its access control, and returns its place.
fn read_bridge(lane: &Lane, path: &Path) -> Place {
    let bridge = Place::new(
        format!("pci/{}", address_of(path).unwrap_or_default()),
        path,
    );
    lane.files(&bridge, &LINK_FILES);
    lane.queue(
        Place::new(bridge.join("acs_control").key, bridge.path.join("config")),
        |lane, place| {
            lane.put(
                &place.key,
                match acs_control(&place.path) {
                    Ok(control) => Raw::Text(format!("{control:#06x}")),
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                        Raw::failed(Reason::Denied, "PCI configuration space is for root")
                    }
                    Err(error) => error.into(),
                },
            );
        },
    );
    bridge
}

/// A GPU that sleeps is left alone: it would wake, or read as if it were gone.
pub(super) fn read_gpu_path(lane: &Lane, gpu: &Place) {
    let status = sysfs::text_of(&gpu.path.join("power/runtime_status"));
    if status.is_some_and(|status| status.starts_with("suspend")) {
        return;
    }
    lane.files(gpu, &LINK_FILES);
    for bridge in functions_above(&gpu.path).iter().skip(1) {
        read_bridge(lane, bridge);
    }
}

/// The control word of a bridge's ACS capability, or 0 if it has none.
fn acs_control(config: &Path) -> io::Result<u16> {
    const ACS: u32 = 0x000d;
    let config = File::open(config)?;
    let word_at = |offset: u32| {
        let mut word = [0; 4];
        config
            .read_exact_at(&mut word, offset.into())
            .map(|()| u32::from_le_bytes(word))
    };
    let mut offset = 0x100;
    // The bound stops a list that loops.
    for _ in 0..480 {
        let header = word_at(offset)?;
        if header & 0xffff == ACS {
            return Ok((word_at(offset + 4)? >> 16) as u16);
        }
        offset = header >> 20 & 0xffc;
        if offset < 0x100 {
            break;
        }
    }
    Ok(0)
}

pub(super) const MANAGES_SWITCHES: &str = "it manages NVLink switches and is no cluster port";
pub(super) const SEEMS_TO_MANAGE_SWITCHES: &str = "a ConnectX-7 with four InfiniBand functions is taken to manage \
    NVLink switches; only root can read the mark that proves it";

/// One of those two, if this card manages NVLink switches. Only some of its functions carry the mark.
pub(super) fn switch_manager(
    Function { dir, .. }: &Function,
    adapter: &Place,
) -> Option<&'static str> {
    const PORTS_OF_A_MANAGER: usize = 4;
    let is_other_chip =
        |file: PathBuf, connectx7: &str| sysfs::text_of(&file).is_some_and(|id| id != connectx7);
    if !dir.path.join("vpd").exists() && address_of(&dir.path).is_none()
        || is_other_chip(dir.path.join("device"), "0x1021")
        || is_other_chip(adapter.path.join("hca_type"), "MT4129")
    {
        return None;
    }
    let functions = match address_of(&dir.path).and_then(|address| address.rsplit_once('.')) {
        Some((card, _)) => (0..8)
            .map(|function| dir.path.with_file_name(format!("{card}.{function}")))
            .collect(),
        None => vec![dir.path.clone()],
    };
    let mut unread_infiniband_functions = 0;
    for function in functions {
        match sysfs::contents(&function.join("vpd"), 1 << 15) {
            Ok(vpd) if vpd.windows(11).any(|text| text == b"SMDL=SW_MNG") => {
                return Some(MANAGES_SWITCHES);
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let is_infiniband = sysfs::text_of(&function.join("class"))
                    .is_some_and(|class| class.starts_with("0x0207"));
                let is_physical = !function.join("physfn").exists();
                unread_infiniband_functions += usize::from(is_infiniband && is_physical);
            }
            _ => {}
        }
    }
    (unread_infiniband_functions == PORTS_OF_A_MANAGER).then_some(SEEMS_TO_MANAGE_SWITCHES)
}
