//! A test's ports on their rails, and the parts of the network that each flow goes through.

mod endpoints;
mod graph;
mod paths;
mod switches;

use itertools::Itertools;

pub(crate) use self::{
    endpoints::endpoints_of,
    graph::SwitchGraph,
    paths::{Entry, Part as PathPart, PartId, PathMap, SwitchLink},
    switches::SwitchId,
};
use super::{Cluster, RailId, rails::assign_rails};
use crate::capture::traffic::TrafficTest;

impl TrafficTest {
    /// The rail of each endpoint.
    pub fn rails(&self) -> Vec<RailId> {
        let by_host = self.endpoints.chunk_by(|one, next| one.host == next.host);
        let ports = by_host.map(|own| own.iter().map(|endpoint| &endpoint.port).collect_vec());
        assign_rails(&ports.collect_vec()).concat()
    }
}

impl Cluster {
    /// The hosts whose readings a test has kept, under the names that it has for them.
    pub fn of_test(test: &TrafficTest) -> Self {
        let mut clusters = Vec::new();
        for own in &test.hosts {
            let Some(capture) = &own.capture else {
                continue;
            };
            let mut cluster = Self::of_capture(capture, None);
            for host in &mut cluster.hosts {
                host.name.clone_from(&own.name);
            }
            clusters.push(cluster);
        }
        Self {
            is_one_of_many: true,
            ..clusters.into_iter().collect()
        }
    }
}
