//! The settings of RoCE ports: each against itself and its switch, and against those of other hosts.

mod mismatch;
mod ports;

use rdmascope_model::{AdapterId, Index, RailPort};

use super::{Component, Report, Subject};

pub(super) fn check(index: &Index, report: &mut Report) {
    let cluster = index.cluster;
    let mut ports = RailPort::all(&cluster.hosts);
    ports.retain(|own| {
        let is_roce = own.port.is_ethernet() && !own.adapter.is_iwarp();
        is_roce
            && !own.host.is_recorded
            && own.port.is_active()
            && !index.ignores(own.host, &own.adapter.name, Some(own.port.number))
    });
    ports::check(&ports, cluster.needs_host_names(), report);
    mismatch::check(&ports, report);
}

fn subject(own: &RailPort) -> Subject {
    Subject::of_port(own.host, own.adapter, own.port)
}

fn adapter(own: &RailPort) -> Component {
    Component::Adapter(AdapterId::of(own.host, own.adapter))
}
