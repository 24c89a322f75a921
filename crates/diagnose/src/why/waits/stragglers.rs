//! The rank that is late without having waited.
//!
//! The members of a group leave a collective together. One that makes its next call later than they
//! do has spent that time on its own, or has a clock that is ahead. A clock is ahead at every call.

use std::{
    collections::{BTreeMap, BinaryHeap, HashMap, HashSet},
    time::Duration,
};

use itertools::Itertools;

use super::{recording::Recording, standing::needs_everyone};

/// In nanoseconds, like every time here.
const MILLISECOND: i64 = 1_000_000;
const LEAST_LATENESS: i64 = 20 * MILLISECOND;
/// Lateness must be so many times the usual scatter, and a straggler lose so many times the usual rank's time.
const STANDS_OUT: i64 = 4;
const FEWEST_LATE_CALLS: usize = 5;
/// Of the time that the dumps cover.
const LEAST_SHARE_LOST: f64 = 0.05;
/// NCCL's watchdog looks for finished calls so often.
const POLL: i64 = 100 * MILLISECOND;
const ROUNDS_OF_FITTING: usize = 3;

pub(super) struct Straggler {
    pub rank: u32,
    /// The median over its late calls.
    pub lateness: Duration,
    pub late_calls: usize,
    pub calls: usize,
    /// The time that those took of all that the dumps cover.
    pub share: f64,
    /// It rests on no guess at a clock.
    pub is_sure: bool,
}

#[derive(Default)]
pub(super) struct Lateness {
    pub stragglers: Vec<Straggler>,
    /// Ranks that are equally late at every call, as a clock that is ahead is too.
    pub always_late: Vec<u32>,
}

/// The times at which the members of a group did the same thing, each on its own clock.
#[derive(Default)]
struct Round {
    group: usize,
    times: Vec<(u32, i64)>,
    /// When they came to the collective before, if some can leave that without the rest, as a broadcast.
    arrivals: Vec<(u32, i64)>,
}

/// How far each rank's clock is ahead.
type Offsets = foldhash::HashMap<u32, i64>;

pub(super) fn find(recording: &Recording, host_of: impl Fn(u32) -> Option<String>) -> Lateness {
    let (starts, finishes) = rounds(recording);
    let (mut starts, loose): (Vec<_>, Vec<_>) = starts
        .into_iter()
        .partition(|round| round.arrivals.is_empty());
    let mut offsets = first_offsets(&starts);
    let scatter = residuals(&starts, &offsets)
        .into_values()
        .flatten()
        .map(i64::abs)
        .collect();
    let threshold = LEAST_LATENESS.max(STANDS_OUT.saturating_mul(low_median(scatter)));
    fit(&starts, &mut offsets, threshold);
    // A collective ends at the same time for all, however late one of them came.
    let mut is_known = HashSet::new();
    for (rank, residuals) in residuals(&finishes, &offsets) {
        let shift = low_median(residuals);
        if shift.abs() > POLL {
            *offsets.entry(rank).or_default() += shift;
        }
        is_known.insert(rank);
    }
    let by_host = offsets
        .keys()
        .filter_map(|rank| Some((host_of(*rank)?, *rank)))
        .into_group_map();
    for ranks in by_host.into_values().filter(|ranks| ranks.len() > 1) {
        let shared = low_median(ranks.iter().map(|rank| offsets[rank]).collect());
        offsets.extend(ranks.iter().map(|rank| (*rank, shared)));
        is_known.extend(ranks);
    }

    // Those that came together have left together too.
    for round in loose {
        let mut arrivals = lateness_in(&round.arrivals, &offsets).into_iter();
        if arrivals
            .all(|(rank, lateness)| lateness.abs() <= threshold && offsets.contains_key(&rank))
        {
            starts.push(round);
        }
    }

    let mut stragglers = late_ranks(recording, &residuals(&starts, &offsets), threshold);
    drop_victims(&mut stragglers, &starts, &offsets, threshold);
    let usual = low_median(offsets.values().copied().collect());
    let is_ahead = |rank: &u32| !is_known.contains(rank) && offsets[rank] - usual > threshold;
    let is_guessed =
        |rank: &u32| !is_known.contains(rank) && (offsets[rank] - usual).abs() > threshold;
    for straggler in &mut stragglers {
        straggler.is_sure = !is_guessed(&straggler.rank);
    }
    Lateness {
        stragglers,
        always_late: offsets.keys().copied().filter(is_ahead).sorted().collect(),
    }
}

/// A collective by its group and number, with the operation and the kind of group that came next.
type RoundKey<'a> = (usize, u64, &'a str, &'a str);

/// When the members of each collective made their next call, and when they saw it finish.
fn rounds(recording: &Recording) -> (Vec<Round>, Vec<Round>) {
    let mut starts: foldhash::HashMap<RoundKey, Round> = foldhash::HashMap::default();
    let mut finishes: foldhash::HashMap<RoundKey, Round> = foldhash::HashMap::default();
    for (&number, rank) in &recording.ranks {
        let calls = &rank.dump.calls;
        // Ranks begin together too, since they wait for each other when they connect.
        if let Some(first) = calls
            .first()
            .filter(|it| it.time() == rank.dump.started && !it.is_transfer)
        {
            let key = (rank.group_of(first), 0, &*first.operation, "");
            starts
                .entry(key)
                .or_default()
                .times
                .push((number, first.created));
        }
        for (call, next) in calls.iter().tuple_windows() {
            if !call.is_finished || call.is_transfer {
                continue;
            }
            let group = rank.group_of(call);
            // Members that go on to different things have different work to do.
            let purpose = &*recording.groups[rank.group_of(next)].purpose;
            let round = starts
                .entry((group, call.number, &next.operation, purpose))
                .or_default();
            round.times.push((number, next.created));
            if !needs_everyone(call) {
                round.arrivals.push((number, call.created));
            } else if let Some(time) = call.seen_finished {
                finishes
                    .entry((group, call.number, "", ""))
                    .or_default()
                    .times
                    .push((number, time));
            }
        }
    }
    (in_order(starts), in_order(finishes))
}

fn in_order(rounds: foldhash::HashMap<RoundKey, Round>) -> Vec<Round> {
    let rounds = rounds
        .into_iter()
        .filter(|(_, round)| round.times.len() > 1 && round.arrivals.len() != 1);
    let with_group = |((group, ..), round): (RoundKey, Round)| Round {
        group,
        times: from_first(round.times),
        arrivals: from_first(round.arrivals),
    };
    rounds
        .sorted_by_key(|(key, _)| *key)
        .map(with_group)
        .collect()
}

/// Only the differences within a round matter, and no sum of these can overflow.
fn from_first(mut times: Vec<(u32, i64)>) -> Vec<(u32, i64)> {
    const DAY: i64 = 86_400_000 * MILLISECOND;
    let first = times.first().map_or(0, |(_, time)| *time);
    for (_, time) in &mut times {
        *time = (*time - first).clamp(-DAY, DAY);
    }
    times
}

fn low_median(mut values: Vec<i64>) -> i64 {
    match values.len() {
        0 => 0,
        count => *values.select_nth_unstable((count - 1) / 2).1,
    }
}

/// Takes every rank as on time in the largest group that ties it to the others.
fn first_offsets(rounds: &[Round]) -> Offsets {
    let by_group: BTreeMap<usize, &[Round]> = rounds
        .chunk_by(|a, b| a.group == b.group)
        .map(|rounds| (rounds[0].group, rounds))
        .collect();
    let mut groups_of: HashMap<u32, Vec<(usize, usize)>> = HashMap::new();
    for (&group, rounds) in &by_group {
        let members: HashSet<u32> = rounds
            .iter()
            .flat_map(|it| &it.times)
            .map(|(rank, _)| *rank)
            .collect();
        for &rank in &members {
            groups_of
                .entry(rank)
                .or_default()
                .push((members.len(), group));
        }
    }
    let mut offsets = Offsets::default();
    let mut done = HashSet::new();
    for seed in groups_of
        .values()
        .flatten()
        .copied()
        .unique()
        .sorted()
        .rev()
    {
        let mut next = BinaryHeap::from([seed]);
        while let Some((_, group)) = next.pop() {
            if !done.insert(group) {
                continue;
            }
            let mut samples: HashMap<u32, Vec<i64>> = HashMap::new();
            for Round { times, .. } in by_group[&group] {
                let placed = times
                    .iter()
                    .filter_map(|(rank, time)| Some(time - offsets.get(rank)?));
                let mut placed = placed.collect_vec();
                if placed.is_empty() {
                    placed = times.iter().map(|(_, time)| *time).collect();
                }
                let centre = low_median(placed);
                for (rank, time) in times.iter().filter(|(rank, _)| !offsets.contains_key(rank)) {
                    samples.entry(*rank).or_default().push(time - centre);
                }
            }
            for (rank, samples) in samples {
                offsets.insert(rank, low_median(samples));
                next.extend(&groups_of[&rank]);
            }
        }
    }
    offsets
}

/// How much later than the others each member of a round was.
fn lateness_in(round: &[(u32, i64)], offsets: &Offsets) -> Vec<(u32, i64)> {
    let offset = |rank| offsets.get(rank).copied().unwrap_or(0);
    let times = round
        .iter()
        .map(|(rank, time)| time - offset(rank))
        .collect_vec();
    let sorted = times.iter().copied().sorted_unstable().collect_vec();
    // The median of the others is one of these two, by which side of them a rank's own time is on.
    let middle = (sorted.len() - 2) / 2;
    let (lower, upper) = (sorted[middle], sorted[middle + 1]);
    let lateness = |time| time - if time <= lower { upper } else { lower };
    round
        .iter()
        .zip(times)
        .map(|((rank, _), time)| (*rank, lateness(time)))
        .collect()
}

fn residuals(rounds: &[Round], offsets: &Offsets) -> BTreeMap<u32, Vec<i64>> {
    let mut by_rank: foldhash::HashMap<u32, Vec<i64>> = foldhash::HashMap::default();
    for (rank, lateness) in rounds
        .iter()
        .flat_map(|round| lateness_in(&round.times, offsets))
    {
        by_rank.entry(rank).or_default().push(lateness);
    }
    by_rank.into_iter().collect()
}

/// Sets each clock so that its rank is on time in most calls, unless it seems to agree with the others as it is.
fn fit(rounds: &[Round], offsets: &mut Offsets, threshold: i64) {
    for _ in 0..ROUNDS_OF_FITTING {
        for (rank, residuals) in residuals(rounds, offsets) {
            *offsets.entry(rank).or_default() += low_median(residuals);
        }
    }
    let usual = low_median(offsets.values().copied().collect());
    for (rank, residuals) in residuals(rounds, offsets) {
        let shift = offsets[&rank] - usual;
        let is_on_time = |residual: &&i64| (*residual + shift).abs() < threshold / STANDS_OUT;
        if 10 * residuals.iter().filter(is_on_time).count() >= residuals.len() {
            offsets.insert(rank, usual);
        }
    }
}

fn late_ranks(
    recording: &Recording,
    residuals: &BTreeMap<u32, Vec<i64>>,
    threshold: i64,
) -> Vec<Straggler> {
    let mut all = Vec::new();
    for (&rank, residuals) in residuals {
        let late = residuals
            .iter()
            .copied()
            .filter(|it| *it > threshold)
            .collect_vec();
        let calls = &recording.ranks[&rank].dump.calls;
        let span = calls
            .last()
            .zip(calls.first())
            .map_or(0, |(last, first)| last.created - first.created);
        let (late_calls, lateness) = (late.len(), low_median(late));
        all.push(Straggler {
            rank,
            lateness: Duration::from_nanos(lateness.unsigned_abs()),
            late_calls,
            calls: residuals.len(),
            share: lateness as f64 * late_calls as f64 / span.max(1) as f64,
            is_sure: true,
        });
    }
    // On a busy host every rank is late now and then.
    let in_millionths = |share: f64| (share * 1e6) as i64;
    let usual = low_median(all.iter().map(|rank| in_millionths(rank.share)).collect());
    all.retain(|rank| {
        rank.late_calls >= FEWEST_LATE_CALLS
            && rank.share >= LEAST_SHARE_LOST
            && in_millionths(rank.share) >= usual.saturating_mul(STANDS_OUT)
    });
    all
}

/// With NCCL a rank's CPU can be held up by a slower peer. It is then never late where that peer is on time.
fn drop_victims(
    stragglers: &mut Vec<Straggler>,
    rounds: &[Round],
    offsets: &Offsets,
    threshold: i64,
) {
    const MOST_COMPARED: usize = 64;
    stragglers.sort_by(|a, b| b.share.total_cmp(&a.share));
    stragglers.truncate(MOST_COMPARED);
    let ranks: HashSet<u32> = stragglers.iter().map(|it| it.rank).collect();
    // How often the first was late and the second was not.
    let mut behind: HashMap<(u32, u32), usize> = HashMap::new();
    for round in rounds.iter().filter(|_| ranks.len() > 1) {
        let own = lateness_in(&round.times, offsets)
            .into_iter()
            .filter(|(rank, _)| ranks.contains(rank));
        let (late, on_time): (Vec<_>, Vec<_>) =
            own.partition(|(_, lateness)| *lateness > threshold);
        for ((late, _), (on_time, _)) in late.iter().cartesian_product(&on_time) {
            *behind.entry((*late, *on_time)).or_default() += 1;
        }
    }
    let is_often_behind = |pair| {
        behind
            .get(&pair)
            .is_some_and(|count| *count >= FEWEST_LATE_CALLS)
    };
    stragglers.retain(|own| {
        let holds_it_up = |other: &u32| {
            is_often_behind((*other, own.rank)) && !is_often_behind((own.rank, *other))
        };
        !ranks.iter().any(holds_it_up)
    });
}
