//! Sweeps of a scripted fabric, judged by what the model and the rules make of them.

use proptest::prelude::*;
use rdmascope_catalog::Concept;
use rdmascope_diagnose::{Finding, diagnose};
use rdmascope_input::Settings;
use rdmascope_mad::Class::{Performance, Subnet};
use rdmascope_model::{Cluster, Fabric};

use super::{scripted::*, *};

fn sweep_with(
    net: Net,
    limits: Limits,
    script: impl FnMut(&mut Exchange) + Send + 'static,
) -> (FabricSample, Tally) {
    let wants = Wants {
        counters: CounterDepth::All,
        managers: true,
        ..Wants::default()
    };
    let (mut probe, tally) = probe(
        net,
        FabricOptions {
            limits,
            wants,
            ..FabricOptions::default()
        },
        script,
    );
    let sample = probe.sample(Instant::now());
    (sample, std::mem::take(&mut *tally.lock().unwrap()))
}

fn sweep(net: Net, script: impl FnMut(&mut Exchange) + Send + 'static) -> (Fabric, Tally) {
    let (sample, tally) = sweep_with(net, Limits::default(), script);
    (Fabric::of_sample(&sample), tally)
}

fn shape(fabric: &Fabric) -> (usize, usize, usize) {
    (fabric.nodes.len(), fabric.links.len(), fabric.gaps().len())
}

/// With master subnet managers on `masters`.
fn findings(
    net: Net,
    masters: &'static [usize],
    mut script: impl FnMut(&mut Exchange) + Send + 'static,
) -> Vec<Finding> {
    let (fabric, _) = sweep(net, move |it| {
        if it.is(Subnet, 0x15) && masters.contains(it.nodes.last().unwrap()) {
            it.reply()[64 + 23] |= 2;
        } else if it.is(Subnet, 0x20) {
            it.reply()[64 + 20] = 3;
        }
        script(it);
    });
    let diagnosis = diagnose(
        &Cluster::of_fabric(Some(fabric), None, None),
        &Settings::default(),
        None,
    );
    diagnosis.findings
}

fn problems(
    net: Net,
    masters: &'static [usize],
    script: impl FnMut(&mut Exchange) + Send + 'static,
) -> Vec<String> {
    findings(net, masters, script)
        .into_iter()
        .filter(|finding| finding.is_problem())
        .map(|finding| finding.summary)
        .collect()
}

#[test]
fn loops_routers_and_multi_port_adapters_are_each_found_once_within_the_window() {
    let mut net = Net::ring();
    let (twin, router) = (net.add(1, 2), net.add(3, 2));
    for (one, other) in [
        ((twin, 1), (1, 4)),
        ((twin, 2), (3, 4)),
        ((router, 2), (2, 4)),
        ((2, 5), (2, 6)),
        ((1, 5), (2, 7)),
    ] {
        net.cable(one, other);
    }
    let (fabric, tally) = sweep(net, |_| ());
    assert_eq!(shape(&fabric), (11, 14, 0));
    assert!(tally.peak_smps <= 8 && tally.peak_per_lid == 2);
}

#[test]
fn a_link_that_goes_silent_is_gone_around() {
    let (fabric, _) = sweep(Net::ring(), |it| {
        if it.nodes.starts_with(&[0, 1, 2]) && (it.attribute != 0x11 || it.nodes.len() > 3) {
            it.replies.clear();
        }
    });
    assert_eq!(shape(&fabric), (9, 9, 0));
}

#[test]
fn a_silent_agent_costs_one_round_and_is_listed() {
    let (fabric, tally) = sweep(Net::ring(), |it| {
        if it.to.lid == 3 && it.attribute != 0x01 {
            it.replies.clear();
        }
    });
    assert_eq!(
        fabric.gaps(),
        ["node2 did not answer counter queries (8 ports, timeout)"]
    );
    assert!(
        tally.elapsed < Duration::from_millis(1600),
        "on the scripted clock: {:?}",
        tally.elapsed
    );
}

#[test]
fn slow_busy_and_redirecting_agents_are_still_read() {
    let mut busy = 3;
    let (fabric, _) = sweep(Net::ring(), move |it| match it.to.lid {
        2 => it.replies[0].0 = Duration::from_millis(300),
        3 if busy > 0 => (it.reply()[5], busy) = (1, busy - 1),
        4 if it.to.queue_pair == 1 => {
            let reply = it.reply();
            (reply[5], reply[64 + 29], reply[64 + 35]) = (2, 4, 9);
        }
        _ => {}
    });
    assert_eq!(shape(&fabric), (9, 9, 0));
    for status in [1, 2] {
        let (fabric, _) = sweep(Net::ring(), move |it| {
            if it.to.lid == 2 {
                (it.reply()[5], it.reply()[64 + 29]) = (status, 2);
            }
        });
        assert_eq!(
            fabric.gaps().len(),
            1,
            "an agent that never stops deferring is given up"
        );
    }
}

#[test]
fn an_agent_that_stays_busy_for_seconds_is_asked_again_at_the_end() {
    let mut busy = 10;
    let (fabric, tally) = sweep(Net::ring(), move |it| {
        if it.to.lid == 3 && it.attribute == 0x01 && busy > 0 {
            (it.reply()[5], busy) = (1, busy - 1);
        }
    });
    assert_eq!(shape(&fabric), (9, 9, 0));
    assert!(tally.elapsed > Duration::from_secs(2));
}

#[test]
fn the_m_key_is_sent_and_never_kept() {
    const KEY: u64 = 0x5ec2_e75e_c2e7_5ec2;
    let protected = |it: &mut Exchange| {
        if it.to.class == Subnet && it.request[24..32] != KEY.to_be_bytes() {
            it.replies.clear();
        } else if it.is(Subnet, 0x15) {
            it.reply()[64..72].copy_from_slice(&KEY.to_be_bytes());
        }
    };
    let (sample, _) = sweep_with(
        Net::ring(),
        Limits {
            m_key: KEY,
            ..Limits::default()
        },
        protected,
    );
    assert!(sample.nodes.len() == 9 && !serde_json::to_string(&sample).unwrap().contains("5ec2"));
    let (sample, tally) = sweep_with(Net::ring(), Limits::default(), protected);
    assert!(sample.failure.unwrap().contains("M_Key") && tally.sent.len() == 3);
}

#[test]
fn only_what_an_agent_offers_is_asked() {
    for (masks, expected) in [
        ([0, 0, 0, 0, 0, 0], vec![0x01, 0x12]),
        ([0x12, 0, 0, 0, 0, 0x40], vec![0x01, 0x1d]),
        ([2, 0, 0, 0, 0, 0], vec![0x01, 0x12, 0x1d]),
    ] {
        let (fabric, tally) = sweep(Net::ring(), move |it| {
            if it.is(Performance, 0x01) {
                it.reply()[66..72].copy_from_slice(&masks);
            } else if it.is(Performance, 0x12) && masks[0] == 2 {
                it.reply()[64 + 9] = 5;
            }
        });
        let asked: std::collections::BTreeSet<u16> = tally
            .sent
            .iter()
            .filter(|(class, _)| *class == Performance)
            .map(|(_, attribute)| *attribute)
            .collect();
        assert_eq!(Vec::from_iter(asked), expected);
        assert_eq!(
            fabric.nodes[0].ports[0]
                .counters
                .of(Concept::XmitWait)
                .is_some(),
            masks[0] == 0x12
        );
    }
}

#[test]
fn reading_one_end_of_each_link_asks_less_and_loses_no_link_or_counter() {
    for (capabilities, delay_us) in [(0x12, 200), (0x52, 1), (0x52, 20_000)] {
        let [(both, all_sent), (one, fewer_sent)] = [false, true].map(|one_end_will_do| {
            let wants = Wants {
                counters: CounterDepth::All,
                one_end_will_do,
                ..Wants::default()
            };
            let (mut probe, tally) = probe(
                Net::ring(),
                FabricOptions {
                    wants,
                    ..FabricOptions::default()
                },
                move |it| {
                    if it.to.class == Performance {
                        it.replies[0].0 = Duration::from_micros(delay_us);
                    }
                    if it.is(Performance, 0x01) {
                        it.reply()[66] = capabilities;
                    } else if it.is(Subnet, 0x15) {
                        (it.reply()[64 + 22], it.reply()[64 + 61]) = (0x80, 0x02);
                    } else if it.is(Subnet, 0x33) {
                        it.reply()[64..70].copy_from_slice(&[0, 0, 0, 1, 0, 2]);
                    }
                },
            );
            let fabric = Fabric::of_sample(&probe.sample(Instant::now()));
            let counters: usize = fabric
                .ports()
                .map(|(_, port)| port.counters.iter().count())
                .sum();
            let rates = fabric
                .links
                .iter()
                .filter_map(|link| fabric.rate(*link))
                .count();
            (
                (shape(&fabric), counters, rates),
                tally.lock().unwrap().sent.len(),
            )
        });
        assert_eq!(both, one);
        assert_eq!(
            fewer_sent.cmp(&all_sent),
            capabilities.cmp(&0x52),
            "FEC counters take both ends, once each"
        );
    }
}

#[test]
fn speeds_come_from_the_newest_valid_field() {
    let rate_with = |changes: &'static [(usize, u8)]| {
        let (fabric, _) = sweep(Net::ring(), move |it| match it.attribute {
            0x15 => changes
                .iter()
                .for_each(|(at, value)| it.reply()[64 + at] = *value),
            0x11 if it.to.class == Subnet => {
                it.reply()[64 + 30..64 + 32].copy_from_slice(&[0xc7, 0x38])
            }
            0xff90 => it.reply()[64 + 15] = u8::from(changes.is_empty()),
            _ => {}
        });
        fabric.rate(fabric.links[4]).unwrap().to_string()
    };
    assert_eq!(rate_with(&[]), "4X FDR10");
    assert_eq!(
        rate_with(&[(62, 0x44)]),
        "4X QDR",
        "without its capability bit the field is not valid"
    );
    assert_eq!(rate_with(&[(22, 0x40), (62, 0x44), (31, 16)]), "2X HDR");
    assert_eq!(
        rate_with(&[(22, 0xc0), (60, 0x18), (62, 0x88), (56, 0x29), (31, 1)]),
        "1X XDR"
    );
}

#[test]
fn faults_of_the_subnet_are_each_found_once() {
    assert_eq!(problems(Net::ring(), &[0], |_| ()), [""; 0]);
    assert_eq!(
        problems(Net::ring(), &[0, 3], |_| ()),
        ["2 subnet managers are master at once: node0, node3"]
    );
    for (copy, original) in [(6, 5), (4, 2)] {
        let mut net = Net::ring();
        net.nodes[copy].1 = net.nodes[original].1;
        net.cable((2, 5), (3, 5));
        net.cable((4, 5), (3, 6));
        let found = problems(net, &[0], |_| ());
        assert!(
            found.len() == 1 && found[0].starts_with("2 nodes have the GUID"),
            "{found:?}"
        );
    }
    let on_host = |changes: &'static [(usize, u8)]| {
        problems(Net::ring(), &[0], move |it| {
            if it.is(Subnet, 0x15) && it.nodes.last() == Some(&5) {
                changes
                    .iter()
                    .for_each(|(at, value)| it.reply()[64 + at] = *value);
            }
        })
    };
    assert_eq!(
        on_host(&[(17, 7)]),
        ["node5/1 and node6/1 have the same LID, 7"]
    );
    assert_eq!(
        on_host(&[(32, 0x72)]),
        ["node5/1 <-> node1/3 is up, and the subnet manager has not set it up"]
    );
    assert_eq!(
        on_host(&[(31, 1)]),
        ["node5/1 <-> node1/3 runs at 1X; both ends can do 4X"]
    );
    let capped = on_host(&[(31, 1), (29, 1)]);
    assert!(
        matches!(&capped[..], [only] if only.contains("is set to run at 1X")),
        "a cap on one link among its like is no fault of the cable: {capped:?}"
    );
}

#[test]
fn a_cap_on_every_link_is_one_finding_and_no_problem() {
    let links = sweep(Net::ring(), |_| {}).0.links.len();
    let found = findings(Net::ring(), &[0], |it| {
        if it.is(Subnet, 0x15) {
            // LinkWidthEnabled and LinkWidthActive are 1X.
            it.reply()[64 + 29] = 1;
            it.reply()[64 + 31] = 1;
        }
    });
    assert!(!found.iter().any(Finding::is_problem), "{found:?}");
    let summary = format!("an administrator has capped {links} links");
    let capped = found.iter().find(|it| it.summary == summary);
    assert_eq!(
        capped.map(|it| it.subjects.len()),
        Some(2 * links),
        "{found:?}"
    );
}

#[test]
fn a_link_that_drops_between_the_readings_of_its_ends_is_said_to() {
    let (fabric, _) = sweep(Net::ring(), |it| {
        if it.is(Subnet, 0x15) && it.nodes.last() == Some(&5) {
            it.reply()[64 + 32..64 + 34].copy_from_slice(&[0x71, 0x20]);
        }
    });
    assert_eq!(
        fabric.gaps()[0],
        "node5/1 <-> node1/3 went down or came up during the sweep"
    );
}

/// Hosts 5 and 6 swap their LIDs after `requests`, and the errors of node 6 then stand at the old LID of node 5.
fn swapping_lids(mut requests: usize) -> FabricProbe {
    let rediscover_after = Duration::from_secs(300);
    let wants = Wants {
        counters: CounterDepth::All,
        ..Wants::default()
    };
    let swap = move |it: &mut Exchange| {
        requests = requests.saturating_sub(1);
        if let Some(&node @ (5 | 6)) = it
            .nodes
            .last()
            .filter(|_| it.is(Subnet, 0x15) && requests == 0)
        {
            it.reply()[64 + 17] = 12 - node as u8;
        } else if it.is(Performance, 0x12) && it.to.lid == if requests == 0 { 6 } else { 7 } {
            it.reply()[64 + 5] = 99;
        }
    };
    probe(
        Net::ring(),
        FabricOptions {
            wants,
            rediscover_after,
            ..FabricOptions::default()
        },
        swap,
    )
    .0
}

#[test]
fn counters_never_go_to_the_wrong_node_when_lids_change() {
    let (mut refusals, mut answers) = (0, 0);
    let with_errors = |sample: &FabricSample| {
        let fabric = Fabric::of_sample(sample);
        let ports = fabric
            .ports()
            .filter(|(_, port)| port.counters.above_zero().next().is_some());
        ports
            .map(|(id, _)| fabric.port_label(id))
            .collect::<Vec<_>>()
    };
    for requests in 1..250 {
        let mut probe = swapping_lids(requests);
        let [first, repeated] = [(); 2].map(|()| probe.sample(Instant::now()));
        assert_eq!(with_errors(&repeated), ["node6/1"], "after {requests}");
        if let Some(failure) = &first.failure {
            assert!(failure.contains("changed LIDs") && with_errors(&first).is_empty());
            refusals += 1;
        } else {
            assert_eq!(with_errors(&first), ["node6/1"], "after {requests}");
            answers += 1;
        }
    }
    assert!(refusals > 0 && answers > 0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn bad_replies_never_crash_or_hang_a_sweep(faults in prop::collection::vec((0..12_u8, any::<u8>(), any::<u8>()), 1..200)) {
        let mut faults = faults.into_iter().cycle().take(3000);
        let (fabric, tally) = sweep(Net::ring(), move |it| {
            let Some((kind, at, value)) = faults.next().filter(|_| !it.replies.is_empty()) else { return };
            match kind {
                0 => it.replies[0].1.truncate(at.into()),
                1 => it.replies[0].0 = Duration::from_millis(20 * u64::from(at)),
                2 => it.replies.push(it.replies[0].clone()),
                3 => it.reply()[usize::from(at % 24)] = value,
                4 | 5 => it.reply()[64 + usize::from(at % 40)] = value,
                6 => it.replies.clear(),
                _ => {}
            }
        });
        prop_assert!(tally.sent.len() < 100_000);
        diagnose(&Cluster::of_fabric(Some(fabric), None, None), &Settings::default(), None);
    }

    #[test]
    fn a_garbled_sweep_with_gaps_is_never_called_complete(faults in prop::collection::vec(any::<u8>(), 4..400)) {
        let fabric = Fabric::of_sample(&garbled_sweep(&faults));
        let is_whole = fabric.gaps().is_empty();
        let diagnosis = diagnose(&Cluster::of_fabric(Some(fabric), None, None), &Settings::default(), None);
        prop_assert_eq!(diagnosis.complete, is_whole);
    }
}

#[test]
fn each_subnet_of_the_host_is_swept_once() {
    let mut storage = Net::ring();
    storage.nodes.iter_mut().for_each(|node| node.1 += 0x10000);
    // The first two are on the ring, and the last two on the storage fabric.
    let ports = [0x101, 0x601, 0x10101, 0x10601].map(|guid| local_port::LocalPort {
        adapter: format!("mlx5_{guid:x}"),
        number: 1,
        is_infiniband: true,
        has_link: true,
        guid,
        ..Default::default()
    });
    let (mut first, _) = probe(Net::ring(), FabricOptions::default(), |_| {});
    let mut opened = Vec::new();
    for _ in 0..2 {
        let sample = first.sample(Instant::now());
        let others = first.sample_from(&ports, &sample, |options| {
            opened.extend(options.port.adapter.clone());
            probe(storage.clone(), options, |_| {}).0
        });
        assert_eq!(others.len(), 1);
        assert!(!others[0].landmarks().overlap(&sample.landmarks()));
    }
    assert_eq!(opened, ["mlx5_10101"]);
}

/// The ring with 40 more hosts on a switch of their own.
fn many_hosts() -> Net {
    let mut net = Net::ring();
    let switch = net.add(2, 41);
    net.cable((switch, 41), (1, 4));
    for port in 1..=40 {
        let host = net.add(1, 1);
        net.cable((switch, port), (host, 1));
    }
    net
}

fn count(tally: &Tally, class: Class, attribute: u16) -> usize {
    tally
        .sent
        .iter()
        .filter(|sent| **sent == (class, attribute))
        .count()
}

fn everything() -> FabricOptions {
    FabricOptions {
        wants: Wants::everything(),
        rediscover_after: Duration::from_secs(300),
        ..FabricOptions::default()
    }
}

#[test]
fn each_port_gets_its_own_keys_even_after_they_are_renewed() {
    let net = Net::ring();
    let port_guid = |net: &Net, node: usize| net.nodes[node].1 + u64::from(net.nodes[node].0 != 2);
    let key = |node: usize, class: Class, round: u64| {
        0x5ec2_0000 + 0x1000 * round + 16 * node as u64 + (class as u64 & 15)
    };
    let folder = tempfile::tempdir().unwrap();
    let write_keys = |round| {
        // As OpenSM writes them, with an empty line after each.
        for (name, class) in [
            ("guid2mkey", Subnet),
            ("guid2pmkey", Performance),
            ("guid2vskey", Class::Mellanox),
        ] {
            let line = |node| {
                format!(
                    "{:#018x} {:#018x}\n\n",
                    port_guid(&net, node),
                    key(node, class, round)
                )
            };
            std::fs::write(
                folder.path().join(name),
                (0..net.nodes.len()).map(line).collect::<String>(),
            )
            .unwrap();
        }
    };
    let cables = net.cables.iter().map(|(near, far)| {
        format!(
            "{:#018x}:{} {:#018x}:{}\n\n",
            port_guid(&net, near.0),
            near.1,
            port_guid(&net, far.0),
            far.1
        )
    });
    std::fs::write(folder.path().join("neighbors"), cables.collect::<String>()).unwrap();
    let round = Arc::new(std::sync::atomic::AtomicU64::new(0));
    let current = round.clone();
    let options = FabricOptions {
        key_folder: Some(folder.path().into()),
        ..everything()
    };
    let (mut probe, _) = probe(net.clone(), options, move |it| {
        let wanted = key(
            *it.nodes.last().unwrap(),
            it.to.class,
            current.load(std::sync::atomic::Ordering::Relaxed),
        );
        assert_eq!(it.request[24..32], wanted.to_be_bytes());
    });
    for number in 0..2 {
        round.store(number, std::sync::atomic::Ordering::Relaxed);
        write_keys(number);
        let sample = probe.sample(Instant::now());
        assert_eq!(shape(&Fabric::of_sample(&sample)), (9, 9, 0));
        assert!(!serde_json::to_string(&sample).unwrap().contains("5ec2"));
    }
    let request = rdmascope_mad::perf::query(Lid(6), Attribute::PortCounters, 1);
    assert!(probe.ask(vec![request]).unwrap()[0].is_ok());
}

#[test]
fn without_the_vendor_key_only_a_few_nodes_are_asked() {
    let (mut probe, tally) = probe(many_hosts(), everything(), |it| {
        if it.to.class == Class::Mellanox {
            it.replies.clear();
        }
    });
    assert_eq!(
        Fabric::of_sample(&probe.sample(Instant::now()))
            .gaps()
            .len(),
        0
    );
    assert_eq!(count(&tally.lock().unwrap(), Class::Mellanox, 0x17), 16 * 3);
}

#[test]
fn limited_membership_is_said_once_and_given_up_on_early() {
    let net = Net {
        is_limited_member: true,
        ..many_hosts()
    };
    let is_limited: Vec<bool> = net.nodes.iter().map(|node| node.0 == 1).collect();
    let (fabric, tally) = sweep(net.clone(), move |it| {
        let node = *it.nodes.last().unwrap();
        if it.to.class != Subnet && node != 0 && is_limited[node] {
            it.replies.clear();
        }
    });
    let gaps = fabric.gaps();
    assert!(
        gaps.len() == 1 && gaps[0].contains("limited member") && gaps[0].contains("44 nodes"),
        "{gaps:?}"
    );
    assert!(count(&tally, Performance, 0x01) <= 5 + 16 * 3);
    assert_eq!(sweep(net, |_| ()).0.gaps().len(), 0, "full members answer");
}

#[test]
fn only_new_silence_calls_for_a_discovery() {
    let silent = Arc::new(std::sync::Mutex::new(vec![6]));
    let lids = silent.clone();
    let (mut probe, tally) = probe(Net::ring(), everything(), move |it| {
        if lids.lock().unwrap().contains(&it.to.lid) {
            it.replies.clear();
        }
    });
    let mut discoveries_after = |samples| {
        for _ in 0..samples {
            probe.sample(Instant::now());
        }
        count(&tally.lock().unwrap(), Subnet, 0x10) / 9
    };
    assert_eq!(discoveries_after(6), 1);
    silent.lock().unwrap().push(7);
    assert_eq!(discoveries_after(6), 2);
}

#[test]
fn a_hung_subnet_manager_does_not_silence_its_adapter() {
    let (mut probe, _) = probe(many_hosts(), everything(), |it| {
        if it.is(Subnet, 0x15) && it.nodes == [0] {
            it.reply()[64 + 23] |= 2;
        } else if it.is(Subnet, 0x20) {
            it.replies.clear();
        }
    });
    let sample = probe.sample(Instant::now());
    assert!(
        sample.failure.is_none()
            && sample
                .unanswered
                .iter()
                .all(|gap| gap.attribute == Attribute::SmInfo)
    );
}

#[test]
fn adaptive_routing_is_asked_of_a_few_switches_that_can_have_it() {
    let routes_adaptively = |device: u16, answer: Option<u8>| {
        let (mut probe, tally) = probe(many_hosts(), everything(), move |it| {
            if it.is(Subnet, 0x11) {
                it.reply()[64 + 30..64 + 32].copy_from_slice(&device.to_be_bytes());
            } else if it.is(Subnet, 0xff20) {
                match answer {
                    Some(bits) => it.reply()[64 + 3] = bits,
                    None => it.replies.clear(),
                }
            }
        });
        let fabric = Fabric::of_sample(&probe.sample(Instant::now()));
        assert_eq!(fabric.gaps().len(), 0);
        (
            fabric.routes_adaptively,
            count(&tally.lock().unwrap(), Subnet, 0xff20),
        )
    };
    assert_eq!(routes_adaptively(0xd2f2, Some(1)), (true, 4));
    assert_eq!(routes_adaptively(0xd2f2, Some(0x10)), (false, 4));
    assert_eq!(routes_adaptively(0xd2f2, None), (false, 12));
    assert_eq!(routes_adaptively(0x7322, Some(1)), (false, 0));
}
