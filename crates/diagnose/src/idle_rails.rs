//! A rail that carries next to nothing while the job keeps the others busy.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_catalog::{Concept, Rule};
use rdmascope_model::{HostId, RailName, load};
use rdmascope_types::{hostlist::HostSet, words};

use super::{Observation, Report, Scope, Severity, Subject, fabric::FabricView, job};

/// A link with this load is at work.
const BUSY: f64 = 0.02;
/// One idles with less than this share of the load of its host's busiest.
const IDLE: f64 = 0.02;

struct Rail<'a> {
    name: RailName<'a>,
    label: String,
    subject: Subject,
    load: f64,
}

pub(super) fn check(views: &[FabricView], hosts: &HostSet, report: &mut Report) {
    let mut by_host: BTreeMap<HostId, Vec<Rail>> = BTreeMap::new();
    for view in views {
        for (name, ports) in job::ports_by_rail(view, hosts) {
            for job::JobPort { host, id } in ports {
                let port = view.fabric.port(id);
                let share =
                    |direction| load(port.counters.of(direction)?.per_second(), port.data_gbps());
                let label = view.fabric.port_label(id);
                let Some((sent, received)) = share(Concept::TxBytes).zip(share(Concept::RxBytes))
                else {
                    report.skip(Rule::IdleRail, "the traffic is not known", label);
                    continue;
                };
                if view
                    .fabric
                    .link_at(id)
                    .is_some_and(|link| view.is_judged(link))
                {
                    let rail = Rail {
                        name,
                        label,
                        subject: view.subject(id),
                        load: sent.max(received),
                    };
                    by_host.entry(host).or_default().push(rail);
                }
            }
        }
    }
    let mut idle: BTreeMap<RailName, Vec<&Rail>> = BTreeMap::new();
    let mut busy: BTreeMap<RailName, usize> = BTreeMap::new();
    for rails in by_host.values() {
        let busiest = rails.iter().map(|rail| rail.load).fold(0.0, f64::max);
        if busiest < BUSY {
            continue;
        }
        for rail in rails {
            if rail.load < IDLE * busiest {
                idle.entry(rail.name).or_default().push(rail);
            } else {
                *busy.entry(rail.name).or_default() += 1;
            }
        }
    }
    for (name, rails) in idle {
        let busy = busy.get(&name).copied().unwrap_or(0);
        let labels = words::list(rails.iter().map(|rail| &rail.label));
        let verb = if rails.len() == 1 { "idles" } else { "idle" };
        let summary = format!("{labels} {verb} while other rails are busy");
        let subjects = rails.iter().map(|rail| rail.subject.clone()).collect_vec();
        // An adapter that idles on most hosts is likely meant for storage, or for nothing.
        let observation = if busy >= rails.len() && name.is_known() {
            Observation::new(Rule::IdleRail, Severity::Warning, subjects, summary).evidence([
                format!(
                    "the same rail is busy on {}",
                    words::count(busy, "other host")
                ),
            ])
        } else {
            Observation::new(Rule::IdleRail, Severity::Info, subjects, summary)
                .action("Nothing, if the job should not use this rail.")
        };
        report.add(observation.scope(Scope::Fabric));
    }
}
