//! Tells the GPU at fault from its victims, which outnumber it.

use itertools::Itertools;
use rdmascope_catalog::{
    Rule,
    xids::{Blame, Xid},
};
use rdmascope_types::words;

use super::{Component, Observation, Severity, Subject};

/// So many GPUs do not lose their own links at once.
const MANY: usize = 3;

/// A report of the driver, with where it was read.
pub(super) struct Sighting {
    pub host: Option<String>,
    pub xid: Xid,
    /// The line, and where or when it stands.
    pub evidence: String,
}

impl Sighting {
    fn device(&self) -> (&Option<String>, &String) {
        (&self.host, &self.xid.address)
    }

    /// A GPU that fell off the bus takes its peers' links with it.
    fn weight(&self) -> (bool, Blame) {
        (self.xid.has_fallen_off(), self.xid.blame)
    }
}

pub(super) struct Culprit {
    pub observation: Observation,
    pub is_sure: bool,
}

pub(super) fn subject(host: Option<&str>, address: &str) -> Subject {
    Subject {
        host: host.map(str::to_owned),
        pci: Some(address.to_owned()),
        ..Subject::default()
    }
}

/// `sightings` are in the order of time. `label` gives a device's name in a summary.
pub(super) fn culprits(
    sightings: &[Sighting],
    label: impl Fn(&Sighting) -> String,
) -> Vec<Culprit> {
    let faults = sightings
        .iter()
        .filter(|it| it.xid.blame > Blame::Job)
        .collect_vec();
    let Some(gravest) = faults.iter().map(|it| it.weight()).max() else {
        return Vec::new();
    };
    let of_gravest = faults.iter().filter(|it| it.weight() == gravest);
    let mut blamed = of_gravest.unique_by(|it| it.device()).collect_vec();
    let is_sure = match gravest {
        (false, Blame::Shared) => blamed.len() == 1,
        (false, Blame::Link) => blamed.len() < MANY,
        _ => true,
    };
    if !is_sure {
        blamed.truncate(1);
    }
    let others = faults
        .iter()
        .filter(|it| blamed.iter().all(|own| own.device() != it.device()));
    let others = others
        .unique_by(|it| it.device())
        .map(|it| format!("{} at {}", it.xid, label(it)));
    let others = words::abridged(&words::list(others)).into_owned();
    let remark = match (others.is_empty(), is_sure) {
        (true, _) => None,
        (false, true) => Some(format!("these can follow from it: {others}")),
        (false, false) => Some(format!("it only came first, before {others}")),
    };

    let mut culprits = Vec::new();
    for sighting in blamed {
        let Sighting {
            host,
            xid,
            evidence,
        } = sighting;
        let rule = if xid.blame == Blame::Gpu {
            Rule::GpuFault
        } else {
            Rule::GpuLink
        };
        let subjects = [subject(host.as_deref(), &xid.address)];
        let (host, address) = (host.clone().unwrap_or_default(), xid.address.clone());
        let component = if is_sure && xid.blame != Blame::Shared {
            Component::Gpu { host, address }
        } else {
            Component::GpuLinks { host, address }
        };
        let observation = Observation::saying(
            rule,
            Severity::Warning,
            subjects,
            &label(sighting),
            xid.predicate(),
        )
        .evidence([evidence.clone()])
        .evidence(remark.clone())
        .action(xid.action())
        .about(component);
        culprits.push(Culprit {
            observation,
            is_sure,
        });
    }
    culprits
}
