//! Each rule where it must fire, and in a near case where it must not.

use serde_json::{Value, json};

use crate::{
    common::{find, list, problems, redate, rewrite, run, text},
    tree::Tree,
};

const NONE: [&str; 0] = [];

/// What doctor says when these counters of an NDR port grow from 0.
fn growth(seconds: i64, counters: &str) -> Value {
    Tree::infiniband(1).after("doctor", seconds, |tree| {
        tree.set_all("@mlx5_0/ports/1", counters)
    })
}

/// The same for ethtool's statistics, which no tree of files can give.
fn ethtool_growth(name: &str, amount: u64) -> Value {
    let tree = Tree::roce(1);
    for (file, seconds, value) in [("before", 0, 0), ("after", 10, amount)] {
        rewrite(&tree.capture(file, seconds).path(file), |_, capture| {
            capture["samples"][0]["host"]["adapters"][0]["files"]
                [format!("net/eth0/ethtool/{name}")] = value.to_string().into();
        });
    }
    tree.run("doctor --json --from after --since before").json()
}

fn info<'a>(diagnosis: &'a Value, rule: &str) -> &'a Value {
    assert_eq!(diagnosis["verdict"], "ok");
    find(&diagnosis["findings"], "rule", rule)
}

#[test]
fn a_healthy_host_has_no_finding() {
    for tree in [Tree::infiniband(4), Tree::roce(4)] {
        assert_eq!(tree.doctor()["findings"], json!([]));
    }
}

#[test]
fn port_down() {
    let among_siblings = Tree::infiniband(4).take_down("mlx5_2").doctor();
    assert_eq!(problems(&among_siblings), ["critical port-down"]);
    assert_eq!(
        among_siblings["findings"][0]["subjects"],
        json!([{ "host": "node1", "adapter": "mlx5_2", "port": 1 }])
    );
    assert_eq!(among_siblings["findings"][0]["scope"], "host");
    assert_eq!(
        problems(&Tree::infiniband(1).take_down("mlx5_0").doctor()),
        ["critical port-down"]
    );
    assert_eq!(
        problems(&Tree::infiniband(2).take_down("mlx5_0").doctor()),
        ["warning port-down"]
    );
    assert_eq!(
        problems(&Tree::infiniband(2).after("doctor", 60, |tree| tree.take_down("mlx5_0"))),
        ["critical port-down"]
    );
    let has_worked = Tree::infiniband(2)
        .take_down("mlx5_0")
        .set("@mlx5_0/ports/1/counters/port_rcv_packets", 9)
        .doctor();
    assert_eq!(problems(&has_worked), ["critical port-down"]);
}

#[test]
fn ports_that_were_never_cabled_and_virtual_functions_raise_no_alarm() {
    let tree = Tree::infiniband(2);
    for card in 0..2 {
        tree.add(&format!("second{card}"), "mlx5_core", card, 1);
        tree.leave_uncabled(&format!("second{card}"));
    }
    tree.add("guest", "mlx5_core", 0, 2);
    tree.leave_uncabled("guest")
        .link("@guest/device/physfn", &Tree::pci_path(0, 0)[3]);
    assert_eq!(
        list(&info(&tree.doctor(), "port-down")["subjects"]).len(),
        2
    );
}

#[test]
fn a_management_link_never_drains_the_host() {
    let tree = Tree::roce(3);
    tree.set(
        "proc/net/route",
        "Iface\tDestination\neth0\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\t0\t0",
    );
    assert_eq!(
        problems(&tree.after("doctor", 60, |tree| {
            tree.take_down("mlx5_0").set("proc/net/route", "")
        })),
        ["warning port-down"]
    );
}

#[test]
fn a_management_link_is_known_beside_iwarp_on_a_vlan_too() {
    let tree = Tree::roce(2);
    tree.set("proc/net/route", "eth0 00000000 01 0003 0 0 0 00000000 0")
        .set_all("@mlx5_1", "node_type=4: RNIC;ports/1/state=2: INIT")
        .link("sys/class/net/eth1/upper_eth1.100", "sys");
    let diagnosis = tree.after("doctor", 60, |tree| tree.take_down("mlx5_0"));
    assert_eq!(problems(&diagnosis), ["warning port-down"]);
}

#[test]
fn a_missing_subnet_manager_is_one_fault_of_the_fabric() {
    let diagnosis = Tree::infiniband(2)
        .set("@mlx5_0/ports/1/state", "2: INIT")
        .set("@mlx5_1/ports/1/state", "3: ARMED")
        .doctor();
    assert_eq!(problems(&diagnosis), ["critical port-init"]);
    assert_eq!(diagnosis["findings"][0]["scope"], "fabric");
    let unaddressed_iwarp = Tree::roce(2)
        .set_all("@mlx5_1", "node_type=4: RNIC;ports/1/state=2: INIT")
        .doctor();
    assert!(text(&info(&unaddressed_iwarp, "port-init")["summary"]).contains("no IPv4 address"));
}

#[test]
fn bond() {
    let tree = Tree::roce(1);
    tree.set("@mlx5_0/ports/1/gid_attrs/ndevs/0", "bond0");
    tree.set_all(
        "sys/class/net",
        "bond0/bonding/slaves=eth0 eth1;bond0/mtu=9000;eth1/operstate=up",
    );
    assert_eq!(problems(&tree.doctor()), NONE);
    assert_eq!(
        problems(&tree.set("sys/class/net/eth1/operstate", "down").doctor()),
        ["warning bond-degraded"]
    );
    assert_eq!(
        problems(&tree.after("doctor", 9, |tree| {
            tree.set("sys/class/net/bond0/bonding/slaves", "eth0")
        })),
        ["warning bond-degraded"]
    );
}

#[test]
fn degraded_link() {
    let half = |tree: &Tree, card: usize| {
        tree.set(&format!("@mlx5_{card}/ports/1/rate"), "200 Gb/sec (2X NDR)")
            .doctor()
    };
    let tree = Tree::infiniband(4);
    assert_eq!(problems(&half(&tree, 0)), ["warning link-degraded"]);
    assert_eq!(
        problems(&tree.set("@mlx5_0/ports/1/sm_lid", "0x9").doctor()),
        NONE,
        "it is on another network"
    );
    assert_eq!(
        problems(&half(&Tree::infiniband(1), 0)),
        NONE,
        "split cables run at 2X"
    );
    let slowed = Tree::infiniband(1).after("doctor", 9, |tree| {
        tree.set("@mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)")
    });
    assert_eq!(problems(&slowed), ["critical link-degraded"]);
}

#[test]
fn flapping() {
    assert_eq!(
        problems(&growth(600, "counters/link_downed=3")),
        ["critical link-flap"]
    );
    assert_eq!(
        problems(&growth(30 * 86400, "counters/link_downed=3")),
        ["warning link-flap"]
    );
    let switch_restart =
        "counters/link_downed=1;counters/symbol_error=9000;counters/port_xmit_discards=5000";
    assert_eq!(problems(&growth(60, switch_restart)), ["warning link-flap"]);
    assert_eq!(
        problems(
            &Tree::infiniband(1)
                .set("@mlx5_0/ports/1/counters/link_downed", 40)
                .doctor()
        ),
        NONE
    );
}

#[test]
fn bit_errors_are_judged_by_the_rate_of_the_link() {
    assert_eq!(
        problems(&growth(3600, "counters/symbol_error=1000")),
        ["warning link-errors"],
        "at 400 Gb/s, 1e-12 allows 1,440 an hour"
    );
    assert_eq!(
        problems(&growth(1, "counters/symbol_error=2")),
        NONE,
        "too few to prove a rate"
    );
    assert_eq!(
        problems(&growth(3600, "counters/symbol_error=2000")),
        ["critical link-errors"]
    );
    assert_eq!(
        problems(&growth(60, "counters/symbol_error=65535")),
        ["critical link-errors"],
        "it filled up"
    );
    let slow = Tree::infiniband(1);
    slow.set("@mlx5_0/ports/1/rate", "40 Gb/sec (4X QDR)");
    assert_eq!(
        problems(&slow.after("doctor", 3600, |tree| {
            tree.set("@mlx5_0/ports/1/counters/symbol_error", 1000)
        })),
        ["critical link-errors"]
    );
    assert_eq!(
        problems(&growth(60, "counters/local_link_integrity_errors=1")),
        ["warning link-errors"]
    );
    assert_eq!(
        problems(&growth(60, "counters/link_error_recovery=6")),
        ["warning link-errors"]
    );
    assert_eq!(problems(&growth(1, "counters/link_error_recovery=1")), NONE);
    assert_eq!(
        problems(&ethtool_growth("rx_crc_errors_phy", 500)),
        ["critical link-errors"]
    );
    assert_eq!(
        problems(&ethtool_growth("rx_corrected_bits_phy", 5_000_000)),
        NONE
    );
}

#[test]
fn one_bad_cable_is_one_finding() {
    let all = "counters/symbol_error=9000;counters/port_rcv_errors=900;counters/link_downed=1;hw_counters/local_ack_timeout_err=999";
    assert_eq!(problems(&growth(60, all)), ["critical link-errors"]);
}

#[test]
fn old_and_saturated_totals_are_no_fault_and_no_pass() {
    let diagnosis = Tree::infiniband(1)
        .set("@mlx5_0/ports/1/counters/symbol_error", 65535)
        .doctor();
    info(&diagnosis, "old-errors");
    assert_eq!(
        find(&diagnosis["not_checked"], "rule", "link-errors")["reason"],
        "symbol_error is saturated: mlx5_0/1"
    );
}

#[test]
fn receive_errors_and_discards() {
    assert_eq!(
        problems(&growth(10, "counters/port_rcv_errors=200")),
        ["warning receive-errors"]
    );
    assert_eq!(problems(&growth(10, "counters/port_rcv_errors=2")), NONE);
    assert_eq!(
        problems(&growth(
            10,
            "counters/port_rcv_remote_physical_errors=9000;counters/VL15_dropped=9000"
        )),
        NONE
    );
    assert_eq!(
        problems(&growth(2, "counters/port_xmit_discards=300")),
        ["warning discards"]
    );
    assert_eq!(
        problems(&growth(10, "counters/port_xmit_discards=300")),
        NONE
    );
}

#[test]
fn pause() {
    assert_eq!(
        problems(&ethtool_growth("tx_pause_storm_error_events", 1)),
        ["critical pause-storm"]
    );
    assert_eq!(
        problems(&ethtool_growth("tx_pause_storm_warning_events", 1)),
        ["warning pause-storm"]
    );
    for (counter, scope) in [
        ("tx_prio3_pause_duration", "host"),
        ("rx_prio3_pause_duration", "fabric"),
    ] {
        let diagnosis = ethtool_growth(counter, 3_000_000);
        assert_eq!(
            (
                problems(&diagnosis),
                text(&diagnosis["findings"][0]["scope"])
            ),
            (vec!["warning pause".into()], scope)
        );
        info(&ethtool_growth(counter, 300_000), "pause");
    }
}

#[test]
fn congestion_and_retransmission() {
    info(
        &growth(
            1,
            "hw_counters/np_cnp_sent=9000000;counters/port_xmit_wait=9000000",
        ),
        "congestion",
    );
    info(
        &growth(1, "hw_counters/out_of_buffer=9000"),
        "receiver-not-ready",
    );
    assert_eq!(
        growth(1, "counters/port_xmit_packets=9000000")["findings"],
        json!([])
    );
    for counters in [
        "hw_counters/local_ack_timeout_err=50",
        "hw_counters/req_transport_retries_exceeded=1",
        "hw_counters/packet_seq_err=500;counters/port_xmit_packets=10000",
    ] {
        assert_eq!(problems(&growth(10, counters)), ["warning retransmissions"]);
    }
    info(
        &growth(
            10,
            "hw_counters/local_ack_timeout_err=5;hw_counters/packet_seq_err=500;counters/port_xmit_packets=9000000",
        ),
        "retransmissions",
    );
}

#[test]
fn queue_pairs_in_error_count_only_if_they_stay() {
    assert!(
        problems(&run("doctor --json --from demo").json()).contains(&"warning qp-errors".into())
    );
    let tree = Tree::empty();
    tree.run("capture --from demo -o one");
    rewrite(&tree.path("one"), |_, capture| {
        drop(capture["samples"].as_array_mut().unwrap().remove(0))
    });
    redate(&tree.path("one"), 0);
    assert_eq!(
        find(
            &tree.run("doctor --json --from one").json()["findings"],
            "rule",
            "qp-errors"
        )["severity"],
        "info"
    );
}

#[test]
fn pcie_on_every_hop() {
    let [root, upstream, slot, card] = Tree::pci_path(0, 0);
    let narrow = |one: &str, other: &str, files: &str| {
        Tree::infiniband(1)
            .set_all(one, files)
            .set_all(other, files)
            .doctor()
    };
    assert_eq!(
        problems(&narrow(&slot, &card, "current_link_width=8")),
        ["critical pcie-degraded"]
    );
    let above = narrow(&root, &upstream, "current_link_speed=8.0 GT/s PCIe");
    assert!(
        text(&above["findings"][0]["evidence"][0])
            .starts_with("the link from 0000:10:00.0 to 0000:00:01.0 runs at Gen3 x16")
    );

    let behind_slower_switch = Tree::infiniband(1);
    for hop in [&root, &upstream, &slot, &card] {
        behind_slower_switch.set(&format!("{hop}/current_link_speed"), "16.0 GT/s PCIe");
    }
    info(
        &behind_slower_switch
            .set(&format!("{upstream}/max_link_speed"), "16.0 GT/s PCIe")
            .doctor(),
        "pcie-degraded",
    );
    let guest = Tree::infiniband(1)
        .set(&format!("{card}/current_link_width"), 1)
        .set("proc/cpuinfo", "flags\t: fpu hypervisor")
        .doctor();
    assert_eq!(problems(&guest), NONE);
    find(
        &Tree::infiniband(1)
            .remove(&format!("{card}/current_link_speed"))
            .doctor()["not_checked"],
        "rule",
        "pcie-degraded",
    );
}

#[test]
fn acs_matters_beside_a_gpu() {
    let tree = Tree::infiniband(1);
    info(&tree.turn_acs_on().doctor(), "pcie-acs");
    assert_eq!(problems(&tree.add_gpu().doctor()), ["warning pcie-acs"]);
    let [_, _, slot, _] = Tree::pci_path(0, 0);
    let unprivileged = tree.write(&format!("{slot}/config"), &[0; 64]).doctor();
    assert!(
        text(&find(&unprivileged["not_checked"], "rule", "pcie-acs")["reason"])
            .contains("needs root")
    );
}

#[test]
fn firmware_is_compared_within_a_board_type() {
    let tree = Tree::infiniband(3);
    let diagnosis = tree.set("@mlx5_1/fw_ver", "28.36.1010").doctor();
    assert_eq!(
        diagnosis["findings"][0]["summary"],
        "mlx5_1 runs firmware 28.36.1010"
    );
    assert_eq!(
        problems(&tree.set("@mlx5_1/board_id", "MT_2").doctor()),
        NONE
    );
}

#[test]
fn temperature() {
    let at = |sensor: &str| {
        problems(
            &Tree::infiniband(1)
                .set_all("@mlx5_0/device/hwmon/hwmon3", sensor)
                .doctor(),
        )
    };
    assert_eq!(
        at("temp1_input=106000;temp1_crit=105000"),
        ["critical temperature"]
    );
    assert_eq!(
        at("temp1_input=96000;temp1_max=95000;temp1_crit=105000"),
        ["warning temperature"]
    );
    assert_eq!(at("temp1_input=90000;temp1_crit=105000"), NONE);
    assert_eq!(
        at("temp2_input=68000;temp2_label=Module0;temp2_crit=0"),
        ["warning temperature"]
    );
}

#[test]
fn missing_adapter() {
    let device = &Tree::pci_path(1, 0)[3];
    let off_the_bus =
        Tree::infiniband(2).after("doctor", 9, |tree| tree.remove("@mlx5_1").remove(device));
    assert_eq!(problems(&off_the_bus), ["critical adapter-missing"]);
    let tree = Tree::infiniband(2);
    assert_eq!(
        problems(
            &tree
                .remove("@mlx5_1")
                .remove(&format!("{device}/infiniband"))
                .doctor()
        ),
        ["critical adapter-missing"]
    );
    assert_eq!(
        problems(
            &tree
                .link(&format!("{device}/driver"), "sys/bus/pci/drivers/vfio-pci")
                .doctor()
        ),
        NONE
    );
    let renamed = Tree::infiniband(2).after("doctor", 9, |tree| {
        tree.remove("@mlx5_1")
            .link("@ibp34s0", &format!("{device}/infiniband/mlx5_1"))
    });
    assert_eq!(renamed["findings"], json!([]));
}

#[test]
fn mtu_and_gid() {
    assert_eq!(
        problems(&Tree::roce(3).set("sys/class/net/eth1/mtu", 1500).doctor()),
        ["warning mtu-mismatch"]
    );
    assert_eq!(
        problems(&Tree::roce(3).set("sys/class/net/eth1/mtu", 4200).doctor()),
        NONE,
        "both give RoCE 4096"
    );
    let link_local = "fe80:0000:0000:0000:0000:0000:0000:0001";
    assert_eq!(
        problems(
            &Tree::roce(3)
                .set("@mlx5_1/ports/1/gids/3", link_local)
                .doctor()
        ),
        ["warning gid"]
    );
    info(
        &Tree::roce(1)
            .set("@mlx5_0/ports/1/gids/3", link_local)
            .doctor(),
        "gid",
    );
    let moved = format!(
        "gids/3={link_local};gids/5=0000:0000:0000:0000:0000:ffff:c000:0209;gid_attrs/types/5=RoCE v2"
    );
    assert_eq!(
        problems(&Tree::roce(3).set_all("@mlx5_1/ports/1", &moved).doctor()),
        ["warning gid"]
    );
}

#[test]
fn memlock_is_that_of_jobs() {
    let limited = |command: &str, limit: &str| {
        problems(
            &Tree::infiniband(1)
                .set_all(
                    "proc/77",
                    &format!("comm={command};limits=Max locked memory   {limit}   {limit}   bytes"),
                )
                .doctor(),
        )
    };
    assert_eq!(limited("slurmd", "8388608"), ["warning memlock"]);
    assert_eq!(limited("slurmd", "unlimited"), NONE);
    assert_eq!(limited("bash", "65536"), NONE);
}

#[test]
fn settings_of_a_good_host_pass_there_and_catch_what_it_loses() {
    let tree = Tree::roce(2);
    tree.take_down("mlx5_1")
        .set("good.toml", tree.run("settings").out);
    assert_eq!(problems(&tree.doctor_with("--settings good.toml")), NONE);
    tree.set("sys/class/net/eth0/speed", 100_000)
        .set("sys/class/net/eth0/mtu", 1500)
        .set("@mlx5_0/fw_ver", "1")
        .remove("@mlx5_1");
    let expected = [
        "critical adapter-missing",
        "critical link-degraded",
        "warning firmware-mismatch",
        "warning mtu-mismatch",
    ];
    assert_eq!(
        problems(&tree.doctor_with("--settings good.toml")),
        expected
    );
    let ignoring = Tree::infiniband(4)
        .take_down("mlx5_2")
        .set("site.toml", "\u{feff}ignore = ['mlx5_2/1']\r")
        .doctor_with("--settings site.toml");
    assert_eq!(ignoring["findings"], json!([]));
}

#[test]
fn the_first_line_names_the_worst_fault() {
    let run = Tree::infiniband(4)
        .take_down("mlx5_2")
        .run("doctor --interval 1ms");
    assert!(
        run.code == 2
            && run
                .out
                .starts_with("CRITICAL  mlx5_2/1 is down (1 problem in 4 ports"),
        "{run:?}"
    );
}

#[test]
fn an_unrelated_newcomer_does_not_excuse_a_lost_adapter() {
    let swap = |chip: &str| {
        Tree::infiniband(2).after("doctor", 9, |tree| {
            tree.add("new", "mlx5_core", 5, 0);
            tree.remove("@mlx5_1")
                .remove(&Tree::pci_path(1, 0)[3])
                .set("@new/hca_type", chip)
        })
    };
    assert_eq!(
        (problems(&swap("MT4117")), problems(&swap("MT4129"))),
        (vec!["critical adapter-missing".into()], vec![])
    );
}

#[test]
fn the_port_that_was_in_use_is_blamed_and_not_its_idle_neighbour() {
    let diagnosis = Tree::infiniband(2)
        .leave_uncabled("mlx5_0")
        .after("doctor", 9, |tree| tree.take_down("mlx5_1"));
    assert_eq!(
        (
            problems(&diagnosis).len(),
            text(&diagnosis["findings"][0]["summary"])
        ),
        (1, "mlx5_1/1 is down")
    );
}

#[test]
fn packets_refused_for_their_partition() {
    let refused = |count| {
        Tree::infiniband(1)
            .set("@mlx5_0/ports/1/counters/port_rcv_constraint_errors", 0)
            .after("doctor", 9, |tree| {
                tree.set("@mlx5_0/ports/1/counters/port_rcv_constraint_errors", count)
            })
    };
    assert_eq!(
        (problems(&refused(200)), problems(&refused(2))),
        (vec!["warning discards".into()], vec![])
    );
}
