//! Adds to a job's log what tells where its ranks wait: dumps in their default place, and NCCL's RAS.

use std::{thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rdmascope_catalog::FailureClass;
use rdmascope_input::{JobLog, RasAnswer, Traces};
use rdmascope_model::{Job, slurm_job};
use rdmascope_probe::{dumps, ras, this_host_name};
use rdmascope_types::{Version, hostlist::is_same_host, words};

/// PyTorch writes its dumps within so long of the end of the job and of its log.
const NEAR_THE_END: SignedDuration = SignedDuration::from_mins(15);
const BETWEEN_QUERIES: Duration = Duration::from_secs(5);
const FIRST_SAFE_NCCL: &str = "2.27.3";

/// Nothing is looked for if dumps were given, or if nothing says that the job hung.
pub fn add_default_dumps(log: &mut JobLog, job: Option<&Job>) {
    let failures = &log.run().failures;
    let has_timed_out = failures
        .iter()
        .any(|failure| failure.is(FailureClass::WatchdogTimeout));
    let is_running = job.is_some_and(|job| job.end.is_none());
    if !log.traces.dumps.is_empty() || !has_timed_out && !is_running {
        return;
    }
    let end = job.map_or(log.changed, |job| job.end.or(Some(Timestamp::now())));
    let start = job
        .and_then(|job| job.start)
        .or_else(|| end?.checked_sub(NEAR_THE_END).ok());
    let Some((start, end)) = start.zip(end.and_then(|end| end.checked_add(NEAR_THE_END).ok()))
    else {
        return;
    };
    let paths = dumps::in_default_places(job.map(|job| job.user.as_str()), &(start..=end));
    let Some((first, Ok(found))) = paths
        .iter()
        .min()
        .map(|first| (first, JobLog::load(&paths)))
    else {
        return;
    };
    let count = words::count(paths.len(), "dump");
    log.traces.notes.push(format!(
        "read {count} from the job's time, such as {}",
        first.display()
    ));
    log.traces.absorb(found.traces);
}

/// Asks twice, since one mismatch proves nothing. The error is a whole sentence.
pub fn ask_ras(log: &JobLog, interval: Option<Duration>) -> Result<Traces, String> {
    let first_safe: Option<Version> = FIRST_SAFE_NCCL.parse().ok();
    let versions = log.run().hosts.values().flat_map(|facts| &facts.versions);
    let oldest = versions
        .filter(|it| it.key() == "nccl")
        .map(|it| &it.version)
        .min();
    let ask = || {
        let answer = ras::status(oldest >= first_safe.as_ref());
        let answer = answer.and_then(|bytes| Traces::of_ras(&bytes));
        answer.map_err(|cause| format!("NCCL's RAS at {} was not read: {cause}", ras::address()))
    };
    let mut traces = ask()?;
    thread::sleep(interval.unwrap_or(BETWEEN_QUERIES));
    match ask() {
        Ok(second) => traces.absorb(second),
        Err(cause) => traces.notes.push(format!("at the second query, {cause}")),
    }
    Ok(traces)
}

/// For a job that runs on this host. Several jobs can share the service's port, so the answer must be of this one.
pub fn add_ras_of_job(log: &mut JobLog, job: &Job, interval: Option<Duration>) {
    let is_here = job
        .hosts
        .iter()
        .any(|host| is_same_host(host, &this_host_name()));
    if job.end.is_some() || !is_here {
        return;
    }
    let is_its_process = |pid: u32| {
        let cgroups = ras::cgroups_of(pid);
        cgroups
            .lines()
            .any(|line| slurm_job(line).as_ref() == Some(&job.number))
    };
    let is_its_answer = |answer: &RasAnswer| {
        answer
            .processes()
            .any(|process| is_its_process(process.pid))
    };
    match ask_ras(log, interval) {
        Ok(traces) if traces.ras.iter().all(is_its_answer) => log.traces.absorb(traces),
        Ok(_) => {
            let note = "NCCL's RAS on this host may have answered for another job; --ras takes its answer anyway";
            log.traces.notes.push(note.into());
        }
        Err(cause) => log.traces.notes.push(cause),
    }
}
