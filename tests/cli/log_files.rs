//! The files that `why` is given, as they lie in a job's folder.

use std::{fs, os::unix::fs::symlink};

use serde_json::Value;

use crate::{
    logs::{OOM, ask, completion},
    tree::Tree,
};

fn class(answer: &Value) -> &Value {
    &answer["first_failure"]["class"]
}

#[test]
fn no_part_of_a_folder_is_left_out_in_silence() {
    let tree = Tree::empty();
    let retries = completion("n1", "n2", 12, "");
    tree.set("logs/rank.log", OOM)
        .set("elsewhere/rank.log", &retries);
    symlink("../elsewhere", tree.path("logs/n1")).unwrap();
    symlink("..", tree.path("elsewhere/up")).unwrap();
    let answer = ask(&tree, "logs");
    assert!(answer["exit"] == 3 && answer.to_string().contains("status=12"));

    tree.set("deep/rank.log", OOM)
        .set("deep/1/2/3/4/5/6/7/8/rank.log", &retries);
    let answer = ask(&tree, "deep");
    assert!(answer["exit"] == 3 && answer["notes"].to_string().contains("deeper than"));
}

#[test]
fn earlier_answers_and_checkpoints_beside_a_log_change_nothing() {
    let tree = Tree::empty();
    tree.set("logs/job.log", completion("n1", "n2", 12, ""));
    tree.run("report logs --from demo -o logs/ticket.html");
    assert!(tree.path("logs/ticket.html").exists());
    let [text, json] = ["why logs", "why logs --json"].map(|command| tree.run(command).out);
    tree.set("logs/answer.txt", text)
        .set("logs/answer.json", json)
        .write("logs/model.pt", b"PK\x03\x04model/data.pkl")
        .set("logs/job.log", OOM);
    let answer = ask(&tree, "logs");
    assert!(answer["exit"] == 0 && class(&answer) == "not-rdma");
    // An archive may hold the log with the cause.
    fs::rename(tree.path("logs/model.pt"), tree.path("logs/more.zip")).unwrap();
    assert_eq!(ask(&tree, "logs")["exit"], 3);
}

#[test]
fn a_log_may_begin_with_a_hole() {
    let log = "\0".repeat(3 << 20) + &completion("n1", "n2", 12, "");
    let answer = ask(Tree::empty().set("log", log), "log");
    assert_eq!(class(&answer), "retry-exceeded");
}

#[test]
fn no_output_quotes_a_password() {
    let tree = Tree::empty();
    tree.set(
        "log",
        "[rank0]: requests.exceptions.HTTPError: 401 for url: https://ci:invented0word@example.org/",
    );
    tree.run("report log --from demo -o page.html");
    let page = fs::read_to_string(tree.path("page.html")).unwrap();
    for output in [
        page,
        tree.run("why log").out,
        tree.run("why log --json").out,
    ] {
        assert!(output.contains("ci:***@") && !output.contains("invented0word"));
    }
}
