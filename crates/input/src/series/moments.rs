//! Which of a source's scrapes become readings.

use std::collections::BTreeSet;

use itertools::Itertools;
use rdmascope_catalog::series::Pace;

use super::{
    Attendance, Millis, Period, Points, Track,
    scrapes::Outage,
    track::{BOOT_TIME, IS_READABLE},
};

/// As often as the timers take captures.
const SHORTEST_STEP: Millis = 15 * 60_000;
const MOST_STEPS: Millis = 24;
/// Of one host in one period, beside those of the steps.
const MOST_CHANGES: usize = 200;

#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Millis,
    /// The scrape that gives its values. It is an earlier one where the host has fallen silent.
    pub scrape: Millis,
    /// The last that began before it.
    pub(super) outage: Option<Outage>,
}

impl Moment {
    pub fn is_silent(&self) -> bool {
        self.time != self.scrape
    }
}

impl Period {
    /// Its ends, and times between them at even steps.
    pub fn steps(self) -> Vec<Millis> {
        let length = self.to - self.from;
        let count = (length / SHORTEST_STEP).clamp(1, MOST_STEPS);
        (0..=count)
            .map(|step| self.from + length * step / count)
            .collect()
    }
}

impl Attendance {
    fn moment(&self, scrape: Millis) -> Moment {
        let is_before = |outage: &&Outage| !outage.is_shared && outage.last_answer < scrape;
        Moment {
            time: scrape,
            scrape,
            outage: self.outages.iter().rfind(is_before).copied(),
        }
    }

    /// The host as it was last seen, if it has not answered since a time before `end`.
    fn final_silence(&self, last_usable: Option<&Millis>, end: Millis) -> Option<Moment> {
        let is_final =
            |it: &&Outage| it.next_answer.is_none() && !it.is_shared && it.last_answer < end;
        let outage = *self.outages.last().filter(is_final)?;
        Some(Moment {
            time: outage.last_answer + self.interval,
            scrape: *last_usable?,
            outage: Some(outage),
        })
    }

    /// Leaves out the answers in which the exporter failed to read the adapters.
    fn usable(&self, tracks: &[Track]) -> Vec<Millis> {
        let is_telling =
            |it: &&Track| it.reading.path.ends_with("/state") || it.reading.path == IS_READABLE;
        let telling = tracks.iter().filter(is_telling).collect_vec();
        let is_usable = |time: &Millis| {
            telling
                .iter()
                .any(|track| track.value_at(*time) > Some(0.0))
        };
        self.answered.iter().copied().filter(is_usable).collect()
    }
}

fn last_until(times: &[Millis], time: Millis) -> Option<usize> {
    times.partition_point(|own| *own <= time).checked_sub(1)
}

/// The last scrape before a period, unless the host has booted between the two, as many do before a job.
fn first_place(usable: &[Millis], tracks: &[Track], from: Millis) -> usize {
    let Some(place) = last_until(usable, from) else {
        return 0;
    };
    let mut boots = tracks
        .iter()
        .filter(|track| track.reading.path == BOOT_TIME);
    let next_boot = boots.find_map(|track| track.value_at(*usable.get(place + 1)?));
    let has_booted = next_boot
        .is_some_and(|seconds| (usable[place]..=from).contains(&((seconds * 1000.0) as Millis)));
    place + usize::from(has_booted)
}

pub fn before(host: &Attendance, tracks: &[Track], time: Millis) -> Option<Moment> {
    let usable = host.usable(tracks);
    Some(host.moment(*usable.get(first_place(&usable, tracks, time))?))
}

/// A host before a period, and after it. `latest` is the last time at which its scrape may end the period in the usual way.
pub fn at_ends(host: &Attendance, tracks: &[Track], period: Period, latest: Millis) -> Vec<Moment> {
    let usable = host.usable(tracks);
    let first = first_place(&usable, tracks, period.from);
    let Some(mut last) = last_until(&usable, latest).or(usable.first().map(|_| 0)) else {
        return Vec::new();
    };
    let is_shared_outage = |it: &Outage| it.is_shared && it.last_answer == usable[last];
    if usable[last] < period.to
        && last + 1 < usable.len()
        && !host.outages.iter().any(is_shared_outage)
    {
        last += 1;
    }
    let places = [first, last.max(first)].into_iter().dedup();
    let mut moments = places.map(|place| host.moment(usable[place])).collect_vec();
    if let Some(silence) = host.final_silence(usable.last(), period.to) {
        moments.truncate(1);
        moments.push(silence);
    }
    moments
}

/// The last answer before each of these times, or else the first of all.
pub fn on_grid(source: &Attendance, grid: &[Millis]) -> Vec<Moment> {
    let scrape = |time: &Millis| {
        source
            .answered
            .get(last_until(&source.answered, *time).unwrap_or(0))
    };
    grid.iter()
        .filter_map(scrape)
        .dedup()
        .map(|scrape| source.moment(*scrape))
        .collect()
}

/// A host at each step of a period, and on both sides of each change and each outage.
pub fn at_changes(host: &Attendance, tracks: &[Track], period: Period) -> Vec<Moment> {
    let mut usable = host.usable(tracks);
    usable.drain(..last_until(&usable, period.from).unwrap_or(0));
    let mut of_changes = BTreeSet::new();
    for track in tracks
        .iter()
        .filter(|track| matches!(track.points, Points::Each(_)))
    {
        let values = usable
            .iter()
            .map(|time| track.value_at(*time))
            .collect_vec();
        // A counter that keeps rising needs only the two ends of that time.
        let rises = |place: usize| {
            track.pace == Pace::Event
                && values
                    .get(place + 1)
                    .is_some_and(|next| *next > values[place])
        };
        for place in 1..values.len() {
            if values[place] != values[place - 1] {
                let is_continued = rises(place - 1) && rises(place);
                let is_continuation = rises(place - 1) && place >= 2 && rises(place - 2);
                of_changes.extend((!is_continuation).then_some(place - 1));
                of_changes.extend((!is_continued).then_some(place));
            }
        }
    }
    for outage in &host.outages {
        let sides = [Some(outage.last_answer), outage.next_answer]
            .into_iter()
            .flatten();
        of_changes.extend(sides.filter_map(|time| last_until(&usable, time)));
    }
    let stride = of_changes.len().div_ceil(MOST_CHANGES).max(1);
    let mut places: BTreeSet<usize> = of_changes.into_iter().step_by(stride).collect();
    places.extend(
        period
            .steps()
            .into_iter()
            .map(|time| last_until(&usable, time).unwrap_or(0)),
    );
    let scrapes = places.into_iter().filter_map(|place| usable.get(place));
    let mut moments = scrapes.map(|scrape| host.moment(*scrape)).collect_vec();
    moments.extend(host.final_silence(usable.last(), period.to));
    moments
}
