//! Processes, with the job or container that their cgroup shows.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_capture::Dir;
use rdmascope_types::parse_list;

const CAP_IPC_LOCK: u32 = 14;

#[derive(Debug, Default)]
pub struct Process {
    pub command: Option<String>,
    pub job: Option<String>,
    pub container: Option<String>,
    /// Jobs inherit its limits.
    pub is_launcher: bool,
    pub completion_queues: u64,
    pub memory_regions: u64,
    /// Regions may overlap or be paged on demand, so this can exceed what is pinned.
    pub registered_bytes: u64,
    pub pinned_bytes: Option<u64>,
    /// `None` where it is unlimited, unknown or does not bind this process.
    pub memlock_limit: Option<u64>,
    /// It is known to have no memlock limit, or to be exempt from it.
    pub may_lock_any_amount: bool,
    /// Where any of its threads may run. Empty if unknown, as is `memory_nodes`.
    pub cpus: Vec<u32>,
    pub memory_nodes: Vec<u32>,
}

impl Process {
    pub(super) fn all(host: &Dir) -> BTreeMap<u32, Self> {
        host.dir("proc")
            .subdirs()
            .iter()
            .filter_map(|(pid, dir)| Some((pid.parse().ok()?, Self::decode(dir))))
            .collect()
    }

    fn decode(dir: &Dir) -> Self {
        let field = |file, label: &str| {
            let text = dir.text(file).ok()?;
            text.lines()
                .find_map(|line| line.strip_prefix(label)?.split_whitespace().next())
                .map(str::to_owned)
        };
        let number = |file, label| field(file, label)?.parse::<u64>().ok();
        let capabilities =
            field("status", "CapEff:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        let is_launcher = dir.raw("launcher").is_some();
        // A launcher's jobs get its limit and not its privileges.
        let is_exempt =
            !is_launcher && capabilities.is_some_and(|mask| mask >> CAP_IPC_LOCK & 1 != 0);
        let threads = dir
            .text("task/cpus")
            .or_else(|_| dir.text("status"))
            .unwrap_or_default();
        let bound = dir
            .text("memory_policy")
            .ok()
            .filter(|policy| policy.starts_with("bind"))
            .and_then(|policy| parse_list(policy.split_once(':')?.1));
        let cgroups = dir.text("cgroup").unwrap_or_default();
        Self {
            command: dir.string("comm"),
            job: cgroups.lines().find_map(slurm_job),
            container: cgroups.lines().find_map(container),
            is_launcher,
            cpus: threads
                .lines()
                .filter_map(|line| parse_list(line.strip_prefix("Cpus_allowed_list:")?))
                .flatten()
                .sorted()
                .dedup()
                .collect(),
            memory_nodes: bound
                .or_else(|| parse_list(&field("status", "Mems_allowed_list:")?))
                .unwrap_or_default(),
            pinned_bytes: number("status", "VmPin:").map(|kib| kib.saturating_mul(1024)),
            memlock_limit: if is_exempt {
                None
            } else {
                number("limits", "Max locked memory")
            },
            may_lock_any_amount: is_exempt
                || field("limits", "Max locked memory").is_some_and(|limit| limit == "unlimited"),
            ..Self::default()
        }
    }

    /// `python (pid 4242, job 77)`
    pub fn label(&self, pid: u32) -> String {
        let job = self
            .job
            .as_ref()
            .map(|job| format!(", job {job}"))
            .unwrap_or_default();
        format!(
            "{} (pid {pid}{job})",
            self.command.as_deref().unwrap_or("a process")
        )
    }
}

/// The folder above `step_N` is `job_ID`, or in the newest Slurm the job's SLUID.
pub fn slurm_job(cgroup: &str) -> Option<String> {
    let parts: Vec<&str> = cgroup
        .split('/')
        .skip_while(|part| !part.contains("slurm"))
        .skip(1)
        .collect();
    let above_step = || {
        parts
            .windows(2)
            .find(|pair| pair[1].starts_with("step_"))
            .map(|pair| pair[0])
    };
    parts
        .iter()
        .find_map(|part| part.strip_prefix("job_"))
        .or_else(above_step)
        .map(str::to_owned)
}

/// Docker, containerd, CRI-O and Podman all put the 64-digit id in the path. Their tools show 12 digits.
fn container(cgroup: &str) -> Option<String> {
    let id = cgroup
        .rsplit(|letter: char| !letter.is_ascii_hexdigit())
        .find(|word| word.len() == 64)?;
    Some(id[..12].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroups_name_the_job_or_container() {
        assert_eq!(
            slurm_job("4:cpuset:/slurm/uid_1000/job_77/step_0").unwrap(),
            "77"
        );
        assert_eq!(
            slurm_job("0::/system.slice/slurmstepd.scope/job_78/step_batch/user/task_0").unwrap(),
            "78"
        );
        assert_eq!(
            slurm_job("0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0").unwrap(),
            "sEKNKTV3WPV500"
        );
        assert_eq!(slurm_job("0::/system.slice/slurmd.service"), None);
        assert_eq!(slurm_job("0::/user.slice/job_1"), None);
        let id = "0123456789abcdef".repeat(4);
        for path in [
            format!("0::/system.slice/docker-{id}.scope"),
            format!("3:memory:/kubepods/burstable/pod1-2/{id}"),
        ] {
            assert_eq!(container(&path).unwrap(), "0123456789ab");
        }
        assert_eq!(container("0::/user.slice/session-3.scope"), None);
    }
}
