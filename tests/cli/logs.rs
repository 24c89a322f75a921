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

pub fn start(host: &str, last_byte: u8) -> String {
    info(
        host,
        &format!("Bootstrap : Using eth0:192.0.2.{last_byte}<0>"),
    )
}

pub fn timeout(rank: u32, sequence: u32, operation: &str) -> String {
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
pub fn assert_reads(log: &str, expected: &str) {
    let answer = why(log);
    assert_eq!(brief(&answer), expected, "{log}\n{answer}");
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
        warn("n1", "socketStartConnect: Connect to 192.0.2.2<41> failed : No route to host"),
        warn("n1", "Error : no algorithm/protocol available"),
        format!("[2026-01-05 10:00:00] {OOM}[2026-01-06T10:08:00Z] {retries}"),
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
fn the_hours_between_two_time_zones_begin_no_new_run() {
    let log = "2026-01-05 02:00:00 ERROR Couldn't allocate MR\n\
        [1767643200.5] [n1:7 :0] ib_md.c:1 UCX ERROR ibv_create_cq() failed\n";
    assert_reads(log, "3 memory-registration - - > -");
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
    assert_eq!(list(&all["classes"]).len(), 19);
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
