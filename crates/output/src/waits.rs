//! Where the ranks of a hung job wait, in a few lines.

use std::io::{self, Write};

use rdmascope_diagnose::Wait;
use rdmascope_types::words;

use super::text::paragraph;

/// JSON has the rest.
const MOST_ROWS: usize = 6;

fn ranks(ranks: &[u32]) -> String {
    let list = words::ranges(ranks);
    match ranks.len() {
        1 => format!("rank {list}"),
        count if list.len() > 24 => words::count(count, "rank"),
        _ => format!("ranks {list}"),
    }
}

/// A sentence for each of the calls that matter most, and one for the rest.
pub(crate) fn sentences(waits: &[Wait]) -> Vec<String> {
    let mut sentences = Vec::new();
    for wait in waits.iter().take(MOST_ROWS) {
        let who = if wait.ranks.len() == wait.count {
            ranks(&wait.ranks)
        } else {
            words::count(wait.count, "rank")
        };
        let mut sentence = format!("{who} in {}", wait.call);
        if !wait.waits_for.is_empty() {
            sentence += &format!(", for {}", ranks(&wait.waits_for));
        } else if !wait.finished_by.is_empty() {
            sentence += &format!(", which {} finished", ranks(&wait.finished_by));
        }
        sentences.push(sentence);
    }
    if let Some(rest @ [_, ..]) = waits.get(MOST_ROWS..) {
        let count = rest
            .iter()
            .fold(0, |sum: usize, wait| sum.saturating_add(wait.count));
        let calls = words::count(rest.len(), "other call");
        sentences.push(format!(
            "{} in {calls} (see --json)",
            words::count(count, "rank")
        ));
    }
    sentences
}

pub(super) fn write(out: &mut dyn Write, waits: &[Wait]) -> io::Result<()> {
    if !waits.is_empty() {
        writeln!(out, "\nWaiting:")?;
    }
    sentences(waits)
        .iter()
        .try_for_each(|sentence| paragraph(out, "  ", sentence))
}
