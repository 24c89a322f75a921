//! The metrics of hosts.

use itertools::Itertools;
use rdmascope_catalog::{Concept, CounterKind, Unit};
use rdmascope_model::{Adapter, Cluster, Counters, CpuLink, Host, Port};
use rdmascope_types::Count;
use strum::IntoEnumIterator;

use super::{
    Exposition, Labels,
    Type::{self, Counter, Gauge},
    bytes_per_second, cables, in_base_units,
};

pub(super) fn write(out: &mut Exposition, cluster: &Cluster) {
    let hosts = cluster
        .hosts
        .iter()
        .map(|host| {
            (
                Labels::default()
                    .with_some("host", (cluster.hosts.len() > 1).then_some(&host.name)),
                host,
            )
        })
        .collect_vec();
    let adapters = hosts
        .iter()
        .flat_map(|(labels, host)| {
            host.adapters
                .iter()
                .map(move |adapter| (labels.clone().with("adapter", &adapter.name), adapter))
        })
        .collect_vec();
    let ports = adapters
        .iter()
        .flat_map(|(labels, adapter)| {
            adapter
                .ports
                .iter()
                .map(move |port| (labels.clone().with("port", port.number), port))
        })
        .collect_vec();
    let boots = hosts
        .iter()
        .filter_map(|(labels, host)| Some((labels, host.boot_time()?.as_second())));
    out.family("boot_time_seconds", Gauge, "When the host booted.", boots);
    write_adapters(out, &adapters);
    write_ports(out, &ports);
    let mut ends = Vec::new();
    for (labels, port) in &ports {
        for phy in &port.cables {
            let labels = labels.clone().with_some("netdev", phy.netdev.as_ref());
            ends.push(cables::Labelled { labels, phy });
        }
    }
    cables::write(out, "cable_", &ends);
    let of_ports = ports.iter().map(|(labels, port)| (labels, &port.counters));
    write_counters(
        out,
        &of_ports
            .chain(
                adapters
                    .iter()
                    .map(|(labels, adapter)| (labels, &adapter.counters)),
            )
            .collect_vec(),
    );
    write_resources(out, &hosts);
}

fn write_adapters(out: &mut Exposition, adapters: &[(Labels, &Adapter)]) {
    let info = adapters.iter().map(|(labels, it)| {
        let labels = labels
            .clone()
            .with_some("driver", it.driver.map(|driver| &driver.name))
            .with_some("model", it.model.as_ref())
            .with_some("firmware", it.firmware.as_ref());
        (
            labels
                .with_some("board_id", it.board.as_ref())
                .with_some("guid", it.node_guid)
                .with_some("description", it.description.as_ref())
                .with_some("pci_address", it.pci.address()),
            1,
        )
    });
    out.family("adapter_info", Gauge, "An adapter's identity.", info);
    out.family(
        "adapter_answering",
        Gauge,
        "0 if reads of the adapter hang.",
        adapters
            .iter()
            .map(|(labels, it)| (labels, u8::from(!it.is_silent))),
    );
    let sensors = adapters.iter().flat_map(|(labels, it)| {
        it.sensors
            .iter()
            .unique_by(|sensor| &sensor.label)
            .map(|sensor| {
                (
                    labels.clone().with("sensor", &sensor.label),
                    sensor.temperature,
                )
            })
    });
    out.family(
        "adapter_temperature_celsius",
        Gauge,
        "An adapter's sensors.",
        sensors,
    );
}

fn write_ports(out: &mut Exposition, ports: &[(Labels, &Port)]) {
    let info = ports.iter().map(|(labels, port)| {
        (
            labels
                .clone()
                .with_some("link_layer", port.link_layer)
                .with_some("netdev", port.netdev.as_ref().map(|netdev| &netdev.name))
                .with_some("port_guid", port.guid()),
            1,
        )
    });
    out.family("port_info", Gauge, "A port's identity.", info);
    let roles = ports
        .iter()
        .map(|(labels, port)| (labels.clone().with("role", port.role), 1));
    out.family("port_role_info", Gauge, "What a port is for.", roles);
    let mut gauge = |name, help, read: fn(&Port) -> Option<f64>| {
        out.family(
            name,
            Gauge,
            help,
            ports
                .iter()
                .filter_map(|(labels, port)| Some((labels, read(port)?))),
        )
    };
    gauge(
        "port_state",
        "1 down, 2 init, 3 armed, 4 active, 5 active and deferring.",
        |port| port.state.ok().map(|state| (state as u8).into()),
    );
    gauge(
        "port_physical_state",
        "2 polling, 3 disabled, 4 training, 5 link up, 6 recovering.",
        |port| port.physical_state.ok().map(|state| (state as u8).into()),
    );
    gauge(
        "port_rate_bytes_per_second",
        "The nominal rate of a port that is up.",
        |port| port.rate_gbps.map(bytes_per_second),
    );
    gauge(
        "port_capacity_bytes_per_second",
        "The data that a port or its bond can carry one way.",
        |port| port.capacity_gbps().map(bytes_per_second),
    );
    gauge("port_lanes", "The width of a link.", |port| {
        port.link.map(|link| link.width.0.into())
    });
}

fn write_counters(out: &mut Exposition, groups: &[(&Labels, &Counters)]) {
    let all = groups.iter().flat_map(|(labels, group)| {
        let label = move |counter: &rdmascope_model::Counter| {
            (*labels)
                .clone()
                .with("origin", <&str>::from(counter.source))
                .with_some("netdev", counter.netdev.as_ref())
                .with("name", &counter.name)
        };
        group
            .list
            .iter()
            .map(move |counter| (label(counter), counter))
    });
    let all = all.collect_vec();
    for family in &DEVICE_FAMILIES {
        let own = all
            .iter()
            .filter(|(_, counter)| family_of(counter.kind(), counter.unit()).name == family.name);
        out.family(
            family.name,
            family.kind,
            family.help,
            own.filter_map(|(labels, counter)| {
                Some((labels, in_base_units(counter.value()?, counter.unit())))
            }),
        );
    }
    let saturated = all
        .iter()
        .filter(|(_, counter)| matches!(counter.count, Count::Saturated(_)))
        .map(|(labels, _)| (labels, 1));
    out.family(
        "device_saturated",
        Gauge,
        "1 for a counter that has stopped at its maximum, and hides any growth.",
        saturated,
    );
    for concept in Concept::iter() {
        let name = <&str>::from(concept);
        let (name, unit) = name
            .strip_suffix("_time")
            .map_or((format!("{name}_total"), None), |stem| {
                (format!("{stem}_seconds_total"), Some(Unit::Microseconds))
            });
        out.family(
            &name,
            Counter,
            concept.meaning(),
            groups.iter().filter_map(|(labels, group)| {
                Some((*labels, in_base_units(group.total(concept)?, unit)))
            }),
        );
    }
}

/// The metrics that hold a device's counters by their own names.
struct DeviceFamily {
    name: &'static str,
    kind: Type,
    help: &'static str,
}

const LEVELS: DeviceFamily = DeviceFamily {
    name: "device_level",
    kind: Gauge,
    help: "A driver's gauge, by its own name.",
};
const BYTES: DeviceFamily = DeviceFamily {
    name: "device_bytes_total",
    kind: Counter,
    help: "A counter of bytes, by its own name.",
};
const SECONDS: DeviceFamily = DeviceFamily {
    name: "device_seconds_total",
    kind: Counter,
    help: "A counter of time, by its own name.",
};
const EVENTS: DeviceFamily = DeviceFamily {
    name: "device_events_total",
    kind: Counter,
    help: "A counter of packets or events, by its own name.",
};
const DEVICE_FAMILIES: [DeviceFamily; 4] = [LEVELS, BYTES, SECONDS, EVENTS];

fn family_of(kind: CounterKind, unit: Option<Unit>) -> DeviceFamily {
    match (kind, unit) {
        (CounterKind::Gauge, _) => LEVELS,
        (_, Some(Unit::Bytes)) => BYTES,
        (_, Some(Unit::Microseconds)) => SECONDS,
        _ => EVENTS,
    }
}

fn write_resources(out: &mut Exposition, hosts: &[(Labels, &Host)]) {
    let mut objects = Vec::new();
    for (labels, host) in hosts {
        for adapter in &host.adapters {
            for (kind, count) in adapter.object_counts.iter().unique_by(|(kind, _)| kind) {
                objects.push((
                    labels
                        .clone()
                        .with("adapter", &adapter.name)
                        .with("kind", kind),
                    count,
                ));
            }
        }
    }
    out.family(
        "objects",
        Gauge,
        "Queue pairs, memory regions and other objects, as the kernel counts them.",
        objects,
    );
    let queue_pairs = hosts.iter().flat_map(|(labels, host)| {
        let kinds = host
            .resources
            .queue_pairs
            .iter()
            .map(|qp| (&qp.adapter, qp.kind, qp.state))
            .counts()
            .into_iter()
            .sorted();
        kinds.map(|((adapter, kind, state), count)| {
            (
                labels
                    .clone()
                    .with("adapter", adapter)
                    .with_some("type", kind)
                    .with_some("state", state),
                count,
            )
        })
    });
    out.family(
        "queue_pairs",
        Gauge,
        "Queue pairs that exist now.",
        queue_pairs,
    );
    let links = hosts.iter().flat_map(|(labels, host)| {
        let label = |link: &CpuLink| {
            labels
                .clone()
                .with("pmu", &link.target.pmu)
                .with("socket", link.target.socket)
                .with("cpu", link.target.cpu)
                .with_some("link", link.target.link)
        };
        host.cpu_links
            .links
            .iter()
            .map(move |link| (label(link), link))
    });
    let links = links.collect_vec();
    let mut family = |name, kind, help, read: fn(&CpuLink) -> Option<f64>| {
        out.family(
            name,
            kind,
            help,
            links
                .iter()
                .filter_map(|(labels, link)| Some((labels, read(link)?))),
        )
    };
    family(
        "cpu_link_load_ratio",
        Gauge,
        "How busy a link between sockets was since the reading before.",
        CpuLink::load,
    );
    family(
        "cpu_link_tx_bytes_per_second",
        Gauge,
        "Data sent since the reading before.",
        |link| link.per_second(|pmu| &pmu.tx_bytes),
    );
    family(
        "cpu_link_rx_bytes_per_second",
        Gauge,
        "Data received since the reading before.",
        |link| link.per_second(|pmu| &pmu.rx_bytes),
    );
    family(
        "cpu_link_errors_total",
        Counter,
        "CRC errors seen on a link between sockets.",
        |link| link.total(|pmu| &pmu.errors),
    );
    family(
        "cpu_link_retries_total",
        Counter,
        "Retries seen on a link between sockets.",
        |link| link.total(|pmu| &pmu.retries),
    );
}
