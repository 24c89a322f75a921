//! What one series shows of one reading, over time.

use rdmascope_catalog::series::{Pace, ReadingSpec, VALUE};

use super::{Labels, Millis, Point, Scrapes};

/// What series say of a whole host: when it booted, and 1 if its exporter could read the adapters.
pub(super) const BOOT_TIME: &str = "/boot_time";
pub(super) const IS_READABLE: &str = "/is_readable";

/// A reading with its series' labels filled in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reading {
    pub path: String,
    /// `None` where it is just the value.
    pub text: Option<String>,
}

pub enum Points {
    /// It had this value at every scrape.
    Constant(f64),
    /// In the order of time.
    Each(Vec<Point>),
}

pub struct Track<'a> {
    pub reading: Reading,
    pub pace: Pace,
    /// Those of its target.
    pub scrapes: &'a Scrapes,
    pub points: Points,
    /// What turns the series' values into the reading's.
    pub(super) divisor: f64,
}

impl Reading {
    /// `None` if the series lacks a label for it.
    fn of(spec: &ReadingSpec, labels: &Labels) -> Option<Self> {
        let text = match spec.text.as_str() {
            VALUE => None,
            text => Some(fill(text, |label| match label {
                "value" => Some(VALUE),
                _ => labels.get(label).map(String::as_str),
            })?),
        };
        let part_of_path =
            |label: &str| Some(labels.get(label)?.as_str()).filter(|it| !it.contains('/'));
        Some(Self {
            path: fill(&spec.path, part_of_path)?,
            text,
        })
    }
}

fn fill<'a>(template: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut filled = String::with_capacity(template.len() + 8);
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((label, after)) = after.split_once('}')
    {
        filled += before;
        filled += value_of(label).filter(|value| !value.is_empty())?;
        rest = after;
    }
    Some(filled + rest)
}

/// A counter that dips for one sample was misread, and neither cleared nor grown since.
fn level_dips(points: &mut [Point]) {
    for place in 2..points.len() {
        let (before, after) = (points[place - 2].value, points[place].value);
        if points[place - 1].value < before && after >= before {
            points[place - 1].value = before;
        }
    }
}

impl<'a> Track<'a> {
    /// `None` if the series lacks a label for this reading.
    pub fn new(
        spec: &ReadingSpec,
        labels: &Labels,
        scrapes: &'a Scrapes,
        points: &[Point],
    ) -> Option<Self> {
        let reading = Reading::of(spec, labels)?;
        let (pace, mut points) = (Pace::of(&reading.path), points.to_vec());
        if pace != Pace::Fact {
            level_dips(&mut points);
        }
        Some(Self {
            reading,
            pace,
            scrapes,
            points: Points::Each(points),
            divisor: spec.divisor,
        })
    }

    /// The place of the sample from the scrape that stands at this time.
    fn place_at(&self, points: &[Point], time: Millis) -> Option<usize> {
        let scrape = self.scrapes.current(time)?;
        let place = points
            .partition_point(|point| point.time <= time)
            .checked_sub(1)?;
        // Some exporters give times of their own, a little before the scrape's.
        (scrape - points[place].time < self.scrapes.interval * 3 / 4).then_some(place)
    }

    pub fn value_at(&self, time: Millis) -> Option<f64> {
        match &self.points {
            Points::Constant(value) => self.scrapes.current(time).map(|_| *value),
            Points::Each(points) => Some(points[self.place_at(points, time)?].value),
        }
    }

    /// What a counter lost by being cleared between two of these times is added again, or its growth would not show.
    pub fn values_at(&self, times: &[Millis]) -> Vec<Option<f64>> {
        let (Pace::Event, Points::Each(points)) = (self.pace, &self.points) else {
            return times.iter().map(|time| self.value_at(*time)).collect();
        };
        // A driver's counters may be sums that lose a part, and InfiniBand's start from zero.
        let starts_from_zero = self.reading.path.contains("/counters/");
        let mut values = Vec::new();
        let mut last: Option<(usize, f64)> = None;
        for &time in times {
            let Some(place) = self.place_at(points, time) else {
                values.push(None);
                continue;
            };
            let mut value = points[place].value;
            if let Some((from, before)) = last {
                let growth = growth(&points[from..=place], starts_from_zero);
                let has_just_fallen = place == from + 1 && value < points[from].value;
                if is_full(before) && growth > 0.0 {
                    value = growth;
                } else if !has_just_fallen && !is_full(before) {
                    value = before + growth;
                }
            }
            last = Some((place, value));
            values.push(Some(value));
        }
        values
    }

    /// How often the value has left `usual` up to each of these times.
    pub fn departures_until(&self, usual: f64, times: &[Millis]) -> Vec<Option<f64>> {
        let Points::Each(points) = &self.points else {
            return times
                .iter()
                .map(|time| self.value_at(*time).map(|_| 0.0))
                .collect();
        };
        let count = |place: usize| {
            let steps = points[..=place].windows(2);
            steps
                .filter(|two| two[0].value == usual && two[1].value != usual)
                .count() as f64
        };
        times
            .iter()
            .map(|time| self.place_at(points, *time).map(count))
            .collect()
    }
}

fn growth(points: &[Point], starts_from_zero: bool) -> f64 {
    let mut sum = 0.0;
    for two in points.windows(2) {
        if two[1].value >= two[0].value {
            sum += two[1].value - two[0].value;
        } else if starts_from_zero {
            sum += two[1].value;
        }
    }
    sum
}

/// The values at which InfiniBand's error counters stop.
fn is_full(value: f64) -> bool {
    [15.0, 255.0, 65535.0].contains(&value)
}
