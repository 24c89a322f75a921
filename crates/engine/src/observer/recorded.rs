//! How the readings from a site's Prometheus go with the captures.

use jiff::{SignedDuration, Timestamp};
use rdmascope_capture::Part;
use rdmascope_input::{CaptureSet, Entry};
use rdmascope_types::hostlist::HostSet;

use super::Observer;
use crate::prometheus::{Detail, Window};

/// The timers take a capture in this time.
const TIMERS_PAUSE: SignedDuration = SignedDuration::from_mins(20);

impl Observer<'_> {
    /// Adds the readings from before the time of a failure, which are often not needed.
    pub(crate) fn read_earlier(&mut self) {
        while let Some(recorded) = self
            .request
            .as_mut()
            .and_then(|request| request.read_next())
        {
            add_to(&mut self.from, recorded.entries);
            for gap in recorded.gaps {
                if !self.gaps.contains(&gap) {
                    self.gaps.push(gap);
                }
            }
        }
    }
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
            .filter(|entry| entry.is_dated() && !entry.is_recorded())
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
