//! The processes that hold RDMA resources, and those that start jobs.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Pass, Sources,
    lane::{Lane, Place},
    sysfs,
};
use crate::capture::Raw;

/// Jobs inherit the limits of these.
const LAUNCHERS: [&str; 3] = ["slurmd", "pbs_mom", "sge_execd"];

pub(super) fn read(lane: &Lane, pass: &Arc<Pass>, owners: BTreeSet<u32>) {
    let proc = pass.place("proc");
    for pid in owners {
        read_process(lane, &proc.join(&pid.to_string()));
    }
    if pass.sources.contains(Sources::HEALTH) {
        lane.queue(proc, |lane, proc| {
            for process in lane.list(proc).iter().filter(|name| name.parse::<u32>().is_ok()).map(|pid| proc.join(pid)) {
                if sysfs::text_of(&process.path.join("comm")).is_some_and(|name| LAUNCHERS.contains(&name.as_str())) {
                    lane.put(process.join("launcher").key, Raw::Text("1".into()));
                    read_process(lane, &process);
                }
            }
        });
    }
}

/// The command line and the environment may hold secrets, so they are never read.
fn read_process(lane: &Lane, process: &Place) {
    lane.files(process, &["comm", "cgroup"]);
    let lines = |name, starts: &'static [&str]| {
        lane.queue(process.join(name), move |lane, place| lane.put(&place.key, sysfs::lines_of(&place.path, starts)));
    };
    lines("status", &["VmPin:", "CapEff:", "Cpus_allowed_list:", "Mems_allowed_list:"]);
    lines("limits", &["Max locked memory"]);
}
