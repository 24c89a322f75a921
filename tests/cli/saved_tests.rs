//! A run of `test` from the lab: replayed, joined with a host's rules, compared and drawn.

use std::fs;

use serde_json::{Value, json};

use crate::{
    common::{PROJECT, list, problems, rewrite, run, run_in, text, unpack},
    tree::Tree,
};

/// Four hosts with two rails, of which `change` may alter the run. Its flows are all made sound first.
fn save(tree: &Tree, name: &str, change: impl FnOnce(&mut Value)) {
    let sample =
        fs::read_to_string(format!("{PROJECT}/tests/samples/lossy-cable.test.json")).unwrap();
    let mut test: Value = serde_json::from_str(&sample).unwrap();
    for trial in test["trials"].as_array_mut().unwrap() {
        trial["gaps"] = 0.into();
        trial["control_gbps"] = Value::Null;
        trial["setback"] = Value::Null;
        trial["latency_us"] = 2.into();
        trial["gbps"] = 390.into();
        trial["was_alone"] = true.into();
    }
    let once = list(&test["trials"]).to_vec();
    test["trials"] = [&once[..], &once, &once].concat().into();
    for endpoint in test["endpoints"].as_array_mut().unwrap() {
        endpoint["other_users"] = json!([]);
    }
    change(&mut test);
    tree.capture(name, 0);
    rewrite(&tree.path(name), |label, capture| {
        label["has_test"] = true.into();
        capture["test"] = test;
    });
}

fn with_flows_of(test: &mut Value, endpoint: usize, change: impl Fn(&mut Value)) {
    for trial in test["trials"].as_array_mut().unwrap() {
        if trial["flow"]["from"] == endpoint || trial["flow"]["to"] == endpoint {
            change(trial);
        }
    }
}

fn answer(tree: &Tree, name: &str) -> Value {
    run_in(tree.dir(), &format!("test --json --from {name}")).json()
}

#[test]
fn a_slow_adapter_is_explained_by_its_pcie_link() {
    let tree = Tree::roce(2);
    for hop in &Tree::pci_path(1, 0)[2..] {
        tree.set(&format!("{hop}/current_link_width"), 8);
    }
    tree.capture("host", 0);
    let host: Value =
        serde_json::from_str(unpack(&tree.path("host")).lines().nth(1).unwrap()).unwrap();
    save(&tree, "run", |test| {
        test["hosts"][1]["capture"] = host;
        for (endpoint, adapter) in [(2, "mlx5_0"), (3, "mlx5_1")] {
            test["endpoints"][endpoint]["port"]["adapter"] = adapter.into();
        }
        with_flows_of(test, 3, |trial| trial["gbps"] = 190.into());
    });
    let answer = answer(&tree, "run");
    assert_eq!(problems(&answer), ["critical pcie-degraded"]);
    assert_eq!(
        answer["findings"][0]["summary"],
        "h1 mlx5_1/1 has 49% of the usual bandwidth, because it has a PCIe link at only Gen5 x8"
    );
    assert_eq!(answer["findings"][0]["scope"], "host");
}

#[test]
fn a_flow_that_was_slow_only_while_the_cpu_was_busy_is_no_fault() {
    let tree = Tree::roce(1);
    save(&tree, "run", |test| {
        with_flows_of(test, 3, |trial| {
            trial["gbps"] = 100.into();
            trial["control_gbps"] = 120.into();
        });
    });
    assert_eq!(answer(&tree, "run")["verdict"], "ok");
}

#[test]
fn a_slow_flow_that_was_never_alone_is_neither_a_fault_nor_an_all_clear() {
    let tree = Tree::roce(1);
    save(&tree, "run", |test| {
        with_flows_of(test, 3, |trial| {
            trial["gbps"] = 100.into();
            trial["was_alone"] = false.into();
        });
    });
    let answer = answer(&tree, "run");
    assert_eq!(answer["verdict"], "unknown");
    assert!(text(&answer["summary"]).contains("could not be retested alone"));
}

#[test]
fn what_is_wrong_gets_no_all_clear_even_where_no_flow_is_slower_than_the_others() {
    let tree = Tree::roce(1);
    let found = |change: &dyn Fn(&mut Value)| {
        save(&tree, "run", change);
        problems(&answer(&tree, "run"))
    };
    let on_hardware = |test: &mut Value| {
        for endpoint in test["endpoints"].as_array_mut().unwrap() {
            endpoint["software_of"] = Value::Null;
            endpoint["line_gbps"] = 400.into();
        }
    };
    assert_eq!(
        found(&|test| with_flows_of(test, 3, |trial| trial["gaps"] = 5000.into())),
        ["warning packet-loss"]
    );
    let break_off_once =
        |test: &mut Value| test["trials"][0]["setback"] = json!({ "broke_off": { "status": 12 } });
    assert_eq!(found(&break_off_once), ["warning packet-loss"]);
    let link_slower = |test: &mut Value| {
        on_hardware(test);
        test["endpoints"][3]["line_gbps"] = 100.into();
        with_flows_of(test, 3, |trial| trial["gbps"] = 97.into());
    };
    assert_eq!(found(&link_slower), ["warning link-degraded"]);
    let delay_all = |test: &mut Value| {
        on_hardware(test);
        (0..8)
            .for_each(|port| with_flows_of(test, port, |trial| trial["latency_us"] = 5000.into()));
    };
    assert_eq!(found(&delay_all)[0], "warning high-latency");
}

#[test]
fn a_failed_call_is_explained_as_why_explains_it() {
    let tree = Tree::roce(1);
    save(&tree, "run", |test| {
        test["endpoints"][0]["obstacle"] = json!({ "call": { "name": "reg_mr", "errno": 12 } })
    });
    let finding = &answer(&tree, "run")["findings"][0];
    assert!(
        text(&finding["summary"]).contains("ibv_reg_mr failed: Cannot allocate memory"),
        "{finding}"
    );
    assert!(
        text(&finding["action"]).starts_with("The job's memlock limit is too low."),
        "{finding}"
    );
}

#[test]
fn two_runs_are_compared_and_a_run_is_drawn() {
    let tree = Tree::roce(1);
    save(&tree, "before", |_| ());
    save(&tree, "after", |test| {
        test["endpoints"][0]["neighbour"] =
            json!({ "switch": "<b>leaf", "chassis_id": "1", "port": "swp1" });
        with_flows_of(test, 0, |trial| trial["gbps"] = 39.into());
    });
    assert_eq!(run_in(tree.dir(), "diff before before").code, 0);
    let diff = run_in(tree.dir(), "diff --json before after");
    let changes = diff.json()["changes"].clone();
    assert_eq!(
        (diff.code, &changes[0]["kind"], &changes[1]["kind"]),
        (1, &json!("finding_added"), &json!("pair_worsened"))
    );
    assert!(
        list(&changes)
            .iter()
            .all(|change| text(&change["summary"]).contains("h0 rxe00/1"))
    );

    assert_eq!(
        run_in(tree.dir(), "report --from after -o page.html").code,
        0
    );
    let page = fs::read_to_string(tree.path("page.html")).unwrap();
    assert_eq!(page.matches(r#"<td class="bad">!39.0</td>"#).count(), 6);
    assert!(page.contains("cabled to &lt;b&gt;leaf port swp1"));
}

#[test]
fn a_run_that_names_a_port_which_it_lacks_is_damaged() {
    let tree = Tree::roce(1);
    save(&tree, "run", |test| {
        test["trials"][0]["flow"]["to"] = 99.into()
    });
    run_in(tree.dir(), "test --from run").assert_fails_with("is damaged");
}

#[test]
fn why_proposes_a_test_only_where_it_cannot_decide() {
    let tree = Tree::empty();
    let line = "gpu020:1:2 [0] transport/net_ib.cc:1696 NCCL WARN NET/IB : Got completion from peer gpu017<40000> with status=12 opcode=0 len=0 vendor err 129 (Recv)";
    tree.set("job.log", line);
    assert_eq!(
        tree.run("why --json job.log").json()["test"],
        "rdmascope test --hosts 'gpu[017,020]'"
    );
    assert_eq!(run("why --json demo").json()["test"], Value::Null);
}
