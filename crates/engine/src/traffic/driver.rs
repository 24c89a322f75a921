//! Drives a test: trace, try small packets, measure bandwidth, and retest until the blame is settled.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::{Duration, Instant},
};

use itertools::Itertools;
use rdmascope_capture::traffic::{Flow, Outcome, Trace, TrafficTest, Trial};
use rdmascope_diagnose::traffic::{FlowResult, Symptom};
use rdmascope_model::{Fabric, PathMap};
use rdmascope_types::words;

use super::{
    partners::{self, Pair},
    retests::{self, Retest},
    rounds, routes, survey,
};

/// Pairs whose first flow is traced again, to see that a flow keeps to one path.
const RETRACED_PAIRS: usize = 64;
const TRACED_PAIRS_AT_ONCE: u8 = 8;
/// Enough that two such pairs are likely to cross any one of 32 spines.
const FLOWS_OF_A_NEW_PAIR: usize = 48;
const MOST_MEETINGS_OF_NEW_PAIRS: usize = 3;
const MOST_RETEST_PASSES: usize = 10;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// The hosts of a test, or a model of them.
pub(super) trait FlowRunner {
    /// Traces each pair's flows of these numbers, in both directions.
    fn trace(&mut self, test: &TrafficTest, pairs: &[Pair], numbers: Range<usize>) -> Vec<Trace>;

    /// Runs the flows at one time. One whose host has gone has no outcome.
    fn run(
        &mut self,
        test: &TrafficTest,
        flows: &[Flow],
        with_bandwidth: bool,
    ) -> Vec<Option<Outcome>>;

    fn is_present(&self, host: usize) -> bool;
}

pub(super) struct TestDriver<'a> {
    runner: &'a mut dyn FlowRunner,
    fabrics: &'a [Fabric],
    say: &'a dyn Fn(&str),
    last_said: Instant,
    ends: Instant,
    /// Each pair, with how many of its flows were traced.
    pairs: BTreeMap<Pair, usize>,
    trials: Vec<Trial>,
    rounds: u32,
    meetings_of_new_pairs: usize,
    ran_out_of_time: bool,
}

/// Adds the traces and trials to a test that has its endpoints. `say` is told of the progress.
pub(super) fn run(
    test: &mut TrafficTest,
    runner: &mut dyn FlowRunner,
    fabrics: &[Fabric],
    time_limit: Duration,
    say: &dyn Fn(&str),
) {
    let started = Instant::now();
    let mut driver = TestDriver {
        runner,
        fabrics,
        say,
        last_said: started,
        ends: started + time_limit,
        pairs: BTreeMap::new(),
        trials: Vec::new(),
        rounds: 0,
        meetings_of_new_pairs: 0,
        ran_out_of_time: false,
    };
    driver.find_paths(test);
    let mut map = PathMap::of(test);
    driver.survey(&mut map);
    for pass in 1..=MOST_RETEST_PASSES {
        let Some(new_pairs) = driver.retest(&map, pass) else {
            break;
        };
        if !new_pairs.is_empty() {
            driver.meet(test, &new_pairs, FLOWS_OF_A_NEW_PAIR);
            map = PathMap::of(test);
            let tried = driver.trials.iter().map(|trial| trial.flow);
            for flow in tried.chain(new_pairs.iter().map(|pair| pair.flow(0))) {
                map.add(flow);
            }
        }
    }
    test.trials = driver.trials;
    test.rounds = driver.rounds;
    test.ran_out_of_time = driver.ran_out_of_time;
    test.seconds = started.elapsed().as_secs_f64();
}

impl TestDriver<'_> {
    /// Counts a round, if there is time for it.
    fn may_start_round(&mut self) -> bool {
        self.ran_out_of_time |= Instant::now() >= self.ends;
        self.rounds += u32::from(!self.ran_out_of_time);
        !self.ran_out_of_time
    }

    fn announce(&mut self, stage: &str) {
        (self.say)(stage);
        self.last_said = Instant::now();
    }

    fn find_paths(&mut self, test: &mut TrafficTest) {
        let pairs = partners::first_pairs(test).into_iter().collect_vec();
        let traceable = pairs
            .iter()
            .copied()
            .filter(|pair| survey::is_traceable(test, *pair))
            .collect_vec();
        if !traceable.is_empty() {
            self.announce(&format!(
                "tracing the paths of {}",
                words::count(traceable.len(), "pair")
            ));
        }
        self.meet(test, &pairs, survey::first_flows(pairs.len()));
        for [done, wanted] in survey::TRACED_FLOWS.array_windows() {
            let mut unsure = survey::still_finding_cables(test);
            if *done == survey::TRACED_FLOWS[0] {
                unsure.extend(survey::with_dead_ends(test));
            }
            unsure.retain(|pair| self.pairs.get(pair) == Some(done));
            self.trace(test, &Vec::from_iter(unsure), *done..*wanted);
        }
        let step = traceable.len().div_ceil(RETRACED_PAIRS).max(1);
        self.trace(
            test,
            &traceable.into_iter().step_by(step).collect_vec(),
            0..1,
        );
    }

    /// Takes in new pairs, and finds the paths of their first flows.
    fn meet(&mut self, test: &mut TrafficTest, pairs: &[Pair], flows: usize) {
        self.pairs.extend(pairs.iter().map(|pair| (*pair, 1)));
        routes::add_routes(
            test,
            self.fabrics,
            &pairs.iter().map(|pair| pair.flow(0)).collect_vec(),
        );
        let traceable = pairs
            .iter()
            .copied()
            .filter(|pair| survey::is_traceable(test, *pair));
        self.trace(test, &traceable.collect_vec(), 0..flows);
    }

    fn trace(&mut self, test: &mut TrafficTest, pairs: &[Pair], numbers: Range<usize>) {
        for round in rounds::spread(pairs, TRACED_PAIRS_AT_ONCE, |pair| vec![pair.0, pair.1]) {
            if !self.may_start_round() {
                return;
            }
            let traces = self.runner.trace(test, &round, numbers.clone());
            test.traces.extend(traces);
            for pair in round {
                let traced = self.pairs.entry(pair).or_default();
                *traced = numbers.end.max(*traced);
            }
        }
    }

    fn survey(&mut self, map: &mut PathMap) {
        let choice = survey::choose(map, &self.pairs);
        if choice.flows.is_empty() {
            return;
        }
        self.announce(&format!(
            "trying {} with small and full-size packets",
            words::count(choice.flows.len(), "flow")
        ));
        self.run_rounds(map, rounds::for_small_packets(&choice.flows), false);
        let passed = self
            .trials
            .iter()
            .filter(|trial| trial.outcome.error.is_none());
        let passed: BTreeSet<Flow> = passed.map(|trial| trial.flow).collect();
        let transfers = choice
            .transfers
            .into_iter()
            .filter(|flow| passed.contains(flow))
            .collect_vec();
        if map.test.extent.bandwidth && !transfers.is_empty() {
            self.measure_bandwidth(map, &transfers);
        }
    }

    fn measure_bandwidth(&mut self, map: &PathMap, flows: &[Flow]) {
        let mut rounds = rounds::for_transfers(map, flows);
        self.announce(&format!(
            "measuring bandwidth in {}",
            words::count(rounds.len(), "round")
        ));
        let first_new = self.trials.len();
        self.run_rounds(map, vec![rounds.remove(0)], true);
        let first_round = FlowResult::all(map, &self.trials[first_new..]);
        let slow = first_round
            .iter()
            .filter(|result| result.symptom == Some(Symptom::Slow))
            .count();
        let was_crowded = self.trials[first_new..]
            .iter()
            .any(|trial| !trial.was_alone);
        // The hosts' memory, or the fabric, may be unable to fill every port at once. That is no fault.
        if was_crowded && 2 * slow > first_round.len() {
            rounds = rounds::for_one_transfer_on_each_host(map, flows);
            let count = words::count(rounds.len(), "round");
            self.announce(&format!(
                "most flows were slow together, so each host now sends one at a time, in {count}"
            ));
        }
        self.run_rounds(map, rounds, true);
    }

    /// One pass. It gives the pairs to trace before the next, or `None` once there is nothing to learn.
    fn retest(&mut self, map: &PathMap, pass: usize) -> Option<Vec<Pair>> {
        let results = FlowResult::all(map, &self.trials);
        let is_present = |own: usize| self.runner.is_present(map.test.endpoints[own].host);
        let can_run = |flow: Flow| is_present(flow.from) && is_present(flow.to);
        let plan = retests::plan(map, &results, can_run);
        let control = retests::control(map, &results, can_run);
        let mut new_pairs = Vec::new();
        if !plan.new_pairs.is_empty() && self.meetings_of_new_pairs < MOST_MEETINGS_OF_NEW_PAIRS {
            self.meetings_of_new_pairs += 1;
            new_pairs.extend(&plan.new_pairs);
        }
        if self.ran_out_of_time || plan.flows.is_empty() && new_pairs.is_empty() {
            return None;
        }
        if !plan.flows.is_empty() {
            self.announce(&format!(
                "retest {pass} of at most {MOST_RETEST_PASSES}: {}",
                words::count(plan.flows.len(), "flow")
            ));
        }
        let (sensitive, others): (Vec<Retest>, Vec<Retest>) = plan
            .flows
            .into_iter()
            .partition(|retest| retest.symptom.depends_on_load());
        let others = others.iter().map(|retest| retest.flow).collect_vec();
        self.run_rounds(map, rounds::for_small_packets(&others), false);
        let rounds = rounds::for_retests(map, &sensitive, self.rounds.into());
        match control {
            Some(control) if !rounds.is_empty() => self.run_beside_control(map, rounds, control),
            _ => self.run_rounds(map, rounds, map.test.extent.bandwidth),
        }
        Some(new_pairs)
    }

    /// Measures a sound flow before and after each round, which shows the pace of the CPU at that time.
    fn run_beside_control(&mut self, map: &PathMap, rounds: Vec<Vec<Flow>>, control: Flow) {
        let mut before = self.measure(map, control);
        for round in rounds {
            let first_new = self.trials.len();
            self.run_rounds(map, vec![round], true);
            let after = self.measure(map, control);
            for trial in &mut self.trials[first_new..] {
                trial.control_gbps = before.into_iter().chain(after).reduce(f64::min);
            }
            before = after;
        }
    }

    fn measure(&mut self, map: &PathMap, flow: Flow) -> Option<f64> {
        if !self.may_start_round() {
            return None;
        }
        let outcome = self.runner.run(map.test, &[flow], true).pop()??;
        if outcome.error.is_none() {
            outcome.gbps
        } else {
            None
        }
    }

    fn run_rounds(&mut self, map: &PathMap, rounds: Vec<Vec<Flow>>, with_bandwidth: bool) {
        let first_new = self.trials.len();
        self.run_once(map, rounds, with_bandwidth);
        // With large pages, the connections of a full round can pin more than the memlock limit allows.
        let short = self
            .trials
            .extract_if(first_new.., |trial| trial.lack_of_memory().is_some());
        let short = short.map(|trial| trial.flow).collect_vec();
        self.run_once(
            map,
            rounds::for_one_transfer_on_each_host(map, &short),
            with_bandwidth,
        );
    }

    fn run_once(&mut self, map: &PathMap, rounds: Vec<Vec<Flow>>, with_bandwidth: bool) {
        let count = rounds.len();
        for (flows, number) in rounds.into_iter().zip(1..) {
            if !self.may_start_round() {
                return;
            }
            if count > 1 && self.last_said.elapsed() > PROGRESS_INTERVAL {
                self.announce(&format!("round {number} of {count}"));
            }
            let is_quiet = rounds::are_apart(map, &flows);
            let outcomes = self.runner.run(map.test, &flows, with_bandwidth);
            for (flow, outcome) in flows.iter().zip(outcomes) {
                self.trials.extend(outcome.map(|outcome| Trial {
                    flow: *flow,
                    control_gbps: None,
                    was_alone: flows.len() == 1 || is_quiet && map.path(*flow).is_known,
                    outcome,
                }));
            }
        }
    }
}
