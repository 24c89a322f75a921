//! Which ports of different hosts are on one rail.

use itertools::Itertools;

use super::{Adapter, Host, Port, Role};
use crate::types::{PortName, commonest};

/// The ports that hosts have in the same place, and that jobs pair with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RailId {
    pub is_ethernet: bool,
    /// From 0, in the order of the adapters' names.
    pub number: usize,
}

impl Host {
    /// The ports that have a place on a rail. Those that are down keep theirs.
    pub fn rail_ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        self.ports().filter(|(_, port)| {
            port.role.is_judged() && !matches!(port.role, Role::Management | Role::Uplink)
        })
    }
}

impl PortName {
    pub fn of(adapter: &Adapter, port: &Port) -> Self {
        let address = if adapter.is_software() {
            None
        } else {
            adapter.pci.address()
        };
        Self {
            adapter: adapter.name.clone(),
            number: port.number,
            pci_address: address.cloned(),
            is_ethernet: port.is_ethernet(),
        }
    }
}

/// The rail of each port of each host. Each host is held against a usual one: by PCI addresses, which outlast
/// a missing adapter, else by names, and else by order.
pub(crate) fn assign_rails(hosts: &[Vec<&PortName>]) -> Vec<Vec<RailId>> {
    let usual = [false, true].map(|is_ethernet| usual_ports(hosts, is_ethernet));
    let mut all = Vec::new();
    for ports in hosts {
        let mut numbers = [false, true].map(|is_ethernet| {
            let own = of_layer(ports, is_ethernet);
            places_among(&own, &usual[usize::from(is_ethernet)]).into_iter()
        });
        let rail = |port: &&PortName| RailId {
            is_ethernet: port.is_ethernet,
            number: numbers[usize::from(port.is_ethernet)].next().unwrap_or(0),
        };
        all.push(ports.iter().map(rail).collect());
    }
    all
}

fn of_layer<'a>(ports: &[&'a PortName], is_ethernet: bool) -> Vec<&'a PortName> {
    let own = ports.iter().filter(|port| port.is_ethernet == is_ethernet);
    own.copied().collect()
}

/// Those of a host with the commonest ports, among the hosts that have the most.
fn usual_ports<'a>(hosts: &[Vec<&'a PortName>], is_ethernet: bool) -> Vec<&'a PortName> {
    let all = hosts.iter().map(|ports| of_layer(ports, is_ethernet));
    let fullest = all.max_set_by_key(Vec::len);
    commonest(fullest).unwrap_or_default().0
}

fn places_among(own: &[&PortName], usual: &[&PortName]) -> Vec<usize> {
    let matched_by = |is_same: fn(&PortName, &PortName) -> bool| {
        let place = |port: &&PortName| {
            let same = |other: &&PortName| port.number == other.number && is_same(port, other);
            usual.iter().position(same)
        };
        let places: Option<Vec<usize>> = own.iter().map(place).collect();
        places.filter(|places| places.iter().all_unique())
    };
    matched_by(|one, other| one.pci_address.is_some() && one.pci_address == other.pci_address)
        .or_else(|| matched_by(|one, other| one.adapter == other.adapter))
        .unwrap_or_else(|| (0..own.len()).collect())
}

/// A port of a captured host, with its rail.
#[derive(Clone, Copy)]
pub(crate) struct RailPort<'a> {
    pub host: &'a Host,
    pub adapter: &'a Adapter,
    pub port: &'a Port,
    pub rail: RailId,
}

impl<'a> RailPort<'a> {
    pub fn all(hosts: &'a [Host]) -> Vec<Self> {
        let names_of = |host: &Host| {
            let ports = host.rail_ports();
            ports
                .map(|(adapter, port)| PortName::of(adapter, port))
                .collect_vec()
        };
        let names = hosts.iter().map(names_of).collect_vec();
        let rails = assign_rails(&names.iter().map(Vec::from_iter).collect_vec());
        let mut all = Vec::new();
        for (host, rails) in hosts.iter().zip(rails) {
            for ((adapter, port), rail) in host.rail_ports().zip(rails) {
                all.push(Self {
                    host,
                    adapter,
                    port,
                    rail,
                });
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each port is `ADAPTER` or `ADAPTER@ADDRESS`.
    fn numbers(hosts: &[&str]) -> Vec<Vec<usize>> {
        let port = |text: &str| PortName {
            adapter: text.split('@').next().unwrap().into(),
            number: 1,
            pci_address: text.split('@').nth(1).map(Into::into),
            is_ethernet: true,
        };
        let ports = hosts
            .iter()
            .map(|host| host.split(' ').map(port).collect_vec())
            .collect_vec();
        let rails = assign_rails(&ports.iter().map(Vec::from_iter).collect_vec());
        rails
            .iter()
            .map(|host| host.iter().map(|rail| rail.number).collect())
            .collect()
    }

    #[test]
    fn a_missing_adapter_does_not_move_the_others_to_other_rails() {
        assert_eq!(numbers(&["m0@a m1@c", "m0@a m1@b m2@c"])[0], [0, 2]);
        assert_eq!(numbers(&["m0 m2", "m0 m1 m2"])[0], [0, 2]);
    }

    #[test]
    fn hosts_with_other_names_go_by_order() {
        assert_eq!(numbers(&["rxe00 rxe01", "rxe10 rxe11"]), [[0, 1], [0, 1]]);
    }
}
