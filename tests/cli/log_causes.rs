//! The causes and the suspects that a log alone gives.

use itertools::Itertools;
use serde_json::Value;

use crate::{
    common::{list, text},
    logs::{OOM, WORK, assert_reads, brief, completion, info, start, timeout, warn, why},
};

#[track_caller]
fn assert_first_cause(log: &str, words: &str) {
    let answer = why(log);
    assert!(
        text(&answer["causes"][0]["summary"]).contains(words),
        "{words}: {}",
        answer["causes"]
    );
    assert!(
        list(&answer["causes"])
            .iter()
            .all(|cause| text(&cause["check"]).ends_with('.'))
    );
}

#[test]
fn the_causes_follow_what_the_log_shows() {
    let link_local = " localGid fe80::1 remoteGidsfe80::2";
    let modify = |error: &str| {
        warn(
            "n1",
            &format!("Call to ibv_modify_qp failed with error {error}"),
        )
    };
    let register = |error: &str| {
        warn(
            "n1",
            &format!("Call to ibv_reg_mr_iova2 failed with error {error}"),
        )
    };
    assert_first_cause(&completion("n1", "n2", 12, link_local), "link-local");
    assert_first_cause(&(start("n1", 1) + &completion("n1", "n2", 12, "")), "GID");
    assert_first_cause(
        &(WORK.to_owned() + &completion("n1", "n2", 12, link_local)),
        "already exited",
    );
    assert_first_cause(
        &(info("n1", "NCCL_IB_GID_INDEX set by environment to 5.") + &modify("No such device")),
        "GID index 5",
    );
    assert_first_cause(&modify("Network is unreachable"), "cannot be reached");
    let mixed = info(
        "n1",
        "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:192.0.2.1<0>",
    );
    assert_first_cause(
        &(mixed + &modify("Invalid argument")),
        "InfiniBand and RoCE",
    );
    assert_first_cause(&register("Cannot allocate memory"), "memlock");
    assert_first_cause(&register("Bad address"), "expandable segments");
    assert_first_cause(&completion("n1", "n2", 4, ""), "ACS");
    assert_first_cause(&completion("n1", "n2", 10, ""), "MTU");
    assert_first_cause(
        &warn(
            "n1",
            "Connection closed by remote peer n1-ib.example.org<41>",
        ),
        "itself",
    );
    let on_infiniband =
        info("n1", "NET/IB : Using [0]mlx5_0:1/IB") + &completion("n1", "n2", 12, "");
    assert!(!why(&on_infiniband)["causes"].to_string().contains("GID"));
}

#[test]
fn a_refusal_is_read_by_its_own_codes() {
    let rejected = |status| {
        format!(
            "*ERROR*: received RDMA_CM_EVENT_REJECTED (8) from CM event channel (status = {status})\n"
        )
    };
    assert_first_cause(&rejected(8), "Nothing listens");
    assert_first_cause(&rejected(10), "stale");
    let of_tcp = why("ERROR connect() failed on a stale connection: Connection refused\n");
    assert_eq!(of_tcp["first_failure"]["class"], "connect-failed");
    assert!(!of_tcp["causes"].to_string().contains("queue pair"));
    // libfabric's verbs provider gives ECONNREFUSED, and the reason with a minus. 28 is ENOSPC too.
    for codes in [
        "err: 111, prov_err: Unknown error -28 (-28)",
        "err: 111, prov_errno: -12",
    ] {
        let line =
            format!("libfabric:ofi_rxm:ep_ctrl:rxm_eq_read():90<warn> fi_eq_readerr: {codes}\n");
        assert_eq!(why(&line)["first_failure"]["class"], "connect-failed");
    }
}

#[test]
fn a_bus_error_points_to_shared_memory_in_a_library_too() {
    let crash = "[n1:00007] Signal: Bus error (7)\n";
    let frame =
        "[n1:00007] [ 0] /opt/mpi/lib/libopen-pal.so.40(opal_progress+0x3c)[0x7f00000000aa]\n";
    for log in [crash.to_owned(), format!("{crash}{frame}")] {
        assert_first_cause(&log, "/dev/shm");
    }
}

fn suspects(answer: &Value) -> Vec<String> {
    let brief = |suspect: &Value| {
        format!(
            "{} {}",
            text(&suspect["confidence"]),
            text(&suspect["summary"])
        )
    };
    list(&answer["suspects"]).iter().map(brief).collect()
}

#[test]
fn what_the_log_proves_is_a_suspect() {
    let memlock = |host| {
        format!(
            "[1700000000.1] [{host}:7 :0] ib_md.c:349 UCX  ERROR ibv_reg_mr(address=0x1, length=9, access=0xf) \
         failed: Cannot allocate memory. Please set max locked memory (ulimit -l) to 'unlimited' (current: 64 kbytes)\n"
        )
    };
    assert_eq!(
        suspects(&why(&(memlock("n1") + &memlock("n2")))),
        ["likely the job's memlock limit on n[1-2] is only 64 KiB"]
    );
    let naming = |pairs: &[[&str; 2]]| {
        pairs
            .iter()
            .map(|[host, peer]| completion(host, peer, 12, ""))
            .join("")
    };
    assert_eq!(
        suspects(&why(&naming(&[["n1", "n5"], ["n2", "n5"], ["n5", "n1"]]))),
        ["possible n5 stopped answering 2 hosts"]
    );
    assert_eq!(
        why(&naming(&[["n1", "n2"], ["n2", "n3"], ["n3", "n1"]]))["exit"],
        3
    );
    let node_failure = naming(&[["n1", "n5"]]) + "srun: error: Node failure on n5\n";
    assert_eq!(suspects(&why(&node_failure)), ["likely n5 went away"]);
}

#[test]
fn the_rank_that_the_others_wait_for_is_named() {
    let waiting = |ranks: &[u32]| {
        ranks
            .iter()
            .map(|rank| timeout(*rank, 19, "ALLREDUCE"))
            .join("")
    };
    let idle = "[rank2]:[E105 x.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal due to a collective \
        timeout from rank 0. Last enqueued NCCL work: 18, last completed NCCL work: 18.\n";
    assert_eq!(
        suspects(&why(&waiting(&[0, 1, 3]))),
        ["possible rank 2 may never have joined the collective"]
    );
    assert_eq!(
        suspects(&why(&(waiting(&[0]) + idle))),
        ["possible rank 2 never joined the collective"]
    );
    let other_call = waiting(&[1, 2]) + &timeout(0, 21, "BROADCAST");
    assert_eq!(brief(&why(&other_call)), "1 watchdog-timeout - - > rank 0");
    for innocent in [
        waiting(&[0, 1, 2]) + &timeout(3, 20, "ALLREDUCE"),
        waiting(&[8, 9, 10, 11]),
        waiting(&[0, 1, 2, 3]),
        waiting(&[0]) + &timeout(1, 21, "BROADCAST"),
    ] {
        assert_eq!(
            brief(&why(&innocent)),
            "3 watchdog-timeout - - > -",
            "{innocent}"
        );
    }
}

#[test]
fn a_slow_job_is_explained_by_its_start_up_lines() {
    let channel = |host, route: &str| {
        info(
            host,
            &format!("Channel 00/0 : 7[7] -> 8[0] [send] via NET/{route}"),
        )
    };
    let sockets =
        |host| info(host, "Failed to open libibverbs.so[.1]") + &info(host, "Using network Socket");
    assert_reads(
        &(sockets("n1") + &sockets("n2")),
        "1 socket-fallback n1 - > -",
    );
    assert_first_cause(&(sockets("n1") + &channel("n1", "Socket/0")), "libibverbs");
    assert_reads(&sockets("n1"), "3 - - - > -");
    let disabled = info("n1", "NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'");
    assert_reads(&disabled, "1 gpudirect-off n1 mlx5_0 > -");
    assert_reads(
        &(disabled + &info("n1", "comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8") + WORK),
        "3 - - - > -",
    );
    assert_reads(&channel("n1", "IBext_v8/0"), "1 gpudirect-off n1 - > -");
    assert_reads(
        &(channel("n1", "IB/0") + &channel("n1", "IB/0/GDRDMA")),
        "3 - - - > -",
    );
    let host = |name, version: &str, adapters: &str| {
        info(name, &format!("NCCL version {version}+cuda12.4"))
            + &info(name, &format!("NET/IB : Using {adapters} [RO]"))
    };
    let usual = host("n1", "2.21.5", "[0]mlx5_0:1/IB [1]mlx5_1:1/IB")
        + &host("n2", "2.21.5", "[0]mlx5_0:1/IB [1]mlx5_1:1/IB");
    assert_eq!(why(&usual)["exit"], 3);
    assert_eq!(
        suspects(&why(&(usual + &host("n3", "2.20.3", "[0]mlx5_0:1/IB")))),
        [
            "possible n3 uses another NCCL version than n[1-2]",
            "possible n3 uses another set of adapters than n[1-2]"
        ]
    );
    let also_failed = why(&(sockets("n1") + &sockets("n2") + OOM));
    assert!(
        also_failed["exit"] == 0 && also_failed["notes"].to_string().contains("TCP sockets"),
        "{also_failed}"
    );
}

#[test]
fn a_warning_that_sound_runs_print_gets_no_class() {
    for line in [
        &warn(
            "n1",
            "[Service thread] Accept failed Resource temporarily unavailable",
        ),
        "UCX  WARN  CPU affinity is not set (bound to 96 cpus). Performance may be impacted.\n",
    ] {
        assert_eq!(why(line)["first_failure"]["class"], Value::Null, "{line}");
    }
}

#[test]
fn a_failed_accept_keeps_the_class_of_a_real_error() {
    let line = warn("n1", "[Service thread] Accept failed Too many open files");
    assert_eq!(why(&line)["first_failure"]["class"], "resource-exhausted");
}
