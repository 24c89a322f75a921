//! `why --job` beside a real Slurm with its database. sacct judges the times and the hosts.

use std::{process::Command, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    common::{BINARY, find, list, text},
    session::{Session, lab},
};

static SLURM: LazyLock<Session> = LazyLock::new(|| {
    Session::run(include_str!("slurm_jobs.sh"), |_| {
        let mut command = Command::new(lab("slurm-jobs"));
        command.arg("bash").env("RDMASCOPE", BINARY);
        command
    })
});

fn class(run: &str) -> Value {
    SLURM.json(run)["first_failure"]["class"].clone()
}

fn notes(run: &str) -> String {
    SLURM.json(run)["notes"].to_string()
}

#[test]
#[ignore = "needs the lab"]
fn a_number_leads_to_the_log_while_the_controller_remembers_the_job_and_afterwards() {
    for run in ["plain", "two files", "array"] {
        let later = format!("{run}-later");
        assert_eq!(
            [class(run), class(&later)],
            ["memory-registration"; 2],
            "{run}"
        );
        assert_eq!(
            SLURM.json(run)["job"]["files"],
            SLURM.json(&later)["job"]["files"]
        );
        assert!(!notes(run).contains("not read"), "{}", notes(run));
    }
    let job = &SLURM.json("plain-later")["job"];
    let times = format!("{}|{}|n[", text(&job["start"]), text(&job["end"])).replace('Z', "");
    assert!(SLURM.kept("times").out.starts_with(&times), "{job}");
    assert!(text(&SLURM.json("array")["job"]["id"]).ends_with("_2"));
    assert_eq!(SLURM.json("task")["job"]["state"], "COMPLETED");
    assert!(SLURM.kept("text").out.contains("and ended as FAILED."));
}

#[test]
#[ignore = "needs the lab"]
fn what_cannot_be_read_is_named_and_clears_nothing() {
    assert_eq!(class("directive"), "memory-registration");
    assert!(notes("directive-later").contains("the default name was tried"));
    assert!(notes("reused").contains("another job has written to it since"));
    assert_eq!(SLURM.json("running")["job"]["end"], Value::Null);
    for run in ["directive-later", "reused", "sound", "running"] {
        assert_eq!(
            (SLURM.kept(run).code, class(run)),
            (3, Value::Null),
            "{run}"
        );
    }
    SLURM.kept("unknown").assert_fails_with("Invalid job id");
}

#[test]
#[ignore = "needs the lab"]
fn the_node_that_slurm_lost_is_the_suspect() {
    for run in ["lost", "lost-later"] {
        let answer = SLURM.json(run);
        assert_eq!(answer["suspects"][0]["subjects"][0]["host"], "n3");
        assert_eq!(answer["job"]["hosts"], json!(["n1", "n2", "n3"]));
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_controllers_script_comments_on_failed_jobs_with_their_users_rights() {
    let comment = |job: &str| SLURM.kept(&format!("{job}-comment")).out;
    assert_eq!(
        comment("plain").to_lowercase(),
        "mine; rdmascope: unconfirmed the host could not register memory [memory-registration]\n"
    );
    assert!(comment("prying").contains("no output of it to read"));
    assert_eq!(comment("sound").trim(), "");
}

#[test]
#[ignore = "needs the lab"]
fn the_failed_jobs_of_a_span_are_listed_with_their_classes() {
    let answer = SLURM.json("week");
    assert_eq!(
        find(&answer["jobs"], "name", "plain")["class"],
        "memory-registration"
    );
    assert_eq!(find(&answer["jobs"], "name", "lost")["state"], "NODE_FAIL");
    assert_eq!(
        (list(&answer["jobs"]).len(), &answer["jobs_ended"]),
        (7, &json!(10))
    );
    assert_eq!(answer["suspects"], json!([]));
}
