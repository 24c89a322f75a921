//! A test's ports on their rails, and the parts of the network that each flow goes through.

mod endpoints;
mod paths;
mod switches;

use itertools::Itertools;

pub(crate) use self::{
    endpoints::endpoints_of,
    paths::{Entry, Part as PathPart, PartId, PathMap, SwitchLink},
    switches::SwitchId,
};
use super::{Cluster, RailId, rails::assign_rails};
use crate::capture::{
    Capture,
    traffic::{Endpoint, TrafficTest},
};

impl TrafficTest {
    /// The rail of each endpoint.
    pub fn rails(&self) -> Vec<RailId> {
        let by_host = self.endpoints.chunk_by(|one, next| one.host == next.host);
        let ports = by_host.map(|own| own.iter().map(|endpoint| &endpoint.port).collect_vec());
        assign_rails(&ports.collect_vec()).concat()
    }
}

impl Cluster {
    /// The hosts whose readings a test has kept, with only the adapters that took part.
    pub fn of_test(test: &TrafficTest) -> Self {
        let by_host = test
            .endpoints
            .iter()
            .into_group_map_by(|endpoint| endpoint.host);
        let mut clusters = Vec::new();
        for (place, own) in test.hosts.iter().enumerate() {
            let Some(capture) = &own.capture else {
                continue;
            };
            let endpoints = by_host.get(&place).map_or(&[][..], Vec::as_slice);
            clusters.push(Self::of_tested_host(capture, &own.name, endpoints));
        }
        Self {
            is_one_of_many: true,
            ..clusters.into_iter().collect()
        }
    }

    pub fn of_tested_host(capture: &Capture, name: &str, endpoints: &[&Endpoint]) -> Self {
        let took_part = |adapter: &str, number: Option<u32>| {
            let mut ports = endpoints.iter().map(|endpoint| &endpoint.port);
            ports.any(|port| {
                port.adapter == adapter && number.is_none_or(|number| number == port.number)
            })
        };
        let mut cluster = Self::of_capture(capture, None);
        for host in &mut cluster.hosts {
            name.clone_into(&mut host.name);
            host.narrow(took_part);
            if let Some(earlier) = &mut host.earlier {
                earlier.narrow(took_part);
            }
        }
        cluster
    }
}
