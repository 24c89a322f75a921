//! The catalogue against the reader. `tests/cli/logs.rs` has whole logs against the binary.

use std::collections::BTreeSet;

use itertools::Itertools;
use proptest::{
    strategy::{Strategy, ValueTree},
    string::bytes_regex,
    test_runner::TestRunner,
};
use rdmascope_catalog::{FailureClass, Role, messages, operations, verbs};
use strum::IntoEnumIterator;

use super::{
    Failure, JobLog, LastLine, Meaning, cleaning::CleanText, prefix::Prefix, reading::RecordKind,
    shape::shape,
};

fn failures(text: &str) -> Vec<Failure> {
    JobLog::of_bytes(&[("log", text.as_bytes())])
        .latest
        .failures
}

#[test]
fn every_message_matches_its_examples_and_they_fill_all_its_fields() {
    for message in messages::all() {
        let regex = message.regex();
        let mut unfilled: BTreeSet<&str> = regex.capture_names().flatten().collect();
        assert!(
            !message.examples.is_empty() && message.meaning.ends_with('.'),
            "{regex}"
        );
        for example in &message.examples {
            let text = CleanText::of(example.as_bytes()).text;
            let found = regex
                .captures(text.as_bytes())
                .unwrap_or_else(|| panic!("no match: {example}"));
            unfilled.retain(|name| found.name(name).is_none());
        }
        assert_eq!(
            unfilled,
            BTreeSet::new(),
            "no example has these: {}",
            message.examples[0]
        );
    }
}

/// A text without an anchor is never tried, so a branch of a pattern that lacks one would be dead.
#[test]
fn whatever_a_pattern_matches_holds_one_of_its_anchors() {
    let mut runner = TestRunner::deterministic();
    let mut unanchored = Vec::new();
    for message in messages::all() {
        // A row of hex has no word, and is looked for below its failure alone.
        if message.role == Role::Detail && message.library == "rdma-core" {
            continue;
        }
        // The generator knows no assertions, and they match no text of their own.
        let mut pattern = message
            .regex()
            .as_str()
            .replace("[^", "[\0")
            .replace(r"\^", "");
        for assertion in [r"\b", r"\A", r"\z", "^", "$"] {
            pattern = pattern.replace(assertion, "");
        }
        let texts = bytes_regex(&format!("(?-u){}", pattern.replace("[\0", "[^"))).unwrap();
        let mut samples = (0..100).map(|_| texts.new_tree(&mut runner).unwrap().current());
        let is_anchored = |text: &Vec<u8>| {
            let found = [
                messages::candidates(text),
                messages::candidate_details(text),
            ]
            .concat();
            found.iter().any(|own| std::ptr::eq(*own, message))
        };
        if let Some(text) = samples.find(|text| !is_anchored(text)) {
            unanchored.push(format!("{:.150}", text.escape_ascii().to_string()));
        }
    }
    assert!(unanchored.is_empty(), "{unanchored:#?}");
}

#[test]
fn every_example_is_read_as_its_own_message_and_gets_a_class() {
    // These begin a report whose status stands on a later line.
    let is_half =
        |example: &str| example.ends_with("with error:") || example.ends_with("to: node09");
    for message in messages::all() {
        for example in &message.examples {
            let found = failures(example);
            match message.role {
                Role::Harmless | Role::Recovery | Role::Progress => {
                    assert!(found.is_empty(), "{example}: {found:?}")
                }
                Role::Fact | Role::Detail | Role::Preface | Role::Subject => {}
                role => {
                    let first = found
                        .first()
                        .unwrap_or_else(|| panic!("not read: {example}"));
                    assert!(
                        first
                            .meaning
                            .message
                            .is_some_and(|own| std::ptr::eq(own, message)),
                        "{example} is read as: {}",
                        first.meaning.text
                    );
                    assert!(
                        first.class().is_some()
                            || matches!(role, Role::Unexplained | Role::Echo)
                            || is_half(example),
                        "{example}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_unknown_program_gets_the_class_of_each_status_and_event() {
    for status in verbs::statuses() {
        let mut lines = vec![
            format!("acme: wc.status={}", status.number),
            format!("acme: got IBV_WC_{}", status.name),
        ];
        lines.extend(
            status
                .words
                .iter()
                .map(|words| format!("acme: write failed: {words}")),
        );
        for line in lines {
            let read = failures(&line)
                .first()
                .and_then(|failure| failure.meaning.status)
                .map(|read| read.number);
            assert_eq!(read, Some(status.number), "{line}");
        }
    }
    for event in verbs::events().iter().filter(|event| event.class.is_some()) {
        let mut lines = vec![format!("acme: IBV_EVENT_{}", event.name)];
        lines.extend(event.words.iter().map(|words| format!("acme: {words}")));
        lines.extend(
            event
                .plain_words
                .iter()
                .map(|words| format!("acme: async event: {words}")),
        );
        for line in lines {
            assert_eq!(
                failures(&line).first().and_then(Failure::class),
                event.class,
                "{line}"
            );
        }
    }
}

#[test]
fn errors_that_only_sound_like_rdma_get_no_class() {
    for line in [
        "fatal error: foo.h: No such file or directory",
        "export error: bad response from the registry",
        "ibv_dereg_mr() failed: Device or resource busy",
    ] {
        assert_eq!(
            failures(line).iter().find_map(Failure::class),
            None,
            "{line}"
        );
    }
}

#[test]
fn lines_of_sound_jobs_are_no_errors() {
    for line in [
        "UserWarning: could not load the plugin",
        "chat completion finished with status 12",
        "wc.status = 0",
        "#3 0x7f10 in ibv_reg_mr () from /lib/libibverbs.so.1",
        "node01:1:2 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1, retrying 1/34 after 100 msec of sleep",
        "pcieport 0000:00:01.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer",
        "DMAR: [DMA Read] Request device [00:1f.2] fault addr 7f10000 [fault reason 06]",
        "train error: 0.31, val_error: 0.35",
        "timeout=600, error_file=None, fail_fast: False",
        "12 passed, 0 failed in 3.2s",
        "finished with no errors",
        "export TORCH_NCCL_ASYNC_ERROR_HANDLING=1",
        "python train.py --on-error abort-job --timeout 30",
        "INFO 01-05 10:20:31 [loader.py:41] failed to find a cache, building one",
        "The model says: I cannot help with that.",
        "Traceback (most recent call last):\n  File \"x.py\", line 1, in f\n    fail(\"unable to connect\")",
        "[1700000000.1] [n1:7 :0] select.c:634 UCX DEBUG no active messages transport to n2:41",
    ] {
        assert!(failures(line).is_empty(), "{line}: {:?}", failures(line));
    }
}

#[test]
fn no_cut_leaves_a_part_of_a_secret_in_a_quote() {
    // A last line is cut near 300 bytes, a long line near 8 KiB, and a block near 272 KiB.
    let cuts = [300, 7 << 10, 8 << 10, 270 << 10, 271 << 10, 272 << 10];
    let secrets = [
        "https://ci:Zq1Zq2Zq3Zq4Zq5Zq6@example.org/",
        "password=\"Zq1 Zq2 Zq3 Zq4 Zq5 Zq6\"",
        "--api-key Zq1Zq2Zq3Zq4Zq5Zq6",
    ];
    for (cut, secret) in cuts.into_iter().cartesian_product(secrets) {
        for before in (cut - 48..cut).step_by(6) {
            let filler = "x ".repeat(before / 2);
            let line = format!("{filler}{secret} error: it failed {}\n", "y ".repeat(2000));
            let run = JobLog::of_bytes(&[("log", line.as_bytes())]).latest;
            assert!(!run.failures.is_empty());
            let last_lines = run.processes.iter().flat_map(|own| &own.last_line);
            let quotes = run.failures.iter().map(|failure| failure.quote.clone());
            for quote in quotes.chain(last_lines.map(LastLine::quote)) {
                assert!(!quote.line.contains("Zq"), "{before}: {}", quote.line);
            }
        }
    }
}

#[test]
fn every_class_is_read_from_some_example() {
    let of_messages = messages::all().iter().flat_map(|own| &own.examples);
    let of_operations = operations::operations()
        .iter()
        .flat_map(|own| &own.examples);
    let read = of_messages
        .chain(of_operations)
        .flat_map(|example| failures(example))
        .filter_map(|failure| failure.class())
        .collect_vec();
    let unread = FailureClass::iter().filter(|class| !read.contains(class));
    // No single line shows that a benchmark is slow.
    assert_eq!(unread.collect_vec(), [FailureClass::Slow]);
}

#[test]
fn every_operation_gives_its_class_to_its_examples() {
    for operation in operations::operations() {
        for example in &operation.examples {
            let class = failures(example).first().and_then(Failure::class);
            assert_eq!(
                class,
                Some(operation.class),
                "{}: {example}",
                operation.name
            );
        }
    }
}

#[test]
fn an_errno_is_read_in_words_by_name_and_as_a_number() {
    for errno in operations::errnos().iter().filter(|errno| errno.number > 1) {
        let number = errno.number;
        let as_numbers = [format!("errno={number}"), format!("rc = -{number}")];
        for form in errno.wordings().chain([&errno.name]).chain(&as_numbers) {
            let found = failures(&format!("acme: ibv_reg_mr failed: {form}"));
            assert!(
                found[0].signs.iter().eq(errno.signs.iter().sorted()),
                "{form}"
            );
        }
    }
}

/// Lines of one shape share one reading, so no number outside the shape may change it.
#[test]
fn numbers_that_change_the_meaning_are_part_of_the_shape() {
    let number = regex::Regex::new(r"[ (\[=-](\d+)(?:$|[^\w:.]|[:.] )").unwrap();
    let shape_of = |line: &str| {
        let prefix = Prefix::of(line.as_bytes());
        shape(&line.as_bytes()[prefix.message..], prefix.level)
    };
    let key_of =
        |line: &str| match RecordKind::of_whole_line(line.as_bytes(), &Prefix::of(line.as_bytes()))
        {
            RecordKind::Notable(reading) => reading.meaning.as_ref().map(Meaning::key),
            _ => None,
        };
    let mut unsound = BTreeSet::new();
    for example in messages::all().iter().flat_map(|message| &message.examples) {
        for (found, other) in number
            .captures_iter(example)
            .filter_map(|found| found.get(1))
            .cartesian_product(["0", "5", "12"])
        {
            let mut changed = example.clone();
            changed.replace_range(found.range(), other);
            if shape_of(example) == shape_of(&changed) && key_of(example) != key_of(&changed) {
                unsound.insert(changed);
            }
        }
    }
    assert!(unsound.is_empty(), "{unsound:#?}");
}
