//! `why` with nothing but a log. The formats are the libraries' own, and the names are invented.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    common::{BINARY, find, list, pack, run, text},
    tree::Tree,
};

pub const OOM: &str =
    "[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n";
pub const WORK: &str = "step 100 loss 1.5\nstep 101 loss 1.4\nstep 102 loss 1.3\n";

pub fn warn(host: &str, message: &str) -> String {
    format!("{host}:41:77 [0] transport/net_ib.cc:2466 NCCL WARN {message}\n")
}

pub fn info(host: &str, message: &str) -> String {
    format!("{host}:41:61 [0] NCCL INFO {message}\n")
}

/// NCCL's line for a failed transfer. `more` follows it.
pub fn completion(host: &str, peer: &str, status: u32, more: &str) -> String {
    let head = format!("NET/IB: Got completion from peer {peer}<4100> with status={status}");
    warn(
        host,
        &format!("{head} opcode=0 len=0 vendor err 129 (Recv){more}"),
    )
}

fn start(host: &str, last_byte: u8) -> String {
    info(
        host,
        &format!("Bootstrap : Using eth0:192.0.2.{last_byte}<0>"),
    )
}

fn timeout(rank: u32, sequence: u32, operation: &str) -> String {
    format!(
        "[rank{rank}]:[E105 10:20:31.482910337 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught \
         collective operation timeout: WorkNCCL(SeqNum={sequence}, OpType={operation}, NumelIn=8, \
         NumelOut=8, Timeout(ms)=600000) ran for 600022 milliseconds before timing out.\n"
    )
}

/// The JSON answer, with the exit code under `exit`.
pub fn ask(tree: &Tree, arguments: &str) -> Value {
    let run = tree.run(&format!("why --json {arguments}"));
    let mut answer = run.json();
    answer["exit"] = run.code.into();
    answer
}

pub fn why(log: &str) -> Value {
    ask(Tree::empty().write("log", log.as_bytes()), "log")
}

/// `exit class host adapter > peer`, with `-` for what is not known.
pub fn brief(answer: &Value) -> String {
    let first = &answer["first_failure"];
    let [class, host, adapter, peer] =
        ["class", "host", "adapter", "peer"].map(|key| first[key].as_str().unwrap_or("-"));
    format!("{} {class} {host} {adapter} > {peer}", answer["exit"])
}

#[track_caller]
fn assert_reads(log: &str, expected: &str) {
    let answer = why(log);
    assert_eq!(brief(&answer), expected, "{log}\n{answer}");
}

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
fn each_library_gives_its_class_and_both_ends() {
    let ucx = "[n1:77 :0:77] ib_mlx5_log.c:179 ";
    let cases = [
        (completion("n1", "n2", 12, " hca mlx5_3"), "3 retry-exceeded n1 mlx5_3 > n2"),
        (completion("n1", "fe80::1%ib0", 4, ""), "3 local-protection n1 - > fe80::1"),
        (
            format!(
                "{ucx}Receive-no-ready retry count exceeded on mlx5_0:1/IB (synd 0x16 vend 0x87 hw_synd 0/0)\n\
                 [n5:9 :0:9] ib_mlx5_log.c:179 RC QP 0x3 wqe[1]: SEND [rqpn 0x1 dlid=9 sl=0]\n\
                 {ucx}RC QP 0x201 wqe[9]: SEND --e [inl len 26] [rqpn 0xa01 dlid=41 sl=0]\n"
            ),
            "1 receiver-not-ready n1 mlx5_0 > lid 41",
        ),
        (
            "[[1,1],2][btl_openib_component.c:3556:handle_wc] from n6 to: n5\n\
             error polling LP CQ with status REMOTE ACCESS ERROR status number 10 for\n\
             wr_id 2200008 opcode 128  vendor error 136 qp_idx 3\n".into(),
            "3 remote-access n6 - > n5",
        ),
        // The status is cut off, and must not be guessed.
        ("[[1,1],2][btl_openib_component.c:3556:handle_wc] from n6 to: n5\n".into(), "3 - n6 - > n5"),
        (
            "mlx5: n1: got completion with error:\n00000000 00000000 00000000 00000000\n\
             00000000 00000000 00000000 00000000\n00000002 00000004 00000000 00000000\n\
             00000000 00008813 10000101 0000c1d3\n".into(),
            "3 remote-access n1 - > -",
        ),
        (
            " Dual-port       : OFF\t\tDevice         : mlx5_0\n\
             \x20remote address: LID 0000 QPN 0x0102 PSN 0x4d5e6f RKey 0x180002\n\
             \x20GID: 00:00:00:00:00:00:00:00:00:00:255:255:198:51:100:202\n\
             \x20Failed status 12: wr_id 0 syndrom 0x81\n".into(),
            "3 retry-exceeded - mlx5_0 > 198.51.100.202",
        ),
        (warn("n1", "NET/IB : mlx5_1:1 Got async event : local catastrophic error"), "1 adapter-fatal n1 mlx5_1 > -"),
        (warn("n1", "NET/IB : mlx5_1:1 Got async event : port error"), "1 port-event n1 mlx5_1 > -"),
        (
            "Jan 05 13:06:13 n2 kernel: bnxt_en 0000:12:00.0: QPLIB: x: FW STALL Detected. cmdq[0xe]=0x3\n\
             Jan 05 13:06:13 n2 kernel: bnxt_en 0000:12:00.0 bnxt_re0: Failed to modify HW QP\n".into(),
            "1 adapter-fatal n2 bnxt_re0 > -",
        ),
        ("n1:rank25.app: Unable to alloc send buffer MR on mlx5_0: Cannot allocate memory\n".into(), "3 memory-registration n1 mlx5_0 > -"),
("terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n".into(), "0 not-rdma - - > -"),
("srun: error: Node failure on n7\n".into(), "1 peer-exited - - > n7"),
        (completion("n1", "n2", 5, ""), "3 peer-exited n1 - > n2"),
        ("[12:00:01] acme: ibv_create_qp() failed: Cannot allocate memory\n".into(), "3 resource-exhausted - - > -"),
        (start("n1", 1) + &info("n1", "NET/IB : Using [0]mlx5_4:1/IB ; OOB eth0:192.0.2.1<0>") + &start("n2", 2) + &completion("n1", "192.0.2.2", 12, ""), "3 retry-exceeded n1 mlx5_4 > n2"),
    ];
    for (log, expected) in cases {
        assert_reads(&log, expected);
    }
}

fn wrapped_between_words(log: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(log, options)
}

fn cut_by_a_terminal(log: &str, width: usize) -> String {
    let pieces = log.lines().flat_map(|line| line.as_bytes().chunks(width));
    pieces
        .map(|piece| str::from_utf8(piece).unwrap())
        .join("\n")
}

#[test]
fn prefixes_colours_and_wrapping_change_nothing() {
    let gids = " localGid ::ffff:192.0.2.1 remoteGids::ffff:198.51.100.2 hca mlx5_3";
    let log =
        start("n2", 2) + &completion("n9", "n1", 5, "") + &completion("n1", "192.0.2.2", 12, gids);
    let each_line = |change: &dyn Fn(&str) -> String| log.lines().map(change).join("\n");
    let mut variants = vec![
        each_line(&|line| {
            format!("\x1b[36m(RayWorkerWrapper pid=41)\x1b[0m \x1b[31m{line}\x1b[0m\r")
        }),
        each_line(&|line| {
            json!({ "log": format!("{line}\n"), "time": "2026-01-05T10:20:10.4Z" })
                .to_string()
                .replace('<', "\\u003c")
        }),
        each_line(&|line| line.replace(' ', "\u{a0}\t ")),
        log.replace("\nn1:", "\n 50%|#####     | 5/10 [00:01<00:01]\rn1:"),
        log.replace(")\nn1:", ") n1:"),
    ];
    let prefixes = [
        "[rank3]:",
        "[default0]:",
        " 12: ",
        "[1,12]<stdout>:",
        "[pod/p-0/main] ",
        "2026-01-05T10:20:10.4Z stdout F ",
        "> ",
        "n8: ",
    ];
    variants.extend(prefixes.map(|prefix| each_line(&|line| format!("{prefix}{line}"))));
    for width in [60, 72, 80, 97, 120] {
        variants.push(wrapped_between_words(&log, width));
        variants.push(cut_by_a_terminal(&log, width));
    }
    for variant in variants {
        let answer = why(&variant);
        assert_eq!(
            brief(&answer),
            "3 retry-exceeded n1 mlx5_3 > n2",
            "{variant}"
        );
        assert!(
            answer["causes"][0]
                .to_string()
                .contains("192.0.2.x and 198.51.100.x"),
            "{variant}"
        );
    }
}

#[test]
fn a_launcher_names_the_host_where_the_library_does_not() {
    let error = "Couldn't allocate MR\n";
    assert_reads(&format!("n8: {error}"), "3 memory-registration n8 - > -");
    assert_reads(
        &format!("[pod/p-0/main] {error}"),
        "3 memory-registration p-0 - > -",
    );
    assert_reads(
        &format!(" 4: {} 4: {error}", start("n1", 1)),
        "3 memory-registration n1 - > -",
    );
    let ranks = info(
        "n2",
        "comm 0x1 rank 3 nranks 16 cudaDev 3 busId 1 - Init COMPLETE",
    ) + &info(
        "n1",
        "comm 0x2 rank 3 nranks 4 cudaDev 3 busId 1 - Init COMPLETE",
    );
    assert_reads(&(ranks + OOM), "0 not-rdma n2 - > -");
    assert_reads(
        &(start("n1", 1) + "ValueError: bad shape\n"),
        "0 not-rdma - - > -",
    );
}

#[test]
fn consequences_give_way_to_their_cause() {
    let closed = warn(
        "n1",
        "socketProgress: Connection closed by remote peer n2<41>",
    );
    let retries = completion("n1", "n2", 12, "");
    let flap = ["port error", "port active"]
        .map(|event| {
            warn(
                "n2",
                &format!("NET/IB : mlx5_0:1 Got async event : {event}"),
            )
        })
        .concat();
    let cases = [
        (closed.clone() + OOM, "0 not-rdma - - > -"),
        (OOM.to_owned() + &retries, "0 not-rdma - - > -"),
        (retries.clone() + OOM, "3 retry-exceeded n1 - > n2"),
        (
            timeout(1, 9, "ALLREDUCE") + &retries,
            "3 retry-exceeded n1 - > n2",
        ),
        (flap.clone() + &retries, "1 port-event n2 mlx5_0 > -"),
        (flap.clone() + WORK + &retries, "3 retry-exceeded n1 - > n2"),
        (flap + OOM, "0 not-rdma - - > -"),
        (
            warn("n1", "NET/IB : mlx5_0:1 Got async event : port error") + WORK + &retries,
            "1 port-event n1 mlx5_0 > -",
        ),
        // Buffered output is written at exit, so it can follow the error.
        (retries.clone() + WORK, "3 retry-exceeded n1 - > n2"),
        (
            "WARNING: There was an error initializing an OpenFabrics device.\n".to_owned()
                + &retries,
            "3 retry-exceeded n1 - > n2",
        ),
    ];
    for (log, expected) in cases {
        assert_reads(&log, expected);
    }
}

#[test]
fn an_error_of_the_application_clears_the_network_only_if_nothing_else_can_be_the_cause() {
    let retries = completion("n1", "n2", 12, "");
    let exception = "ImportError: no module named apex\n";
    assert_reads(
        &format!("[rank0]: ValueError: bad shape\n{retries}"),
        "0 not-rdma - - > -",
    );
    assert_reads(
        &format!("{exception}srun: error: n2: task 3: Exited\n{retries}"),
        "0 not-rdma n2 - > -",
    );
    let doubtful = [
        format!("{exception}{retries}"),
        format!("{exception}{WORK}{retries}"),
        format!("{exception}{WORK}"),
        format!("{exception}{}", warn("n1", "Call to ibv_reg_mr failed")),
        format!("{OOM}{}", warn("n1", "NET/IB : mlx5_1:1 Got async event : local catastrophic error")),
        format!("acme: cannot attach to mlx5_0\n{exception}"),
        format!("[1700000000.1] [n1:7 :0] x.c:1 UCX ERROR a new message\n{OOM}"),
        format!("{}RuntimeError: CUDA error: unspecified launch failure\n", timeout(1, 9, "ALLREDUCE")),
        "RuntimeError: NCCL Error 2: unhandled system error\n".into(),
        "RuntimeError: KV transfer failed\n".into(),
"OSError: [Errno 113] No route to host\n".into(),
format!("WARNING: could not load it: {exception}"),
format!("Exception ignored in: <function x>\nTraceback:\n{exception}"),
format!("{exception}{}srun: error: n1: task 1: Aborted\n", timeout(1, 9, "ALLREDUCE")),
format!("{exception}RuntimeError: NCCL Error 2: unhandled system error\n"),
format!("{OOM}{}{retries}", " 50%|#  | 5/10 [00:01<00:01]\r".repeat(3)),
format!("[2026-01-05 10:00:00] {OOM}[2026-01-05 10:08:00] {retries}"),
format!("{OOM}srun: error: n1: task 3: Exited\n{WORK}{}", timeout(1, 9, "ALLREDUCE")),
"[  100.000001] NVRM: Xid (PCI:0000:1a:00): 13\n[90000.000001] LNetError: Timed out RDMA with 192.0.2.9@o2ib\n".into(),
"Nov 20 10:00:00 n1 kernel: NVRM: Xid (PCI:0000:1a:00): 13\nDec  1 10:00:00 n1 kernel: Timed out RDMA with 192.0.2.9@o2ib\n".into(),
info("n1", "Bootstrap : Using ib0:192.0.2.1<0>") + &warn("n1", "socketStartConnect: Connect to 192.0.2.2<41> failed : No route to host"),
        "Segmentation fault (core dumped)\n".into(),
        "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:20:31 DUE TO TIME LIMIT ***\n".into(),
    ];
    for log in doubtful {
        assert_eq!(why(&log)["exit"], 3, "{log}");
    }
}

#[test]
fn a_requeued_job_is_judged_by_its_last_run() {
    let old = start("n1", 1) + &completion("n1", "n2", 12, "");
    let requeue = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:20:31 DUE TO JOB REQUEUE ***\n";
    let registration = warn("n3", "Call to ibv_reg_mr failed");
    for log in [
        format!("{old}{requeue}{}{registration}", start("n3", 3)),
        format!("{old}{requeue}{registration}"),
        format!(
            "{old}{}{registration}",
            start("n1", 1).replace(":41:", ":52:")
        ),
        format!(
            "[2026-01-05 10:00:00] {}[2026-01-06 10:00:00] {registration}",
            completion("n1", "n2", 12, "")
        ),
    ] {
        let answer = why(&log);
        assert_eq!(brief(&answer), "3 memory-registration n3 - > -", "{log}");
        assert!(
            answer["notes"]
                .to_string()
                .contains("an earlier run failed"),
            "{answer}"
        );
    }
    let all_ranks = (0..4).map(|rank| timeout(rank, 9, "ALLREDUCE")).join("");
    assert_reads(
        &format!("{OOM}{requeue}{all_ranks}"),
        "3 watchdog-timeout - - > -",
    );
    // A last run without a failure does not clear the network on an old error's word.
    assert_reads(
        &format!("{OOM}{requeue}{}", start("n3", 3)),
        "3 not-rdma - - > -",
    );
    // These are the logs of two ranks, joined with cat.
    assert_reads(
        &format!("{old}{}{}", start("n2", 2), completion("n2", "n1", 5, "")),
        "3 retry-exceeded n1 - > n2",
    );
}

#[test]
fn files_and_folders_are_one_job() {
    let tree = Tree::empty();
    tree.set(
        "logs/attempt_0/0/stderr.log",
        warn("n1", "Call to ibv_reg_mr failed"),
    )
    .set(
        "logs/attempt_1/0/stderr.log",
        completion("n1", "192.0.2.2", 12, ""),
    )
    .write("logs/attempt_1/0/stdout.log", b"")
    .write("logs/core", &std::fs::read(BINARY).unwrap()[..9999]);
    std::fs::create_dir_all(tree.path("logs/attempt_1/10")).unwrap();
    pack(
        &tree.path("logs/attempt_1/10/stderr.log.gz"),
        &(start("n2", 2) + &warn("n2", "Cuda failure 'out of memory'")),
    );
    let answer = ask(&tree, "logs");
    assert_eq!(brief(&answer), "0 not-rdma n2 - > -");
    assert_eq!(
        json!([
            answer["first_failure"]["file"],
            answer["first_failure"]["line"]
        ]),
        json!(["logs/attempt_1/10/stderr.log.gz", 2])
    );
    assert!(
        answer["notes"]
            .to_string()
            .contains("logs/core: is a binary"),
        "{answer}"
    );

    let at = |second: u32, line: String| format!("[2026-01-05 10:00:{second:02}] {line}");
    tree.set("a", at(9, warn("n1", "Call to ibv_reg_mr failed")))
        .set("b", at(5, completion("n2", "n3", 12, "")));
    assert_eq!(brief(&ask(&tree, "a b")), "3 retry-exceeded n2 - > n3");
    // Without times, nothing says that the GPU's error came first.
    tree.set("a", OOM).set("b", completion("n2", "n3", 12, ""));
    assert_eq!(ask(&tree, "a b")["exit"], 3);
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
fn a_hosts_file_names_the_addresses() {
    let tree = Tree::empty();
    tree.set("log", completion("n1", "192.0.2.2", 12, "")).set(
        "hosts",
        "# site\r\n127.0.0.1 localhost\r\n192.0.2.2\tn2 n2-ib # rack 3\r\n",
    );
    assert_eq!(
        brief(&ask(&tree, "log --hosts-file hosts")),
        "3 retry-exceeded n1 - > n2"
    );
    tree.set("hosts", "n2 192.0.2.2")
        .run("why log --hosts-file hosts")
        .assert_fails_with("hosts: line 1 (n2 192.0.2.2)");
}

#[test]
fn what_is_no_log_is_named_as_what_it_is() {
    let tree = Tree::infiniband(1);
    tree.capture("capture", 0)
        .write("empty", b"")
        .set("blank", " \n")
        .set("notes", "Dear team,\nthe job died.");
    std::fs::create_dir(tree.path("folder")).unwrap();
    for (file, message) in [
        ("empty", "is empty"),
        ("blank", "is empty"),
        ("capture", "is a capture"),
        (BINARY, "is a binary"),
        ("folder", "holds no file"),
        ("notes missing", "missing: No such file"),
    ] {
        tree.run(&format!("why {file}")).assert_fails_with(message);
    }
    let answer = ask(&tree, "notes");
    assert_eq!(
        json!([answer["exit"], answer["verdict"], answer["first_failure"]]),
        json!([3, "unknown", null])
    );

    pack(&tree.path("cut"), &(OOM.to_owned() + &(0..9999).join("\n")));
    let whole = std::fs::read(tree.path("cut")).unwrap();
    assert_eq!(
        brief(&ask(tree.write("cut", &whole[..whole.len() / 2]), "cut")),
        "3 not-rdma - - > -"
    );
}

#[test]
fn a_flood_of_flushes_does_not_hide_its_cause() {
    let flood = completion("n1", "n2", 5, "").repeat(110_000);
    assert_reads(
        &(flood + &completion("n3", "n2", 12, "")),
        "3 retry-exceeded n3 - > n2",
    );
}

#[test]
fn a_quoted_line_cannot_act_on_the_terminal() {
    let log = "\x1b]0;title\x07\u{202e}acme: ibv_reg_mr failed \u{9b}2J\n";
    let run = Tree::empty().write("log", log.as_bytes()).run("why log");
    assert!(
        run.out.contains("ibv_reg_mr failed")
            && !run.out.contains(['\x1b', '\x07', '\u{202e}', '\u{9b}']),
        "{run:?}"
    );
}

#[test]
fn explain_knows_each_class_and_status() {
    let all = run("explain --json").json();
    assert_eq!(list(&all["classes"]).len(), 18);
    for class in list(&all["classes"]) {
        let run = run(&format!("explain {}", text(&class["name"])));
        assert!(
            run.code == 0 && run.out.contains("Check: ") && !run.out.contains('{'),
            "{run:?}"
        );
    }
    for name in [
        "12",
        "0xc",
        "IBV_WC_RETRY_EXC_ERR",
        "retry_exc_err",
        "transport retry counter exceeded",
    ] {
        let answer = run(&format!("explain --json {name}")).json();
        assert_eq!(
            find(&answer["statuses"], "number", 12)["class"],
            "retry-exceeded"
        );
    }
    assert_eq!(run("explain 99").code, 3);
}
