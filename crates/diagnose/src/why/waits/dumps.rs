//! What the dumps of PyTorch's flight recorder say of a job, and how sure that is.

use jiff::{SignedDuration, Timestamp};
use rdmascope_input::JobLog;
use rdmascope_types::words;

use super::{
    Reading,
    recording::{Rank, Recording},
    standing::Standing,
};

/// Dumps that were written sooner after a call show a job at work.
const SHORTEST_HANG: SignedDuration = SignedDuration::from_secs(3);
/// The GPU of a job at work is no further behind its CPU.
const LONGEST_QUEUE: SignedDuration = SignedDuration::from_mins(1);

const MAY_BE_AT_WORK: &str = "no log shows a failure; dumps that were asked of a job at work look the same \
    once they are copied without their times";
const MAY_HAVE_FAILED: &str = "dumps that are written just after a call can be of a job at work, or of one \
    that has just failed; to tell which, give the job's log too, or its number with --job";
const RECORDER_OFF: &str = "the dumps hold no calls, as the flight recorder was off. Set TORCH_FR_BUFFER_SIZE=2000, \
    or before PyTorch 2.8 TORCH_NCCL_TRACE_BUFFER_SIZE=2000";

pub(super) fn read(log: &JobLog, recording: &Recording, has_failed: bool) -> Reading {
    let mut reading = Reading {
        notes: Vec::from_iter(recording.note_on_stale()),
        is_certain: true,
        ..Reading::default()
    };
    let dumps = || recording.ranks.values().map(|rank| rank.dump);
    let Some(newest) = dumps().max_by_key(|dump| dump.last_call_time()) else {
        reading.all_clear = "no dump is of this job".into();
        return reading;
    };
    if dumps().all(|dump| dump.groups.is_empty()) {
        reading.all_clear = "the dumps hold no calls".into();
        reading.notes.push(RECORDER_OFF.into());
        return reading;
    }
    (reading.file, reading.time) = (newest.file.clone(), newest.last_call_time());
    let count = words::count(recording.ranks.len(), "rank");
    reading.all_clear = format!("the dumps of {count} show no hang and no slow rank");

    let missing = recording.missing();
    let mut standing = Standing::of(recording, &missing, has_failed);
    // Few dumps of many say nothing of the rest.
    let are_most_given = missing.len() <= recording.ranks.len();
    reading.is_sound = missing.is_empty();
    if !missing.is_empty() {
        let ranks = named(&missing);
        reading
            .notes
            .push(format!("there is no whole dump of {ranks}"));
    }
    if !has_failed && is_snapshot(recording) {
        // Gloo's calls fail as soon as a peer is gone, so a job that has just failed leaves fresh dumps too.
        let awaited = if newest.is_gloo {
            standing.ends_of_waits()
        } else {
            Vec::new()
        };
        if !awaited.is_empty() {
            reading.is_sound = false;
            reading.all_clear = format!(
                "the job was waiting for {} when the dumps were written",
                named(&awaited)
            );
            reading.notes.push(MAY_HAVE_FAILED.into());
        }
        standing.waits.clear();
    }
    reading.meetings = standing.meetings();
    let absent = reading.meetings.iter().flat_map(|meeting| &meeting.absent);
    let size = absent
        .map(|rank| *rank as u32 + 1)
        .fold(recording.size, u32::max);
    reading.members = (0..size).map(|rank| standing.member(rank, log)).collect();
    reading.blames_silence = are_most_given;
    reading.is_on_cpu = newest.is_gloo;
    // Only the numbers of the groups do not say in which of them a rank waits first.
    reading.is_certain = standing.waits.values().all(|wait| wait.call.is_some());
    if !has_failed && !reading.meetings.is_empty() {
        // Dumps that are asked for are not all written at once.
        reading.is_certain &= standing.outdated.is_empty();
        reading.notes.push(MAY_BE_AT_WORK.into());
    }
    reading
}

fn named(ranks: &[u32]) -> String {
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    format!("{noun} {}", words::abridged(&words::ranges(ranks)))
}

/// Whether most dumps were written just after a call.
fn is_snapshot(recording: &Recording) -> bool {
    let is_fresh = |rank: &&Rank| {
        let is_within = |time: Option<Timestamp>, margin| {
            let times = rank.dump.changed.zip(time);
            times.is_some_and(|(written, time)| written.duration_since(time).abs() < margin)
        };
        is_within(rank.dump.last_call_time(), SHORTEST_HANG)
            && is_within(rank.dump.stand_time(), LONGEST_QUEUE)
    };
    let has_open_call = |rank: &Rank| rank.dump.calls.iter().any(|call| !call.is_finished);
    let ranks = recording.ranks.values();
    ranks.clone().any(has_open_call) && 2 * ranks.filter(is_fresh).count() > recording.ranks.len()
}
