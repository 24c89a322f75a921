//! `why` and the drains on planted faults.

use std::process::Command;

use crate::common::{BINARY, PROJECT, Run};

#[test]
#[ignore = "needs the lab"]
fn planted_causes_come_first_and_controls_are_not_blamed() {
    let run = Run::of(
        Command::new(format!("{PROJECT}/bench/why.py"))
            .arg("10")
            .env("RDMASCOPE", BINARY),
    );
    assert!(
        run.code == 0 && run.out.matches(" of ").count() == 14 && !run.out.contains("seed"),
        "{run:?}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn no_healthy_shape_is_drained_and_planted_faults_are_found() {
    let run = Run::of(
        Command::new(format!("{PROJECT}/bench/drains.py"))
            .args(["39", "24"])
            .env("RDMASCOPE", BINARY),
    );
    assert!(
        run.code == 0 && run.out.contains("0 of 39 drained"),
        "{run:?}"
    );
}
