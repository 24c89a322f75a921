//! Which call each rank waits in, and who is missing from it, by the flight recorder's dumps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use rdmascope_input::{Call, FlightDump, JobLog};
use rdmascope_types::commonest;

use super::{
    meetings::{Meeting, Member, Signature, has_one_size},
    recording::{Rank, Recording},
};

const MOST_FRAMES: usize = 4;
/// A rank must have done the same so often before it is a habit.
const HABIT: usize = 2;
/// One that leaves its habit can make a few more calls before it waits.
const RECENT_CALLS: usize = 4;
/// The ranks without a dump that are taken as members of a group whose members are not listed.
const MOST_UNPLACED: usize = 128;
const MOST_IN_BATCH: usize = 64;
/// Gloo goes on to the calls in its queue after one has failed.
const MOST_FAILED_CALLS: u64 = 8;

/// Whether a member can finish it only after all have called it.
pub(super) fn needs_everyone(call: &Call) -> bool {
    let kinds = [
        "all_reduce",
        "allreduce",
        "all_gather",
        "allgather",
        "reduce_scatter",
        "barrier",
    ];
    kinds.iter().any(|kind| call.operation.contains(kind))
}

/// What a rank waits in.
#[derive(Clone, Copy)]
pub(super) struct Wait<'a> {
    group: usize,
    number: u64,
    /// A dump of no calls has only the numbers.
    pub call: Option<&'a Call>,
}

impl Wait<'_> {
    fn is_transfer(&self) -> bool {
        self.call.is_some_and(|call| call.is_transfer)
    }
}

/// Where every rank stood when the dumps were written.
pub(super) struct Standing<'a> {
    recording: &'a Recording<'a>,
    missing: &'a [u32],
    /// Those whose dumps are older than calls that they must have joined.
    pub outdated: HashSet<u32>,
    pub waits: BTreeMap<u32, Wait<'a>>,
    /// For each purpose, the most members that a group of it has.
    full_sizes: HashMap<&'a str, usize>,
}

impl<'a> Standing<'a> {
    pub fn of(recording: &'a Recording, missing: &'a [u32], has_failed: bool) -> Self {
        let mut standing = Self {
            recording,
            missing,
            outdated: outdated(recording),
            waits: BTreeMap::new(),
            full_sizes: HashMap::new(),
        };
        for group in recording.groups.iter().filter(|group| group.is_inferred) {
            let size = standing.full_sizes.entry(&group.purpose).or_default();
            *size = group.members.len().max(*size);
        }
        for (&number, rank) in &recording.ranks {
            if let Some(wait) = oldest_open(rank).filter(|_| !standing.outdated.contains(&number)) {
                standing.waits.insert(number, wait);
            }
        }
        standing.add_failed_calls(has_failed);
        standing
    }

    fn rank(&self, number: u32) -> Option<&'a Rank<'a>> {
        self.recording
            .ranks
            .get(&number)
            .filter(|_| !self.outdated.contains(&number))
    }

    /// Gloo marks a call that failed as finished. It shows in that the group never met there.
    fn add_failed_calls(&mut self, has_failed: bool) {
        let mut last_calls: BTreeMap<(usize, u64), Vec<(u32, &Call)>> = BTreeMap::new();
        for (&number, rank) in &self.recording.ranks {
            let is_open = self.waits.contains_key(&number) || self.outdated.contains(&number);
            if let Some(last) = rank.dump.calls.last().filter(|last| !last.is_transfer)
                && rank.dump.is_gloo
                && !is_open
            {
                let key = (rank.group_of(last), last.number);
                last_calls.entry(key).or_default().push((number, last));
            }
        }
        let mut in_doubt = Vec::new();
        for ((group, number), callers) in last_calls {
            let members = &self.recording.groups[group].members;
            let ranks = members.iter().filter_map(|member| self.rank(*member));
            let calls = ranks
                .clone()
                .map(|rank| call_of(rank, group, number))
                .collect_vec();
            let is_past = |(rank, call): (&Rank, &Option<&Call>)| {
                call.zip(rank.dump.calls.last())
                    .is_some_and(|(call, last)| !std::ptr::eq(call, last))
            };
            let lacks_one = calls.iter().any(Option::is_none);
            let differ = !calls
                .iter()
                .flatten()
                .map(|call| signature(call))
                .all_equal();
            let waits = callers.iter().map(|&(rank, call)| {
                (
                    rank,
                    Wait {
                        group,
                        number,
                        call: Some(call),
                    },
                )
            });
            // Only a member that went on shows that the call was finished.
            let is_open_elsewhere = calls.iter().flatten().any(|call| !call.is_finished);
            let lacks_dump = calls.len() < members.len() || self.is_short(group);
            if lacks_one && needs_everyone(callers[0].1) || differ {
                self.waits.extend(waits);
            } else if (lacks_one || lacks_dump || is_open_elsewhere)
                && !ranks.zip(&calls).any(is_past)
            {
                in_doubt.extend(waits);
            }
        }
        // In a job that ended well, those calls did finish.
        let mut places = self.waits.values().map(|wait| (wait.group, wait.number));
        let doubtful: HashSet<_> = in_doubt
            .iter()
            .map(|(_, wait)| (wait.group, wait.number))
            .collect();
        let is_hung = places.any(|place| !doubtful.contains(&place));
        if has_failed || is_hung {
            self.waits.extend(in_doubt);
        }
    }

    /// Whether a group seems to have a member that left no dump.
    fn is_short(&self, group: usize) -> bool {
        let group = &self.recording.groups[group];
        let full_size = self.full_sizes.get(&*group.purpose).copied().unwrap_or(0);
        let lacking = full_size.saturating_sub(group.members.len());
        // With no gap in the numbers, only the last rank can be missing unseen.
        group.is_inferred && (lacking == 1 || lacking > 1 && !self.missing.is_empty())
    }

    pub fn meetings(&self) -> Vec<Meeting> {
        let mut meetings = Vec::new();
        let mut seen = BTreeSet::new();
        for (&rank, wait) in &self.waits {
            if let Some(call) = wait.call.filter(|call| call.is_transfer) {
                meetings.extend(self.transfer(rank, wait.group, call));
            } else if seen.insert((wait.group, wait.number)) {
                meetings.push(self.collective(wait.group, wait.number));
            }
        }
        meetings
    }

    /// The ranks that others wait for, and that wait in nothing themselves.
    pub fn ends_of_waits(&self) -> Vec<u32> {
        let absent = self
            .meetings()
            .into_iter()
            .flat_map(|meeting| meeting.absent);
        let ranks = absent.map(|member| member as u32);
        ranks
            .filter(|rank| !self.waits.contains_key(rank))
            .sorted()
            .dedup()
            .collect()
    }

    fn collective(&self, group: usize, number: u64) -> Meeting {
        let mut meeting = Meeting::default();
        let mut operations = Vec::new();
        for &member in &self.recording.groups[group].members {
            let place = member as usize;
            let Some(rank) = self.rank(member) else {
                meeting.absent.push(place);
                continue;
            };
            if let Some(call) = call_of(rank, group, number) {
                meeting.calls.push((place, signature(call)));
                operations.push(&*call.operation);
            }
            let is_here =
                |wait: &Wait| (wait.group, wait.number) == (group, number) && !wait.is_transfer();
            let own = rank.place_of(group).map(|own| &rank.dump.groups[own]);
            if self.waits.get(&member).is_some_and(is_here) {
                meeting.waiting.push(place);
            } else if own.is_some_and(|own| own.finished >= number) {
                meeting.finished.push(place);
            } else {
                meeting.absent.push(place);
            }
        }
        let is_unexplained = meeting.absent.is_empty() && meeting.finished.is_empty();
        let may_lack_one = self.recording.groups[group].is_inferred && !self.missing.is_empty();
        if is_unexplained && (may_lack_one || self.is_short(group)) {
            // With no gap in the numbers, it is the one after the last.
            let missing = if self.missing.is_empty() {
                &[self.recording.size]
            } else {
                self.missing
            };
            meeting.absent.extend(
                missing
                    .iter()
                    .take(MOST_UNPLACED)
                    .map(|rank| *rank as usize),
            );
        }
        let operation = commonest(operations).map_or("collective", |(usual, _)| usual);
        meeting.name = format!(
            "{operation} {number}{}",
            self.recording.groups[group].label()
        );
        meeting
    }

    /// `None` for the second of two ranks that wait in the same transfer.
    fn transfer(&self, rank: u32, group: usize, call: &Call) -> Option<Meeting> {
        let label = self.recording.groups[group].label();
        let mut meeting = Meeting {
            name: format!("{} {}{label}", call.operation, call.number),
            waiting: vec![rank as usize],
            ..Meeting::default()
        };
        for (peer, own) in self.open_transfers(rank) {
            let is_its_mate =
                |(other, theirs): (u32, &Call)| other == rank && theirs.operation != own.operation;
            if !self.open_transfers(peer).into_iter().any(is_its_mate) {
                meeting.absent.push(peer as usize);
            } else if !meeting.waiting.contains(&(peer as usize)) {
                meeting.waiting.push(peer as usize);
            }
        }
        if !meeting.absent.is_empty() || meeting.waiting.len() == 1 {
            meeting.waiting.truncate(1);
            // A receive from any rank names none.
            meeting.is_partial = meeting.absent.is_empty();
            return Some(meeting);
        }
        // A mate whose batch waits for a third rank is not ready for this one.
        let is_mutual = |mate: &usize| {
            self.open_transfers(*mate as u32)
                .iter()
                .all(|(peer, _)| *peer == rank)
        };
        if !meeting.waiting[1..].iter().all(is_mutual) {
            meeting.absent = meeting.waiting.split_off(1);
            return Some(meeting);
        }
        (meeting.waiting.len() > 2 || meeting.waiting[0] < meeting.waiting[1]).then_some(meeting)
    }

    /// The send or receive that a rank waits in and the rest of its batch, each with the global rank at its other end.
    fn open_transfers(&self, number: u32) -> Vec<(u32, &'a Call)> {
        let wait = self.waits.get(&number).filter(|wait| wait.is_transfer());
        let Some((wait, rank)) = wait.zip(self.rank(number)) else {
            return Vec::new();
        };
        let group = &self.recording.groups[wait.group];
        let calls = rank.dump.calls.iter().filter(|call| {
            call.is_transfer
                && !call.is_finished
                && (rank.group_of(call), call.number) == (wait.group, wait.number)
        });
        let with_peer = |call: &'a Call| Some((*group.members.get(call.peer? as usize)?, call));
        calls.filter_map(with_peer).take(MOST_IN_BATCH).collect()
    }

    pub fn member(&self, number: u32, log: &JobLog) -> Member {
        let mut member = Member {
            rank: Some(number),
            ..Member::default()
        };
        let Some(rank) = self.rank(number) else {
            let broken = log
                .traces
                .broken_dumps
                .iter()
                .find(|dump| dump.rank == number);
            let is_old = self.outdated.contains(&number);
            member.silence = Some("left no dump, so it is dead or frozen".into());
            member
                .evidence
                .extend(broken.map(|dump| format!("{} {}", dump.file, dump.fault)));
            member
                .evidence
                .extend(is_old.then(|| "its dump is from before the hang".into()));
            return member;
        };
        match self.waits.get(&number) {
            Some(wait) => {
                member.broke_habit = wait.call.is_some_and(|call| breaks_habit(rank.dump, call))
            }
            None => member.evidence.extend(rank.dump.calls.last().map(|last| {
                let label = self.recording.groups[rank.group_of(last)].label();
                format!(
                    "its last call was {} {}{label}, which finished",
                    last.operation, last.number
                )
            })),
        }
        member.evidence.extend(stack_text(&rank.dump.stack));
        member
    }
}

/// The CPU queues far ahead of the GPU, so it is the oldest unfinished call that a rank waits in.
fn oldest_open<'a>(rank: &Rank<'a>) -> Option<Wait<'a>> {
    let dump = rank.dump;
    if dump.calls.is_empty() {
        let mut groups = dump.groups.iter().zip(rank.groups());
        let (own, &group) = groups.find(|(own, _)| own.called > own.finished)?;
        return Some(Wait {
            group,
            number: own.finished + 1,
            call: None,
        });
    }
    let call = dump.calls.iter().find(|call| !call.is_finished)?;
    Some(Wait {
        group: rank.group_of(call),
        number: call.number,
        call: Some(call),
    })
}

/// The ranks whose dumps end before a collective that their peers finished, and went on from.
fn outdated(recording: &Recording) -> HashSet<u32> {
    let mut joined_by_all = vec![0; recording.groups.len()];
    for rank in recording.ranks.values() {
        let calls = rank.dump.calls.iter().rev().skip(1);
        let finished = calls.filter(|call| call.is_finished && !call.is_transfer);
        for call in finished
            .unique_by(|call| call.group)
            .filter(|call| needs_everyone(call))
        {
            let known = &mut joined_by_all[rank.group_of(call)];
            *known = call.number.max(*known);
        }
    }
    let is_outdated = |rank: &Rank| {
        let mut groups = rank.dump.groups.iter().zip(rank.groups());
        let slack = u64::from(rank.dump.is_gloo) * MOST_FAILED_CALLS;
        groups.any(|(own, group)| {
            own.called > 0 && own.called.saturating_add(slack) < joined_by_all[*group]
        })
    };
    let ranks = recording.ranks.iter().filter(|(_, rank)| is_outdated(rank));
    ranks.map(|(number, _)| *number).collect()
}

fn call_of<'a>(rank: &Rank<'a>, group: usize, number: u64) -> Option<&'a Call> {
    let own = rank.place_of(group)?;
    let mut calls = rank
        .dump
        .calls
        .iter()
        .rev()
        .filter(|call| call.group == own && !call.is_transfer);
    calls
        .find(|call| call.number <= number)
        .filter(|call| call.number == number)
}

fn signature(call: &Call) -> Signature {
    Signature::new(&call.operation, Some(call.elements), &call.data_type)
}

/// Whether one of the last calls up to this one has never before followed a call that the rank has often made.
fn breaks_habit(dump: &FlightDump, call: &Call) -> bool {
    let history = dump
        .calls
        .iter()
        .take_while_inclusive(|own| !std::ptr::eq(*own, call));
    let kinds = history.map(|call| {
        let size = (has_one_size(&call.operation) || needs_everyone(call)).then_some(call.elements);
        (call.group, &call.operation, size)
    });
    let steps = kinds.tuple_windows::<(_, _)>().collect_vec();
    let (earlier, last) = steps.split_at(steps.len().saturating_sub(RECENT_CALLS));
    last.iter().any(|step| {
        earlier.iter().filter(|(first, _)| *first == step.0).count() >= HABIT
            && !earlier.contains(step)
    })
}

/// The innermost frames of the job's own code.
fn stack_text(stack: &[String]) -> Option<String> {
    let own = stack
        .iter()
        .filter(|frame| !frame.contains("/torch/") && frame.contains(".py:"));
    let frames = own.take(MOST_FRAMES).join(", from ");
    (!frames.is_empty()).then(|| format!("it made that call at {frames}"))
}
