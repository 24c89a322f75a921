//! The switches of a test, joined by the cables that its traces have crossed.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet, HashSetExt};
use petgraph::{
    algo::dijkstra,
    graph::{NodeIndex, UnGraph},
};

use super::{PathMap, PathPart, SwitchId};

pub(crate) struct SwitchGraph {
    graph: UnGraph<(), (), usize>,
    /// From one switch to the next.
    crossed: HashSet<[SwitchId; 2]>,
    /// For each switch that was asked about, the number of cables to the others.
    distances: Vec<OnceCell<HashMap<SwitchId, usize>>>,
}

impl SwitchGraph {
    pub fn of(map: &PathMap) -> Self {
        let switches = &map.switches.all;
        let mut graph = UnGraph::default();
        for _ in switches {
            graph.add_node(());
        }
        let mut crossed = HashSet::new();
        for part in &map.parts {
            let PathPart::Link(link) = *part else {
                continue;
            };
            let (Some(from), Some(to)) = (link.from, link.to) else {
                continue;
            };
            // A leaf is on a path even if it never answered. Any other switch is there because a probe got through.
            let is_presumed = link.entry.is_none() && !switches[to].endpoints.is_empty();
            if !is_presumed && crossed.insert([from, to]) {
                graph.update_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
        Self {
            graph,
            crossed,
            distances: vec![OnceCell::new(); switches.len()],
        }
    }

    /// Whether a probe got from one switch straight to the other.
    pub fn was_crossed(&self, from: SwitchId, to: SwitchId) -> bool {
        self.crossed.contains(&[from, to])
    }

    /// Those that probes came from or went to.
    pub fn neighbours(&self, switch: SwitchId) -> impl Iterator<Item = SwitchId> {
        let nodes = self.graph.neighbors(NodeIndex::new(switch));
        nodes.map(NodeIndex::index)
    }

    /// The fewest cables between two switches. The first call for each `from` walks the whole graph.
    pub fn distance(&self, from: SwitchId, to: SwitchId) -> Option<usize> {
        let distances = self.distances[from].get_or_init(|| {
            let found = dijkstra(&self.graph, NodeIndex::new(from), None, |_| 1);
            let by_id = found.into_iter().map(|(node, far)| (node.index(), far));
            by_id.collect()
        });
        distances.get(&to).copied()
    }
}
