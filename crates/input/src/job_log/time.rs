//! The times that logs give, on whichever clock.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp, civil::DateTime, fmt::strtime, tz::TimeZone};
use rdmascope_catalog::messages::compile;
use regex::bytes::Regex;

use super::fields::Fields;

/// Stands in for a year that is not given. It has a 29 February.
const ANY_YEAR: i16 = 2000;

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"\[(?<epoch>\d{10})(?<fraction>\.\d+)\]",
        r"|(?<date>\d{4}[-:/]\d\d[-:/]\d\d[ T_-]\d\d:\d\d:\d\d)(?<fraction2>[.,]\d+)?(?<zone>Z\b|[+-]\d\d:?\d\d)?",
        r"|\b(?<syslog>[a-z]{3} \d\d? \d\d:\d\d:\d\d)(?: (?<year>20\d\d)\b)?",
        r"|\b[EWIF](?<glog>\d{3,4} \d\d:\d\d:\d\d)(?<fraction22>\.\d+)|\b(?<glog2>\d\d-\d\d \d\d:\d\d:\d\d)",
        r"|\[ ?(?<uptime>\d{1,9})(?<fraction222>\.\d{1,6})\]",
    ))
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clock {
    /// Seconds since the epoch, or a date with its zone.
    World,
    /// A date in the host's zone, which the log does not give.
    Local,
    /// syslog and glog leave out the year.
    WithoutYear,
    /// dmesg counts from the boot.
    Uptime,
}

/// When a line was written. Only times on the same clock can be compared.
#[derive(Clone, Copy, Debug)]
pub struct LogTime {
    clock: Clock,
    at: Timestamp,
}

impl From<Timestamp> for LogTime {
    fn from(at: Timestamp) -> Self {
        Self {
            clock: Clock::World,
            at,
        }
    }
}

impl LogTime {
    /// The first time in `text`. One without a zone is taken to be in this machine's.
    pub(super) fn find(text: &str) -> Option<Self> {
        let found = Fields::find(&TIME, text)?;
        let second = Self::to_the_second(&found)?;
        let fraction = found
            .text("fraction")
            .and_then(|text| text.replace(',', ".").parse().ok());
        let fraction = SignedDuration::try_from_secs_f64(fraction.unwrap_or(0.0)).ok()?;
        Some(Self {
            at: second.at.checked_add(fraction).ok()?,
            ..second
        })
    }

    fn to_the_second(found: &Fields) -> Option<Self> {
        // Loggers put all kinds of marks between the parts of a date.
        let date = found
            .text("date")
            .map(|date| format!("{}T{}", date[..10].replace([':', '/'], "-"), &date[11..]));
        for (name, clock) in [("epoch", Clock::World), ("uptime", Clock::Uptime)] {
            if let Some(seconds) = found.parse(name) {
                return Some(Self {
                    clock,
                    at: Timestamp::from_second(seconds).ok()?,
                });
            }
        }
        if let Some((date, zone)) = date.as_ref().zip(found.text("zone")) {
            return Some(Self {
                clock: Clock::World,
                at: format!("{date}{zone}").parse().ok()?,
            });
        }
        let year: Option<i16> = found.parse("year");
        let with_year = |format: &str, text: &str| {
            let text = format!("{} {text}", year.unwrap_or(ANY_YEAR));
            strtime::parse(format, text).ok()?.to_datetime().ok()
        };
        let local: DateTime = match (&date, found.text("syslog")) {
            (Some(date), _) => date.parse().ok()?,
            (_, Some(date)) => with_year("%Y %b %d %T", date)?,
            // PyTorch drops the zero before the month.
            _ => with_year(
                "%Y %m%d %T",
                &format!("{:0>13}", found.text("glog")?.replace('-', "")),
            )?,
        };
        let has_year = year.is_some() || date.is_some();
        Some(Self {
            clock: if has_year {
                Clock::Local
            } else {
                Clock::WithoutYear
            },
            at: TimeZone::system().to_timestamp(local).ok()?,
        })
    }

    /// The time in the world. A date without a year is the last such before the file was `written`.
    pub fn timestamp(self, written: Option<Timestamp>) -> Option<Timestamp> {
        match self.clock {
            Clock::World | Clock::Local => Some(self.at),
            Clock::Uptime => None,
            Clock::WithoutYear => {
                // The log's zone may be ahead of this machine's.
                let latest = written?.checked_add(SignedDuration::from_hours(24)).ok()?;
                let zone = TimeZone::system();
                let year = zone.to_datetime(latest).year();
                let date = zone.to_datetime(self.at);
                let in_year = |year| zone.to_timestamp(date.with().year(year).build().ok()?).ok();
                [year, year - 1]
                    .into_iter()
                    .filter_map(in_year)
                    .find(|time| *time <= latest)
            }
        }
    }

    pub fn has_zone(self) -> bool {
        self.clock == Clock::World
    }

    /// The same as `timestamp`, if the log's clock shows UTC, as in most containers.
    pub fn timestamp_in_utc(self, written: Option<Timestamp>) -> Option<Timestamp> {
        let shown = TimeZone::system().to_datetime(self.timestamp(written)?);
        TimeZone::UTC.to_timestamp(shown).ok()
    }

    /// As the log's own clock shows it.
    pub fn label(self) -> String {
        match self.clock {
            Clock::Uptime => format!("{} s", self.at.as_second()),
            _ => TimeZone::system()
                .to_datetime(self.at)
                .strftime("%T")
                .to_string(),
        }
    }

    /// How long after `earlier` it is, if both are known and can be compared.
    pub fn between(earlier: Option<Self>, later: Option<Self>) -> Option<SignedDuration> {
        let (earlier, later) = earlier.zip(later)?;
        (earlier.clock == later.clock).then(|| later.at.duration_since(earlier.at))
    }

    /// The same between two clocks. Their zones may differ, so it must not put errors in order.
    pub fn roughly_between(earlier: Option<Self>, later: Option<Self>) -> Option<SignedDuration> {
        Self::between(earlier, later).or_else(|| {
            let (earlier, later) = earlier.zip(later)?;
            let near = earlier.timestamp(None).or(later.timestamp(None));
            Some(
                later
                    .timestamp(near)?
                    .duration_since(earlier.timestamp(near)?),
            )
        })
    }
}
