//! Chooses which capture of each source to show, and which to measure its growth from.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use rayon::prelude::*;

use crate::{
    capture::{Capture, FileError, Part},
    input::{Content, Entry, Library},
    model::{Cluster, Fabric, Snapshot},
};

pub(super) struct Selection<'a> {
    pub from: &'a Library,
    pub since: Option<&'a Library>,
    /// The baseline where there is no `since`.
    pub previous: Option<&'a Capture>,
    pub parts: &'a [Part],
}

struct Pair<'a> {
    part: Part,
    now: &'a Entry,
    earlier: Option<&'a Entry>,
}

pub(super) fn decode(selection: &Selection) -> Result<Cluster> {
    let mut pairs = Vec::new();
    for &part in selection.parts {
        pairs.extend(pair_up(selection, part)?);
    }
    if let (true, Some(entry), Some(part)) = (pairs.is_empty(), selection.from.entries.first(), selection.parts.first())
    {
        let cure = if *part == Part::Fabric { "; take it with `capture --fabric`" } else { "" };
        bail!("{}: holds no readings of a {part}{cure}", entry.path.display());
    }
    let decode = |pair: &Pair| pair.decode(selection.previous);
    let mut cluster: Cluster = if selection.from.entries.len() == 1 {
        pairs.iter().map(decode).collect::<Result<_, _>>()?
    } else {
        let or_gap =
            |pair| decode(pair).unwrap_or_else(|error| Cluster { gaps: vec![skipped(&error)], ..Cluster::default() });
        pairs.par_iter().map(or_gap).collect::<Vec<_>>().into_iter().collect()
    };
    let damaged = selection.from.damaged.iter().chain(selection.since.iter().flat_map(|since| &since.damaged));
    cluster.gaps.extend(damaged.map(skipped));
    cluster.gaps.sort();
    cluster.gaps.dedup();
    Ok(cluster)
}

fn skipped(error: &FileError) -> String {
    format!("skipped {error}")
}

fn pair_up<'a>(selection: &Selection<'a>, part: Part) -> Result<Vec<Pair<'a>>> {
    let sources = selection.from.by_source(part);
    let baselines = selection.since.map(|since| since.by_source(part)).unwrap_or_default();
    let is_one_on_one = sources.len() == 1 && baselines.len() == 1;
    let mut pairs = Vec::new();
    for (source, now) in sources.iter().filter_map(|(source, entries)| Some((source, *entries.last()?))) {
        let candidates = if is_one_on_one { baselines.values().next() } else { baselines.get(source) };
        if let Some(first) = candidates.and_then(|entries| entries.first()).filter(|_| is_one_on_one) {
            let (path, old, new) = (first.path.display(), &first.summary, &now.summary);
            ensure!(
                part != Part::Host || !old.is_of_another_host(new),
                "{path}: is a capture of {}, not of {}",
                old.host,
                new.host
            );
            ensure!(
                old.time <= new.time,
                "{path}: was taken after {}; --since takes the earlier one",
                now.path.display()
            );
        }
        pairs.push(Pair {
            part,
            now,
            earlier: candidates.and_then(|entries| {
                Library::newest_before(entries, if now.is_dated() { now.summary.time } else { Timestamp::MAX })
            }),
        });
    }
    Ok(pairs)
}

impl Pair<'_> {
    fn decode(&self, previous: Option<&Capture>) -> Result<Cluster, FileError> {
        let (now, earlier) = (self.now.load()?, self.earlier.map(Entry::load).transpose()?);
        let snapshot = now.capture().and_then(|capture| Snapshot::last(capture));
        let since = earlier.as_ref().and_then(Content::capture).map(|capture| &**capture).or(previous);
        let baseline =
            now.capture().map_or_else(|| since.and_then(Snapshot::last), |capture| Snapshot::baseline(capture, since));
        let listed = |content: &Content, entry: &Entry| match content {
            Content::Topology(topology) => Some(Fabric::of_topology(topology, &entry.path)),
            Content::Capture(_) => None,
        };
        Ok(match (snapshot, earlier.as_ref().zip(self.earlier).and_then(|(content, entry)| listed(content, entry))) {
            (Some(snapshot), None) => Cluster::decode(self.part, snapshot, baseline),
            (snapshot, listed_before) => {
                let fabric = snapshot.and_then(Fabric::decode).or_else(|| listed(&now, self.now));
                Cluster::of_fabric(fabric, listed_before.or_else(|| baseline.and_then(Fabric::decode)), None)
            }
        })
    }
}
