//! Where ranks wait, from the reports of PyTorch's watchdog. Ranks that reported nothing are left out.

use std::collections::BTreeMap;

use itertools::Itertools;
use rdmascope_input::{Collective, RankState, Run};
use rdmascope_types::commonest;

use super::meetings::{Meeting, Member, Signature};

/// The process group of all ranks.
const DEFAULT_GROUP: &str = "0";
/// A rank that is further from the rest, and names no group, is of another.
const MOST_COLLECTIVES_APART: u64 = 16;
const MOST_MEETINGS_OF_A_GROUP: usize = 16;

fn usual_group(run: &Run) -> &str {
    let waiting = run
        .rank_states
        .values()
        .filter(|state| state.waits_in.is_some());
    commonest(waiting.filter_map(|state| state.group.as_deref()))
        .map_or(DEFAULT_GROUP, |(group, _)| group)
}

/// Whether the ranks wait in the group of all, so that each should have reported.
pub(in crate::why) fn is_of_whole_job(run: &Run) -> bool {
    usual_group(run) == DEFAULT_GROUP
}

pub(super) fn read(run: &Run) -> (Vec<Member>, Vec<Meeting>) {
    let usual_group = usual_group(run);
    let mut members = Vec::new();
    let mut groups: BTreeMap<&str, Vec<(usize, &RankState)>> = BTreeMap::new();
    for (&rank, state) in &run.rank_states {
        let group = state.group.as_deref().unwrap_or(usual_group);
        groups
            .entry(group)
            .or_default()
            .push((members.len(), state));
        members.push(Member {
            rank: Some(rank),
            ..Member::default()
        });
    }
    let mut meetings = Vec::new();
    for (group, mut states) in groups {
        let number_of = |state: &RankState| state.waits_in.as_ref()?.sequence;
        let usual = commonest(states.iter().filter_map(|(_, state)| number_of(state)));
        states.retain(|(_, state)| match number_of(state).zip(usual) {
            Some((own, (usual, _))) => own.abs_diff(usual) <= MOST_COLLECTIVES_APART,
            None => true,
        });
        let waits = states
            .iter()
            .filter_map(|(_, state)| state.waits_in.as_ref());
        let waits = waits.filter(|wait| !is_transfer(wait));
        for wait in waits
            .unique_by(|wait| wait.sequence)
            .take(MOST_MEETINGS_OF_A_GROUP)
        {
            meetings.push(meeting(group, wait, &states));
        }
    }
    (members, meetings)
}

/// Sends and receives have numbers of their own, which differ between ranks.
fn is_transfer(call: &Collective) -> bool {
    ["SEND", "RECV", "COALESCED"].contains(&call.operation.as_str())
}

fn meeting(group: &str, call: &Collective, states: &[(usize, &RankState)]) -> Meeting {
    let mut meeting = Meeting {
        is_partial: true,
        ..Meeting::default()
    };
    let signature = |call: &Collective| Signature::new(&call.operation, call.size, "");
    let mut operations = Vec::new();
    for &(member, state) in states {
        match &state.waits_in {
            Some(own) if is_transfer(own) => {}
            Some(own) if own.sequence == call.sequence => {
                meeting.waiting.push(member);
                meeting.calls.push((member, signature(own)));
                operations.push(&own.operation);
            }
            Some(own) if own.sequence < call.sequence => meeting.absent.push(member),
            Some(own) => {
                meeting.finished.push(member);
                // It cannot have got past the others in their call, so it has made another.
                if own.operation != call.operation {
                    meeting.calls.push((member, signature(own)));
                }
            }
            None if state.idle_after.is_some() && state.idle_after < call.sequence => {
                meeting.absent.push(member);
            }
            None => {}
        }
    }
    // The few that are behind differ from the rest only by where they are.
    if meeting.finished.len() > meeting.waiting.len() {
        meeting.calls.clear();
    }
    meeting.name = commonest(operations)
        .map_or(&call.operation, |(usual, _)| usual)
        .clone();
    if let Some(number) = call.sequence {
        meeting.name += &format!(" {number}");
    }
    if group != DEFAULT_GROUP {
        meeting.name += &format!(" of group {group}");
    }
    meeting
}
