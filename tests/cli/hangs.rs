//! The rank that a job waits for, from flight-recorder dumps. `bench/hung_jobs.py` does the same on many real jobs.

use std::{
    fs::{self, File},
    io::Read,
    process::Command,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::{
    common::{BINARY, PROJECT, Run, list, text},
    logs::{ask, timeout},
    slurm_jobs,
    tree::Tree,
};

const MILLISECOND: i64 = 1_000_000;
const NONE: [&str; 0] = [];

pub fn suspects(answer: &Value) -> Vec<String> {
    let line = |suspect: &Value| {
        format!(
            "{} {}",
            text(&suspect["confidence"]),
            text(&suspect["summary"])
        )
    };
    list(&answer["suspects"]).iter().map(line).collect()
}

/// Copies real dumps into the folder `dumps`, unpacked.
fn real(name: &str) -> Tree {
    let tree = Tree::empty();
    for file in fs::read_dir(format!("{PROJECT}/tests/samples/dumps/{name}")).unwrap() {
        let (path, mut bytes) = (file.unwrap().path(), Vec::new());
        flate2::read::GzDecoder::new(File::open(&path).unwrap())
            .read_to_end(&mut bytes)
            .unwrap();
        tree.write(
            &format!("dumps/{}", path.file_stem().unwrap().display()),
            &bytes,
        );
    }
    tree
}

fn date_dumps(tree: &Tree, since_epoch: Duration) {
    for file in fs::read_dir(tree.path("dumps")).unwrap() {
        let file = File::open(file.unwrap().path()).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + since_epoch)
            .unwrap();
    }
}

/// Four NCCL ranks, in pairs of neighbours (`tp`), in pairs of equals (`dp`) and all together.
struct Job {
    entries: [Vec<Value>; 4],
    clocks: [i64; 4],
}

const STEP: [&str; 3] = ["tp", "dp", "default_pg"];

fn group(purpose: &str, rank: usize) -> (usize, Vec<usize>) {
    match purpose {
        "tp" => (1 + rank / 2, vec![rank / 2 * 2, rank / 2 * 2 + 1]),
        "dp" => (3 + rank % 2, vec![rank % 2, rank % 2 + 2]),
        _ => (0, vec![0, 1, 2, 3]),
    }
}

impl Job {
    /// `delay` is how many milliseconds a rank spends before a call.
    fn of_steps(purposes: &[&str], delay: impl Fn(usize, &str) -> i64) -> Self {
        let mut job = Self {
            entries: Default::default(),
            clocks: [1_700_000_000_000 * MILLISECOND; 4],
        };
        for purpose in purposes.repeat(20) {
            for rank in 0..4 {
                job.clocks[rank] += (5 + delay(rank, purpose)) * MILLISECOND;
                job.call(rank, purpose, "all_reduce", "completed");
            }
            let arrivals = job.clocks;
            for rank in 0..4 {
                job.clocks[rank] = group(purpose, rank)
                    .1
                    .iter()
                    .map(|it| arrivals[*it])
                    .max()
                    .unwrap();
            }
        }
        job
    }

    fn sound() -> Self {
        Self::of_steps(&STEP, |_, _| 0)
    }

    fn call(&mut self, rank: usize, purpose: &str, operation: &str, state: &str) {
        let (name, entries) = (group(purpose, rank).0, &mut self.entries[rank]);
        let is_p2p = operation.contains(' ') || operation == "coalesced";
        let earlier = entries
            .iter()
            .filter(|it| it["pg_id"] == name && it["is_p2p"] == false);
        entries.push(json!({
            "record_id": entries.len(), "pg_id": name, "process_group": [name.to_string(), purpose],
            "collective_seq_id": earlier.count() + usize::from(!is_p2p), "p2p_seq_id": 1, "is_p2p": is_p2p,
            "profiling_name": format!("nccl:{operation}"), "input_sizes": [[8]], "input_dtypes": ["Float"],
            "state": state, "retired": true, "time_created_ns": self.clocks[rank],
        }));
    }

    fn wait(mut self, ranks: &[usize], purpose: &str, operation: &str) -> Self {
        ranks
            .iter()
            .for_each(|rank| self.call(*rank, purpose, operation, "scheduled"));
        self
    }

    fn finish(mut self, ranks: &[usize], purpose: &str, operation: &str) -> Self {
        ranks
            .iter()
            .for_each(|rank| self.call(*rank, purpose, operation, "completed"));
        self
    }

    fn shifted(mut self, milliseconds: [i64; 4]) -> Self {
        for (entries, shift) in self.entries.iter_mut().zip(milliseconds) {
            for entry in entries {
                entry["time_created_ns"] =
                    json!(entry["time_created_ns"].as_i64().unwrap() + shift * MILLISECOND);
            }
        }
        self
    }

    fn write(&self, tree: &Tree, prefix: &str) {
        for (rank, entries) in self.entries.iter().enumerate() {
            let mut config = json!({});
            for purpose in STEP {
                let (name, members) = group(purpose, rank);
                config[name.to_string()] =
                    json!({"desc": purpose, "ranks": format!("{members:?}")});
            }
            let dump = json!({"version": "2.4", "pg_config": config, "entries": entries});
            tree.set(&format!("{prefix}{rank}"), dump);
        }
    }

    fn tree(&self) -> Tree {
        let tree = Tree::empty();
        self.write(&tree, "dumps/rank_");
        tree
    }

    fn suspects(&self) -> Vec<String> {
        suspects(&ask(&self.tree(), "dumps"))
    }
}

/// Rank 1 never comes to its pair, and so neither of them to the others.
fn asleep() -> Job {
    let job = Job::sound().wait(&[0], "tp", "all_reduce");
    job.finish(&[2, 3], "tp", "all_reduce")
        .wait(&[2, 3], "dp", "all_reduce")
}

const IDLE: &str = "is stuck on the CPU, and never called the next collective";

#[test]
fn real_dumps_name_the_rank_and_what_it_did() {
    let run = real("asleep").run("why dumps");
    assert!(
        run.code == 1 && run.out.starts_with(&format!("SUSPECT  rank 2 {IDLE}")),
        "{run:?}"
    );
    assert!(
        run.out
            .contains("rank 3 in all_reduce 8 of group 2 (tp), for rank 2"),
        "{run:?}"
    );
    assert!(run.out.contains("/opt/job/torch_jobs.py:"), "{run:?}");
    // Nothing in Gloo's dumps says that there was a last rank, but for the pair that lacks one.
    let killed = ask(&real("killed"), "dumps");
    assert_eq!(
        suspects(&killed),
        ["likely rank 3 left no dump, so it is dead or frozen"]
    );
    assert_eq!(killed["first_failure"]["class"], "hang");
    let slow = ask(
        &Tree::empty(),
        &format!("{PROJECT}/tests/samples/dumps/slow"),
    );
    assert_eq!(list(&slow["suspects"]).len(), 1, "{slow:#}");
    assert!(
        text(&slow["summary"]).starts_with("rank 1 is slow: it comes "),
        "{slow:#}"
    );
}

#[test]
fn fresh_dumps_of_gloo_in_which_ranks_wait_are_no_all_clear() {
    let tree = real("left");
    date_dumps(&tree, Duration::from_secs(1_799_061_046));
    let run = tree.run("why dumps");
    let verdict = "UNKNOWN  the job was waiting for rank 1 when the dumps were written";
    assert!(run.out.starts_with(verdict), "{run:?}");
    tree.set(
        "log",
        "[rank0]: RuntimeError: Connection closed by peer [127.0.0.1]:20883",
    );
    assert_eq!(
        suspects(&ask(&tree, "dumps log")),
        [format!("likely rank 1 {IDLE}")]
    );
}

#[test]
fn an_empty_or_cut_dump_is_evidence() {
    let whole = fs::read(real("asleep").path("dumps/comm_lib_trace_rank_2")).unwrap();
    for (length, fault) in [
        (0, "is empty"),
        (9, "is damaged"),
        (whole.len() / 2, "is cut short"),
    ] {
        let tree = real("asleep");
        let answer = ask(
            tree.write("dumps/comm_lib_trace_rank_2", &whole[..length]),
            "dumps",
        );
        assert_eq!(
            suspects(&answer),
            ["likely rank 2 left no dump, so it is dead or frozen"]
        );
        assert!(
            answer["suspects"][0]["evidence"]
                .to_string()
                .contains(fault),
            "{answer:#}"
        );
    }
    let tree = Tree::empty();
    tree.write("rank_2", &whole[..900])
        .run("why rank_2")
        .assert_fails_with("is cut short");
    tree.write("dump", &whole)
        .run("why dump")
        .assert_fails_with("must end in its rank");
}

#[test]
fn waits_are_followed_to_their_end() {
    assert_eq!(asleep().suspects(), [format!("likely rank 1 {IDLE}")]);
    let stopped =
        Job::sound()
            .wait(&[1], "tp", "all_reduce")
            .finish(&[0, 2, 3], "tp", "all_reduce");
    let stopped = stopped
        .finish(&[0, 2], "dp", "all_reduce")
        .wait(&[1, 3], "dp", "all_reduce");
    assert_eq!(stopped.suspects(), ["likely rank 1 stopped on the GPU"]);
    // In a pair only its habit tells which of the two is wrong.
    let other = Job::sound()
        .wait(&[0], "tp", "broadcast")
        .wait(&[1], "tp", "all_reduce");
    assert_eq!(
        other.suspects(),
        ["likely rank 0 waits in another collective than the rest"]
    );
    let skipped = Job::sound()
        .finish(&[0, 1, 2, 3], "tp", "all_reduce")
        .finish(&[0, 2], "dp", "all_reduce");
    let skipped =
        skipped
            .wait(&[1], "dp", "all_reduce")
            .wait(&[0, 2, 3], "default_pg", "all_reduce");
    assert_eq!(
        skipped.suspects(),
        ["likely rank 3 skipped a collective, or called them in another order than the rest"]
    );
    let alone = Job::sound().wait(&[0], "default_pg", "barrier");
    assert_eq!(
        alone.suspects(),
        ["possible rank 0 called a collective that the rest did not"]
    );
}

#[test]
fn sends_and_receives_count_within_their_group_and_end_with_their_batch() {
    let batch = Job::sound()
        .wait(&[1], "dp", "send 0->1")
        .wait(&[3], "dp", "recv 1<-0");
    let done = batch.finish(&[1, 3], "dp", "coalesced");
    assert_eq!(ask(&done.tree(), "dumps")["waits"], json!([]));
    assert_eq!(
        done.wait(&[0], "dp", "recv 0<-1").suspects(),
        [format!("likely rank 2 {IDLE}")]
    );
    let both = Job::sound()
        .wait(&[1], "dp", "send 0->1")
        .wait(&[3], "dp", "recv 1<-0");
    let answer = ask(&both.tree(), "dumps");
    assert_eq!(
        answer["summary"],
        "2 ranks wait in send 1 of group 4 (dp), and no rank is missing from it"
    );
}

#[test]
fn where_all_wait_in_one_collective_the_network_is_searched() {
    let tree = Tree::infiniband(1);
    for (host, seconds) in itertools::iproduct!([1, 2], [-60, 60]) {
        tree.set(
            "@mlx5_0/ports/1/counters/link_downed",
            u8::from(host == 2 && seconds > 0),
        );
        crate::cluster::join(&tree, "all", host, seconds);
    }
    Job::sound()
        .wait(&[0, 1, 2, 3], "default_pg", "all_reduce")
        .write(&tree, "dumps/rank_");
    let alone = ask(&tree, "dumps");
    assert_eq!((&alone["exit"], suspects(&alone).len()), (&json!(3), 0));
    let answer = ask(&tree, "dumps --from all --hosts gpu[01-02]");
    assert_eq!(
        crate::suspects::rules(&answer),
        ["possible link-flap"],
        "{answer:#}"
    );
}

#[test]
fn a_sound_job_has_no_suspect() {
    let tree = Job::sound().tree();
    assert!(
        tree.run("why dumps")
            .out
            .starts_with("NO FAILURE  the dumps of 4 ranks")
    );
    let lacking = ask(tree.remove("dumps/rank_2"), "dumps");
    assert_eq!(suspects(&lacking), NONE);
    assert_eq!(lacking["notes"][0], "there is no whole dump of rank 2");
    // Its last call was not yet marked as finished.
    assert_eq!(
        Job::sound()
            .wait(&[0], "tp", "all_reduce")
            .finish(&[1, 2, 3], "tp", "all_reduce")
            .suspects(),
        NONE
    );
    // Dumps of a job at work show waits too.
    let at_work = asleep().tree();
    date_dumps(&at_work, Duration::from_secs(1_700_000_001));
    assert_eq!(suspects(&ask(&at_work, "dumps")), NONE);
    let blank = Tree::empty();
    blank.set(
        "rank_0",
        json!({"version": "2.9", "pg_config": {}, "pg_status": {}}),
    );
    assert!(blank.run("why rank_0").out.contains("TORCH_FR_BUFFER_SIZE"));
}

#[test]
fn a_straggler_is_late_without_having_waited_whatever_the_clocks_say() {
    for (late, purpose, clocks) in
        itertools::iproduct!(0..4, STEP, [[0; 4], [0, 0, 700, 700], [-90, 30, 400, 0]])
    {
        let job = Job::of_steps(&STEP, |rank, before| {
            i64::from((rank, before) == (late, purpose)) * 80
        });
        let found = job.shifted(clocks).suspects();
        let is_it = |only: &String| {
            only.ends_with(&format!(
                "rank {late} is slow: it comes 80.0 ms after the others"
            ))
        };
        assert!(
            found.len() == 1 && is_it(&found[0]),
            "{late} {purpose} {clocks:?}: {found:?}"
        );
        assert_eq!(Job::sound().shifted(clocks).suspects(), NONE);
    }
    // With one call in a step, only ranks that share a clock tell lateness from skew.
    let tree = Job::of_steps(&["default_pg"], |rank, _| i64::from(rank == 2) * 80).tree();
    assert_eq!(suspects(&ask(&tree, "dumps")), NONE);
    let hosts = (0..4).map(|rank| format!("[rank{rank}]: rank {rank} of 4 on n1\n"));
    let answer = ask(tree.set("log", hosts.collect::<String>()), "dumps log");
    assert_eq!(
        suspects(&answer),
        ["likely rank 2 on n1 is slow: it comes 80.0 ms after the others"]
    );
}

#[test]
fn an_earlier_jobs_dump_does_not_hide_a_dead_rank() {
    let answer = ask(&asleep().shifted([0, -3_600_000, 0, 0]).tree(), "dumps");
    assert_eq!(
        suspects(&answer),
        ["likely rank 1 left no dump, so it is dead or frozen"]
    );
    assert!(text(&answer["notes"][0]).starts_with("left out as another job's: 1 dump"));
}

#[test]
fn an_error_of_the_network_outranks_the_waits_and_an_unknown_one_does_not() {
    let tree = asleep().tree();
    let unknown = ask(tree.set("log", "ERROR the frobnicator is sad"), "dumps log");
    assert_eq!(suspects(&unknown), [format!("likely rank 1 {IDLE}")]);
    assert_eq!(list(&unknown["errors"]).len(), 1);
    let answer = ask(
        tree.set("log", crate::logs::completion("n1", "n2", 12, "")),
        "dumps log",
    );
    assert_eq!(answer["first_failure"]["class"], "retry-exceeded");
    assert_eq!(
        (suspects(&answer).len(), list(&answer["waits"]).len()),
        (0, 3)
    );
}

#[test]
fn dumps_of_the_logs_time_are_found_in_their_default_place() {
    let tree = Tree::empty();
    asleep().write(&tree, "cache/torch/comm_lib_trace_rank_");
    tree.set("log", timeout(0, 21, "ALLREDUCE"));
    let why = || {
        let mut command = Command::new(BINARY);
        command
            .args(["why", "--json", "log"])
            .env("XDG_CACHE_HOME", tree.path("cache"));
        suspects(&Run::of(command.current_dir(tree.dir())).json())
    };
    assert_eq!(why(), [format!("likely rank 1 {IDLE}")]);
    let yesterday = SystemTime::now() - Duration::from_secs(86400);
    File::open(tree.path("log"))
        .unwrap()
        .set_modified(yesterday)
        .unwrap();
    assert_eq!(why(), NONE);
}

#[test]
fn slurm_ties_ranks_to_hosts_and_a_silent_host_is_one_suspect() {
    let tree = Job::sound()
        .wait(&[0, 1], "default_pg", "all_reduce")
        .tree();
    tree.remove("dumps/rank_2").remove("dumps/rank_3");
    let job = slurm_jobs::row("FAILED", [-5, 700], "n[1-2]", "|||0");
    let answer = slurm_jobs::why(&tree, &[job], "dumps --job 77 --root .").json();
    assert_eq!(
        suspects(&answer),
        ["possible ranks 2-3 on n2 are silent, so their host may be dead"]
    );
}

#[test]
fn ranks_that_go_on_queueing_for_long_still_wait_in_their_first_call() {
    let mut job = Job::sound();
    for _ in 0..30 {
        job = job.wait(&[0, 1, 2], "default_pg", "all_reduce");
        job.clocks = job.clocks.map(|clock| clock + 25_000 * MILLISECOND);
    }
    let tree = Tree::empty();
    job.write(&tree, "dumps/rank_");
    let last_call = Duration::from_nanos(job.clocks[0] as u64) - Duration::from_secs(24);
    date_dumps(&tree, last_call);
    let found = suspects(&ask(&tree, "dumps"));
    assert!(
        found.len() == 1 && found[0].starts_with("likely rank 3 is stuck"),
        "{found:?}"
    );
}
