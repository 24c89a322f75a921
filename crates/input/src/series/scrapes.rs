//! When the exporters of a host or a fabric answered, and when they did not.

use itertools::Itertools;

use super::{Millis, Period, Point};

/// Prometheus's own default.
const USUAL_INTERVAL: Millis = 60_000;

/// Those of one target.
#[derive(Clone, Default)]
pub struct Scrapes {
    answered: Vec<Millis>,
    failed: Vec<Millis>,
    pub interval: Millis,
}

/// A time in which a source missed two scrapes or more.
#[derive(Clone, Copy)]
pub struct Outage {
    pub last_answer: Millis,
    pub next_answer: Option<Millis>,
    /// Most other hosts were silent all that time, so it tells of the monitoring and not of this host.
    pub is_shared: bool,
}

/// Those of all the targets of one source.
pub struct Attendance {
    pub answered: Vec<Millis>,
    failed: Vec<Millis>,
    pub interval: Millis,
    pub outages: Vec<Outage>,
}

impl Scrapes {
    /// From the samples of `up`.
    pub fn new(up: &[Point]) -> Self {
        let mut steps = up
            .windows(2)
            .map(|two| two[1].time - two[0].time)
            .collect_vec();
        steps.sort_unstable();
        let times = |is_up| {
            let points = up.iter().filter(|point| (point.value > 0.0) == is_up);
            points.map(|point| point.time).collect()
        };
        Self {
            answered: times(true),
            failed: times(false),
            interval: steps
                .get(steps.len().saturating_sub(1) / 2)
                .map_or(USUAL_INTERVAL, |step| (*step).max(1)),
        }
    }

    pub fn count(&self) -> usize {
        self.answered.len()
    }

    pub fn count_in(&self, period: Period) -> usize {
        let place = |time| self.answered.partition_point(|own| *own <= time);
        place(period.to).saturating_sub(place(period.from))
    }

    /// The answer that stands at this time, unless one has been missed since.
    pub fn current(&self, time: Millis) -> Option<Millis> {
        let place = self.answered.partition_point(|own| *own <= time);
        let last = self.answered[place.checked_sub(1)?];
        (time - last < self.interval * 5 / 4).then_some(last)
    }
}

impl Attendance {
    /// `end` is the time up to which `up` was asked for.
    pub fn new(targets: &[&Scrapes], end: Millis) -> Self {
        let answered = targets
            .iter()
            .map(|it| &it.answered)
            .kmerge()
            .copied()
            .dedup()
            .collect_vec();
        let failed = targets
            .iter()
            .map(|it| &it.failed)
            .kmerge()
            .copied()
            .collect_vec();
        let interval = targets
            .iter()
            .map(|it| it.interval)
            .max()
            .unwrap_or(USUAL_INTERVAL);
        let mut outages = Vec::new();
        for (place, &last_answer) in answered.iter().enumerate() {
            let next_answer = answered.get(place + 1).copied();
            // A server may hold back its newest samples, so at the end it takes more than their absence.
            let is_silent = match next_answer {
                Some(next) => next - last_answer > interval * 5 / 2,
                None => {
                    failed.iter().filter(|time| **time > last_answer).count() >= 2
                        || end - last_answer > interval * 5 / 2 + USUAL_INTERVAL
                }
            };
            if is_silent {
                outages.push(Outage {
                    last_answer,
                    next_answer,
                    is_shared: false,
                });
            }
        }
        Self {
            answered,
            failed,
            interval,
            outages,
        }
    }
}

fn count_within(times: &[Millis], outage: Outage) -> usize {
    let end = outage.next_answer.map_or(times.len(), |next| {
        times.partition_point(|time| *time < next)
    });
    end.saturating_sub(times.partition_point(|time| *time <= outage.last_answer))
}

pub fn mark_shared_outages(hosts: &mut [&mut Attendance]) {
    for own in 0..hosts.len() {
        for place in 0..hosts[own].outages.len() {
            let outage = hosts[own].outages[place];
            let answering = hosts
                .iter()
                .filter(|host| count_within(&host.answered, outage) >= 2)
                .count();
            hosts[own].outages[place].is_shared = match hosts.len() - 1 {
                // A lone host's failed scrapes show that Prometheus itself was running.
                0 => count_within(&hosts[own].failed, outage) == 0,
                others => 2 * answering < others,
            };
        }
    }
}
