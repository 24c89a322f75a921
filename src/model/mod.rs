//! Captures decoded into adapters, ports, counters and queue pairs, with the change between two samples.

mod cluster;
mod host;

pub(crate) use cluster::{Cluster, Snapshot};
pub(crate) use host::*;

use crate::{catalog::Concept, types::Growth};

/// What the counters behind one concept did.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    /// The counters that grew, or else the first that stands for the concept.
    pub name: String,
    pub growth: Growth,
}

/// A port whose counters have been read twice, on a host or in the fabric.
pub(crate) trait Measured {
    /// `None` where the port has no such counter, or it was read only once.
    fn change(&self, concept: Concept) -> Option<Change>;

    fn grew(&self, concept: Concept) -> u64 {
        self.change(concept).map_or(0, |change| change.growth.at_least())
    }
}
