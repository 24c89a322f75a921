//! Holds the failing pairs against the captures, and tallies what the log and the captures blame.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Rule, Sign};
use rdmascope_input::JobLog;
use rdmascope_model::{Index, Job};
use rdmascope_types::hostlist::HostSet;

use super::{
    Comparison,
    clues::Clues,
    dead_peer, gids, memlock, mtus,
    pair::Pair,
    paths::{CERTAIN, Dependencies, Paths, RouteLink, UNSURE},
    proofs,
    sequence::FailureSequence,
    shared_leaf,
    suspects::{PairWeight, Ranking},
    weak_signs::WeakSigns,
};
use crate::{Component, Observation, fabric::FabricView};

pub(super) struct Investigation<'a> {
    pub index: &'a Index<'a>,
    views: &'a [FabricView<'a>],
    log: Option<&'a JobLog>,
    job: Option<&'a Job>,
    pub paths: Paths<'a>,
    weak_signs: WeakSigns<'a>,
    pub ranking: Ranking,
    /// The links of all the pairs' routes, in the later reading.
    route: BTreeSet<RouteLink>,
    /// All that some pair depends on, or would if the fabric routed adaptively.
    pub reached: HashSet<Component>,
}

impl<'a> Investigation<'a> {
    pub fn new(
        index: &'a Index<'a>,
        views: &'a [FabricView<'a>],
        sequence: Option<&'a FailureSequence>,
        observations: Vec<Observation>,
    ) -> Self {
        let cluster = index.cluster;
        let links: usize = cluster
            .fabrics
            .iter()
            .map(|fabric| fabric.links.len())
            .sum();
        let ports = cluster.hosts.iter().flat_map(|host| host.ports()).count();
        let ranking = Ranking::new(observations, links.max(ports));
        let paths = Paths::new(views, &ranking.observed());
        Self {
            index,
            views,
            log: sequence.map(|sequence| &sequence.log),
            job: sequence.and_then(|sequence| sequence.job.as_ref()),
            paths,
            weak_signs: WeakSigns::new(cluster, views),
            ranking,
            route: BTreeSet::new(),
            reached: HashSet::new(),
        }
    }

    pub fn route(&self) -> Vec<RouteLink> {
        self.route.iter().copied().collect()
    }

    /// Follows every pair. What the captures show of the first goes into `clues`.
    pub fn follow(&mut self, pairs: &[Pair], mut clues: Option<&mut Clues>) {
        // A host that logged an error was alive to do so.
        let logged = pairs.iter().filter(|pair| pair.failure.is_some());
        let alive: HashSet<&str> = logged.map(|pair| pair.local.host.as_str()).collect();
        let followers = followers(pairs);
        for (position, pair) in pairs.iter().enumerate() {
            let mut weight = weight_of(position, pair, &pairs[0]);
            // However long a cascade is, it must not outweigh the failure that began it.
            if followers.contains(&position) {
                weight.share = UNSURE / followers.len() as f64;
            }
            self.follow_one(pair, weight, &alive);
            for Comparison {
                candidates,
                ruled_out,
                gids,
            } in self.compare_ends(pair)
            {
                let is_measured = pair.local.captured.is_some() || !pair.peer.ports.is_empty();
                for candidate in candidates {
                    if is_measured {
                        self.ranking.add_measured(weight, candidate);
                    } else {
                        self.ranking.add_logged(weight, candidate);
                    }
                }
                if position == 0
                    && let Some(clues) = &mut clues
                {
                    clues.signs.extend(ruled_out);
                    if let Some([own, theirs]) = gids {
                        clues.add_gids(Some(own), Some(theirs));
                    }
                }
            }
        }
        if let Some((first, log)) = pairs.first().zip(self.log)
            && Rule::Gid.explains(first.class)
            && first.peer.host.is_empty()
        {
            for candidate in gids::of_other_hosts(self.index, first, log.run()) {
                self.ranking
                    .add_measured(weight_of(0, first, first), candidate);
            }
        }
        if let Some((first, candidate)) = pairs.first().zip(shared_leaf::check(self.index, pairs)) {
            self.ranking.add_weak(weight_of(0, first, first), candidate);
        }
        if let Some((first, clues)) = pairs.first().zip(clues) {
            add_signs_of_ports(first, clues);
        }
    }

    fn follow_one(&mut self, pair: &Pair, weight: PairWeight, alive: &HashSet<&str>) {
        if let Some(candidate) = self
            .log
            .and_then(|log| proofs::of_failure(self.index, pair, log))
        {
            // A message about a port or an adapter is as sure without captures as with them.
            let is_cause = weight.pair == 0
                || !pair.involves_peer()
                || candidate.observation.rule == Rule::DeadPeer;
            self.ranking.add_logged(
                PairWeight {
                    share: if is_cause { CERTAIN } else { weight.share },
                    ..weight
                },
                candidate,
            );
        }
        let dependencies = self.paths.dependencies(pair);
        self.ranking
            .add_dependencies(weight, pair.class, &dependencies);
        if Rule::DeadPeer.explains(pair.class) {
            for end in [&pair.local, &pair.peer] {
                if !alive.contains(end.host.as_str())
                    && let Some(candidate) = dead_peer::check(self.index, self.views, end, self.job)
                {
                    // It does not matter on which rail a dead host was missed.
                    self.ranking.add_measured(
                        PairWeight {
                            share: CERTAIN,
                            ..weight
                        },
                        candidate,
                    );
                }
            }
        }
        if pair.class == FailureClass::RetryExceeded
            && let Some(candidate) =
                mtus::on_route(self.index, self.views, pair, &dependencies.route)
        {
            self.ranking.add_measured(weight, candidate);
        }
        if Rule::LinkErrors.explains(pair.class) {
            let unswept = pair
                .ports_in_use()
                .into_iter()
                .filter(|port| port.subnet.is_none());
            for own in unswept.filter_map(|port| port.captured) {
                if let Some(candidate) = self.weak_signs.on_port(own) {
                    self.ranking.add_weak(weight, candidate);
                }
            }
            self.weigh_weak_signs(weight, &dependencies.route);
        }
        self.keep(dependencies);
    }

    /// Searches all that the job's hosts depend on, as if the first failure had been between any two.
    pub fn follow_job(&mut self, class: FailureClass, hosts: &HostSet) {
        let weight = PairWeight {
            pair: 0,
            share: UNSURE,
        };
        let dependencies = self.paths.of_job(hosts);
        self.ranking.add_dependencies(weight, class, &dependencies);
        self.weigh_weak_signs(weight, &dependencies.route);
        self.keep(dependencies);
    }

    fn keep(&mut self, dependencies: Dependencies) {
        self.route.extend(dependencies.route);
        self.reached.extend(dependencies.shares.into_keys());
        self.reached.extend(dependencies.detours);
    }

    fn weigh_weak_signs(&mut self, weight: PairWeight, route: &[RouteLink]) {
        for &link in route {
            if let Some(candidate) = self.weak_signs.on_link(link) {
                self.ranking.add_weak(weight, candidate);
            }
        }
    }

    /// The checks that show a cause only when the failure and its ends are seen together.
    fn compare_ends(&self, pair: &Pair) -> Vec<Comparison> {
        let mut comparisons = Vec::new();
        if Rule::Gid.explains(pair.class) && !pair.shows(Sign::Efa) {
            comparisons.push(gids::compare(self.index, pair, self.log.map(JobLog::run)));
        }
        if Rule::MtuMismatch.explains(pair.class) {
            comparisons.push(mtus::compare(self.index, pair));
        }
        if Rule::Memlock.explains(pair.class) {
            comparisons.push(memlock::compare(
                pair,
                self.log.and_then(|log| log.job.as_deref()),
            ));
        }
        comparisons
    }
}

/// The places of the pairs whose peer had itself failed by then, which is reason enough for them.
fn followers(pairs: &[Pair]) -> HashSet<usize> {
    let mut failed = HashSet::new();
    let mut followers = HashSet::new();
    for (position, pair) in pairs.iter().enumerate() {
        if pair.involves_path() && failed.contains(pair.peer.host.as_str()) {
            followers.insert(position);
        }
        if !pair.local.host.is_empty() {
            failed.insert(pair.local.host.as_str());
        }
    }
    followers
}

fn weight_of(position: usize, pair: &Pair, first: &Pair) -> PairWeight {
    // A closed socket or a timeout does not say that the network failed.
    let is_indirect = matches!(
        pair.class,
        FailureClass::PeerExited | FailureClass::WatchdogTimeout
    );
    let is_unsure = is_indirect
        || pair.class != first.class
        || pair.local.is_assumed
        || pair.end_with_unknown_rail().is_some();
    PairWeight {
        pair: position,
        share: if is_unsure { UNSURE } else { CERTAIN },
    }
}

/// The link layer of the first failure's ports, and whether ACS is known to be off above them.
fn add_signs_of_ports(first: &Pair, clues: &mut Clues) {
    let ports = first.ports_in_use();
    let mut is_ethernet = ports
        .iter()
        .map(|port| port.captured.is_some_and(|own| own.port.is_ethernet()));
    match is_ethernet.all_equal_value() {
        Ok(true) => clues.signs.extend([Sign::Roce]),
        Ok(false) => clues.signs.extend([Sign::Infiniband]),
        Err(_) => {}
    }
    let end = if first.class == FailureClass::RemoteAccess {
        &first.peer
    } else {
        &first.local
    };
    let adapters = end
        .ports
        .iter()
        .filter_map(|port| port.captured)
        .map(|own| own.adapter)
        .collect_vec();
    let is_bare_metal = end.captured.is_some_and(|host| !host.is_virtual_machine);
    if is_bare_metal
        && !adapters.is_empty()
        && adapters
            .iter()
            .all(|adapter| adapter.pci.is_acs_known_off())
    {
        clues.signs.insert(Sign::AcsOff);
    }
}
