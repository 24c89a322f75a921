//! Real faults, each beside an innocent twin that looks much like it.

use serde_json::{Value, json};

use crate::{
    cluster::join,
    common::{problems, run},
    tree::Tree,
};

const NONE: [&str; 0] = [];
const SYMBOLS: &str = "@mlx5_0/ports/1/counters/symbol_error";

fn uptime(seconds: u64) -> impl FnOnce(&mut Value) {
    move |sample| sample["at"]["uptime_ns"] = json!(seconds * 1_000_000_000)
}

fn ethtool(name: &str, value: u64) -> impl FnOnce(&mut Value) {
    move |sample| {
        sample["host"]["adapters"][0]["files"][format!("net/eth0/ethtool/{name}")] =
            value.to_string().into()
    }
}

fn watch(tree: &Tree, seconds: i64) -> Vec<String> {
    problems(&tree.watch(seconds, |_| ()))
}

#[test]
fn tuning_a_netdev_is_no_flap() {
    const CARRIER: &str = "sys/class/net/eth0/carrier_down_count";
    let tree = Tree::roce(1);
    tree.watch(0, ethtool("link_down_events_phy", 0));
    assert_eq!(
        problems(
            &tree
                .set(CARRIER, 4)
                .watch(300, ethtool("link_down_events_phy", 0))
        ),
        NONE
    );
    assert_eq!(
        problems(
            &tree
                .set(CARRIER, 7)
                .watch(600, ethtool("link_down_events_phy", 3))
        ),
        ["critical link-flap"]
    );

    // Without the driver's counter, only a carrier that drops again and again drains.
    let tree = Tree::roce(1);
    watch(&tree, 0);
    assert_eq!(
        watch(
            tree.set(CARRIER, 4).set("sys/class/net/eth0/mtu", 4200),
            300
        ),
        NONE
    );
    assert_eq!(watch(tree.set(CARRIER, 9), 600), ["warning link-flap"]);
    assert_eq!(watch(tree.set(CARRIER, 10), 900), ["warning link-flap"]);
    assert_eq!(watch(tree.set(CARRIER, 11), 1200), ["critical link-flap"]);
}

#[test]
fn a_link_that_trains_after_a_boot_is_neither_down_nor_corrupt() {
    let rebooted = || {
        let tree = Tree::infiniband(1);
        tree.watch(0, uptime(9000));
        tree.set("proc/sys/kernel/random/boot_id", "second")
            .leave_uncabled("mlx5_0");
        assert_eq!(
            problems(&tree.watch(200, uptime(40))),
            ["warning port-down"]
        );
        tree
    };
    assert_eq!(
        problems(&rebooted().watch(500, uptime(340))),
        ["critical port-down"]
    );
    let tree = rebooted();
    tree.set_all(
        "@mlx5_0/ports/1",
        "state=4: ACTIVE;rate=400 Gb/sec (4X NDR);counters/link_downed=3",
    );
    assert_eq!(
        problems(&tree.watch(500, uptime(340))),
        NONE,
        "the flaps may be of its first minutes"
    );
    let tree = rebooted();
    tree.set_all(
        "@mlx5_0/ports/1",
        "state=4: ACTIVE;rate=400 Gb/sec (4X NDR);counters/link_downed=3",
    )
    .set(SYMBOLS, 9000);
    assert_eq!(problems(&tree.watch(260, uptime(100))), NONE);
    assert_eq!(
        problems(&tree.set(SYMBOLS, 18000).watch(560, uptime(400))),
        ["critical link-errors"]
    );
}

#[test]
fn damaged_packets_are_not_hidden_by_a_reboot() {
    let after = |counters| {
        problems(&Tree::infiniband(1).after("doctor", 900, |tree| {
            tree.set("proc/sys/kernel/random/boot_id", "second")
                .set_all("@mlx5_0/ports/1/counters", counters)
        }))
    };
    assert_eq!(after("symbol_error=9000"), NONE);
    assert_eq!(
        after("symbol_error=9000;port_rcv_errors=500"),
        ["warning receive-errors"]
    );
}

#[test]
fn one_burst_proves_nothing_and_a_rate_adds_up() {
    let tree = Tree::infiniband(1);
    watch(&tree, 0);
    assert_eq!(watch(tree.set(SYMBOLS, 40), 2), NONE);
    assert_eq!(watch(tree.set(SYMBOLS, 80), 4), ["warning link-errors"]);
    for (errors, seconds) in [(120, 6), (150, 8)] {
        watch(tree.set(SYMBOLS, errors), seconds);
    }
    assert_eq!(watch(tree.set(SYMBOLS, 190), 10), ["critical link-errors"]);
    // By now the burst is older than the period of the critical limit.
    assert_eq!(watch(tree.set(SYMBOLS, 191), 400), ["warning link-errors"]);
}

#[test]
fn the_stricter_limit_holds_from_hdr_on() {
    let after = |rate: &str, errors| {
        let tree = Tree::infiniband(1);
        tree.set("@mlx5_0/ports/1/rate", rate);
        problems(&tree.after("doctor", 7500, |tree| tree.set(SYMBOLS, errors)))
    };
    assert_eq!(after("400 Gb/sec (4X NDR)", 30), NONE);
    assert_eq!(after("400 Gb/sec (4X NDR)", 2900), ["warning link-errors"]);
    assert_eq!(after("100 Gb/sec (2X HDR)", 300), ["warning link-errors"]);
    assert_eq!(after("100 Gb/sec (4X EDR)", 300), NONE);
}

#[test]
fn a_down_port_is_judged_by_its_signs_of_use() {
    assert_eq!(
        problems(&Tree::infiniband(8).leave_uncabled("mlx5_7").doctor()),
        ["warning port-down"]
    );
    let spare = |files: &str, downs| {
        let tree = Tree::roce(2);
        tree.set("@mlx5_0/board_id", "other")
            .remove("@mlx5_0/ports/1/gids/3")
            .leave_uncabled("mlx5_0");
        tree.set_all("sys/class/net/eth0", "flags=0x1003;carrier_up_count=1")
            .set_all("@mlx5_0/ports/1", files);
        problems(&tree.watch(0, ethtool("link_down_events_phy", downs)))
    };
    assert_eq!(
        spare("lid=0", 0),
        NONE,
        "mlx5 counts a carrier when its netdev is switched on"
    );
    assert_eq!(spare("lid=0", 1), ["warning port-down"]);
    assert_eq!(spare("gids/3=::ffff:192.0.2.9", 0), ["warning port-down"]);
    assert_eq!(spare("gids/3=::ffff:192.0.2.9", 1), ["critical port-down"]);
}

#[test]
fn a_gid_that_moves_or_goes_is_a_warning_for_a_day() {
    let tree = Tree::roce(1);
    watch(&tree, 0);
    tree.remove("@mlx5_0/ports/1/gids/3").set_all(
        "@mlx5_0/ports/1",
        "gids/1=fe80::1;gid_attrs/types/1=RoCE v2",
    );
    assert_eq!(watch(&tree, 300), ["warning gid"]);
    tree.set_all(
        "@mlx5_0/ports/1",
        "gids/5=::ffff:192.0.2.1;gid_attrs/types/5=RoCE v2",
    );
    assert_eq!(watch(&tree, 600), ["warning gid"]);
    assert_eq!(watch(&tree, 80_000), ["warning gid"]);
    assert_eq!(watch(&tree, 90_000), NONE);
}

#[test]
fn two_hosts_may_not_share_an_address() {
    let tree = Tree::roce(1);
    for number in 1..=2 {
        join(&tree, "all", number, 0);
    }
    assert_eq!(problems(&tree.run("doctor --json --from all").json()), NONE);
    tree.set("proc/sys/kernel/hostname", "clone")
        .capture("all/clone", 0);
    assert_eq!(
        problems(&tree.run("doctor --json --from all").json()),
        ["warning duplicate-address"]
    );
}

#[test]
fn an_adapter_needs_its_uverbs_device() {
    let tree = Tree::infiniband(2);
    tree.set("sys/module/ib_core/parameters/netns_mode", "Y");
    assert_eq!(problems(&tree.doctor()), ["warning verbs-device"]);
    tree.set("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0");
    assert_eq!(problems(&tree.doctor()), ["critical verbs-device"]);
    tree.set("sys/class/infiniband_verbs/uverbs1/ibdev", "mlx5_1");
    assert_eq!(problems(&tree.doctor()), NONE);
    assert_eq!(
        problems(&tree.set("dev/infiniband/uverbs0", "").doctor()),
        ["warning verbs-device"]
    );
}

#[test]
fn the_limit_of_an_mlx5_module_is_its_warning_level() {
    let at = |degrees: u32| {
        let sensor = format!("temp2_label=Module0;temp2_crit=70000;temp2_input={degrees}000");
        problems(
            &Tree::infiniband(1)
                .set_all("@mlx5_0/device/hwmon/hwmon0", &sensor)
                .doctor(),
        )
    };
    assert_eq!(
        (at(68), at(71), at(76)),
        (
            vec![],
            vec!["warning temperature".into()],
            vec!["critical temperature".into()]
        )
    );
}

#[test]
fn two_counters_of_the_same_errors_do_not_add_up() {
    let tree = Tree::roce(1);
    let both = |value: u64| {
        move |sample: &mut Value| {
            ethtool("rx_pcs_symbol_err", value)(sample);
            ethtool("rx_fec_uncorrectable_blocks", value)(sample);
        }
    };
    tree.watch(0, both(0));
    assert_eq!(problems(&tree.watch(300, both(100))), NONE);
    assert_eq!(
        problems(&tree.watch(900, both(500))),
        ["critical link-errors"]
    );
    assert_eq!(run("explain port.link_xoff_rx").code, 0);
}

#[test]
fn a_host_too_busy_to_be_read_has_lost_no_adapter_and_no_module() {
    let timeout = serde_json::json!({"reason": "timeout", "detail": ""});
    let tree = Tree::infiniband(2);
    tree.watch(0, |_| ());
    let answer = tree.watch(60, |sample| {
        let host = &mut sample["host"];
        host["adapters"][1]["files"] = serde_json::json!({"ports": timeout});
        host["files"]["sys/module/ib_core/parameters/netns_mode"] = timeout;
    });
    assert_eq!(problems(&answer), NONE);
    assert_eq!(answer["verdict"], "unknown");
}
