//! Gives a command its model, live or from captures, once or at intervals.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Console, DONE, Exit,
    flags::{Repeat, Shared, Target},
    replay::{self, Selection},
};
use crate::{
    capture::{Capture, EXCLUDED, Part},
    input::{Entry, Library, Settings},
    model::{Cluster, Snapshot},
    probe::{Probe, Sources},
};

/// What a command wants to see.
#[derive(Default)]
pub(super) struct Plan<'a> {
    pub host: Option<Sources>,
    pub target: Option<&'a Target>,
    pub repeat: Repeat,
}

pub(super) struct Observer<'a> {
    plan: Plan<'a>,
    pub settings: Settings,
    feed: Feed,
    since: Option<Library>,
    answers: u64,
    /// The capture behind the last answer, if that came from just one.
    pub latest: Option<Arc<Capture>>,
}

enum Feed {
    Live { probe: Box<Probe>, due: Instant },
    Replay(Library),
}

impl<'a> Observer<'a> {
    pub fn new(shared: &Shared, plan: Plan<'a>) -> Result<Self> {
        let settings = shared.settings()?;
        let since = shared.since.as_ref().map(|path| Library::open(std::slice::from_ref(path))).transpose()?;
        let feed = if shared.from.is_empty() {
            let mut host = plan.host.map(|sources| shared.host_options(sources, &settings));
            if let Some(options) = &mut host {
                options.only = plan.target.map(|target| target.adapter.clone());
            }
            Feed::Live { probe: Box::new(Probe::new(shared.root()?, host)), due: Instant::now() }
        } else {
            Feed::Replay(Library::open(&shared.from)?)
        };
        Ok(Self { plan, settings, feed, since, answers: 0, latest: None })
    }

    /// Calls `answer` for each model. The exit code is that of the last.
    pub fn each(
        mut self,
        console: &mut Console,
        mut answer: impl FnMut(&Cluster, &mut Console) -> Result<Exit>,
    ) -> Result<Exit> {
        let mut exit = DONE;
        while self.has_more() && !console.is_closed {
            exit = answer(&self.next(None)?, console)?;
        }
        Ok(exit)
    }

    pub fn has_more(&self) -> bool {
        let count = self.plan.repeat.count.unwrap_or(1);
        let is_recorded =
            || self.latest.as_ref().is_some_and(|capture| (self.answers as usize) + 1 < capture.samples.len());
        self.answers == 0
            || (count == 0 || self.answers < count) && (matches!(self.feed, Feed::Live { .. }) || is_recorded())
    }

    /// Waits until the next live sample is due.
    pub fn wait(&mut self) {
        if let Feed::Live { due, .. } = &self.feed {
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }

    /// A live capture of one sample, taken when the interval since the last has passed.
    pub fn sample(&mut self) -> Result<Option<Capture>> {
        self.wait();
        let Feed::Live { probe, due } = &mut self.feed else { return Ok(None) };
        *due = Instant::now() + self.plan.repeat.interval().unwrap_or(Duration::ZERO);
        Ok(Some(probe.capture()))
    }

    /// Growth is measured from `--since`, else from `remembered`, else from the previous sample.
    pub fn next(&mut self, remembered: Option<Arc<Capture>>) -> Result<Cluster> {
        let mut previous =
            remembered.or_else(|| self.latest.clone().filter(|_| matches!(self.feed, Feed::Live { .. })));
        if previous.is_none() && self.since.is_none() && self.plan.repeat.interval().is_some() {
            previous = self.sample()?.map(Arc::new);
        }
        let live = self.sample()?.map(|capture| Library {
            entries: vec![Entry::of("this host".as_ref(), Arc::new(capture))],
            damaged: Vec::new(),
        });
        let from = match (&live, &self.feed) {
            (Some(library), _) | (None, Feed::Replay(library)) => library,
            (None, Feed::Live { .. }) => unreachable!("a live feed always gives a sample"),
        };
        let parts = Vec::from_iter(self.plan.host.map(|_| Part::Host));
        self.latest = match &from.entries[..] {
            [only] => Some(only.load()?),
            _ => None,
        };
        let mut cluster = match self
            .latest
            .as_ref()
            .filter(|capture| self.plan.repeat.count.is_some() && capture.samples.len() > 1)
        {
            Some(recorded) => {
                let [earlier, now] = [0, 1].map(|step| Snapshot::at(recorded, self.answers as usize + step));
                parts.iter().filter_map(|part| Some(Cluster::decode(*part, now?, earlier))).collect()
            }
            None => replay::decode(&Selection {
                from,
                since: self.since.as_ref(),
                previous: previous.as_deref(),
                parts: &parts,
            })?,
        };
        self.answers += 1;
        for host in &mut cluster.hosts {
            let is_excluded = |name: &str| self.settings.ignores(name, None);
            let excluded = host.adapters.iter().filter(|adapter| is_excluded(&adapter.name));
            host.skipped.extend(excluded.map(|adapter| (adapter.name.clone(), EXCLUDED.to_owned())));
            host.narrow(|adapter, _| !is_excluded(adapter));
        }
        if let Some(target) = self.plan.target {
            target.narrow(&mut cluster)?;
        }
        Ok(cluster)
    }
}
