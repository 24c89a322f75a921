//! Gives each error the host, rank and adapter that other lines of the log tie to it.

use std::{collections::HashMap, net::IpAddr};

use itertools::Itertools;

use crate::{
    catalog::{FailureClass, Sign, messages::Role},
    input::{Failure, Mention, Run},
};

pub(super) fn name_ends(run: &mut Run, host_names: &HashMap<IpAddr, String>) {
    for process in &mut run.processes {
        let identity = &mut process.identity;
        let by_address = identity
            .address
            .and_then(|address| host_names.get(&address));
        identity.host = identity.host.take().or(by_address.cloned());
        run.ties.complete(identity);
    }
    for failure in &mut run.failures {
        let identity = &run.processes[failure.process].identity;
        failure.local.host = failure.local.host.take().or(identity.host.clone());
        failure.local.rank = failure.local.rank.or(identity.rank);
        for end in [&mut failure.local, &mut failure.peer] {
            let mut addresses = [end.gid, end.address].into_iter().flatten();
            let by_address = addresses.find_map(|address| host_names.get(&address));
            let by_rank = end.rank.and_then(|rank| run.ties.rank_hosts.get(&rank));
            end.host = end.host.take().or(by_address.or(by_rank).cloned());
        }
        let is_of_adapter = failure.meaning.library() != "pytorch"
            && failure.class().is_some_and(|class| {
                !matches!(class, FailureClass::NotRdma | FailureClass::Software)
            })
            && !failure.shows(Sign::OpenFiles);
        let facts = failure
            .local
            .host
            .as_ref()
            .and_then(|host| run.hosts.get(host));
        if is_of_adapter
            && let Some(facts) = facts
            && let Ok(only) = facts.adapters.keys().exactly_one()
        {
            failure.local.adapter.get_or_insert_with(|| only.clone());
        }
    }
}

/// The first failure, with what its neighbours in the log add.
pub(super) fn completed(mut first: Failure, run: &Run) -> Failure {
    for other in &run.failures {
        if other.place.file != first.place.file || !other.local.may_be_same_adapter(&first.local) {
            continue;
        }
        // The kernel knows which adapter refused, and gives its name on some lines only.
        let is_same_function = other.local.pci.is_some() && other.local.pci == first.local.pci;
        let is_kernels_account =
            other.meaning.library() == "kernel" && other.class() == first.class();
        if first.local.adapter.is_none() && (is_same_function || is_kernels_account) {
            first.local.adapter.clone_from(&other.local.adapter);
        }
        // The host that refuses a request learns of its peer only from the flushes that follow.
        let is_own_flush = other.shows(Sign::Flushed) && other.pid == first.pid;
        let is_same_trouble = first.role() == Role::Warning
            && other.class() == first.class()
            && other.process == first.process;
        if first.peer == Mention::default()
            && (first.is(FailureClass::RemoteAccess) && is_own_flush || is_same_trouble)
        {
            first.peer = other.peer.clone();
            first.local.gid = other.local.gid;
        }
    }
    if first.local.rank.is_none()
        && let Some(report) = only_report(&first, run)
    {
        first.local.host = first.local.host.take().or(report.local.host.clone());
        first.local.rank = report.local.rank;
        first.pid = first.pid.or(report.pid);
    }
    first
}

/// The launcher's report of the process that printed an error without its name, if just one fits.
fn only_report<'a>(error: &Failure, run: &'a Run) -> Option<&'a Failure> {
    if run.tallies.get(&error.group)?.count > 1 || error.is_outlived {
        return None;
    }
    let has_own_error = |report: &Failure| {
        let is_its_own =
            |other: &Failure| other.local.rank == report.local.rank && !other.is_reported;
        report.local.rank.is_some() && run.failures.iter().any(is_its_own)
    };
    let fits = |report: &&Failure| {
        report.is_reported
            && (report.local.host.is_some() || report.local.rank.is_some())
            && report.local.may_be_same_host(&error.local)
            && !report.shows(Sign::Stopped)
    };
    // Many reports would take long to compare, and would not be of one process.
    let reports = run.failures.iter().filter(fits).take(16);
    let mut reports = reports.filter(|report| !has_own_error(report));
    let first = reports.next()?;
    let is_same = |other: &Failure| {
        other.local.host == first.local.host && other.local.rank == first.local.rank
    };
    reports.all(is_same).then_some(first)
}
