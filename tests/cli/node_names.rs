//! A host's name in the place of a node, on the demo.

use serde_json::{Value, json};

use crate::common::{find, list, run, text};

fn on_demo(arguments: &str) -> Value {
    run(&format!("fabric {arguments} --from demo --json")).json()
}

fn names<'a>(rows: &'a Value, name: impl Fn(&'a Value) -> &'a Value) -> Vec<&'a str> {
    list(rows).iter().map(|row| text(name(row))).collect()
}

#[test]
fn a_host_stands_for_all_its_adapters() {
    let all = ["gpu017 mlx5_0", "gpu017 mlx5_1", "gpu017 mlx5_2"];
    assert_eq!(
        names(&on_demo("links gpu017")["links"], |link| &link["a"]["name"]),
        all
    );
    assert_eq!(
        names(&on_demo("counters GPU017")["ports"], |port| &port["name"]),
        all
    );
    assert_eq!(
        names(
            &on_demo("vendor -N gpu017")["inventory"],
            |node| &node["name"]
        ),
        all
    );
    assert_eq!(
        names(
            &on_demo("links gpu017:mlx5_1/1")["links"],
            |link| &link["a"]["name"]
        ),
        all[1..2]
    );
    run("fabric links gpu01 --from demo").assert_fails_with("is ambiguous");
    run("fabric links gpu017:mlx5_9 --from demo").assert_fails_with("no node");
    run("fabric verify gpu017 --from demo")
        .assert_fails_with("name one adapter of gpu017: gpu017:mlx5_0,");
}

#[test]
fn a_trace_between_hosts_follows_each_adapter() {
    let trace = on_demo("trace gpu017 gpu020");
    assert_eq!(trace["from"]["name"], "gpu017 mlx5_0");
    let others = &trace["other_pairs"];
    assert_eq!(
        names(others, |pair| &pair["from"]["name"]),
        ["gpu017 mlx5_1", "gpu017 mlx5_2"]
    );
    let one = on_demo("trace gpu017:mlx5_1 gpu020");
    assert_eq!(one["hops"], others[0]["hops"]);
}

#[test]
fn discover_shows_the_subnet_manager() {
    let nodes = on_demo("discover");
    let master = find(&nodes["nodes"], "subnet_manager", json!("master"));
    let line = format!("Master subnet manager: {}\n", text(&master["name"]));
    assert!(run("fabric discover --from demo").out.ends_with(&line));
}
