//! An all-clear is earned: with several fabrics, with wrong baselines, and with readings taken away.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    cluster::summaries,
    common::{list, problems, rewrite},
    logs::ask,
    suspects::rules,
    sweep::*,
    tree::Tree,
};

const FAULTS: [(Field, u64); 4] = [
    (SYMBOLS, 9000),
    (DOWNS, 4),
    (RECOVERIES, 200),
    (DISCARDS, 5000),
];
const HOST_FAULTS: [&str; 4] = [
    "symbol_error",
    "link_downed",
    "port_rcv_errors",
    "port_xmit_discards",
];

/// Takes one kind of answer from a port, and says so or not, as `is_said` has it.
fn take_away(sweep: &mut Sweep, port: Port, attribute: &str, is_said: bool) {
    sweep
        .answers(port)
        .as_object_mut()
        .unwrap()
        .remove(attribute);
    if is_said {
        sweep.0["unanswered"] =
            json!([{ "node": 1, "port": 1, "attribute": attribute, "reason": "timeout" }]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn taking_a_reading_from_a_sweep_never_clears_a_fault(
        fault in 0..FAULTS.len(),
        port in prop::sample::select(&[GPU018, ("gpu020 mlx5_1", 1)][..]),
        attribute in prop::sample::select(&["port_counters", "port_counters_extended", "class_port_info", "port_info", "node_info"][..]),
        samples in 1..4,
        is_said: bool,
    ) {
        let (field, value) = FAULTS.into_iter().nth(fault).unwrap();
        let mut sweeps = [Sweep::new(), Sweep::new().set(port, field, value)];
        let judge = |sweeps: &[Sweep; 2]| {
            let tree = folder(&[(0, &sweeps[0]), (300, &sweeps[1])]);
            write_log(&tree, true, 200);
            ["doctor", "why log"].map(|command| tree.run(&format!("{command} --from all --since all")).code)
        };
        prop_assert!(matches!(judge(&sweeps), [1 | 2, 1]));
        for (index, sweep) in sweeps.iter_mut().enumerate() {
            if samples >> index & 1 == 1 {
                take_away(sweep, port, attribute, is_said);
            }
        }
        prop_assert!(!judge(&sweeps).contains(&0));
    }

    #[test]
    fn taking_a_reading_from_a_host_never_clears_a_fault(
        counter in prop::sample::select(&HOST_FAULTS[..]),
        capture in prop::sample::select(&["before", "after"][..]),
        taken in 0..4,
        failure in prop::sample::select(vec![Value::Null, json!({ "errno": 13 }), json!({ "errno": 110 }), json!("N/A (no PMA)")]),
    ) {
        let (tree, file) = (Tree::infiniband(2), format!("ports/1/counters/{counter}"));
        tree.set(&format!("@mlx5_0/{file}"), 0);
        let whole = tree.after("doctor", 1, |tree| tree.set(&format!("@mlx5_0/{file}"), if counter == "link_downed" { 9 } else { 9000 }));
        prop_assert!(!problems(&whole).is_empty());
        let prefix = [&file, "ports/1/counters/", "ports/1/state", "ports/1/rate"][taken as usize];
        rewrite(&tree.path(capture), |_, capture| {
            let files = capture["samples"][0]["host"]["adapters"][0]["files"].as_object_mut().unwrap();
            files.iter_mut().filter(|(name, _)| name.starts_with(prefix)).for_each(|(_, value)| *value = failure.clone());
            files.retain(|_, value| !value.is_null());
        });
        prop_assert_ne!(tree.run("doctor --from after --since before").code, 0);
    }
}

#[test]
fn each_fabric_is_measured_from_its_own_baseline() {
    let (good, storage) = (Sweep::new(), Sweep::new().another());
    let bad = good.clone().set(GPU018, SYMBOLS, 9000);
    let in_files = folder(&[(0, &good), (1, &storage), (900, &bad), (901, &storage)]);
    let in_one = Tree::empty();
    good.save_with(&in_one, "all/0", 0, 0, std::slice::from_ref(&storage));
    storage.save_with(&in_one, "all/1", 900, 0, &[bad]);
    for tree in [in_files, in_one] {
        let diagnosis = tree.run("doctor --json --from all --since all").json();
        assert_eq!(
            (problems(&diagnosis), &diagnosis["complete"]),
            (vec!["critical link-errors".into()], &json!(true))
        );
        write_log(&tree, true, 600);
        assert_eq!(rules(&ask(&tree, "log --from all")), ["likely link-errors"]);
        assert_eq!(
            tree.run("fabric discover --json --from all")
                .out
                .lines()
                .count(),
            2
        );
        assert_eq!(
            tree.run("fabric links --json --from all sspine0")
                .out
                .lines()
                .count(),
            1
        );
    }
}

#[test]
fn a_baseline_of_another_fabric_and_a_fabric_that_is_no_longer_swept_are_said() {
    let tree = folder(&[(0, &Sweep::new().another()), (900, &Sweep::new())]);
    let run = tree.run("doctor --from all/1 --since all/0");
    assert!(
        run.code == 3 && run.out.contains("--since has no reading of"),
        "{run:?}"
    );
    Sweep::new().save_with(&tree, "both", 0, 0, &[Sweep::new().another()]);
    let run = tree.run("doctor --from all/1 --since both");
    assert!(
        run.code == 3 && run.out.contains("has no later reading"),
        "{run:?}"
    );
}

#[test]
fn a_topology_file_as_the_baseline_leaves_a_capture_its_own_growth() {
    let tree = Tree::empty();
    tree.set(
        "good.txt",
        tree.run("fabric discover --from demo --format ibnetdiscover")
            .out,
    );
    let doctor = |since: &str| {
        problems(
            &tree
                .run(&format!("doctor --json --from demo {since}"))
                .json(),
        )
    };
    assert_eq!(doctor("--since good.txt"), doctor(""));
    tree.set("kept/ibnetdiscover.out", "")
        .run("fabric discover --from kept")
        .assert_fails_with("ignored kept/ibnetdiscover.out");
}

#[test]
fn a_later_releases_capture_opens() {
    let tree = Tree::empty();
    tree.run("capture --from demo -o newer");
    rewrite(&tree.path("newer"), |label, capture| {
        label["parts"].as_array_mut().unwrap().push("tests".into());
        let fabric = &mut capture["samples"][1]["fabric"];
        fabric["nodes"][1]["ports"]["1"]["answers"]["optics"] = "01".into();
        fabric["unanswered"] =
            json!([{ "node": 1, "port": 1, "attribute": "optics", "reason": "busy" }]);
    });
    assert_eq!(
        tree.run("doctor --from newer").out,
        tree.run("doctor --from demo").out
    );
}

#[test]
fn an_excluded_adapter_is_left_out_of_both_readings_and_of_the_fabric() {
    let tree = Tree::empty();
    assert_eq!(
        crate::common::run("diff demo demo --exclude mlx5_1").code,
        0
    );
    assert!(
        !tree
            .run("doctor --from demo --exclude mlx5_1")
            .out
            .contains("gpu017 mlx5_1/1 <->")
    );
}

#[test]
fn an_unreadable_rate_is_no_lost_link_and_count_keeps_since() {
    let tree = Tree::infiniband(1);
    tree.capture("a", 0)
        .set("@mlx5_0/ports/1/rate", "")
        .capture("b", 60);
    assert_eq!(tree.run("diff a b").code, 0);
    tree.run("capture --interval 1ms -o two");
    tree.set("@mlx5_0/ports/1/counters/link_downed", 9)
        .run("capture --interval 1ms -o later");
    assert_eq!(
        tree.run("doctor --from later --since two --count 1").code,
        2
    );
}

#[test]
fn two_machines_with_one_name_are_both_judged() {
    let tree = Tree::infiniband(3);
    tree.write("all/.keep", b"")
        .take_down("mlx5_1")
        .capture("all/1", 0);
    let twin = Tree::infiniband(1);
    twin.set("proc/sys/kernel/random/boot_id", "other")
        .set("@mlx5_0/node_guid", "0002:c903:7777:7777")
        .capture("2", 9);
    std::fs::copy(twin.path("2"), tree.path("all/2")).unwrap();
    let run = tree.run("doctor --from all");
    assert!(
        run.code == 2 && run.out.contains("several machines are called node1"),
        "{run:?}"
    );
}

#[test]
fn a_job_is_judged_on_its_own_paths() {
    let tree = folder(&[
        (0, &Sweep::new()),
        (900, &Sweep::new().set(GPU018, SYMBOLS, 9000)),
    ]);
    let doctor = |hosts: &str| {
        tree.run(&format!(
            "doctor --from all --since all --fabric --hosts {hosts}"
        ))
    };
    assert_eq!(doctor("gpu[018,020]").code, 2);
    let beside = doctor("gpu[019-020]");
    assert!(
        beside.code == 0 && beside.out.contains("1 problem off these hosts' paths"),
        "{beside:?}"
    );
    assert_eq!(doctor("gpu[019,099]").code, 3);
    tree.set("log", "[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)");
    let why = |hosts: &str| rules(&ask(&tree, &format!("log --from all --hosts {hosts}")));
    assert_eq!(why("gpu[018,020]"), ["possible link-errors"]);
    assert_eq!(why("gpu[019-020]"), [""; 0]);
}

#[test]
fn a_rail_that_idles_on_one_host_is_named_and_counters_sort() {
    let adapters = [
        "gpu018 mlx5_0",
        "gpu018 mlx5_1",
        "gpu019 mlx5_0",
        "gpu019 mlx5_1",
    ];
    let sent = |words: [u64; 4]| {
        adapters
            .into_iter()
            .zip(words)
            .fold(Sweep::new(), |sweep, (name, words)| {
                sweep.set((name, 1), SENT_WORDS, words << 30)
            })
    };
    let tree_after = |words| {
        folder(&[
            (0, &sent([0; 4])),
            (
                10,
                &sent(words).set(GPU024, WAITS, 77).set(GPU018, DISCARDS, 2),
            ),
        ])
    };
    let doctor = |words| {
        tree_after(words)
            .run("doctor --json --from all --since all --fabric --hosts gpu[018-019]")
            .json()
    };
    assert_eq!(
        summaries(&doctor([30, 0, 30, 30])["findings"])[0],
        "gpu018 mlx5_1/1 idles while other rails are busy"
    );
    assert_eq!(problems(&doctor([30, 0, 30, 30])), ["warning idle-rail"]);
    assert_eq!(problems(&doctor([30, 0, 30, 0])), [""; 0]);
    let tree = tree_after([10, 20, 40, 30]);
    for (key, name) in [
        ("load", "gpu019 mlx5_0"),
        ("wait", GPU024.0),
        ("errors", GPU018.0),
    ] {
        let ports = tree
            .run(&format!(
                "fabric counters --json --from all --since all --sort {key} --top 2"
            ))
            .json();
        assert_eq!(
            (list(&ports["ports"]).len(), &ports["ports"][0]["name"]),
            (2, &json!(name))
        );
    }
    tree.run("fabric counters --from all/0 --sort load")
        .assert_fails_with("need two readings");
}

#[test]
fn the_host_that_sends_pauses_outranks_its_victims() {
    let tree = Tree::roce(1);
    for seconds in [0, 10] {
        for (number, direction) in [(1, "rx"), (2, "rx"), (3, "tx")] {
            crate::cluster::join(&tree, "all", number, seconds);
            rewrite(
                &tree.path(&format!("all/{number}-{seconds}")),
                |_, capture| {
                    let files = &mut capture["samples"][0]["host"]["adapters"][0]["files"];
                    files[format!("net/eth0/ethtool/{direction}_prio3_pause_duration")] =
                        (seconds * 500_000).to_string().into();
                },
            );
        }
    }
    assert_eq!(
        problems(&tree.run("doctor --json --from all --since all").json()),
        ["warning pause"]
    );
    tree.set("log", crate::logs::completion("gpu01", "gpu02", 12, ""));
    let suspects = &ask(&tree, "log --from all")["suspects"];
    assert!(
        matches!(summaries(suspects)[..], [only] if only.starts_with("gpu03")),
        "{suspects}"
    );
}
