//! `why` on what real programs printed at a planted fault. `tests/samples/logs/README.md` tells how they were made.

use std::fs;

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::Value;

use crate::common::{PROJECT, list, run, text};

/// Their only sign is a time that grows from step to step, or a rank that woke too late.
const SLOW_RANKS: [&str; 2] = ["torch-slow.log", "torch-slower-until-timeout.log"];

/// `-` stands for what the log does not show.
#[derive(Deserialize)]
struct Label {
    file: String,
    culprit: String,
    first_error: String,
    cause_words: String,
}

fn labelled() -> Vec<(Label, Value, i32)> {
    let folder = format!("{PROJECT}/tests/samples/logs");
    let table = fs::read(format!("{folder}/expected.tsv")).unwrap();
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .delimiter(b'\t')
        .quoting(false)
        .from_reader(&table[..]);
    let answered = |label: Label| {
        let run = run(&format!("why --json {folder}/{}", label.file));
        (label, run.json(), run.code)
    };
    reader
        .into_deserialize()
        .map(Result::unwrap)
        .map(answered)
        .collect()
}

/// The subjects of the suspects, or without any the ends of the first failure.
fn named(answer: &Value) -> Vec<String> {
    let mut ends: Vec<&Value> = list(&answer["suspects"])
        .iter()
        .flat_map(|suspect| list(&suspect["subjects"]))
        .collect();
    if ends.is_empty() {
        ends.push(&answer["first_failure"]);
    }
    let mut names = Vec::new();
    for end in ends {
        names.extend(
            ["host", "peer"]
                .iter()
                .filter_map(|key| Some(end[key].as_str()?.to_owned())),
        );
        names.extend(end["rank"].as_u64().map(|rank| format!("rank {rank}")));
    }
    names
}

#[test]
fn each_has_its_first_error_its_cause_and_no_other_rank_for_a_culprit() {
    let all = labelled();
    assert!(all.len() >= 60);
    for (label, answer, code) in all {
        let file = &label.file;
        if label.first_error == "-" {
            let is_sound = answer["errors"]
                .as_array()
                .unwrap()
                .iter()
                .skip(1)
                .all(|error| error["standing"] == "survived");
            assert!(
                code == 3 && is_sound && list(&answer["suspects"]).is_empty(),
                "{file}: {answer}"
            );
            continue;
        }
        let first_error = label
            .first_error
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        for quote in [
            &answer["first_failure"]["text"],
            &answer["errors"][0]["text"],
        ] {
            assert!(text(quote).contains(&first_error), "{file}: {quote}");
        }
        assert!(code != 0 || file.starts_with("torch-"), "{file} is cleared");
        for suspect in list(&answer["suspects"]) {
            let ranks = list(&suspect["subjects"])
                .iter()
                .filter_map(|subject| subject["rank"].as_u64());
            assert!(
                ranks
                    .into_iter()
                    .all(|rank| label.culprit == format!("rank {rank}")),
                "{file}: {suspect}"
            );
        }
        if SLOW_RANKS.contains(&file.as_str()) {
            continue;
        }
        assert!(
            label.culprit == "-" || named(&answer).contains(&label.culprit),
            "{file}: {answer}"
        );
        let words = RegexBuilder::new(&label.cause_words)
            .case_insensitive(true)
            .build()
            .unwrap();
        let mut causes = list(&answer["causes"]).iter().take(3);
        let states_it = |cause: &Value| {
            words.is_match(&format!(
                "{} {}",
                text(&cause["summary"]),
                text(&cause["check"])
            ))
        };
        assert!(
            label.cause_words == "-" || causes.any(states_it),
            "{file}: {}",
            answer["causes"]
        );
    }
}
