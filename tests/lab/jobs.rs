//! `why` and the drains on planted faults.

use std::process::Command;

use crate::{
    common::{BINARY, PROJECT, Run},
    session::Session,
};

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

#[test]
#[ignore = "needs the lab"]
fn a_peers_address_is_looked_up_in_etc_hosts_unasked() {
    let script = r#"
        echo '192.0.2.17 gpu017' >hosts
        echo 'gpu020:7:7 [0] NCCL WARN NET/IB : Got completion from peer 192.0.2.17<4711> with status=12 opcode=0 len=0 vendor err 129 (Recv)' >log
        keep why unshare --map-root-user --mount sh -c "mount --bind hosts /etc/hosts && '$R' why log --json --from demo""#;
    let lab = Session::run(script, |_| Command::new("bash"));
    assert_eq!(lab.json("why")["failures"][0]["to"], "gpu017");
}

#[test]
#[ignore = "needs the lab"]
fn a_bad_host_stands_out_among_failed_jobs_and_none_among_random_ones() {
    let run = Run::of(
        Command::new(format!("{PROJECT}/bench/failed_jobs.py"))
            .arg("2")
            .env("RDMASCOPE", BINARY),
    );
    assert!(
        run.out.matches("named in 0 of 2").count() == 7
            && run.out.matches("first in 2 of 2").count() == 3,
        "{run:?}"
    );
}
