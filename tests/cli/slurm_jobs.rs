//! `why --job` with a stand-in for a newer sacct than the lab has, and with captures of the job's hosts.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use itertools::iproduct;
use serde_json::{Value, json};

use crate::{
    common::{BINARY, Run, redate, rewrite},
    suspects::{rules, two_hosts},
    tree::Tree,
};

/// The captures' clock begins here.
const START: i64 = 1_700_000_000;
const HEADING: &str = "JobID|JobIDRaw|JobName|User|State|ExitCode|Start|End|NodeList|WorkDir|FailedNode|StdOut|StdErr|Restarts|";

pub fn why(tree: &Tree, rows: &[String], flags: &str) -> Run {
    let table = format!("{HEADING}\n{}", rows.join("\n")).replace('|', "\x1f");
    let fields = HEADING.replace('|', " ");
    tree.set(
        "bin/sacct",
        format!("#!/bin/sh\n[ $1 = --helpformat ] && echo {fields} || echo '{table}'"),
    );
    fs::set_permissions(tree.path("bin/sacct"), Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new(BINARY);
    command
        .args(["why", "--json"])
        .args(flags.split_whitespace());
    Run::of(
        command
            .current_dir(tree.dir())
            .env("PATH", tree.path("bin")),
    )
}

/// A run of job 77 between these seconds of the captures' clock. `rest` begins with the failed node.
pub fn row(state: &str, [start, end]: [i64; 2], hosts: &str, rest: &str) -> String {
    let code = u8::from(state != "COMPLETED");
    format!(
        "77|77|train|ada|{state}|{code}:0|{}|{}|{hosts}|.|{rest}|",
        START + start,
        START + end
    )
}

#[test]
fn without_a_log_the_hosts_are_judged_over_the_time_of_the_job() {
    let tree = two_hosts(Tree::infiniband(1), |tree| tree);
    rewrite(&tree.path("all/1-60"), |_, capture| {
        let files = &mut capture["samples"][0]["host"]["adapters"][0]["files"];
        files["ports/1/counters/link_downed"] = "5".into();
    });
    for (host, seconds) in iproduct!([1, 2], [1000, 2000]) {
        let later = tree.path(&format!("all/{host}-{seconds}"));
        fs::copy(tree.path(&format!("all/{host}-60")), &later).unwrap();
        redate(&later, seconds);
    }
    let answer = |span, hosts| {
        why(
            &tree,
            &[row("FAILED", span, hosts, "|gone.log||0")],
            "--job 77 --from all",
        )
        .json()
    };
    assert_eq!(
        rules(&answer([10, 1900], "gpu[01-02]")),
        ["possible link-flap"]
    );
    for other in [
        answer([1100, 1900], "gpu[01-02]"),
        answer([10, 1900], "gpu[02-03]"),
    ] {
        assert!(
            rules(&other).is_empty() && other["complete"] == false,
            "{other:#}"
        );
    }
}

#[test]
fn of_a_requeued_job_the_run_that_failed_is_explained() {
    let tree = Tree::empty();
    let runs = [
        row(
            "NODE_FAIL",
            [0, 50],
            "gpu[01-02]",
            "gpu02|%x.%r-%4j.log|%x.err|0",
        ),
        row(
            "COMPLETED",
            [60, 90],
            "gpu[03-04]",
            "|%x.%r-%4j.log|%x.err|1",
        ),
    ];
    let answer = why(&tree, &runs, "--job 77").json();
    assert_eq!(answer["summary"], "gpu02 failed under the job");
    assert_eq!(
        answer["job"]["files"],
        json!(["./train.0-0077.log", "./train.err"])
    );
}

#[test]
fn a_log_of_other_hosts_is_not_taken_for_the_jobs() {
    let tree = Tree::empty();
    tree.set("log", crate::logs::completion("gpu01", "gpu02", 12, ""));
    let job = |hosts| {
        why(
            &tree,
            &[row("FAILED", [0, 50], hosts, "|||0")],
            "log --job 77",
        )
        .json()["job"]
            .clone()
    };
    assert_eq!(job("gpu[01-02]")["id"], "77");
    assert_eq!(job("cpu[1-2]"), Value::Null);
}

#[test]
fn a_job_that_cannot_be_found_says_why() {
    let tree = Tree::empty();
    why(&tree, &[], "--job 77")
        .assert_fails_with("scontrol is not installed; sacct has no such job");
    why(&tree, &[], "--job=--all").assert_fails_with("a job's number is like 4711");
}
