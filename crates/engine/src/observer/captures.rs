//! Which captures an observer has: those that flags name, or else the timers'.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use rdmascope_capture::Part;
use rdmascope_input::{CaptureSet, Entry};
use rdmascope_types::{hostlist::is_same_host, words};

use super::{KeptUse, Observer, recorded};
use crate::{
    Inputs, Since, SpanStart,
    past::{Past, Request},
};

/// The timers take four captures in this time, so one that is older shows that they have stopped.
const RECENT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Captures {
    /// Empty where the readings are live.
    pub from: CaptureSet,
    pub since: Option<CaptureSet>,
    pub is_since_unasked: bool,
    /// How far back growth is measured.
    pub span: Option<SpanStart>,
    pub until: Option<Timestamp>,
    /// What was asked for, and is in no capture and no time series.
    pub gaps: Vec<String>,
    pub request: Option<Request>,
}

impl Captures {
    pub fn open(inputs: &Inputs, kept_use: KeptUse, past: Option<&Past>) -> Result<Self> {
        let Some((past, mut request)) = past.and_then(|past| Some((past, past.request(inputs)?)))
        else {
            return Self::of_files(inputs, kept_use);
        };
        if let Some(Since::Path(path)) = &inputs.since {
            bail!(
                "{}: is a file, and with --prometheus, --since takes a span or a time",
                path.display()
            );
        }
        let windows = request.windows.clone();
        let recorded = request.read_next().unwrap_or_default();
        let mut gaps = recorded.gaps;
        if recorded.entries.is_empty() {
            // Of a failure there is still the log. Otherwise this host's readings would answer another question.
            let has_more =
                past.failure.is_some() || !past.hosts.needed.is_empty() || !inputs.from.is_empty();
            ensure!(
                has_more || inputs.prometheus.is_none(),
                "{}",
                gaps.join("; ")
            );
            let others = Self::of_files(inputs, kept_use).map_err(|_| anyhow!(gaps.join("; ")))?;
            gaps.extend(others.gaps);
            return Ok(Self { gaps, ..others });
        }
        let mut from = CaptureSet::open(&inputs.from)?;
        if inputs.prometheus.is_none() {
            from = inputs.kept.if_any().unwrap_or_default();
            recorded::keep_covering(&mut from, &windows);
        }
        if let Some(until) = inputs.until {
            leave_out_after(&mut from, until);
        }
        recorded::add_to(&mut from, recorded.entries);
        Ok(Self {
            since: Some(from.clone()),
            request: Some(request),
            from,
            is_since_unasked: true,
            span: match past.failure {
                Some(_) => inputs.span(),
                None => Some(SpanStart::At(windows[0].from)),
            },
            until: inputs.until,
            gaps,
        })
    }

    fn of_files(inputs: &Inputs, kept_use: KeptUse) -> Result<Self> {
        let names_files = !inputs.from.is_empty() || matches!(inputs.since, Some(Since::Path(_)));
        let kept = LazyCell::new(|| inputs.kept.all());
        // A job's log still has its own answer.
        if kept_use == KeptUse::Baselines
            && !names_files
            && (inputs.since.is_some() || inputs.until.is_some())
            && let Err(error) = &*kept
        {
            return Ok(Self {
                gaps: vec![format!(
                    "the time that was asked about was not seen: {error:#}"
                )],
                ..Self::default()
            });
        }
        let is_live =
            inputs.from.is_empty() && inputs.until.is_none() && kept_use != KeptUse::Everything;
        let open_from = || match &inputs.since {
            _ if !inputs.from.is_empty() => Ok(CaptureSet::open(&inputs.from)?),
            Some(Since::Path(path)) => Ok(CaptureSet::open(std::slice::from_ref(path))?),
            _ => kept.as_ref().cloned().map_err(|error| anyhow!("{error:#}")),
        };
        let mut from = if is_live {
            CaptureSet::default()
        } else {
            open_from()?
        };
        let mut since = match &inputs.since {
            Some(Since::Path(path)) => Some(CaptureSet::open(std::slice::from_ref(path))?),
            Some(Since::Span(_)) if is_live => Some(open_from()?),
            Some(Since::Span(_)) => Some(from.clone()),
            None if is_live && kept_use == KeptUse::Baselines => inputs.kept.if_any(),
            None => None,
        };
        if let Some(until) = inputs.until {
            for set in [&mut from].into_iter().chain(&mut since) {
                leave_out_after(set, until);
            }
            ensure!(
                !from.entries.is_empty(),
                "the captures begin after {}, which --until gives",
                words::date(until)
            );
        }
        if let Some(SpanStart::At(start)) = inputs.span() {
            let dated = from.entries.iter().filter(|entry| entry.is_dated());
            let newest = dated.map(|entry| entry.summary.time).max();
            let newest = newest.unwrap_or_else(Timestamp::now);
            ensure!(
                start < newest,
                "the newest reading is of {}, and --since gives {}",
                words::date(newest),
                words::date(start)
            );
        }
        Ok(Self {
            from,
            is_since_unasked: inputs.since.is_none() && since.is_some(),
            since,
            span: inputs.span(),
            until: inputs.until,
            gaps: Vec::new(),
            request: None,
        })
    }
}

fn leave_out_after(set: &mut CaptureSet, until: Timestamp) {
    for entry in std::mem::take(&mut set.entries) {
        if !entry.is_dated() || entry.summary.time <= until {
            set.entries.push(entry);
        } else if entry.summary.start.is_some_and(|start| start.time <= until) {
            // A recording that goes on beyond it.
            match entry.load().map(|content| content.capture().cloned()) {
                Ok(Some(capture)) => {
                    let mut capture = Arc::unwrap_or_clone(capture);
                    capture.samples.retain(|sample| sample.at.time <= until);
                    if !capture.samples.is_empty() {
                        set.entries.push(Entry::of(&entry.path, Arc::new(capture)));
                    }
                }
                outcome => set.damaged.extend(outcome.err()),
            }
        }
    }
}

impl Observer<'_> {
    /// Those of `--from` and `--since`.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let sets = [&self.from].into_iter().chain(&self.since);
        sets.flat_map(|set| &set.entries)
    }

    pub(crate) fn kept_if_live(&self) -> CaptureSet {
        let kept = self.is_live().then(|| self.kept.if_any());
        kept.flatten().unwrap_or_default()
    }

    /// Whether the timers have lately captured all that is to be read live.
    pub(super) fn has_recent_baselines(&self) -> bool {
        let now = Timestamp::now();
        let has = |part: Part| {
            let mut entries = self.since.iter().flat_map(|since| &since.entries);
            entries.any(|Entry { summary, .. }| {
                let is_own = self
                    .live_host_name()
                    .is_some_and(|own| is_same_host(own, &summary.host));
                summary.parts.contains(&part)
                    && (is_own || part == Part::Fabric)
                    && now.duration_since(summary.time).unsigned_abs() < RECENT
            })
        };
        (self.plan.host.is_none() || has(Part::Host))
            && (self.plan.fabric.is_none() || has(Part::Fabric))
    }

    /// The time that was asked about has not all been seen.
    pub(super) fn gap_before_until(&self) -> Option<String> {
        let until = self.until?.min(Timestamp::now());
        let dated = self.from.entries.iter().filter(|entry| entry.is_dated());
        let newest = dated.map(|entry| entry.summary.time).max()?;
        let unseen = Duration::try_from(until.duration_since(newest)).ok()?;
        (unseen > RECENT).then(|| {
            format!(
                "the last capture before --until is of {}, {} earlier",
                words::date(newest),
                words::span(unseen)
            )
        })
    }
}
