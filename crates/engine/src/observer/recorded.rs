//! When a command reads the site's Prometheus, over which time, and how that goes with the captures.

use std::time::Duration;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use rdmascope_capture::Part;
use rdmascope_diagnose::FailureTime;
use rdmascope_input::{CaptureSet, Entry};
use rdmascope_probe::Prometheus;
use rdmascope_types::hostlist::HostSet;

use crate::{
    Inputs, Since, SpanStart,
    prometheus::{self, Detail, Hosts, Recorded, Window},
};

/// The timers take a capture in this time.
const TIMERS_PAUSE: SignedDuration = SignedDuration::from_mins(20);

/// The time before `--since` that shows how much a port used to wait.
pub(crate) const USUAL_DAY: Duration = Duration::from_secs(86400);
const HOUR: Duration = Duration::from_secs(3600);
/// Two readings that are nearer may be of one scrape.
const SAME_TIME: SignedDuration = SignedDuration::from_secs(5);

/// What a command wants of the past, if a Prometheus keeps it.
#[derive(Clone, Default)]
pub struct Past {
    /// How far back it looks, where neither a failure nor `--since` says. By default that is an hour.
    pub usual_span: Option<Duration>,
    pub failure: Option<FailureTime>,
    pub job_start: Option<Timestamp>,
    pub hosts: Hosts,
    /// It is about the past even without `--since` or `--until`, so the server in the settings is asked.
    pub is_implied: bool,
}

impl Past {
    /// In the order of time.
    pub(super) fn windows(&self, inputs: &Inputs) -> Vec<Window> {
        let now = now(inputs);
        let Some(failure) = self.failure else {
            let span = inputs
                .span()
                .unwrap_or(SpanStart::Before(self.usual_span.unwrap_or(HOUR)));
            return vec![Window {
                from: span.time(now),
                to: now,
                detail: Detail::Changes,
            }];
        };
        let (from, to) = (failure.likely_from.min(now), failure.latest.min(now));
        // Of the time before the failure's own, single readings will do.
        let mut times = vec![failure.earliest];
        if let Some(date) = inputs.span().map(|span| span.time(to)) {
            times.extend([SpanStart::Before(USUAL_DAY).time(date), date]);
            times.extend(self.job_start);
        }
        let mut windows: Vec<Window> = Vec::new();
        for time in times.into_iter().sorted() {
            let is_before = |later: Timestamp| later.duration_since(time) > SAME_TIME;
            if is_before(from)
                && windows
                    .last()
                    .is_none_or(|last| time.duration_since(last.to) > SAME_TIME)
            {
                windows.push(Window {
                    from: time,
                    to: time,
                    detail: Detail::One,
                });
            }
        }
        windows.push(Window {
            from,
            to,
            detail: Detail::Ends,
        });
        windows
    }

    /// `None` if no server is to be asked. What goes wrong is among the gaps.
    pub fn read(&self, inputs: &Inputs) -> Option<Recorded> {
        let mut settings = inputs.settings.prometheus.clone().unwrap_or_default();
        let is_of_past = self.is_implied || inputs.span().is_some() || inputs.until.is_some();
        let names_files = !inputs.from.is_empty()
            || inputs.root.is_some()
            || matches!(inputs.since, Some(Since::Path(_)));
        match &inputs.prometheus {
            Some(url) => settings = settings.at(url),
            None if is_of_past && !names_files => {}
            None => return None,
        }
        let mut all = Recorded::default();
        let server = match Prometheus::new(settings.url.as_ref()?, &settings) {
            Ok(server) => server,
            Err(cause) => {
                all.gaps.push(format!("Prometheus was not asked: {cause}"));
                return Some(all);
            }
        };
        let mut hosts = self.hosts.clone();
        if !inputs.hosts.is_empty() {
            hosts = Hosts {
                needed: inputs.hosts.clone(),
                possible: Vec::new(),
            };
        }
        // The failure's own time matters most, and the server's deadline holds for all.
        for window in self.windows(inputs).into_iter().rev() {
            match prometheus::read(&server, &settings, &hosts, window, now(inputs)) {
                Ok(recorded) => {
                    all.entries.extend(recorded.entries);
                    all.gaps.extend(recorded.gaps);
                    all.is_partial |= recorded.is_partial;
                }
                Err(cause) => {
                    all.gaps
                        .push(format!("Prometheus at {} {cause}", server.url));
                    break;
                }
            }
        }
        all.gaps = all
            .gaps
            .into_iter()
            .map(|gap| server.without_secrets(gap))
            .unique()
            .collect();
        Some(all)
    }
}

fn now(inputs: &Inputs) -> Timestamp {
    inputs
        .until
        .map_or(inputs.started, |until| until.min(inputs.started))
}

/// Leaves each of the timers' captures only those parts whose sources they show over all of `windows`.
pub(super) fn keep_covering(kept: &mut CaptureSet, windows: &[Window]) {
    let (Some(first), Some(last)) = (windows.first(), windows.last()) else {
        return;
    };
    // The readings of a failure must end after it.
    let end = if last.detail == Detail::Ends {
        last.to
    } else {
        last.to - TIMERS_PAUSE
    };
    for part in [Part::Host, Part::Fabric] {
        let hosts_with = |fits: &dyn Fn(Timestamp) -> bool| -> HostSet {
            let labels = kept.entries.iter().map(|entry| &entry.summary);
            labels
                .filter(|it| it.parts.contains(&part) && fits(it.time))
                .map(|it| it.host.clone())
                .collect()
        };
        let (before, after) = (
            hosts_with(&|time| time <= first.from),
            hosts_with(&|time| time >= end),
        );
        for Entry { summary, .. } in &mut kept.entries {
            if !before.contains(&summary.host) || !after.contains(&summary.host) {
                summary.parts.retain(|own| *own != part);
            }
        }
    }
    kept.entries.retain(|entry| !entry.summary.parts.is_empty());
}

/// A capture shows more than a time series, and the two name adapters differently, so no source has both.
pub(super) fn add_to(captures: &mut CaptureSet, recorded: Vec<Entry>) {
    let dated = || {
        captures
            .entries
            .iter()
            .filter(|entry| entry.is_dated())
            .map(|entry| &entry.summary)
    };
    let hosts: HostSet = dated()
        .filter(|it| it.parts.contains(&Part::Host))
        .map(|it| it.host.clone())
        .collect();
    let has_fabric = dated().any(|it| it.parts.contains(&Part::Fabric));
    let is_new = |entry: &Entry| match entry.summary.parts[..] {
        [Part::Fabric] => !has_fabric,
        _ => !hosts.contains(&entry.summary.host),
    };
    captures.entries.extend(recorded.into_iter().filter(is_new));
}
