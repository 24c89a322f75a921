//! The digest of a log's errors, on stacks that the catalogue does not know and at the limits.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    common::{list, text},
    logs::{OOM, WORK, ask, brief, completion, why},
    tree::Tree,
};

/// `count hosts ranks standing` of each error.
fn rows(answer: &Value) -> Vec<String> {
    let row = |error: &Value| {
        format!(
            "{} {} {} {}",
            error["count"],
            error["hosts"],
            error["ranks"],
            text(&error["standing"])
        )
    };
    list(&answer["errors"]).iter().map(row).collect()
}

/// A word that differs for each number, and has no digit.
fn word(number: usize) -> String {
    number
        .to_string()
        .bytes()
        .map(|digit| char::from(digit - b'0' + b'g'))
        .collect()
}

#[test]
fn an_unknown_stack_gets_its_errors_grouped_with_who_printed_them() {
    let mut log = (0..6).map(|rank| format!("[rank{rank}]: hello\n")).join("");
    log += "[rank4]: 2026-01-05 10:00:01,5 ERROR zorp: flux gate 0x7f01 wedged on '/scratch/a/b'\n";
    for rank in [0, 1, 2] {
        log += &format!(
            "n{rank}: [rank{rank}]: E0105 10:00:09.1 77 gate.cc:9] lane 1{rank} went dark at 192.0.2.{rank}\n"
        );
    }
    log +=
        "[rank4]: 2026-01-05 10:00:02,5 ERROR zorp: flux gate 0xbeef1 wedged on '/scratch/c/d'\n";
    let answer = why(&log);
    assert_eq!(
        rows(&answer),
        ["2 [] [4] first", r#"3 ["n0","n1","n2"] [0,1,2] other"#]
    );
    assert_eq!(answer["silent_ranks"], json!([3, 5]));
    assert_eq!(brief(&answer), "3 - - - > -");
    assert!(answer["first_failure"]["line"] == 7 && answer["errors"][0]["time"].is_string());
}

#[test]
fn a_traceback_a_box_and_an_error_stack_are_one_record_each() {
    let frames = |rank| {
        [
            "Traceback (most recent call last):",
            "  File \"x.py\", line 1, in f",
            "    check(\"failed to connect\")",
            "KeyError: 'a'",
        ]
        .map(|line| format!("[rank{rank}]: {line}\n"))
    };
    let mixed: String = frames(0).into_iter().interleave(frames(1)).collect();
    assert_eq!(rows(&why(&mixed)), ["2 [] [0,1] first"]);

    let rule = "-".repeat(74);
    let boxed = format!(
        "{rule}\nOpen MPI failed to TCP connect to a peer.\n\n  Local host: n7\n  Error: failed\n{rule}\n"
    );
    assert_eq!(rows(&why(&boxed)), [r#"1 ["n7"] [] first"#]);

    let stack = "Fatal error in PMPI_Init: Other MPI error, error stack:\nMPIR_Init_thread(493)....:\n\
        rdma_iba_hca_init(1636)..: cannot create cq\n";
    let answer = why(stack);
    assert_eq!(
        (rows(&answer).len(), brief(&answer)),
        (1, "3 resource-exhausted - - > -".into())
    );
}

#[test]
fn a_line_is_whole_however_it_was_split_or_encoded() {
    let line = completion("n1", "n2", 12, "");
    let (first, rest) = line.split_at(line.find("status=12").unwrap() + "status=1".len());
    let time = "2026-03-02T03:05:00.123456789Z";
    let docker =
        |part: &str| json!({ "log": part, "stream": "stdout", "time": time }).to_string() + "\n";
    let bar = "\r 50%|#####     | 5/5000 [00:12<01:40,  3.2it/s]".repeat(9000);
    let mut logs = vec![
        format!("{time} stdout P {first}\n{time} stderr F other output\n{time} stdout F {rest}"),
        docker(first) + &docker(rest),
        json!({ "labels": { "app": "a" }, "anything": line.trim() })
            .to_string()
            .replace('<', "\\u003c"),
        format!("{bar}\r{line}"),
    ];
    // The ends of a piece of a long line, and of a block, fall inside the error.
    for limit in [1 << 13, (1 << 18) + (1 << 14)] {
        logs.extend([20, 60, 100].map(|before| format!("{} {line}", "x".repeat(limit - before))));
    }
    for log in logs {
        assert_eq!(
            brief(&why(&log)),
            "3 retry-exceeded n1 - > n2",
            "{log:.300}"
        );
    }
}

#[test]
fn the_lines_of_many_blocks_are_counted_and_numbered() {
    let step = |number| format!("[rank{}]: step {number} loss 1.5\n", number % 64);
    let mut log = (0..60_000).map(step).join("");
    log += &(0..64)
        .map(|rank| format!("[rank{rank}]: ValueError: bad batch {rank}\n"))
        .join("")
        .repeat(500);
    let answer = why(&log);
    let error = &answer["errors"][0];
    assert_eq!(
        json!([error["line"], error["count"], list(&error["ranks"]).len()]),
        json!([60_001, 32_000, 64])
    );
}

#[test]
fn more_distinct_errors_than_are_kept_never_cost_the_first_cause() {
    let noise = |number| format!("ERROR could not parse {}\n", word(number));
    let survived = (0..5000).map(|number| noise(number) + WORK).join("");
    let at_the_end = (0..5000).map(noise).join("");
    for (log, first) in [
        (survived + "ERROR zorp: wedged\n", "zorp: wedged"),
        (
            at_the_end.clone() + &completion("n1", "n2", 12, ""),
            "status=12",
        ),
        (format!("{OOM}{at_the_end}"), "out of memory"),
    ] {
        let answer = why(&log);
        assert!(
            text(&answer["first_failure"]["text"]).contains(first),
            "{first}"
        );
        // What was left out may have been the network's.
        assert!(
            answer["exit"] == 3 && answer["notes"].to_string().contains("more distinct errors"),
            "{first}"
        );
    }
}

#[test]
fn the_ranks_of_a_folder_are_known_by_their_files() {
    let tree = Tree::empty();
    for rank in 0..8 {
        let end = if rank == 5 {
            ""
        } else {
            "RuntimeError: Timed out waiting 900ms for recv operation\n"
        };
        tree.set(&format!("logs/rank{rank}.log"), format!("{WORK}{end}"));
    }
    let answer = ask(&tree, "logs");
    assert_eq!(rows(&answer), ["7 [] [0,1,2,3,4,6,7] first"]);
    assert_eq!(answer["suspects"][0]["subjects"][0]["rank"], 5);
}
