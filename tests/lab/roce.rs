//! The RoCE fabric in the real kernel: `test` judged by traceroute, and settings by dcb, lldpcli and arping.

use std::{collections::BTreeSet, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    common::{find, list, problems, run_in, text},
    session::{Session, lab},
};

static FABRIC: LazyLock<Session> =
    LazyLock::new(|| Session::run(include_str!("roce.sh"), |_| Command::new(lab("vm"))));

fn replayed(arguments: &str) -> Value {
    run_in(&FABRIC.path(""), &format!("{arguments} --json")).json()
}

fn port_of(status: &Value, adapter: &str) -> Value {
    find(&status["adapters"], "name", adapter)["ports"][0].clone()
}

#[test]
#[ignore = "needs the lab"]
fn a_lossy_cable_is_named_without_root_and_every_host_exits_alike() {
    let answer = FABRIC.json("lossy-h0");
    let first = &answer["findings"][0];
    let addresses: BTreeSet<&str> = list(&first["subjects"])
        .iter()
        .map(|subject| text(&subject["address"]))
        .collect();
    assert_eq!(addresses, ["10.101.0.1", "10.101.0.2"].into(), "{first}");
    assert_eq!(problems(&answer).len(), 1, "{}", answer["findings"]);
    for host in ["h1", "h2", "h3"] {
        let run = FABRIC.kept(&format!("lossy-{host}"));
        assert_eq!(
            (run.code, run.out.as_str()),
            (FABRIC.kept("lossy-h0").code, "")
        );
    }
    assert_eq!(replayed("test --from lossy.capture"), answer);
}

#[test]
#[ignore = "needs the lab"]
fn it_says_what_it_will_send_and_who_else_uses_an_adapter() {
    let said = FABRIC.kept("lossy-h0").err;
    for words in [
        "for at most 5 min",
        "GID index 1 (RoCE v2, IPv4)",
        "h1 rxe11/1 by ibv_rc_pingpong",
    ] {
        assert!(
            said.find(words)
                .is_some_and(|at| Some(at) < said.find("tracing")),
            "{words}: {said}"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_path_is_that_of_traceroute() {
    let answer = FABRIC.json("lossy-h0");
    let is_traced =
        |pair: &&Value| pair["from"]["adapter"] == "rxe00" && pair["to"]["adapter"] == "rxe20";
    let pair = list(&answer["pairs"]).iter().find(is_traced).unwrap();
    let ours: Vec<&str> = list(&pair["path"])
        .iter()
        .map(|hop| text(&hop["address"]))
        .collect();
    let traceroute = FABRIC.kept("traceroute").out;
    let theirs: Vec<&str> = traceroute
        .lines()
        .skip(1)
        .filter_map(|line| line.split_whitespace().nth(1))
        .collect();
    assert_eq!((ours.len(), ours), (3, theirs));
}

#[test]
#[ignore = "needs the lab"]
fn pfc_and_the_dscp_map_are_those_of_dcb() {
    let roce = &port_of(&replayed("status --from lldpd.capture"), "rxe00")["roce"];
    let enabled = FABRIC.json("dcb-pfc")["prio_pfc"].clone();
    let theirs: Vec<usize> = (0..8)
        .filter(|priority| enabled[priority] == true)
        .collect();
    assert_eq!(
        (&roce["pfc_priorities"], theirs),
        (&json!([3, 4]), vec![3, 4])
    );
    let ours = list(&roce["dscp_priorities"])
        .iter()
        .map(|entry| json!([entry["dscp"], entry["priority"]]));
    assert_eq!(ours.collect::<Value>(), FABRIC.json("dcb-app")["dscp_prio"]);
    assert_eq!(roce["trust"], "dscp");
}

#[test]
#[ignore = "needs the lab"]
fn a_neighbour_is_that_of_lldpcli_whether_asked_or_heard() {
    let printed = FABRIC.kept("lldpcli").out;
    let value = |key: &str| {
        let prefix = format!("lldp.eth00.{key}=");
        printed
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .unwrap()
    };
    assert_eq!(value("unknown-tlvs.unknown-tlv"), "08,08");
    let theirs = json!([{
        "netdev": "eth00",
        "switch": value("chassis.name"),
        "chassis_id": value("chassis.mac"),
        "port": value("port.descr"),
        "pfc_priorities": [3],
        "max_frame_bytes": value("port.mfs").parse::<u32>().unwrap(),
    }]);
    for status in [
        replayed("status --from lldpd.capture"),
        FABRIC.json("by-listening"),
    ] {
        assert_eq!(port_of(&status, "rxe00")["neighbours"], theirs);
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_switch_and_the_dscp_map_are_held_against_the_host() {
    let diagnosis = replayed("doctor --from lldpd.capture");
    assert_eq!(
        problems(&diagnosis),
        ["warning mtu-mismatch", "warning pfc"]
    );
    let evidence = find(&diagnosis["findings"], "rule", "pfc").to_string();
    for words in [
        "the switch has it on priority 3",
        "eth00 is cabled to leaf0 port h0",
        "no DSCP leads there",
    ] {
        assert!(evidence.contains(words), "{words}: {evidence}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_netdevs_that_answer_arp_are_those_that_arping_hears() {
    for (case, answers, is_warned_of) in [
        ("defaults", 2, true),
        ("strict", 1, true),
        ("deaf", 0, true),
        ("routed", 1, false),
    ] {
        let heard = FABRIC.kept(&format!("{case}-arping")).out.to_lowercase();
        let has_answered =
            |netdev: &&str| heard.contains(FABRIC.read(&format!("{netdev}.mac")).trim());
        let theirs: Vec<&str> = ["eth11", "eth10"]
            .into_iter()
            .filter(has_answered)
            .collect();
        let port = port_of(&replayed(&format!("status --from {case}.capture")), "rxe11");
        assert_eq!(
            (
                &port["roce"]["shared_subnet"]["arp_answered_by"],
                theirs.len()
            ),
            (&json!(theirs), answers),
            "{case}: {heard}"
        );
        let found = problems(&replayed(&format!("doctor --from {case}.capture")));
        assert_eq!(
            found,
            vec!["warning shared-subnet"; usize::from(is_warned_of)],
            "{case}"
        );
    }
}
