//! The rank that the others wait for, from the reports of PyTorch's watchdog.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    catalog::Rule,
    diagnose::{Component, Observation, Severity::Warning, Subject},
    input::{Collective, RankState, Run},
    types::{commonest, words},
};

/// Only in these must every rank give the same size.
const SAME_SIZE_OPERATIONS: [&str; 4] = [
    "ALLREDUCE",
    "BROADCAST",
    "_ALLGATHER_BASE",
    "_REDUCE_SCATTER_BASE",
];
/// The process group of all ranks.
const DEFAULT_GROUP: &str = "0";
/// Two ranks that differ do not say which is wrong, so at least this many must agree.
const FEWEST_WAITING: usize = 2;

const MOST_COLLECTIVES_APART: u64 = 16;

pub(super) struct OddRank {
    pub rank: u32,
    /// What it did, as the rest of a sentence.
    predicate: String,
    evidence: String,
}

#[derive(Default)]
pub(super) struct WatchdogReading {
    pub odd_ranks: Vec<OddRank>,
    /// Every rank of the job waited in the same collective.
    pub have_all_waited: bool,
}

/// The collective as far as all ranks must agree on it.
fn comparable(state: &RankState) -> Option<Collective> {
    let mut collective = state.waits_in.clone()?;
    if !SAME_SIZE_OPERATIONS.contains(&collective.operation.as_str()) {
        collective.size = None;
    }
    Some(collective)
}

/// A rank that is a step further in the same kind of collective has only been faster, and one
/// that is far off is of another process group.
fn is_mismatch(own: &Collective, usual: &Collective) -> bool {
    let Some((own_number, usual_number)) = own.sequence.zip(usual.sequence) else {
        return own != usual;
    };
    let is_ahead = own_number > usual_number && own.operation == usual.operation;
    own != usual && !is_ahead && own_number.abs_diff(usual_number) <= MOST_COLLECTIVES_APART
}

fn describe(collective: &Collective) -> String {
    let mut text = collective.operation.clone();
    if let Some(sequence) = collective.sequence {
        text += &format!(" number {sequence}");
    }
    if let Some(size) = collective.size {
        text += &format!(" of {}", words::count(size, "element"));
    }
    text
}

pub(super) fn read(run: &Run) -> WatchdogReading {
    // Each process group counts its own collectives.
    let waiting = run
        .rank_states
        .values()
        .filter(|state| state.waits_in.is_some());
    let group = commonest(waiting.filter_map(|state| state.group.as_ref()))
        .map_or(DEFAULT_GROUP, |(group, _)| group);
    let is_in_group = |state: &RankState| state.group.as_ref().is_none_or(|own| own == group);
    let ranks: BTreeMap<_, _> = run
        .rank_states
        .iter()
        .filter(|(_, state)| is_in_group(state))
        .collect();
    let Some((usual, count)) = commonest(ranks.values().filter_map(|state| comparable(state)))
    else {
        return WatchdogReading::default();
    };
    let others = format!(
        "{} timed out in {}",
        words::count(count, "rank"),
        describe(&usual)
    );
    let mut odd_ranks = Vec::new();
    let mut add = |rank, predicate: &str, own: String| {
        odd_ranks.push(OddRank {
            rank,
            predicate: predicate.into(),
            evidence: format!("{others}; {own}"),
        });
    };
    let differing = ranks
        .values()
        .filter_map(|state| comparable(state))
        .filter(|own| *own != usual)
        .count();
    for (&&rank, state) in &ranks {
        if let Some(own) = comparable(state) {
            let is_few = differing == 1 || 3 * differing <= count;
            if is_mismatch(&own, &usual) && count >= FEWEST_WAITING && is_few {
                add(
                    rank,
                    "waits in another collective than the rest",
                    format!("this rank in {}", describe(&own)),
                );
            }
        } else if let Some(last) = state.idle_after
            && Some(last) < usual.sequence
        {
            add(
                rank,
                "never joined the collective",
                format!("it finished number {last}, and began no other"),
            );
        }
    }
    let is_whole_job = group == DEFAULT_GROUP;
    let silent = silent_ranks(run);
    // Many silent ranks are those whose logs were not given.
    if is_whole_job
        && count >= FEWEST_WAITING
        && 3 * silent.len() <= count
        && !looks_like_a_host(&silent, run)
    {
        for &rank in &silent {
            add(
                rank,
                "may never have joined the collective",
                "it logged no timeout".into(),
            );
        }
    }
    let have_all_waited = run.ranks.is_some_and(|ranks| ranks as usize == count);
    WatchdogReading {
        odd_ranks,
        have_all_waited,
    }
}

/// The ranks that the watchdog's lines leave out, up to the job's last or the last that they name.
fn silent_ranks(run: &Run) -> Vec<u32> {
    let last_named = run.rank_states.keys().next_back().copied().unwrap_or(0);
    let ranks = run.ranks.unwrap_or(0).max(last_named.saturating_add(1));
    // More than there are reports would prove nothing, so they need not be listed.
    (0..ranks)
        .filter(|rank| !run.rank_states.contains_key(rank))
        .take(run.rank_states.len() + 1)
        .collect_vec()
}

/// Whether the silent ranks are a block that no line mentions, as when one host's log is missing.
fn looks_like_a_host(silent: &[u32], run: &Run) -> bool {
    let is_block = silent.len() >= 4 && silent.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    is_block && !silent.iter().any(|rank| run.rank_hosts.contains_key(rank))
}

impl OddRank {
    pub fn observation(&self, run: &Run) -> Observation {
        let host = run.rank_hosts.get(&self.rank).cloned();
        let on_host = host
            .as_ref()
            .map(|host| format!(" on {host}"))
            .unwrap_or_default();
        let summary = format!("rank {}{on_host} {}", self.rank, self.predicate);
        let process = Component::Processes {
            host: host.clone().unwrap_or_default(),
            group: format!("rank {}", self.rank),
        };
        let subjects = host.map(|host| Subject {
            host: Some(host),
            ..Subject::default()
        });
        Observation::new(Rule::OddRank, Warning, subjects, summary)
            .evidence([self.evidence.clone()])
            .about(process)
    }
}
