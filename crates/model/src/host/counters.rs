//! The counters of a port or device, and their growth.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc, time::Duration};

use itertools::Itertools;
use rdmascope_capture::{Dir, Raw, keys, nldev, nldev::attr};
use rdmascope_catalog::{
    Class, Concept, CounterKind, CounterSpec, CounterTable, Driver, Unit, ethernet_counters,
    port_counters,
};
use rdmascope_types::{Count, Growth, Reason};
use schemars::JsonSchema;
use serde::Serialize;

use super::netdev::{Bond, Netdev};
use crate::{Change, Measured, NamedError, Sight, per_second, since_clearing};

/// In the order in which they are trusted for a concept's total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    #[serde(rename = "hw_counters")]
    #[strum(serialize = "hw_counters")]
    Driver,
    CountersExt,
    Counters,
    Ethtool,
    Netdev,
}

#[derive(Debug)]
pub struct Counter {
    pub name: Cow<'static, str>,
    pub source: Source,
    pub netdev: Option<Arc<str>>,
    pub spec: Option<&'static CounterSpec>,
    pub concept: Option<Concept>,
    /// Units in one count.
    scale: u8,
    /// In counts, as is `growth`.
    pub count: Count,
    pub growth: Option<Growth>,
    /// What it has counted across a reboot, at the least.
    pub(crate) across_reboot: u64,
}

impl Counter {
    pub fn kind(&self) -> CounterKind {
        self.spec.map_or(CounterKind::Counter, CounterSpec::kind)
    }

    pub fn class(&self) -> Option<Class> {
        self.spec.map(|spec| spec.class)
    }

    pub fn unit(&self) -> Option<Unit> {
        self.spec.map(|spec| spec.unit)
    }

    fn in_units(&self, counts: u64) -> u64 {
        counts.saturating_mul(self.scale.into())
    }

    pub fn value(&self) -> Option<u128> {
        self.count
            .value()
            .map(|counts| u128::from(counts) * u128::from(self.scale))
    }

    pub fn delta(&self) -> Option<u64> {
        self.growth?.exact().map(|counts| self.in_units(counts))
    }

    pub fn per_second(&self, window: Option<Duration>) -> Option<f64> {
        per_second(self.delta()?, window)
    }

    /// InfiniBand's own counters fall only when they are cleared. A driver's may be sums that lose a part.
    pub fn starts_from_zero(&self) -> bool {
        matches!(self.source, Source::Counters | Source::CountersExt)
    }

    pub fn proven_growth(&self) -> Option<Growth> {
        if self.starts_from_zero() {
            since_clearing(self.count, self.growth)
        } else {
            self.growth
        }
    }

    fn key(&self) -> (Source, Option<&str>, &str) {
        (self.source, self.netdev.as_deref(), &self.name)
    }
}

#[derive(Debug, Default)]
pub struct Counters {
    /// Sorted by source, netdev and name.
    pub list: Vec<Counter>,
    /// Whole sources that could not be read.
    pub failures: Vec<String>,
    /// The concepts that the earlier reading had a value for, and this one has not.
    lost: Vec<Concept>,
}

impl Counters {
    pub(super) fn of_device(device: &Dir, driver: Option<&'static Driver>) -> Self {
        let mut counters = Self::default();
        counters.add_driver_counters(device, driver);
        counters.sorted()
    }

    pub(super) fn of_port(
        device: &Dir,
        port: &Dir,
        driver: Option<&'static Driver>,
        netdev: Option<&Netdev>,
        bond: Option<&Bond>,
    ) -> Self {
        let mut counters = Self::default();
        counters.add_driver_counters(port, driver);
        counters.add_port_counters(port, driver);
        for netdev in bond.map_or_else(
            || netdev.into_iter().collect(),
            |bond| bond.members.iter().collect_vec(),
        ) {
            counters.add_netdev_counters(
                &device.dir("net").dir(&netdev.name),
                netdev.name.as_str().into(),
            );
        }
        if let Some(raw) = port.raw(keys::SEEN_GOING_DOWN)
            && counters.total(Concept::LinkDowns).is_none()
        {
            counters
                .add(Source::Counters, None, keys::SEEN_GOING_DOWN, count_of(raw))
                .concept = Some(Concept::LinkDowns);
        }
        counters.sorted()
    }

    /// By how much one of a netdev's statistics grew.
    pub fn growth_at(&self, netdev: &str, name: &str) -> Option<u64> {
        let mut list = self.list.iter();
        list.find(|counter| counter.key() == (Source::Ethtool, Some(netdev), name))?
            .delta()
    }

    pub fn errors(&self) -> impl Iterator<Item = &Counter> {
        self.list
            .iter()
            .filter(|counter| counter.class() == Some(Class::Error))
    }

    fn sorted(mut self) -> Self {
        self.list.sort_by(|a, b| a.key().cmp(&b.key()));
        self.list.dedup_by(|a, b| a.key() == b.key());
        self.list.shrink_to_fit();
        self
    }

    fn add(
        &mut self,
        source: Source,
        table: Option<&'static CounterTable>,
        name: &str,
        count: Count,
    ) -> &mut Counter {
        let spec = table.and_then(|table| table.get(name));
        let index = self.list.len();
        self.list.push(Counter {
            name: table
                .and_then(|table| table.intern(name))
                .map_or_else(|| Cow::Owned(name.to_owned()), Cow::Borrowed),
            source,
            netdev: None,
            spec,
            concept: spec.and_then(|spec| spec.concept),
            scale: spec.map_or(1, CounterSpec::scale),
            count,
            growth: None,
            across_reboot: 0,
        });
        &mut self.list[index]
    }

    fn note_failure(&mut self, dir: &Dir, name: &str) {
        if let Some(failure) = dir.raw(name).and_then(Raw::failure) {
            self.failures
                .push(format!("{name} could not be read: {failure}"));
        }
    }

    fn add_driver_counters(&mut self, dir: &Dir, driver: Option<&'static Driver>) {
        let table = driver.map(Driver::counters);
        self.note_failure(dir, "hw_counters");
        for (name, raw) in dir.dir("hw_counters").entries() {
            self.add(Source::Driver, table, name, count_of(raw));
        }
        for entry in nldev::entries(
            dir.bytes("netlink_counters").unwrap_or_default(),
            attr::HW_COUNTERS,
        ) {
            if let Some((name, value)) = entry
                .string(attr::HW_COUNTER_NAME)
                .zip(entry.number(attr::HW_COUNTER_VALUE))
            {
                self.add(Source::Driver, table, &name, decoded(value));
            }
        }
    }

    fn add_port_counters(&mut self, port: &Dir, driver: Option<&'static Driver>) {
        let are_copies = driver.is_some_and(|driver| driver.port_counters_are_copies);
        self.note_failure(port, "counters");
        let is_extended = port.raw("counters/unicast_xmit_packets").is_some();
        for (source, dir) in [
            (Source::Counters, "counters"),
            (Source::CountersExt, "counters_ext"),
        ] {
            for (name, raw) in port.dir(dir).entries() {
                let counter = self.add(source, Some(port_counters()), name, count_of(raw));
                if counter.scale > 1
                    && let Some(bytes) = driver.and_then(|driver| driver.port_data_bytes)
                {
                    counter.scale = bytes;
                }
                let Some(spec) = counter.spec else { continue };
                if are_copies {
                    counter.concept = counter.concept.filter(|concept| {
                        matches!(concept, Concept::LinkDowns | Concept::SymbolErrors)
                    });
                } else if let Count::Exact(value) = counter.count {
                    let may_be_narrow = source == Source::Counters && !is_extended;
                    counter.count = Count::stopping(
                        value,
                        if may_be_narrow {
                            spec.bits().min(32)
                        } else {
                            spec.bits()
                        },
                    );
                }
            }
        }
    }

    fn add_netdev_counters(&mut self, dir: &Dir, netdev: Arc<str>) {
        if let Some(Err(reason)) = dir.raw("ethtool").map(Raw::bytes) {
            self.failures.push(format!(
                "the pause, discard and FEC statistics of its netdev could not be read ({reason})"
            ));
            self.failures.dedup();
        }
        for (path, raw) in dir.entries() {
            let (source, name) = match path.split_once('/') {
                Some(("ethtool", name)) => (Source::Ethtool, name),
                Some(("statistics", name)) => (Source::Netdev, name),
                None if matches!(path, "carrier_changes" | "carrier_down_count") => {
                    (Source::Netdev, path)
                }
                _ => continue,
            };
            self.add(source, Some(ethernet_counters()), name, count_of(raw))
                .netdev = Some(netdev.clone());
        }
    }

    /// A reboot may or may not clear a counter. One that has fallen was cleared, and of any other only the rise is new for sure.
    pub(super) fn measure_across_reboot(&mut self, earlier: &Self) {
        for (counter, old) in self.beside(earlier) {
            if let Some((now, before)) = counter.count.value().zip(old.value()) {
                counter.across_reboot = now.checked_sub(before).unwrap_or(now);
            }
        }
    }

    pub fn grew_across_reboot(&self, concept: Concept) -> u64 {
        let sources = self.by_source(concept);
        let parts = sources.first().into_iter().flatten();
        parts.fold(0, |sum, counter| sum.saturating_add(counter.across_reboot))
    }

    /// Each counter that `earlier` has too, with its count there.
    fn beside(&mut self, earlier: &Self) -> impl Iterator<Item = (&mut Counter, Count)> {
        let counters = self
            .list
            .iter_mut()
            .filter(|it| it.kind() == CounterKind::Counter);
        counters.filter_map(|counter| {
            let found = earlier
                .list
                .binary_search_by(|old| old.key().cmp(&counter.key()));
            Some((counter, earlier.list[found.ok()?].count))
        })
    }

    pub(super) fn measure_from(&mut self, earlier: &Self) {
        let known = |counters: &Self| -> BTreeSet<Concept> {
            let with_values = counters
                .list
                .iter()
                .filter(|counter| counter.count.value().is_some());
            with_values.filter_map(|counter| counter.concept).collect()
        };
        self.lost = known(earlier).difference(&known(self)).copied().collect();
        for (counter, old) in self.beside(earlier) {
            counter.growth = Some(counter.count.since(old));
        }
    }

    /// Each source's counters for a concept. Sources overlap, so they are never added to each other.
    fn by_source(&self, concept: Concept) -> Vec<Vec<&Counter>> {
        let mut matching = self
            .list
            .iter()
            .filter(|counter| counter.concept == Some(concept))
            .collect_vec();
        let overlaps = |counter: &&Counter| counter.spec.is_some_and(|spec| spec.overlaps);
        if !matching.iter().all(overlaps) {
            matching.retain(|counter| !overlaps(counter));
        }
        if concept == Concept::LinkDowns && self.physical_link_downs().is_some() {
            matching.retain(|counter| counter.source != Source::Netdev);
        }
        matching
            .chunk_by(|a, b| a.source == b.source)
            .map(<[_]>::to_vec)
            .collect()
    }

    /// How often an Ethernet link itself went down. A netdev's carrier also drops when it is tuned.
    pub fn physical_link_downs(&self) -> Option<u64> {
        let is_physical = |counter: &&Counter| {
            counter.concept == Some(Concept::LinkDowns)
                && matches!(counter.source, Source::Ethtool | Source::Driver)
        };
        self.list
            .iter()
            .filter(is_physical)
            .filter_map(|counter| counter.count.value())
            .max()
    }

    /// Whether a netdev's carrier is all that can show an Ethernet link to have gone down.
    pub fn counts_only_carrier(&self) -> bool {
        let parts = self.by_source(Concept::LinkDowns).concat();
        let (carriers, others): (Vec<&Counter>, Vec<&Counter>) = parts
            .iter()
            .partition(|counter| counter.source == Source::Netdev);
        !carriers.is_empty()
            && others
                .iter()
                .all(|counter| counter.delta().unwrap_or(0) == 0)
    }

    /// The concept's total in its unit, from the first source that has all its parts. It may be a lower bound.
    pub fn total(&self, concept: Concept) -> Option<u128> {
        self.by_source(concept)
            .iter()
            .find_map(|parts| parts.iter().map(|counter| counter.value()).sum())
    }
}

impl Measured for Counters {
    fn named_errors(&self) -> Vec<NamedError<'_>> {
        let mut errors = Vec::new();
        for counter in &self.list {
            if let Some(rule) = counter.spec.and_then(|spec| spec.rule)
                && let Some(growth @ 1..) = counter.proven_growth().map(Growth::at_least)
            {
                errors.push(NamedError {
                    name: &counter.name,
                    rule,
                    growth,
                });
            }
        }
        errors
    }

    /// Sources overlap, so the one that shows the most counts.
    fn sight(&self, concept: Concept) -> Sight {
        if self.lost.contains(&concept) {
            return Sight::OnlyEarlier;
        }
        let own = self
            .list
            .iter()
            .filter(|counter| counter.concept == Some(concept));
        let sights = own.map(|counter| Sight::of(&counter.name, counter.count, counter.growth));
        let best = sights.max_by_key(|sight| match sight {
            Sight::Compared => (2, 0),
            Sight::OnlyNow { total } => (1, *total),
            _ => (0, 0),
        });
        best.unwrap_or(Sight::Absent)
    }

    fn change(&self, concept: Concept) -> Option<Change> {
        let of_source = |parts: &Vec<&Counter>| {
            let proven = |counter: &Counter| {
                counter.in_units(counter.proven_growth().map_or(0, Growth::at_least))
            };
            let sum = parts
                .iter()
                .fold(0_u64, |sum, counter| sum.saturating_add(proven(counter)));
            let inexact = parts.iter().find(|counter| {
                counter
                    .growth
                    .is_some_and(|growth| growth.exact().is_none())
            });
            let first = inexact.or(parts.iter().find(|counter| counter.growth.is_some()))?;
            if sum == 0 {
                return Some(Change {
                    name: first.name.clone(),
                    growth: first.growth?,
                    has_filled: false,
                });
            }
            let name = parts
                .iter()
                .filter(|counter| proven(counter) > 0)
                .map(|counter| &counter.name)
                .unique()
                .join(" + ")
                .into();
            Some(Change {
                name,
                has_filled: parts
                    .iter()
                    .any(|counter| matches!(counter.growth, Some(Growth::AtLeast(_)))),
                growth: if inexact.is_some() {
                    Growth::AtLeast(sum)
                } else {
                    Growth::By(sum)
                },
            })
        };
        let changes = self
            .by_source(concept)
            .iter()
            .filter_map(of_source)
            .collect_vec();
        changes
            .into_iter()
            .rev()
            .max_by_key(|change| (change.growth.at_least(), change.growth.exact().is_some()))
    }
}

fn count_of(raw: &Raw) -> Count {
    match raw.text() {
        Ok(text) if text.starts_with("N/A") => Count::Unknown(Reason::Unsupported),
        Ok(text) => text
            .parse()
            .map_or(Count::Unknown(Reason::Invalid), decoded),
        Err(reason) => Count::Unknown(reason),
    }
}

/// Drivers give all ones for a value that they could not decode.
fn decoded(value: u64) -> Count {
    if value == u64::MAX {
        Count::Unknown(Reason::Invalid)
    } else {
        Count::Exact(value)
    }
}
