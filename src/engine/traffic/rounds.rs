//! Sorts work into rounds, so that what runs at one time does not get in its own way.

use std::{collections::HashMap, hash::Hash};

use crate::{
    capture::traffic::{EndpointId, Flow},
    model::{PartId, PathMap},
};

/// Small packets do not disturb each other. This bounds the queue pairs and threads of a port.
const SMALL_TRIALS_AT_ONCE: u8 = 16;

/// Puts each item into the first round in which fewer than `capacity` others have any one of its needs.
pub(super) fn spread<T: Copy, N: Eq + Hash>(
    items: &[T],
    capacity: u8,
    needs_of: impl Fn(T) -> Vec<N>,
) -> Vec<Vec<T>> {
    let mut rounds: Vec<Vec<T>> = Vec::new();
    let mut loads: HashMap<N, Vec<u8>> = HashMap::new();
    for &item in items {
        let needs = needs_of(item);
        let known: Vec<&Vec<u8>> = needs.iter().filter_map(|need| loads.get(need)).collect();
        let is_full = |round: usize| {
            known
                .iter()
                .any(|load| load.get(round).is_some_and(|load| *load >= capacity))
        };
        let round = (0..rounds.len())
            .find(|round| !is_full(*round))
            .unwrap_or(rounds.len());
        for need in needs {
            let load = loads.entry(need).or_default();
            load.resize(load.len().max(round + 1), 0);
            load[round] += 1;
        }
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(item);
    }
    rounds
}

pub(super) fn for_small_packets(flows: &[Flow]) -> Vec<Vec<Flow>> {
    spread(flows, SMALL_TRIALS_AT_ONCE, |flow| vec![flow.from, flow.to])
}

/// What a transfer must have to itself.
#[derive(PartialEq, Eq, Hash)]
enum Need<'a> {
    Port(EndpointId),
    /// The ports of one card share its PCIe link.
    Card {
        host: usize,
        address: &'a str,
    },
    /// Software adapters share the CPUs of their kernel.
    Kernel(&'a str),
    Link(PartId),
}

pub(super) fn for_transfers(map: &PathMap, flows: &[Flow]) -> Vec<Vec<Flow>> {
    spread(flows, 1, |flow| {
        let mut needs = Vec::new();
        for own in [flow.from, flow.to] {
            let endpoint = &map.test.endpoints[own];
            let card = endpoint
                .port
                .pci_address
                .as_ref()
                .and_then(|function| function.rsplit_once('.'));
            needs.push(match (&endpoint.software_of, card) {
                (Some(kernel), _) => Need::Kernel(kernel),
                (None, Some((address, _))) => Need::Card {
                    host: endpoint.host,
                    address,
                },
                (None, None) => Need::Port(own),
            });
        }
        let known = map.links(flow).filter(|(_, link)| !link.is_vague());
        needs.extend(known.map(|(id, _)| Need::Link(id)));
        needs
    })
}
