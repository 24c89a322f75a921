//! Other tools' files of a simulated fabric against a sweep of it, and Slurm's verdict on our file.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    common::{list, problems},
    session::Session,
};

fn links(answer: &Value) -> BTreeSet<String> {
    let describe = |link: &Value| {
        let [a, b] = ["a", "b"].map(|end| json!([link[end]["name"], link[end]["port"]]));
        json!([a, b, link["width"], link["speed"]]).to_string()
    };
    list(&answer["links"]).iter().map(describe).collect()
}

/// The error counters that are not zero.
fn errors(answer: &Value) -> BTreeSet<String> {
    let mut errors = BTreeSet::new();
    for port in list(&answer["ports"]) {
        for (name, counter) in port["counters"].as_object().unwrap() {
            let is_traffic = ["data", "packets"].iter().any(|word| name.contains(word));
            if counter["raw"].as_u64().is_some_and(|raw| raw > 0) && !is_traffic {
                errors
                    .insert(json!([port["name"], port["port"], name, counter["raw"]]).to_string());
            }
        }
    }
    errors
}

fn paths(traces: &str) -> Vec<String> {
    let mut hops = Vec::new();
    for trace in traces
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        for hop in list(&trace["hops"])
            .iter()
            .chain(list(&trace["return_hops"]))
        {
            let ends = ["from", "to"].map(|end| json!([hop[end]["name"], hop[end]["port"]]));
            hops.push(json!(ends).to_string());
        }
    }
    hops
}

#[test]
#[ignore = "needs the lab"]
fn each_tools_dump_gives_the_links_counters_and_paths_of_a_sweep() {
    let session = Session::on_fabric(&["--sm-dumps"], include_str!("dumps.sh"));
    let part = |source: &str, part: &str| session.json(&format!("{source}-{part}"));
    let traced = |source: &str| paths(&session.read(&format!("{source}-traces")));
    assert_eq!(links(&part("live", "links")).len(), 47);
    assert!(errors(&part("live", "errors")).contains(r#"["leaf0-0",3,"symbol_error",7700]"#));
    assert_eq!(traced("live").len(), 32);
    assert_eq!(
        part("live", "check")["findings"][0]["summary"],
        "leaf2-1 lacks 1 of its 2 uplinks"
    );
    for source in ["topology", "blocks", "lines", "list", "folder"] {
        assert_eq!(
            links(&part(source, "links")),
            links(&part("live", "links")),
            "{source}"
        );
        assert_eq!(
            errors(&part(source, "errors")),
            errors(&part("live", "errors")),
            "{source}"
        );
        assert_eq!(traced(source), traced("live"), "{source}");
        assert_eq!(
            part(source, "check")["summary"],
            part("live", "check")["summary"],
            "{source}"
        );
    }
    assert_eq!(session.kept("planned").code, 0);
    assert_eq!(
        problems(&session.json("replanned")),
        ["warning cable-missing"]
    );
}

#[test]
#[ignore = "needs the lab"]
fn slurmctld_reads_the_tree_that_was_built() {
    let session = Session::on_fabric(
        &[],
        r#"
        keep tree sim $R fabric discover --format slurm
        keep of-tree $LAB/slurm-topology tree.out 'n[0-3]-[0-1]-[1-2]'
        keep rails $R fabric discover --format slurm --from demo
        keep of-rails $LAB/slurm-topology rails.out 'gpu[017-024]'
        "#,
    );
    let switches = |name: &str| {
        let run = session.kept(name);
        assert_eq!((run.code, run.err.as_str()), (0, ""));
        let words = |line: &str| {
            let wanted = |word: &&str| word.starts_with("Level=") || word.starts_with("Nodes=");
            line.split(' ').filter(wanted).collect::<Vec<_>>().join(" ")
        };
        run.out.lines().map(words).collect::<Vec<_>>()
    };
    assert_eq!(
        switches("of-rails"),
        [
            "Level=0 Nodes=gpu[017-020]",
            "Level=0 Nodes=gpu[021-024]",
            "Level=1 Nodes=gpu[017-024]"
        ]
    );
    let tree = switches("of-tree");
    let in_level = |level: &str| tree.iter().filter(|line| line.starts_with(level)).count();
    assert_eq!(["Level=0", "Level=1", "Level=2"].map(in_level), [8, 4, 1]);
    assert!(
        tree.contains(&"Level=1 Nodes=n2-0-[1-2],n2-1-[1-2]".to_owned()),
        "{tree:?}"
    );
}
