//! Who waits for whom, and where those waits end. Dumps, watchdog lines and RAS all lead here.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use itertools::Itertools;
use rdmascope_types::{commonest, words};

/// Where not every member is known, two that differ do not say which is wrong.
pub(in crate::why) const FEWEST_WAITING: usize = 2;

/// Only in these must every rank give the same size. Their names are without case and underscores.
const SAME_SIZE: [&str; 5] = [
    "allreduce",
    "broadcast",
    "reduce",
    "allgatherbase",
    "reducescatterbase",
];

/// A rank, or a process whose rank is not known.
#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// Why nothing is known of it, as the rest of a sentence.
    pub silence: Option<String>,
    /// Its last calls differ from those that it has always made at that point.
    pub broke_habit: bool,
    pub evidence: Vec<String>,
}

/// A collective as far as all members must agree on it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Signature {
    operation: String,
    size: Option<String>,
}

/// Dumps and the watchdog spell an operation differently.
pub(super) fn has_one_size(operation: &str) -> bool {
    let letters = operation
        .bytes()
        .filter(|byte| *byte != b'_')
        .map(|byte| byte.to_ascii_lowercase());
    SAME_SIZE
        .iter()
        .any(|name| letters.clone().eq(name.bytes()))
}

impl Signature {
    /// `data_type` may be empty.
    pub fn new(operation: &str, elements: Option<u64>, data_type: &str) -> Self {
        let elements = elements.filter(|_| has_one_size(operation));
        let noun = format!("{data_type} element");
        Self {
            operation: operation.to_owned(),
            size: elements.map(|elements| words::count(elements, noun.trim_start())),
        }
    }

    pub fn text(&self) -> String {
        match &self.size {
            Some(size) => format!("{} of {size}", self.operation),
            None => self.operation.clone(),
        }
    }
}

/// One call that some members wait in. Members are named by their place in the list of all.
#[derive(Debug, Default)]
pub(super) struct Meeting {
    /// As in `all_reduce 13 of group 5 (dp)`.
    pub name: String,
    pub waiting: Vec<usize>,
    /// So many more wait in it, whom the source does not name.
    pub unnamed: usize,
    /// Those that have not come to it.
    pub absent: Vec<usize>,
    pub finished: Vec<usize>,
    /// What each member called at this place in the group's order, where that is known.
    pub calls: Vec<(usize, Signature)>,
    /// Its group may have members of which nothing is known.
    pub is_partial: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// It called something else than the rest of its group.
    Differs,
    /// It waits in one group for members that wait for it in another.
    OutOfOrder,
    /// It waits in a call that the rest of its group never made.
    Alone,
    /// It waits in a call that its peers have finished.
    Stopped,
    /// It waits in nothing, and has not made the next call.
    Idle,
    Silent,
}

#[derive(Debug)]
pub(super) struct Blame {
    pub fault: Fault,
    /// The place of the meeting that shows it.
    pub meeting: usize,
    pub is_sure: bool,
}

/// Where the waits end.
#[derive(Debug, Default)]
pub(super) struct Ends {
    /// By member.
    pub blamed: BTreeMap<usize, Blame>,
    /// The meetings that lack nobody, and still do not finish.
    pub stalled: Vec<usize>,
    /// Some waits go round in a circle.
    pub has_cycle: bool,
}

impl Meeting {
    pub fn count_waiting(&self) -> usize {
        self.waiting.len().saturating_add(self.unnamed)
    }

    /// Whether `part` of its members are so few beside `rest` that they are the odd ones.
    fn are_few(&self, part: usize, rest: usize) -> bool {
        if self.is_partial {
            rest >= FEWEST_WAITING && (part == 1 || 3 * part <= rest)
        } else {
            part <= rest
        }
    }
}

impl Ends {
    fn blame(&mut self, members: &[usize], fault: Fault, meeting: usize, is_sure: bool) {
        for &member in members {
            let known = self.blamed.get(&member);
            if known.is_none_or(|known| fault < known.fault) {
                let blame = Blame {
                    fault,
                    meeting,
                    is_sure,
                };
                self.blamed.insert(member, blame);
            }
        }
    }
}

/// `has_timed_out` says that the job is known to have hung, and was not merely caught at work.
pub(super) fn follow(members: &[Member], meetings: &[Meeting], has_timed_out: bool) -> Ends {
    let waiting: HashSet<usize> = meetings
        .iter()
        .flat_map(|it| &it.waiting)
        .copied()
        .collect();
    let awaited: HashSet<usize> = meetings.iter().flat_map(|it| &it.absent).copied().collect();
    let changed = members.iter().filter(|member| member.broke_habit).count();
    let mut ends = Ends::default();
    // The meetings whose members only wait for others that wait.
    let mut passing_on = Vec::new();
    // Those whose silence follows from another's fault.
    let mut explained: HashSet<usize> = HashSet::new();
    // A rank that several wait for is blamed by the largest.
    let by_size = meetings
        .iter()
        .enumerate()
        .sorted_by_key(|(_, it)| Reverse(it.count_waiting()));
    for (place, meeting) in by_size {
        if let Some((odd, is_sure)) = differing(members, meeting) {
            ends.blame(&odd, Fault::Differs, place, is_sure);
            explained.extend(
                meeting
                    .absent
                    .iter()
                    .filter(|it| members[**it].silence.is_some()),
            );
            continue;
        }
        if meeting.absent.is_empty() {
            // The last call of a sound job may not be marked as finished yet.
            let is_hang = has_timed_out || meeting.waiting.iter().any(|it| awaited.contains(it));
            let are_few = meeting.are_few(meeting.count_waiting(), meeting.finished.len());
            if is_hang && are_few {
                ends.blame(&meeting.waiting, Fault::Stopped, place, true);
            } else if is_hang || meeting.finished.is_empty() {
                ends.stalled.push(place);
            }
            continue;
        }
        let (silent, heard): (Vec<usize>, Vec<usize>) =
            (meeting.absent.iter()).partition(|member| members[**member].silence.is_some());
        let idle = heard
            .iter()
            .copied()
            .filter(|it| !waiting.contains(it))
            .collect_vec();
        let are_new = meeting.waiting.iter().all(|it| members[*it].broke_habit);
        let are_outnumbered =
            (1..=idle.len() / 2).contains(&meeting.waiting.len()) && meeting.unnamed == 0;
        // Gloo ends the rank that gets more data than it expects, which is not the one that changed.
        let may_have_killed = heard.is_empty()
            && meeting.waiting.len() == changed
            && changed > 0
            && 2 * changed < waiting.len();
        if are_new && (are_outnumbered || may_have_killed) {
            ends.blame(&meeting.waiting, Fault::Alone, place, false);
            explained.extend(silent);
        } else if !idle.is_empty() {
            ends.blame(&idle, Fault::Idle, place, true);
        } else if heard.is_empty() {
            ends.blame(&silent, Fault::Silent, place, true);
        } else {
            passing_on.push(place);
        }
    }
    ends.blamed.retain(|member, _| !explained.contains(member));
    find_cycles(members, meetings, &passing_on, &mut ends);
    ends
}

/// The members that called something else than the rest, and whether that is sure.
fn differing(members: &[Member], meeting: &Meeting) -> Option<(Vec<usize>, bool)> {
    let (usual, count) = commonest(meeting.calls.iter().map(|(_, call)| call))?;
    let others = meeting.calls.iter().filter(|(_, call)| call != usual);
    let others = others.map(|(member, _)| *member).collect_vec();
    if others.is_empty() || meeting.is_partial && !meeting.are_few(others.len(), count) {
        return None;
    }
    if others.len() < count {
        return Some((others, true));
    }
    let all = meeting
        .calls
        .iter()
        .map(|(member, _)| *member)
        .collect_vec();
    let changed = all
        .iter()
        .copied()
        .filter(|it| members[*it].broke_habit)
        .collect_vec();
    let tells_apart = !changed.is_empty() && changed.len() < all.len();
    Some(if tells_apart {
        (changed, true)
    } else {
        (all, false)
    })
}

/// Blames the waits that lead to none of the ends that are known.
fn find_cycles(members: &[Member], meetings: &[Meeting], passing_on: &[usize], ends: &mut Ends) {
    let pairs = passing_on.iter().flat_map(|&place| {
        meetings[place]
            .absent
            .iter()
            .map(move |&member| (member, place))
    });
    let awaited_in = pairs.into_group_map();
    let mut open: HashSet<usize> = passing_on.iter().copied().collect();
    let closed = (0..meetings.len()).filter(|place| !open.contains(place));
    let mut explained = closed
        .flat_map(|place| meetings[place].waiting.clone())
        .collect_vec();
    while let Some(member) = explained.pop() {
        for place in awaited_in.get(&member).into_iter().flatten() {
            if open.remove(place) {
                explained.extend(&meetings[*place].waiting);
            }
        }
    }
    ends.has_cycle = !open.is_empty();
    let open = open.into_iter().sorted().collect_vec();
    let mut changed = Vec::new();
    for &place in &open {
        let waiting = meetings[place].waiting.iter();
        changed.extend(
            waiting
                .filter(|it| members[**it].broke_habit)
                .map(|it| (*it, place)),
        );
    }
    let caught: usize = open
        .iter()
        .map(|place| meetings[*place].waiting.len())
        .sum();
    if !changed.is_empty() && 2 * changed.len() <= caught {
        for (member, place) in changed {
            ends.blame(&[member], Fault::OutOfOrder, place, true);
        }
        return;
    }
    // With no habit to go by, the rank that waits alone for a whole group is the likeliest.
    let is_outnumbered =
        |place: &&usize| meetings[**place].absent.len() >= 2 * meetings[**place].count_waiting();
    if let Ok(&place) = open.iter().filter(is_outnumbered).exactly_one() {
        ends.blame(&meetings[place].waiting, Fault::OutOfOrder, place, false);
    }
}
