//! `test --routes` on InfiniBand. The simulator carries no traffic, so the results are invented: each flow is slow
//! if ibtracert puts it on one cable.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    common::{list, problems, rewrite, run_in, text},
    session::Session,
};

const SCRIPT: &str = r#"
wire "$R" capture --fabric -o fabric.capture >/dev/null
sim ibnetdiscover --ports 2>/dev/null | awk '$1 == "CA" { print $2, $4 }' | sort -n >adapters
sim ibnetdiscover 2>/dev/null >topology
for from in $(cut -d' ' -f1 adapters); do
  for to in $(cut -d' ' -f1 adapters); do [ "$from" = "$to" ] || echo "$from $to"; done
done >pairs
sim ibtracert --ports-file pairs >routes 2>/dev/null
"#;

/// The GUID of each switch on a route, with the port that packets enter it by.
fn switches_in(route: &str) -> Vec<(String, u64)> {
    let hop = |line: &str| {
        let (guid, rest) = line.split_once("switch port {")?.1.split_once("}[")?;
        Some((guid.to_owned(), rest.split_once(']')?.0.parse().ok()?))
    };
    route.lines().filter_map(hop).collect()
}

#[test]
#[ignore = "needs the lab"]
fn the_routes_of_a_capture_name_the_cable_that_ibtracert_puts_the_slow_flows_on() {
    let session = Session::on_fabric(&[], SCRIPT);
    let mut places = BTreeMap::new();
    let (mut hosts, mut endpoints) = (Vec::new(), Vec::new());
    for (place, line) in session.read("adapters").lines().enumerate() {
        let (lid, port_guid) = line.split_once(' ').unwrap();
        // ibsim numbers an adapter's ports on from its node GUID.
        let node_guid = u64::from_str_radix(&port_guid[2..], 16).unwrap() - 1;
        places.insert(lid.to_owned(), place);
        hosts.push(json!({ "name": format!("n{place}"), "has_problem": false }));
        endpoints.push(json!({
            "host": place, "port": { "adapter": "mlx5_0", "number": 1, "is_ethernet": false },
            "node_guid": format!("{node_guid:#018x}"), "lid": lid.parse::<u16>().unwrap(), "pkey_index": 0,
            "traffic_class": 0, "service_level": 0, "mtu": 4096, "line_gbps": 100, "shows_udp_port": false, "other_users": [],
        }));
    }
    let routes: Vec<_> = session
        .read("routes")
        .split("From ca")
        .skip(1)
        .map(switches_in)
        .collect();
    let faulty = routes.iter().find(|route| route.len() == 5).unwrap()[2].clone();
    let mut trials = Vec::new();
    for (pair, route) in session.read("pairs").lines().zip(&routes) {
        let (from, to) = pair.split_once(' ').unwrap();
        let trial = json!({
            "flow": { "from": places[from], "to": places[to], "label": 1 }, "was_alone": true,
            "latency_us": 1.5, "gbps": if route.contains(&faulty) { 24 } else { 96 },
        });
        trials.extend(vec![trial; 3]);
    }
    assert_eq!(trials.len(), 3 * 16 * 15);
    std::fs::copy(session.path("fabric.capture"), session.path("run.capture")).unwrap();
    rewrite(&session.path("run.capture"), |label, capture| {
        label["has_test"] = true.into();
        capture["test"] = json!({
            "extent": { "bandwidth": true, "all_pairs": true, "cross_rails": false }, "hosts": hosts, "endpoints": endpoints,
            "switches": [], "traces": [], "trials": trials, "rounds": 1, "seconds": 1, "ran_out_of_time": false,
        });
    });
    let answer = |flags: &str| {
        run_in(
            &session.path(""),
            &format!("test --json --from run.capture {flags}"),
        )
        .json()
    };

    let routed = answer("--routes fabric.capture");
    assert_eq!(problems(&routed), ["critical low-bandwidth"]);
    let names_it = |subject: &Value| subject["guid"] == faulty.0 && subject["port"] == faulty.1;
    let finding = &routed["findings"][0];
    assert!(
        list(&finding["subjects"]).iter().any(names_it),
        "{faulty:?}: {finding}"
    );

    for flags in ["", "--routes topology"] {
        let blind = answer(flags);
        assert!(
            list(&blind["findings"])
                .iter()
                .all(|finding| finding["scope"] == "fabric"),
            "{}",
            blind["findings"]
        );
        assert!(
            text(&blind["not_checked"][0]["reason"]).contains("--routes"),
            "{}",
            blind["not_checked"]
        );
    }
}
