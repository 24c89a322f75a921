//! Chooses which reading of each source to show, and which to measure its growth from.

mod omissions;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;
use rdmascope_capture::{FileError, Part};
use rdmascope_input::CaptureSet;
use rdmascope_model::Cluster;
use rdmascope_types::{hostlist, hostlist::HostSet, words};

use super::{
    SpanStart,
    interval::Interval,
    timeline::{self, Reading, Roles, Source},
};

/// Which two readings of a source are compared.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Baseline {
    /// The newest, and the newest of `--since` before it.
    #[default]
    Previous,
    /// The newest, and the last before a span begins.
    Span(SpanStart),
    /// The two around this time, or those a number of intervals before them. Each step ends after `limit`.
    Around {
        time: Timestamp,
        steps_back: usize,
        limit: Timestamp,
    },
    /// The last before one time, and the first after another, as far as there are such.
    Across { from: Timestamp, to: Timestamp },
    /// The newest of each side, whatever their times.
    AsGiven,
}

pub(super) struct Selection<'a> {
    pub from: &'a CaptureSet,
    pub since: Option<&'a CaptureSet>,
    /// Nobody named `since`, so it is no mistake if it is of another host.
    pub is_since_unasked: bool,
    /// What earlier runs or samples have read.
    pub remembered: &'a CaptureSet,
    pub parts: &'a [Part],
    /// Only these hosts, if any are named.
    pub hosts: &'a HostSet,
    pub baseline: Baseline,
    /// Which step of a recording to show, in place of its last sample.
    pub step: Option<usize>,
    /// `from` should hold every fabric that was seen before.
    pub expects_every_fabric: bool,
}

/// The intervals to decode, and what is missing.
#[derive(Default)]
pub(super) struct Choice<'a> {
    pub intervals: Vec<Interval<'a>>,
    gaps: Vec<String>,
    absent_hosts: Vec<String>,
    /// Those that were asked for, and have no capture.
    missing_hosts: Vec<String>,
    notes: Vec<String>,
}

pub(super) fn skipped(error: &FileError) -> String {
    format!("skipped {error}")
}

impl<'a> Selection<'a> {
    /// The sources of one part that were asked for.
    pub fn sources(&self, part: Part) -> Vec<Source<'a>> {
        let current = Roles {
            is_current: true,
            ..Roles::default()
        };
        let baseline = Roles {
            is_baseline: true,
            ..Roles::default()
        };
        let remembered = Roles {
            is_remembered: true,
            ..baseline
        };
        let mut readings = Vec::new();
        for (set, roles) in [
            (Some(self.remembered), remembered),
            (self.since, baseline),
            (Some(self.from), current),
        ] {
            let entries = set.into_iter().flat_map(|set| &set.entries);
            let entries = entries.filter(|entry| entry.damage.get().is_none());
            readings.extend(entries.map(|entry| Reading::new(entry, roles)));
        }
        let mut sources = timeline::sources(&readings, part);
        if part == Part::Host && !self.hosts.is_empty() {
            sources.retain(|source| {
                source
                    .readings
                    .iter()
                    .any(|reading| self.hosts.contains(&reading.entry.summary.host))
            });
        }
        sources
    }

    pub fn damaged(&self) -> impl Iterator<Item = String> {
        let of_since = self.since.iter().flat_map(|since| &since.damaged);
        let sets = self.since.into_iter().chain([self.from]);
        let in_content = sets
            .flat_map(|set| &set.entries)
            .filter_map(|entry| entry.damage.get());
        self.from
            .damaged
            .iter()
            .chain(of_since)
            .chain(in_content)
            .map(skipped)
    }

    /// Damage behind a capture's label shows only when it is decoded. Its neighbours then take its place.
    pub fn cluster(&self) -> Result<Cluster> {
        loop {
            let known = self.damaged().count();
            let cluster = self.decode(self.choose()?)?;
            let is_any_left = self
                .from
                .entries
                .iter()
                .any(|entry| entry.damage.get().is_none());
            if self.damaged().count() == known || !is_any_left {
                return Ok(cluster);
            }
        }
    }

    pub fn choose(&self) -> Result<Choice<'a>> {
        let mut choice = Choice::default();
        for &part in self.parts {
            let mut sources = self.sources(part);
            if !self.is_since_unasked {
                self.join_lone_pair(&mut sources)?;
            }
            if let [only] = &sources[..]
                && !self.is_since_unasked
                && self.baseline == Baseline::Previous
                && let [now, _] = only.readings[..]
                && !now.roles.is_baseline
                && now.entry.is_dated()
                && let Some(cause) = self.why_no_baseline(only, now)
            {
                bail!(cause);
            }
            for source in &sources {
                match self.interval(source, newest(&sources), &mut choice) {
                    Some(interval) => choice.intervals.push(interval),
                    None => self.note_absence(source, &sources, &mut choice),
                }
            }
            if part == Part::Host {
                self.note_missing_hosts(&sources, &mut choice);
            }
            if !matches!(
                self.baseline,
                Baseline::Around { .. } | Baseline::Across { .. }
            ) {
                self.note_stale(&sources, &mut choice);
            }
        }
        Ok(choice)
    }

    pub fn decode(&self, choice: Choice) -> Result<Cluster> {
        if choice.intervals.is_empty() {
            self.refuse_nothing()?;
        }
        let intervals = &choice.intervals;
        let mut cluster: Cluster = if self.from.entries.len() == 1 {
            intervals
                .iter()
                .map(Interval::decode)
                .collect::<Result<_, _>>()?
        } else {
            let or_gap = |interval: &Interval| {
                interval.decode().unwrap_or_else(|error| Cluster {
                    gaps: vec![skipped(&error)],
                    ..Cluster::default()
                })
            };
            let parts: Vec<Cluster> = intervals.par_iter().map(or_gap).collect();
            parts.into_iter().collect()
        };
        cluster.gaps.extend(self.damaged());
        cluster.gaps.sort();
        cluster.gaps.dedup();
        cluster.gaps.extend(choice.gaps);
        omissions::note_uncaptured(choice.missing_hosts, &mut cluster);
        cluster.notes = choice.notes;
        cluster.absent_hosts = choice.absent_hosts;
        Ok(cluster)
    }

    fn refuse_nothing(&self) -> Result<()> {
        let Some((entry, part)) = self.from.entries.first().zip(self.parts.first()) else {
            return Ok(());
        };
        ensure!(
            self.hosts.is_empty(),
            "there is no capture of {}",
            hostlist::fold(self.hosts.iter())
        );
        let cure = if *part == Part::Fabric {
            "; take it with `capture --fabric`"
        } else {
            ""
        };
        bail!(
            "{}: holds no readings of a {part}{cure}",
            entry.path.display()
        )
    }

    /// One source on each side is meant to be compared, even under another name.
    fn join_lone_pair(&self, sources: &mut Vec<Source<'a>>) -> Result<()> {
        let [one, other] = &mut sources[..] else {
            return Ok(());
        };
        let (now, then) = if one.current().is_some() {
            (one, other)
        } else {
            (other, one)
        };
        let (Some(current), None, Some(old)) =
            (now.current(), then.current(), then.readings.last())
        else {
            return Ok(());
        };
        if now.readings.iter().any(|reading| reading.roles.is_baseline) {
            return Ok(());
        }
        if self.baseline != Baseline::AsGiven {
            let (old_label, label) = (&old.entry.summary, &current.entry.summary);
            let is_another_host = now.part == Part::Host && old_label.is_of_another_host(label);
            // The host that swept the fabric need not be this one.
            let serves_fabric = self.parts.contains(&Part::Fabric)
                && old_label.parts.contains(&Part::Fabric)
                && label.parts.contains(&Part::Fabric);
            ensure!(
                !is_another_host || serves_fabric || old.roles.is_remembered,
                "{}: is a capture of {}, not of {}",
                old.entry.path.display(),
                old_label.host,
                label.host
            );
            if is_another_host || now.part == Part::Fabric {
                return Ok(());
            }
        }
        then.readings.append(&mut now.readings);
        now.readings = std::mem::take(&mut then.readings);
        sources.retain(|source| !source.readings.is_empty());
        Ok(())
    }

    /// `None` for a source that has only earlier readings.
    fn interval(
        &self,
        source: &Source<'a>,
        newest: Timestamp,
        choice: &mut Choice,
    ) -> Option<Interval<'a>> {
        let interval = |earlier, now| Interval {
            part: source.part,
            name: source.name.clone(),
            earlier,
            now,
            step: self.step,
            uses_own_samples: self.baseline != Baseline::AsGiven,
        };
        let usable = || {
            source
                .readings
                .iter()
                .filter(|reading| !reading.is_blank)
                .copied()
        };
        if let Baseline::Around {
            time,
            steps_back,
            limit,
        } = self.baseline
        {
            let dated = usable()
                .filter(|reading| reading.entry.is_dated())
                .collect_vec();
            let is_after = dated.last().is_some_and(|last| last.time >= time);
            let has_current = source
                .current()
                .is_some_and(|now| !now.is_blank && now.entry.is_dated());
            if has_current || is_after && source.current().is_none_or(|now| now.is_blank) {
                let (earlier, now) = around(&dated, time, steps_back, limit)?;
                return Some(interval(
                    earlier.or(usable().rfind(|reading| !reading.entry.is_dated())),
                    now,
                ));
            }
        }
        if let Baseline::Across { from, to } = self.baseline {
            let dated = usable().filter(|it| it.entry.is_dated()).collect_vec();
            let now = *dated.iter().find(|it| it.time >= to).or(dated.last())?;
            let earlier = *dated.iter().rfind(|it| it.time <= from).or(dated.first())?;
            return Some(interval((earlier.time < now.time).then_some(earlier), now));
        }
        let now = source.current()?;
        let baselines = usable()
            .filter(|reading| reading.roles.is_baseline && source.can_compare(*reading, now))
            .collect_vec();
        let is_earlier = |reading: &&Reading| {
            let is_undated = !reading.entry.is_dated() || !now.entry.is_dated();
            reading.roles.is_remembered || is_undated || reading.time < now.time
        };
        let mut earlier = baselines.iter().rfind(is_earlier).copied();
        match self.baseline {
            Baseline::AsGiven => earlier = earlier.or(baselines.last().copied()),
            Baseline::Span(span) => {
                let start = span.time(newest);
                let mut candidates = baselines.iter().filter(is_earlier);
                earlier = candidates
                    .clone()
                    .rfind(|reading| reading.time <= start)
                    .or(candidates.next())
                    .copied();
                let first = earlier.map_or(now.start(), |reading| reading.time);
                if first > start {
                    choice.gaps.push(format!(
                        "the captures of {} go back {}, and not {}",
                        source.label(),
                        words::span(newest.duration_since(first).unsigned_abs()),
                        words::span(newest.duration_since(start).unsigned_abs())
                    ));
                }
            }
            _ if earlier.is_none() && self.since.is_some() && !now.is_blank => {
                choice.gaps.extend(self.why_no_baseline(source, now));
            }
            _ => {}
        }
        Some(interval(earlier, now))
    }
}

/// The time of the newest current reading.
pub(super) fn newest(sources: &[Source]) -> Timestamp {
    let current = sources.iter().filter_map(Source::current);
    current.map(|now| now.time).max().unwrap_or_default()
}

/// The earlier and the later reading of the interval that holds `time`, or that comes nearest.
fn around<'a>(
    readings: &[Reading<'a>],
    time: Timestamp,
    steps_back: usize,
    limit: Timestamp,
) -> Option<(Option<Reading<'a>>, Reading<'a>)> {
    let (first, last) = (*readings.first()?, *readings.last()?);
    if first.start() > time && readings.len() > 1 {
        // With none from before, all that has happened since is the best that can be shown.
        return Some((Some(first), last));
    }
    let after = readings
        .iter()
        .position(|reading| reading.time >= time)
        .unwrap_or(readings.len() - 1);
    let has_own_interval = first.start() < first.time || readings.len() == 1;
    let later = after
        .saturating_sub(steps_back)
        // Sources need not be read at the same times, so one may have more steps to go than another.
        .max(
            readings
                .partition_point(|reading| reading.time <= limit)
                .min(after),
        )
        .max(usize::from(!has_own_interval));
    Some((
        later.checked_sub(1).map(|earlier| readings[earlier]),
        readings[later],
    ))
}
