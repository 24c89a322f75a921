//! An invented Clos network with faults, which answers in place of real hosts.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::Ipv4Addr,
    ops::Range,
};

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use crate::{
    capture::traffic::{
        ChosenGid, Endpoint, Extent, Flow, Hop, Outcome, Route, Setback, TestHost, Trace,
        TrafficTest,
    },
    engine::traffic::{course::Crew, partners::Pair},
    types::PortName,
};

const LINE_GBPS: f64 = 400.0;

/// A leaf has `radix` hosts of one rail, a pod `radix` leaves and spines, and each spine `radix` cores.
#[derive(Clone, Copy)]
pub struct Shape {
    pub hosts: usize,
    pub rails: usize,
    pub radix: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Node {
    Port(usize),
    Leaf(usize),
    Spine { pod: usize, plane: usize },
    Core { plane: usize, number: usize },
}

/// One direction of a cable.
pub type Link = (Node, Node);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Slow,
    Lossy,
    SmallMtu,
    BlackHole,
    Delay,
}

/// What a trace gets to see.
#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    ByPort,
    BySwitch,
    /// Each packet takes a path of its own.
    Sprayed,
    Never,
}

pub struct Network {
    pub shape: Shape,
    pub answers: Answers,
    pub harms: HashMap<Link, Harm>,
    /// The share of hops that stay silent.
    pub silence: f64,
    pub has_routes_between_rails: bool,
    /// A host can fill only one of its ports at a time.
    pub has_small_hosts: bool,
    /// For each address that was given out, its switch and the cable that it is on.
    pub owners: HashMap<Ipv4Addr, Link>,
    cables: HashMap<Link, u32>,
    random: fastrand::Rng,
}

impl Shape {
    pub fn leaf_of(self, port: usize) -> usize {
        port / self.rails / self.radix * self.rails + port % self.rails
    }

    pub fn leaves(self) -> usize {
        self.hosts.div_ceil(self.radix) * self.rails
    }

    pub fn pods(self) -> usize {
        self.leaves().div_ceil(self.radix)
    }
}

impl Network {
    pub fn new(shape: Shape, seed: u64) -> Self {
        Self {
            shape,
            answers: Answers::ByPort,
            harms: HashMap::new(),
            silence: 0.0,
            has_routes_between_rails: true,
            has_small_hosts: false,
            owners: HashMap::new(),
            cables: HashMap::new(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn test(&self) -> TrafficTest {
        let rails = self.shape.rails;
        let endpoint = |port: usize| Endpoint {
            host: port / rails,
            port: PortName {
                adapter: format!("mlx5_{}", port % rails),
                number: 1,
                pci_address: Some(format!("0000:{:02x}:00.0", port % rails)),
                is_ethernet: true,
            },
            gid: Some(ChosenGid {
                index: 3,
                address: Ipv4Addr::from_bits(0x0b00_0000 + port as u32).to_ipv6_mapped(),
                is_roce_v1: false,
                netdev: None,
                is_fixed: false,
            }),
            mtu: 4096,
            pcie_root: Some(format!("0000:00:{:02x}.0", port % rails)),
            line_gbps: Some(LINE_GBPS),
            shows_udp_port: true,
            ..Endpoint::default()
        };
        let host = |number| TestHost {
            name: format!("gpu{number}"),
            ..TestHost::default()
        };
        TrafficTest {
            extent: Extent {
                bandwidth: true,
                ..Extent::default()
            },
            hosts: (0..self.shape.hosts).map(host).collect(),
            endpoints: (0..self.shape.hosts * rails).map(endpoint).collect(),
            ..TrafficTest::default()
        }
    }

    fn path(&mut self, flow: Flow) -> Vec<Link> {
        let radix = self.shape.radix;
        let mut hasher = DefaultHasher::new();
        flow.hash(&mut hasher);
        let hash = if self.answers == Answers::Sprayed {
            self.random.usize(..)
        } else {
            hasher.finish() as usize
        };
        let (plane, number) = (hash % radix, hash / radix % radix);
        let [first, last] = flow.ends().map(|port| self.shape.leaf_of(port));
        let spine = |leaf: usize| Node::Spine {
            pod: leaf / radix,
            plane,
        };
        let mut nodes = vec![Node::Port(flow.from), Node::Leaf(first)];
        if first / radix != last / radix {
            nodes.extend([spine(first), Node::Core { plane, number }]);
        }
        if first != last {
            nodes.extend([spine(last), Node::Leaf(last)]);
        }
        nodes.push(Node::Port(flow.to));
        nodes.into_iter().tuple_windows().collect()
    }

    /// That from which the switch at the end of a link answers. Each cable is a /31.
    fn address(&mut self, (from, to): Link) -> Ipv4Addr {
        let named = if self.answers == Answers::BySwitch {
            (to, to)
        } else {
            (from.min(to), from.max(to))
        };
        let count = self.cables.len() as u32;
        let number = *self.cables.entry(named).or_insert(count);
        let address = Ipv4Addr::from_bits(0x0a00_0000 + 2 * number + u32::from(to != named.0));
        self.owners.insert(address, (from, to));
        address
    }

    fn has(&self, links: &[Link], harm: Harm) -> bool {
        links.iter().any(|link| self.harms.get(link) == Some(&harm))
    }

    fn is_routed(&self, flow: Flow) -> bool {
        self.has_routes_between_rails || flow.from % self.shape.rails == flow.to % self.shape.rails
    }

    fn route(&mut self, flow: Flow) -> Route {
        let mut links = self.path(flow);
        let (first, last) = (links[0], links[links.len() - 1]);
        let is_cut = |(one, other): Link| self.has(&[(one, other), (other, one)], Harm::BlackHole);
        if self.answers == Answers::Never || is_cut(first) || !self.is_routed(flow) {
            return Route::default();
        }
        let is_whole = !is_cut(last);
        links.pop();
        let mut hops = Vec::new();
        for (place, link) in links.iter().enumerate() {
            let is_silent =
                self.has(&links[..=place], Harm::BlackHole) || self.random.f64() < self.silence;
            hops.push((!is_silent).then(|| Hop::Router(self.address(*link))));
        }
        Route { hops, is_whole }
    }

    /// `crowd` is the most flows that share one of its links.
    fn outcome(
        &mut self,
        flow: Flow,
        there: &[Link],
        crowd: usize,
        with_bandwidth: bool,
    ) -> Outcome {
        let both_ways = [there, &self.path(flow.reversed())].concat();
        let mut outcome = Outcome::default();
        if self.has(&both_ways, Harm::BlackHole) || !self.is_routed(flow) {
            outcome.setback = Some(Setback::NoAnswer { status: Some(12) });
            return outcome;
        }
        let delay = if self.has(&both_ways, Harm::Delay) {
            100.0
        } else {
            0.0
        };
        outcome.latency_us = Some(delay + 0.6 * there.len() as f64 + self.random.f64());
        if self.has(there, Harm::SmallMtu) {
            outcome.setback = Some(Setback::TooLarge { bytes: 2048 });
        } else if with_bandwidth {
            let mut gbps = LINE_GBPS * (0.93 + 0.05 * self.random.f64()) / crowd as f64;
            // One transfer in 500 is disturbed by something else on its host.
            if self.has(there, Harm::Slow) || self.random.usize(..500) == 0 {
                gbps *= 0.5;
            }
            let is_lossy = self.has(there, Harm::Lossy);
            if is_lossy {
                gbps *= 0.1 + 0.6 * self.random.f64();
            }
            outcome.gbps = Some(gbps);
            outcome.gaps = Some(if is_lossy { 200 } else { 0 });
        }
        outcome
    }
}

impl Crew for Network {
    fn trace(&mut self, _: &TrafficTest, pairs: &[Pair], numbers: Range<usize>) -> Vec<Trace> {
        let flows = pairs
            .iter()
            .flat_map(|pair| numbers.clone().map(|number| pair.flow(number)));
        let both_ways = flows.flat_map(|flow| [flow, flow.reversed()]);
        both_ways
            .map(|flow| Trace {
                flow,
                route: self.route(flow),
            })
            .collect()
    }

    fn run(
        &mut self,
        _: &TrafficTest,
        flows: &[Flow],
        with_bandwidth: bool,
    ) -> Vec<Option<Outcome>> {
        let paths = flows.iter().map(|flow| self.path(*flow)).collect_vec();
        let loads = paths.iter().flatten().counts();
        let host_loads = flows.iter().counts_by(|flow| flow.from / self.shape.rails);
        let mut outcomes = Vec::new();
        for (flow, path) in flows.iter().zip(&paths) {
            let mut crowd = path.iter().map(|link| loads[link]).max().unwrap_or(1);
            if self.has_small_hosts {
                crowd = crowd.max(host_loads[&(flow.from / self.shape.rails)]);
            }
            outcomes.push(Some(self.outcome(*flow, path, crowd, with_bandwidth)));
        }
        outcomes
    }

    fn is_present(&self, _: usize) -> bool {
        true
    }
}
