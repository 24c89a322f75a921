//! The PCI functions that matter, whether or not they have an RDMA device.

use std::path::Path;

use rdmascope_capture::{Raw, keys};

use super::{
    lane::{Lane, Place},
    pci::{functions_above, path_text, read_gpu_path},
    sysfs,
};

const INFINIBAND: [&str; 2] = ["0x0207", "0x0c06"];
/// The classes that GPUs and other accelerators use.
const GPUS: [&str; 4] = ["0x0300", "0x0302", "0x0380", "0x1200"];

const ETHERNET: &str = "0x0200";

/// Finds network functions, to see that each has the RDMA device that it should, and GPUs.
pub(super) fn scan(lane: &Lane, devices: &Place) {
    for address in lane.list(devices) {
        let path = devices.path.join(&address);
        let Some(class) = sysfs::text_of(&path.join("class")) else {
            continue;
        };
        let is_one_of = |classes: &[&str]| classes.iter().any(|it| class.starts_with(it));
        let is_gpu = is_one_of(&GPUS);
        // The first release takes all under `pci/` that is not InfiniBand for a GPU.
        let folder = if class.starts_with(ETHERNET) && !path.join("physfn").exists() {
            "ethernet"
        } else if is_gpu || is_one_of(&INFINIBAND) {
            "pci"
        } else {
            continue;
        };
        let function = Place::new(format!("{folder}/{address}"), path);
        lane.put(function.join("class").key, Raw::Text(class));
        lane.put(
            function.join("path").key,
            path_text(&functions_above(&function.path)),
        );
        lane.files(&function, &["vendor", "device"]);
        lane.link(&function.join("driver"));
        lane.link(&function.join("physfn"));
        if is_gpu && !function.path.join("physfn").exists() {
            read_gpu_path(lane, &function);
        }
        match sysfs::names_in(&function.path.join("infiniband")) {
            Ok(names) => lane.put(function.join("infiniband").key, Raw::Text(names.join("\n"))),
            Err(_) => read_signs_of_other_use(lane, &function),
        }
    }
}

fn read_signs_of_other_use(lane: &Lane, function: &Place) {
    let auxiliary = auxiliary_devices(&function.path);
    if !auxiliary.is_empty() {
        lane.put(function.join(keys::AUXILIARY).key, Raw::Text(auxiliary));
    }
    let netdevs = function.path.join("net");
    let is_bonded = |name: &String| netdevs.join(name).join("bonding_slave").exists();
    if sysfs::names_in(&netdevs)
        .unwrap_or_default()
        .iter()
        .any(is_bonded)
    {
        lane.put(function.join(keys::BONDED).key, Raw::Text("1".into()));
    }
}

/// mlx5 makes one for each of a function's jobs, as in `mlx5_core.rdma.3`.
pub(super) fn auxiliary_devices(function: &Path) -> String {
    let mut lines = Vec::new();
    for name in sysfs::names_in(function).unwrap_or_default() {
        if name.starts_with("mlx5_core.") {
            let is_bound = function.join(&name).join("driver").exists();
            lines.push(if is_bound { name + " bound" } else { name });
        }
    }
    lines.join("\n")
}
