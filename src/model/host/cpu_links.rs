//! The links between CPU sockets, and the NUMA nodes at their ends.

use itertools::Itertools;

use crate::{
    capture::{
        Dir,
        pmu::{self, CountedLink},
    },
    catalog::{LinkPmu, Weights},
    types::{Reading, Reason, parse_list},
};

#[derive(Debug, Default)]
pub(crate) struct CpuLinks {
    pub links: Vec<CpuLink>,
    passed_over: Vec<String>,
    run: Option<String>,
}

#[derive(Debug)]
pub(crate) struct CpuLink {
    pub target: CountedLink,
    /// For each of the target's events.
    pub readings: Vec<EventReading>,
}

#[derive(Debug)]
pub(crate) struct EventReading {
    /// The value, and the nanoseconds for which it was enabled and running.
    totals: Reading<(u64, u64, u64)>,
    pub rate: Reading<EventRate>,
    /// Why there is no rate, in words.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct EventRate {
    /// What was really seen. It is not scaled up for the time that was not watched.
    pub counted: u64,
    pub per_second: f64,
    /// The share of the time for which it had a counter.
    pub watched: f64,
}

impl CpuLinks {
    pub(super) fn decode(host: &Dir) -> Self {
        let (targets, passed_over) = pmu::plan(host);
        let link = |target: CountedLink| {
            let reading = |event: &pmu::Event| {
                let key = target.count_key(event);
                let parse = || {
                    host.text(&key)?
                        .split(' ')
                        .map_while(|word| word.parse().ok())
                        .collect_tuple()
                        .ok_or(Reason::Invalid)
                };
                let totals = if event.config.is_ok() {
                    parse()
                } else {
                    Err(Reason::Invalid)
                };
                let failure = match totals {
                    Err(Reason::Denied) => {
                        Some("counting needs root, CAP_PERFMON, or kernel.perf_event_paranoid at 0 or below".into())
                    }
                    _ => event.config.clone().err().or_else(|| host.raw(&key)?.failure()),
                };
                let failure = failure.or_else(|| {
                    Some("counting needs two samples by one run, as with --interval".into())
                });
                EventReading {
                    totals,
                    rate: totals.and(Err(Reason::Unsupported)),
                    failure,
                }
            };
            CpuLink {
                readings: target.events.iter().map(reading).collect(),
                target,
            }
        };
        Self {
            links: targets.into_iter().map(link).collect(),
            passed_over,
            run: host.string(pmu::RUN),
        }
    }

    pub(super) fn measure_from(&mut self, earlier: &Self) {
        if self.run != earlier.run {
            return;
        }
        for (link, old) in self.links.iter_mut().zip(&earlier.links) {
            for ((reading, old), event) in link
                .readings
                .iter_mut()
                .zip(&old.readings)
                .zip(&link.target.events)
            {
                let (Ok(now), Ok(before)) = (reading.totals, old.totals) else {
                    continue;
                };
                (reading.rate, reading.failure) = match (
                    now.0.checked_sub(before.0),
                    now.1.checked_sub(before.1),
                    now.2.checked_sub(before.2),
                ) {
                    (Some(counted), Some(enabled @ 1..), Some(running @ 1..)) => {
                        let per_second = counted as f64 * event.scale * 1e9 / running as f64;
                        (
                            Ok(EventRate {
                                counted,
                                per_second,
                                watched: (running as f64 / enabled as f64).min(1.0),
                            }),
                            None,
                        )
                    }
                    (Some(_), ..) => (
                        Err(Reason::Timeout),
                        Some("it never got a counter; another user may hold them".into()),
                    ),
                    (None, ..) => (Err(Reason::Invalid), Some("its count fell".into())),
                };
            }
        }
    }

    /// Why there are no links, if there are none.
    pub fn absence(&self) -> Option<String> {
        let none = || {
            format!(
                "there is no PMU for links between CPU sockets in /{}; a machine with one socket, or a virtual one, has none",
                pmu::DEVICES
            )
        };
        self.links
            .is_empty()
            .then(|| self.passed_over.first().cloned().unwrap_or_else(none))
    }

    /// Why nothing at all was counted, if that is so.
    pub fn failure(&self) -> Option<String> {
        let readings = || self.links.iter().flat_map(|link| &link.readings);
        let telling = readings()
            .find(|reading| reading.totals == Err(Reason::Denied))
            .or_else(|| readings().next());
        self.absence().or_else(|| {
            if readings().any(|reading| reading.rate.is_ok()) {
                return None;
            }
            telling?.failure.clone()
        })
    }
}

impl CpuLink {
    pub fn label(&self) -> String {
        let link = self
            .target
            .link
            .map_or_else(|| "links".into(), |link| format!("link {link}"));
        format!("socket {} {link}", self.target.socket)
    }

    pub fn events(&self) -> impl Iterator<Item = (&pmu::Event, &EventReading)> {
        self.target.events.iter().zip(&self.readings)
    }

    /// The rates behind a quantity, with their weights. `None` if the hardware lacks it or any is missing.
    fn parts(&self, quantity: fn(&LinkPmu) -> &Weights) -> Option<Vec<(EventRate, f64)>> {
        let rate = |name: &String| {
            self.events()
                .find(|(event, _)| event.name == *name)?
                .1
                .rate
                .ok()
        };
        let weights = Some(quantity(self.target.family?)).filter(|weights| !weights.is_empty())?;
        weights
            .iter()
            .map(|(name, weight)| Some((rate(name)?, *weight)))
            .collect()
    }

    pub fn per_second(&self, quantity: fn(&LinkPmu) -> &Weights) -> Option<f64> {
        Some(
            self.parts(quantity)?
                .iter()
                .map(|(rate, weight)| rate.per_second * weight)
                .sum(),
        )
    }

    /// For rare events: how many were seen, and for what share of the time they were watched.
    pub fn seen(&self, quantity: fn(&LinkPmu) -> &Weights) -> Option<(u64, f64)> {
        Some(
            self.parts(quantity)?
                .iter()
                .fold((0, 1.0), |(count, watched), (rate, _)| {
                    (
                        rate.counted.saturating_add(count),
                        rate.watched.min(watched),
                    )
                }),
        )
    }

    /// All that was seen since the counters were opened.
    pub fn total(&self, quantity: fn(&LinkPmu) -> &Weights) -> Option<f64> {
        let seen = |name: &String| {
            self.events()
                .find(|(event, _)| event.name == *name)?
                .1
                .totals
                .ok()
                .filter(|(.., running)| *running > 0)
        };
        quantity(self.target.family?)
            .keys()
            .map(|name| seen(name).map(|(count, ..)| count as f64))
            .reduce(|sum, count| Some(sum? + count?))?
    }

    fn ratio(
        &self,
        part: fn(&LinkPmu) -> &Weights,
        whole: fn(&LinkPmu) -> &Weights,
    ) -> Option<f64> {
        Some(self.per_second(part)? / self.per_second(whole).filter(|whole| *whole > 0.0)?)
    }

    /// A link whose clock stands still is switched off, and has none.
    pub fn load(&self) -> Option<f64> {
        self.ratio(|pmu| &pmu.busy, |pmu| &pmu.capacity)
            .map(|load| load.min(1.0))
    }

    pub fn retries_per_block(&self) -> Option<f64> {
        self.ratio(|pmu| &pmu.retries, |pmu| &pmu.blocks)
    }
}

#[derive(Debug)]
pub(crate) struct NumaNode {
    pub number: u32,
    pub cpus: Vec<u32>,
    pub socket: Option<u32>,
}

impl NumaNode {
    pub(super) fn all(host: &Dir) -> Vec<Self> {
        let node = |number| {
            let cpus = host
                .text(&format!("sys/devices/system/node/node{number}/cpulist"))
                .ok()
                .and_then(|list| parse_list(&list))
                .unwrap_or_default();
            Self {
                number,
                socket: cpus.first().and_then(|cpu| pmu::socket_of(host, *cpu)),
                cpus,
            }
        };
        pmu::numa_nodes(host).into_iter().map(node).collect()
    }
}
