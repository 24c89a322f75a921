//! The GPU that a job's failure began at, by the Xids in its log and by the readings of its hosts.

use std::collections::{BTreeSet, HashMap};

use rdmascope_catalog::{FailureClass, Role, xids::Xid};
use rdmascope_input::{Failure, JobLog};
use rdmascope_types::hostlist::HostSet;

use super::{
    order::earliest_of,
    paths::{CERTAIN, Dependencies, UNSURE},
    suspects::{Candidate, Ranking},
};
use crate::{
    Component,
    xids::{self, Sighting},
};

const MOST_REPORTS: usize = 1024;

/// Whether the error is one that a GPU with a fault of its own or of a link gives.
pub(super) fn may_be_of_gpu(failure: &Failure) -> bool {
    failure.is(FailureClass::GpuLink)
        || failure.meaning.library() == "gpu" && failure.role() == Role::Application
        || failure.meaning.library() == "gpu" && Xid::find(&failure.quote.line).is_some()
}

pub(super) fn of_log(log: &JobLog, first: &Failure) -> Vec<Candidate> {
    let failures = log.run().failures.iter();
    let reports = failures.filter(|it| !it.is_outlived && it.meaning.library() == "gpu");
    let mut sightings = Vec::new();
    for failure in earliest_of(reports, MOST_REPORTS) {
        if let Some(xid) = Xid::find(&failure.quote.line) {
            sightings.push(Sighting {
                host: failure.local.host.clone(),
                evidence: format!("{} has its {xid}", log.name_of(&failure.place)),
                xid,
            });
        }
    }
    let label = |it: &Sighting| match &it.host {
        Some(host) => format!("{} on {host}", it.xid.device()),
        None => it.xid.device(),
    };
    let can_follow = may_be_of_gpu(first) || first.role() == Role::Consequence;
    let culprits = xids::culprits(&sightings, label).into_iter();
    culprits
        .map(|it| Candidate::new(it.observation, it.is_sure && can_follow))
        .collect()
}

/// The GPUs of these hosts that have a finding. Those that may be victims count only where no other does.
pub(super) fn of_hosts(ranking: &Ranking, hosts: &BTreeSet<String>) -> Dependencies {
    let hosts: HostSet = hosts.iter().cloned().collect();
    let (mut own, mut shared) = (HashMap::new(), HashMap::new());
    for component in ranking.observed() {
        match component {
            Component::Gpu { host, .. } if hosts.contains(host) => {
                own.insert(component.clone(), CERTAIN)
            }
            Component::GpuLinks { host, .. } if hosts.contains(host) => {
                shared.insert(component.clone(), UNSURE)
            }
            _ => None,
        };
    }
    Dependencies {
        shares: if own.is_empty() { shared } else { own },
        ..Dependencies::default()
    }
}
