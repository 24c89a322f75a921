//! Which hops of the traces are one switch, and which addresses are the two ends of one cable.
//!
//! Most routers answer from the address of the port that a probe came in by, which names a cable. With unnumbered
//! links they answer from one address of their own, which names only the switch.

use std::{collections::BTreeMap, net::Ipv4Addr};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use crate::{
    capture::traffic::{EndpointId, Flow, Hop, Route, TrafficTest},
    types::{Guid, hostlist},
};

pub(crate) type SwitchId = usize;

/// Each thing by which a switch can be known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Alias<'a> {
    LeafOf(EndpointId),
    /// By LLDP: its name and its chassis id.
    Announced(&'a str, &'a str),
    Listed(u32),
    Answers(Ipv4Addr),
    /// The one at the far end of the cable that this address is on.
    Faces(Ipv4Addr),
}

impl Alias<'_> {
    fn of(hop: Hop) -> Self {
        match hop {
            Hop::Router(address) => Self::Answers(address),
            Hop::Switch { switch, .. } => Self::Listed(switch),
        }
    }
}

#[derive(Default)]
pub(crate) struct Switch {
    /// Those that LLDP or the fabric gives it. It has several if it routes for several leaves.
    names: Vec<String>,
    pub guid: Option<Guid>,
    /// The least that it has answered from.
    pub address: Option<Ipv4Addr>,
    pub endpoints: Vec<EndpointId>,
}

impl Switch {
    pub fn name(&self) -> Option<&String> {
        self.names.iter().exactly_one().ok()
    }

    pub fn label(&self, test: &TrafficTest) -> String {
        let hosts = self
            .endpoints
            .iter()
            .map(|own| test.host_of(*own).name.as_str());
        match (self.name(), self.address) {
            (Some(name), _) => name.clone(),
            (None, Some(address)) if self.endpoints.is_empty() => {
                format!("the switch at {address}")
            }
            (None, Some(address)) => format!("the leaf of {} at {address}", hostlist::fold(hosts)),
            (None, None) => format!("the leaf of {}", hostlist::fold(hosts)),
        }
    }
}

pub(crate) struct Switches<'a> {
    pub all: Vec<Switch>,
    ids: HashMap<Alias<'a>, SwitchId>,
    /// For an address, that at the other end of its cable, if it has answered too.
    mates: HashMap<Ipv4Addr, Ipv4Addr>,
    /// Addresses name cables, and not only switches.
    pub answer_by_port: bool,
}

/// Gathers the aliases that are of one switch.
struct Joiner<'a> {
    places: HashMap<Alias<'a>, usize>,
    /// In the order of their places, which makes the numbers of switches the same in each replay.
    aliases: Vec<Alias<'a>>,
    sets: UnionFind<usize>,
}

impl<'a> Joiner<'a> {
    fn place(&mut self, alias: Alias<'a>) -> usize {
        *self.places.entry(alias).or_insert_with(|| {
            self.aliases.push(alias);
            self.sets.new_set()
        })
    }

    fn join(&mut self, one: Alias<'a>, other: Alias<'a>) {
        let (one, other) = (self.place(one), self.place(other));
        self.sets.union(one, other);
    }

    fn add_route(&mut self, flow: Flow, route: &Route, answer_by_port: bool) {
        if let Some(&Some(first)) = route.hops.first() {
            self.join(Alias::LeafOf(flow.from), Alias::of(first));
        }
        if route.is_whole
            && let Some(&Some(last)) = route.hops.last()
        {
            self.join(Alias::LeafOf(flow.to), Alias::of(last));
        }
        for (before, hop) in route.hops.iter().tuple_windows() {
            let Some(hop) = *hop else { continue };
            self.place(Alias::of(hop));
            if let (Some(before), Hop::Router(address), true) = (*before, hop, answer_by_port) {
                self.join(Alias::of(before), Alias::Faces(address));
            }
        }
    }

    /// A port that is cut off hears no router. Its leaf is where the traces towards it end, unless they end at
    /// several switches that lead on elsewhere: those are the spines above a dead leaf.
    fn add_leaves_of_silent_ports(&mut self, routes: &[(Flow, &Route)]) {
        let mut ends: BTreeMap<EndpointId, Vec<Hop>> = BTreeMap::new();
        for (flow, route) in routes.iter().filter(|(_, route)| !route.is_whole) {
            if let Some(&Some(last)) = route.hops.last()
                && !self.places.contains_key(&Alias::LeafOf(flow.to))
            {
                ends.entry(flow.to).or_default().push(last);
            }
        }
        if ends.is_empty() {
            return;
        }
        let before_last = routes
            .iter()
            .filter_map(|(_, route)| route.hops.split_last());
        let leading_on: HashSet<&Hop> = before_last.flat_map(|(_, hops)| hops).flatten().collect();
        for (endpoint, ends) in ends {
            let is_one_hop = ends.iter().all_equal();
            for end in ends
                .iter()
                .filter(|end| is_one_hop || !leading_on.contains(end))
            {
                self.join(Alias::LeafOf(endpoint), Alias::of(*end));
            }
        }
    }
}

impl<'a> Switches<'a> {
    pub fn of(test: &'a TrafficTest, routes: &[(Flow, &Route)]) -> Self {
        let answer_by_port = !answer_from_one_address(routes);
        let mates = if answer_by_port {
            mates(routes)
        } else {
            HashMap::new()
        };
        let mut joiner = Joiner {
            places: HashMap::new(),
            aliases: Vec::new(),
            sets: UnionFind::new_empty(),
        };
        for (id, endpoint) in test.endpoints.iter().enumerate() {
            if let Some(own) = &endpoint.neighbour {
                joiner.join(
                    Alias::LeafOf(id),
                    Alias::Announced(&own.switch, &own.chassis_id),
                );
            }
        }
        for (flow, route) in routes {
            joiner.add_route(*flow, route, answer_by_port);
        }
        for (address, mate) in mates.iter().sorted() {
            joiner.join(Alias::Faces(*address), Alias::Answers(*mate));
        }
        joiner.add_leaves_of_silent_ports(routes);
        let mut switches = Self {
            all: Vec::new(),
            ids: HashMap::new(),
            mates,
            answer_by_port,
        };
        let mut ids_of_sets = HashMap::new();
        for (alias, set) in joiner.aliases.into_iter().zip(joiner.sets.into_labeling()) {
            let id = *ids_of_sets.entry(set).or_insert_with(|| {
                switches.all.push(Switch::default());
                switches.all.len() - 1
            });
            switches.add_alias(id, alias, test);
        }
        switches
    }

    fn add_alias(&mut self, id: SwitchId, alias: Alias<'a>, test: &TrafficTest) {
        self.ids.insert(alias, id);
        let switch = &mut self.all[id];
        match alias {
            Alias::LeafOf(endpoint) => switch.endpoints.push(endpoint),
            Alias::Announced(name, _) => switch.names.push(name.to_owned()),
            Alias::Listed(place) => {
                let listed = &test.switches[place as usize];
                switch.names.push(listed.name.clone());
                switch.guid = listed.guid;
            }
            Alias::Answers(address) => {
                switch.address = Some(switch.address.map_or(address, |known| known.min(address)));
            }
            Alias::Faces(_) => {}
        }
    }

    pub fn leaf_of(&self, endpoint: EndpointId) -> Option<SwitchId> {
        self.ids.get(&Alias::LeafOf(endpoint)).copied()
    }

    pub fn at(&self, hop: Hop) -> Option<SwitchId> {
        self.ids.get(&Alias::of(hop)).copied()
    }

    pub fn facing(&self, address: Ipv4Addr) -> Option<SwitchId> {
        self.ids.get(&Alias::Faces(address)).copied()
    }

    pub fn mate_of(&self, address: Ipv4Addr) -> Option<Ipv4Addr> {
        self.mates.get(&address).copied()
    }
}

fn routers(route: &Route) -> impl Iterator<Item = (usize, Ipv4Addr)> {
    route
        .hops
        .iter()
        .enumerate()
        .filter_map(|(place, hop)| match hop {
            Some(Hop::Router(address)) => Some((place, *address)),
            _ => None,
        })
}

/// A port faces one way. An address that is met on the way from a port to another and on the way back is no port's.
fn answer_from_one_address(routes: &[(Flow, &Route)]) -> bool {
    const ENOUGH_ROUTES: usize = 4096;
    let mut seen = HashSet::new();
    let long = routes.iter().filter(|(_, route)| route.hops.len() > 2);
    for (flow, route) in long.take(ENOUGH_ROUTES) {
        for (_, address) in
            routers(route).filter(|(place, _)| (1..route.hops.len() - 1).contains(place))
        {
            if seen.contains(&(flow.to, flow.from, address)) {
                return true;
            }
            seen.insert((flow.from, flow.to, address));
        }
    }
    false
}

/// Cables are numbered in networks of two addresses (/31) or four (/30), whose ends face opposite ways.
fn mates(routes: &[(Flow, &Route)]) -> HashMap<Ipv4Addr, Ipv4Addr> {
    // The tier that each address's cable climbs to, which is negative on the way down.
    let mut climbs: HashMap<Ipv4Addr, isize> = HashMap::new();
    for (_, route) in routes.iter().filter(|(_, route)| route.is_whole) {
        let length = route.hops.len();
        for (place, address) in routers(route).filter(|(place, _)| *place > 0) {
            let climb = if 2 * place < length {
                place as isize
            } else {
                place as isize - length as isize
            };
            climbs.insert(address, climb);
        }
    }
    let has_networks_of_two = climbs
        .keys()
        .any(|address| matches!(address.to_bits() % 4, 0 | 3));
    let mut mates = HashMap::new();
    for (address, climb) in &climbs {
        let mate = Ipv4Addr::from_bits(address.to_bits() ^ if has_networks_of_two { 1 } else { 3 });
        if climbs.get(&mate) == Some(&-climb) {
            mates.insert(*address, mate);
        }
    }
    mates
}
