//! When the job failed, and whether the readings are of that time.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rdmascope_catalog::FailureClass;
use rdmascope_input::{LogTime, Run};
use rdmascope_model::Index;
use rdmascope_types::words;

use super::{answer::UsedReadings, pair::Pair, sequence::FailureSequence};

/// Clocks differ a little, and a log's times are in whole seconds.
const SLACK: Duration = Duration::from_secs(5);
/// Retries take up to this long to run out.
const RETRY_LEAD: Duration = Duration::from_secs(120);
/// A job hangs for up to this long before a timeout ends it, or before it stops writing.
const HANG_LEAD: Duration = Duration::from_secs(3600);
/// A log may have been copied long after its job.
const COPY_LEAD: Duration = Duration::from_secs(86400);

/// A log that was left in place ends about when its file was last changed. Zones differ by more.
const WRITING_DELAY: Duration = Duration::from_secs(600);

const NO_TIME: &str = "the log does not say when this failed, so these readings may be of another time; \
    search a span with --between and --since";
const NO_ZONE: &str = "neither the log nor its file's last change tells its time zone, so these readings may be \
    of another time; search a span with --between and --since";

/// The times between which the cause of a failure lies.
#[derive(Clone, Copy)]
pub struct FailureTime {
    pub earliest: Timestamp,
    /// What happened before this is only a possible cause.
    pub likely_from: Timestamp,
    pub latest: Timestamp,
    /// The log or the scheduler gives the time. Else `latest` is when the file was last written.
    is_logged: bool,
    /// Why it is not known to the second, which it must be to clear a path.
    guess: Option<&'static str>,
}

/// A logged time in the world. `None` if neither the log nor its file's last change tells its zone.
fn with_known_zone(time: LogTime, run: &Run, changed: Option<Timestamp>) -> Option<Timestamp> {
    if time.has_zone() {
        return time.timestamp(changed);
    }
    let last_lines = run
        .processes
        .iter()
        .filter_map(|process| process.last_line.as_ref()?.time());
    let mut times = last_lines.filter(|last| !last.has_zone()).collect_vec();
    times.push(time);
    let written = changed?;
    for in_zone in [LogTime::timestamp, LogTime::timestamp_in_utc] {
        let last = times
            .iter()
            .filter_map(|time| in_zone(*time, changed))
            .max()?;
        if written.duration_since(last).unsigned_abs() <= WRITING_DELAY {
            return in_zone(time, changed);
        }
    }
    None
}

impl FailureTime {
    pub(super) fn of(sequence: &FailureSequence) -> Option<Self> {
        // Other files beside the log may have been written long after it.
        let (time, changed) = match &sequence.first {
            Some(first) => (first.time, first.place.file.changed),
            None => (None, sequence.log.changed),
        };
        let job = sequence.job.as_ref();
        let (start, end) = (job.and_then(|job| job.start), job.and_then(|job| job.end));
        // A file's time changes when it is copied, and Slurm's does not.
        let changed = end.or(changed);
        let certain = time.and_then(|time| with_known_zone(time, sequence.log.run(), changed));
        let logged = certain.or_else(|| time?.timestamp(changed));
        let latest = logged.or(changed)?;
        let is_indirect = matches!(
            sequence.class(),
            Some(FailureClass::WatchdogTimeout | FailureClass::PeerExited)
        );
        let lead_time = if logged.is_some() && !is_indirect {
            RETRY_LEAD
        } else {
            HANG_LEAD
        };
        let mut likely_from = latest.checked_sub(lead_time).ok()?;
        let mut earliest = if logged.is_some() {
            likely_from
        } else {
            latest.checked_sub(COPY_LEAD).ok()?
        };
        if let Some(start) = start.filter(|start| *start <= latest) {
            likely_from = likely_from.max(start);
            earliest = if logged.is_some() { likely_from } else { start };
        }
        Some(Self {
            earliest,
            likely_from,
            latest,
            is_logged: logged.is_some() || end.is_some(),
            guess: match (certain, logged) {
                (Some(_), _) => None,
                (None, Some(_)) => Some(NO_ZONE),
                (None, None) => Some(NO_TIME),
            },
        })
    }

    /// Why these readings cannot clear the paths, as in `end 5 min before`.
    fn miss(&self, readings: &UsedReadings, is_look_back: bool) -> Option<String> {
        let apart = |time: Timestamp| self.latest.duration_since(time).unsigned_abs();
        let since = readings.since?;
        if since > self.latest && apart(since) > SLACK {
            return Some(format!("begin {} after", words::span(apart(since))));
        }
        if !is_look_back && readings.time < self.latest && apart(readings.time) > SLACK {
            return Some(format!("end {} before", words::span(apart(readings.time))));
        }
        None
    }

    /// Whether what grew between these readings is of another time than the failure.
    fn is_off(&self, readings: &UsedReadings, is_look_back: bool) -> bool {
        let is_later = readings
            .since
            .is_some_and(|since| since > self.latest.saturating_add(SLACK).unwrap_or(self.latest));
        // A file's time says only that the failure was no later, so the last readings may hold it.
        is_later || readings.time < self.likely_from && (self.is_logged || is_look_back)
    }
}

/// How the readings of the failing ports lie to the failure.
pub(super) struct Fit {
    pub gap: Option<String>,
    /// Why the time is a guess, which may find a suspect and cannot clear a path.
    pub guess: Option<&'static str>,
    /// All of them are of another time.
    pub is_off: bool,
}

pub(super) fn fit(failure: Option<FailureTime>, used: &[UsedReadings], is_look_back: bool) -> Fit {
    let Some(failure) = failure else {
        return Fit {
            gap: None,
            guess: Some(NO_TIME),
            is_off: false,
        };
    };
    let miss = used
        .iter()
        .find_map(|readings| failure.miss(readings, is_look_back));
    let gap = miss.map(|miss| {
        if failure.is_logged {
            format!(
                "the readings {miss} the failure, so they may not show its cause; check \
                the log's time zone too"
            )
        } else {
            format!(
                "the log has no times, and the readings {miss} its last change, so they \
                may not show the cause"
            )
        }
    });
    let is_off = !used.is_empty()
        && used
            .iter()
            .all(|readings| failure.is_off(readings, is_look_back));
    Fit {
        gap,
        guess: failure.guess,
        is_off,
    }
}

/// The readings of each fabric that the pairs have ports on, and of each host that has none there.
pub(super) fn used_readings(index: &Index, pairs: &[Pair]) -> Vec<UsedReadings> {
    let mut subnets = Vec::new();
    let mut hosts = Vec::new();
    for port in pairs.iter().flat_map(Pair::ports_in_use) {
        match port
            .subnet
            .filter(|subnet| index.subnets[*subnet].now.coverage.time)
        {
            Some(subnet) => subnets.push(subnet),
            None => hosts.extend(port.captured.map(|captured| captured.host)),
        }
    }
    let mut used = Vec::new();
    for subnet in subnets.into_iter().unique() {
        let fabric = index.subnets[subnet].now;
        let source = if index.subnets.len() > 1 {
            fabric.label()
        } else {
            "the fabric".into()
        };
        let since = fabric
            .window
            .and_then(|window| fabric.time.checked_sub(window).ok());
        used.push(UsedReadings {
            source,
            since,
            time: fabric.time,
        });
    }
    for host in hosts.into_iter().unique_by(|host| &host.name) {
        let since = host.earlier.as_ref().map(|earlier| earlier.time);
        used.push(UsedReadings {
            source: host.name.clone(),
            since,
            time: host.time,
        });
    }
    used
}
