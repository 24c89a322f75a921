//! How each flow fared over all its trials, against the flows that are like it.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use rdmascope_capture::traffic::{
    Carriers, EndpointId, Flow, SharingBond, TrafficTest, Trial, TrialError,
};
use rdmascope_model::PathMap;
use strum::IntoEnumIterator;

/// A flow is slow below this share of the usual bandwidth.
const SLOW_ON_HARDWARE: f64 = 0.85;
/// Software adapters go at the pace of a CPU that has other work too.
const SLOW_IN_SOFTWARE: f64 = 0.5;
/// A flow that has also missed packets needs less of a margin.
const SLOW_WITH_GAPS: f64 = 0.8;
/// Fewer can come from packets that changed places.
pub(super) const FEWEST_GAPS: u64 = 3;
/// In a transfer of 250 ms, that is about one for each 10,000 full packets. More make a flow lossy at any bandwidth.
const MOST_GAPS_PER_GBPS: f64 = 0.75;
/// Headers take up to 8% of a cable, and 15% of a PCIe link.
const SHARE_OF_TOP_RATE: f64 = 0.7;
/// One queue pair has been seen to reach only 71% on a sound port.
const SHARE_WITH_ONE_QUEUE_PAIR: f64 = 0.6;
/// A flow is delayed above so many times the usual latency, and a margin for long paths or a busy CPU.
const DELAY_FACTOR: f64 = 4.0;
const DELAY_MARGIN_ON_HARDWARE_US: f64 = 10.0;
const DELAY_MARGIN_IN_SOFTWARE_US: f64 = 4000.0;
/// Light takes this long through 40 km of fibre.
const MOST_LATENCY_ON_HARDWARE_US: f64 = 200.0;

/// The worst comes first. A trial that has one says nothing of the later ones.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::EnumIter
)]
pub enum Symptom {
    Unreachable,
    LargePacketsLost,
    Delayed,
    /// Or losing packets.
    Slow,
}

impl Symptom {
    /// Whether the path of the acknowledgements counts as much as that of the data.
    pub fn is_two_way(self) -> bool {
        matches!(self, Self::Unreachable | Self::Delayed)
    }

    /// Whether the test's other flows can cause it.
    pub fn depends_on_load(self) -> bool {
        matches!(self, Self::Delayed | Self::Slow)
    }
}

/// What flows of one kind achieve.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub gbps: Option<f64>,
    pub latency_us: Option<f64>,
    /// The least that the ports and the PCIe paths at its two ends are built to carry.
    pub top_gbps: Option<f64>,
    /// That is a PCIe path's.
    pub is_bound_by_pcie: bool,
    has_one_queue_pair: bool,
    is_software: bool,
    /// The gaps that its receiver counts are of this flow, as no other job sends.
    has_own_gaps: bool,
    /// Packets change places on the way, so a gap is no loss.
    is_sprayed: bool,
}

impl Expected {
    /// Whether two bandwidths differ by more than their noise.
    pub fn is_well_below(self, gbps: f64, other: f64) -> bool {
        let share = if self.is_software {
            SLOW_IN_SOFTWARE
        } else {
            SLOW_ON_HARDWARE
        };
        gbps < share * other
    }

    pub fn is_slower_than_others(self, gbps: f64, gaps: u64) -> bool {
        self.gbps.is_some_and(|usual| {
            self.is_well_below(gbps, usual) || gaps >= FEWEST_GAPS && gbps < SLOW_WITH_GAPS * usual
        })
    }

    pub fn is_below_top_rate(self, gbps: f64) -> bool {
        let share = if self.has_one_queue_pair {
            SHARE_WITH_ONE_QUEUE_PAIR
        } else {
            SHARE_OF_TOP_RATE
        };
        self.top_gbps.is_some_and(|top| gbps < share * top)
    }

    fn losses_in(self, trial: &Trial) -> Option<u64> {
        trial.outcome.gaps.filter(|_| !self.is_sprayed)
    }

    fn symptom_of(mut self, trial: &Trial) -> Option<Symptom> {
        let outcome = &trial.outcome;
        // While the CPU is busy with other work, every flow is slow.
        if let Some(control) = trial.control_gbps {
            self.gbps = self.gbps.map(|usual| usual.min(control));
        }
        let margin = if self.is_software {
            DELAY_MARGIN_IN_SOFTWARE_US
        } else {
            DELAY_MARGIN_ON_HARDWARE_US
        };
        let mut most_latency = self
            .latency_us
            .map_or(f64::MAX, |usual| DELAY_FACTOR * usual + margin);
        if !self.is_software {
            most_latency = most_latency.min(MOST_LATENCY_ON_HARDWARE_US);
        }
        let is_delayed = outcome.latency_us.is_some_and(|own| own > most_latency);
        let gaps = self.losses_in(trial).unwrap_or(0);
        let is_slow = outcome.gbps.is_some_and(|gbps| {
            let is_lossy =
                self.has_own_gaps && gaps >= FEWEST_GAPS && gaps as f64 > MOST_GAPS_PER_GBPS * gbps;
            self.is_slower_than_others(gbps, gaps) || self.is_below_top_rate(gbps) || is_lossy
        });
        match outcome.error {
            Some(TrialError::Call { .. } | TrialError::NoAnswer { .. }) => {
                Some(Symptom::Unreachable)
            }
            Some(TrialError::TooLarge { .. }) => Some(Symptom::LargePacketsLost),
            _ if is_delayed => Some(Symptom::Delayed),
            Some(TrialError::BrokeOff { .. }) => Some(Symptom::Slow),
            None => is_slow.then_some(Symptom::Slow),
        }
    }
}

/// Flows that are held against each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FlowClass<'a> {
    is_ethernet: bool,
    is_software: bool,
    /// Its packets stay in the adapter, so they go at a pace that is that model's own.
    loopback: Option<Loopback<'a>>,
    top_mbps: Option<u64>,
    is_bound_by_pcie: bool,
    has_one_queue_pair: bool,
    mtu: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Loopback<'a> {
    model: Option<&'a str>,
    pcie_mbps: Option<u64>,
}

impl<'a> FlowClass<'a> {
    fn of(test: &'a TrafficTest, flow: Flow) -> Self {
        let (from, to) = (&test.endpoints[flow.from], &test.endpoints[flow.to]);
        let mbps = |gbps: f64| (gbps * 1000.0) as u64;
        let lesser = |one: Option<f64>, other: Option<f64>| Some(mbps(one?.min(other?)));
        let top_mbps = lesser(from.top_gbps(), to.top_gbps());
        Self {
            is_ethernet: from.port.is_ethernet,
            is_software: from.software_of.is_some() || to.software_of.is_some(),
            loopback: (flow.from == flow.to).then(|| Loopback {
                model: from.model.as_deref(),
                pcie_mbps: from.pcie_gbps.map(mbps),
            }),
            top_mbps,
            is_bound_by_pcie: top_mbps < lesser(from.line_gbps, to.line_gbps),
            has_one_queue_pair: !from.can_use_several_queue_pairs()
                || !to.can_use_several_queue_pairs(),
            mtu: from.mtu.min(to.mtu),
        }
    }
}

pub struct FlowResult<'a> {
    pub flow: Flow,
    pub symptom: Option<Symptom>,
    /// How many trials had that symptom.
    pub bad_trials: usize,
    /// Retests have shown it again, and alone if the load could be its cause.
    pub is_confirmed: bool,
    /// It goes between two rails of which no flow got through. That is no fault.
    pub has_no_route: bool,
    /// It lost its packets in one trial, and not in the next.
    pub is_unsteady: bool,
    /// The best of the trials that agree with its symptom.
    pub gbps: Option<f64>,
    pub latency_us: Option<f64>,
    pub gaps: Option<u64>,
    /// The members of bonds that the trials with its symptom took, or else its last transfer.
    pub carriers: Carriers,
    pub error: Option<&'a TrialError>,
    pub expected: Expected,
}

impl<'a> FlowResult<'a> {
    /// In the order of the flows.
    pub fn all(map: &PathMap, trials: &'a [Trial]) -> Vec<Self> {
        let mut by_flow: BTreeMap<Flow, Vec<&Trial>> = BTreeMap::new();
        for trial in trials {
            if trial.lack_of_memory().is_none() {
                by_flow.entry(trial.flow).or_default().push(trial);
            }
        }
        let expectations = expectations(map.test, &by_flow);
        let result = |(flow, trials): (&Flow, &Vec<&'a Trial>)| {
            let expected = Expected {
                has_own_gaps: map.test.endpoints[flow.to].other_users.is_empty(),
                is_sprayed: map.is_sprayed(*flow),
                ..expectations[&FlowClass::of(map.test, *flow)]
            };
            Self::of(map.test, *flow, trials, expected)
        };
        let mut results: Vec<Self> = by_flow.iter().map(result).collect();
        excuse_separate_rails(map, &mut results);
        results
    }

    fn of(test: &TrafficTest, flow: Flow, trials: &[&'a Trial], expected: Expected) -> Self {
        let graded: Vec<(&Trial, Option<Symptom>)> = trials
            .iter()
            .map(|trial| (*trial, expected.symptom_of(trial)))
            .collect();
        let bonds = flow.ends().map(|own| test.endpoints[own].bond.as_ref());
        let symptom = Symptom::iter().find(|symptom| match bonds {
            [None, None] => outweighs(*symptom, &graded, 1),
            _ => outweighs_on_a_member(*symptom, &graded, bonds),
        });
        let agreeing = || {
            let agrees =
                |(_, own): &&(&Trial, Option<Symptom>)| symptom.is_none() || *own == symptom;
            graded.iter().filter(agrees).map(|(trial, _)| *trial)
        };
        let alone = agreeing().filter(|trial| trial.was_alone).count();
        let bad_trials = symptom.map_or(0, |_| agreeing().count());
        let was_lost = trials.iter().any(|trial| trial.outcome.error.is_some());
        Self {
            flow,
            symptom,
            bad_trials,
            is_confirmed: match symptom {
                Some(symptom) if symptom.depends_on_load() => bad_trials >= 3 && alone >= 2,
                _ => bad_trials >= 2,
            },
            has_no_route: false,
            is_unsteady: was_lost && symptom.is_none(),
            gbps: best_gbps(agreeing()),
            latency_us: best_latency(agreeing()),
            gaps: agreeing()
                .filter_map(|trial| expected.losses_in(trial))
                .max(),
            carriers: agreeing()
                .map(|trial| trial.outcome.carriers)
                .rfind(|carriers| !carriers.are_unknown())
                .unwrap_or_default(),
            error: symptom.and(agreeing().find_map(|trial| trial.outcome.error.as_ref())),
            expected,
        }
    }

    /// The member of the bond at one of its ends.
    pub fn member_at(&self, end: EndpointId) -> Option<u8> {
        if end == self.flow.from {
            self.carriers.sender
        } else {
            self.carriers.receiver.filter(|_| end == self.flow.to)
        }
    }

    /// Whether it has shown its path to be free of a symptom.
    pub fn passed(&self, symptom: Symptom) -> bool {
        let was_tried = symptom != Symptom::Slow || self.gbps.is_some();
        !self.has_no_route && was_tried && self.symptom.is_none_or(|own| own > symptom)
    }
}

/// Whether more trials had a symptom than were free of it. Against one that was, those in a crowd do not count.
/// Where trials take one of so many `ways` by turns, only one of which need be bad, it takes more to clear it.
fn outweighs(symptom: Symptom, graded: &[(&Trial, Option<Symptom>)], ways: usize) -> bool {
    let (mut bad, mut bad_in_a_crowd, mut good) = (0, 0, 0);
    for (trial, own) in graded {
        if *own != Some(symptom) {
            let was_tried = symptom != Symptom::Slow || trial.outcome.gbps.is_some();
            good += usize::from(was_tried && own.is_none_or(|own| own > symptom));
        } else if symptom.depends_on_load() && !trial.was_alone {
            bad_in_a_crowd += 1;
        } else {
            bad += 1;
        }
    }
    if ways > 1 {
        return good < ways * (bad + bad_in_a_crowd.min(1));
    }
    bad > good || good == 0 && bad_in_a_crowd > 0
}

/// A retest on another member of a bond says nothing of the first.
fn outweighs_on_a_member(
    symptom: Symptom,
    graded: &[(&Trial, Option<Symptom>)],
    [of_sender, of_receiver]: [Option<&SharingBond>; 2],
) -> bool {
    let by_members = graded
        .iter()
        .copied()
        .into_group_map_by(|(trial, _)| trial.outcome.carriers);
    by_members.iter().any(|(carriers, on_these)| {
        // The switch picks the receiving member by the flow's addresses, so that stays the same.
        let ways = match (of_sender, carriers.sender) {
            (Some(bond), None) => bond.members.len(),
            _ => 1,
        };
        // Where the members are not known, as for single packets, any trial may have taken the same.
        let is_known = of_receiver.is_none() || carriers.receiver.is_some();
        let trials = if ways == 1 && is_known {
            on_these
        } else {
            graded
        };
        on_these.iter().any(|(_, own)| *own == Some(symptom)) && outweighs(symptom, trials, ways)
    })
}

fn best_gbps<'a>(trials: impl Iterator<Item = &'a Trial>) -> Option<f64> {
    trials
        .filter_map(|trial| trial.outcome.gbps)
        .reduce(f64::max)
}

fn best_latency<'a>(trials: impl Iterator<Item = &'a Trial>) -> Option<f64> {
    trials
        .filter_map(|trial| trial.outcome.latency_us)
        .reduce(f64::min)
}

/// The usual is taken from among the better flows, so that it holds while many share a fault.
fn expectations<'a>(
    test: &'a TrafficTest,
    by_flow: &BTreeMap<Flow, Vec<&Trial>>,
) -> HashMap<FlowClass<'a>, Expected> {
    #[derive(Default)]
    struct Figures {
        gbps: Vec<f64>,
        latencies: Vec<f64>,
    }
    let mut kinds: HashMap<FlowClass, Figures> = HashMap::new();
    for (flow, trials) in by_flow {
        let figures = kinds.entry(FlowClass::of(test, *flow)).or_default();
        figures.gbps.extend(best_gbps(trials.iter().copied()));
        figures
            .latencies
            .extend(best_latency(trials.iter().copied()));
    }
    let expected = |(kind, figures): (FlowClass<'a>, Figures)| {
        // A loopback crosses its PCIe link twice, and no cable.
        let top_mbps = kind.top_mbps.filter(|_| kind.loopback.is_none());
        let expected = Expected {
            gbps: quantile(figures.gbps, if kind.is_software { 0.75 } else { 0.9 }),
            latency_us: quantile(figures.latencies, 0.25),
            top_gbps: top_mbps.map(|mbps| mbps as f64 / 1000.0),
            is_bound_by_pcie: kind.is_bound_by_pcie,
            has_one_queue_pair: kind.has_one_queue_pair,
            is_software: kind.is_software,
            ..Expected::default()
        };
        (kind, expected)
    };
    kinds.into_iter().map(expected).collect()
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> Option<f64> {
    let place = (values.len().checked_sub(1)? as f64 * share).round() as usize;
    Some(*values.select_nth_unstable_by(place, f64::total_cmp).1)
}

fn excuse_separate_rails(map: &PathMap, results: &mut [FlowResult]) {
    let rails_of = |flow: Flow| {
        let (one, other) = (map.rails[flow.from], map.rails[flow.to]);
        (one != other).then_some((one.min(other), one.max(other)))
    };
    let passing = results
        .iter()
        .filter(|result| result.passed(Symptom::Unreachable));
    let routed: HashSet<_> = passing.filter_map(|result| rails_of(result.flow)).collect();
    for result in results {
        if rails_of(result.flow).is_some_and(|rails| !routed.contains(&rails)) {
            result.has_no_route = true;
            result.symptom = None;
        }
    }
}
