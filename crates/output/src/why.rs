//! The answer of `why` as text: the verdict, the line that failed, the suspects and the likely causes.

use std::io::{self, Write};

use rdmascope_catalog::FailureClass;
use rdmascope_diagnose::{Confidence, ErrorRole, WhyAnswer};
use rdmascope_model::Job;
use rdmascope_types::{hostlist, words};

use super::{
    diff, digest,
    doctor::write_finding,
    text::{notes, paragraph, tagged},
    waits,
};

/// JSON has the rest.
const MOST_SUSPECTS: usize = 10;
const MOST_CHANGES: usize = 20;
const MOST_NOTES: usize = 12;

pub(crate) fn headline(answer: &WhyAnswer) -> &'static str {
    match answer.suspects.first().map(|first| first.confidence) {
        Some(Confidence::Likely) => "SUSPECT",
        Some(Confidence::Possible) => "POSSIBLE SUSPECT",
        None if answer.complete && answer.class() == Some(FailureClass::NotRdma) => "NOT RDMA",
        None if answer.complete => "NO SUSPECT",
        None if answer.class().is_some() => "UNCONFIRMED",
        None if answer.is_sound_run => "NO FAILURE",
        None => "UNKNOWN",
    }
}

/// Where and when a job ran, and how it ended.
pub(crate) fn course_of(job: &Job) -> String {
    let (id, state) = (&job.id, &job.state);
    let hosts = hostlist::for_prose(job.hosts.iter().map(String::as_str));
    match (job.start, job.end) {
        (Some(start), Some(end)) => {
            format!(
                "Job {id} ran on {hosts} {}, and ended as {state}.",
                words::period(start, end)
            )
        }
        (Some(start), None) => format!(
            "Job {id} is {state} on {hosts} since {}.",
            words::date(start)
        ),
        (None, _) => format!("Job {id} is {state}."),
    }
}

/// What happened and what that means, in a few sentences.
pub(crate) fn sequence(answer: &WhyAnswer) -> String {
    let Some(first) = &answer.first_failure else {
        let looked = answer
            .failures
            .first()
            .map(|pair| format!("Looked between {} and {}.", pair.from, pair.to));
        return looked.unwrap_or_default();
    };
    if !first.is_line_of_log() {
        return String::new();
    }
    let mut sentences = Vec::new();
    if answer
        .errors
        .first()
        .is_some_and(|error| error.standing == ErrorRole::First)
    {
        sentences.push(format!("The first error is at {}.", first.place));
    }
    // In these classes the suspect is the failure itself.
    let is_said = matches!(
        first.class,
        Some(
            FailureClass::SocketFallback
                | FailureClass::GpudirectOff
                | FailureClass::AdapterFatal
                | FailureClass::GpuLink
                | FailureClass::PortEvent
                | FailureClass::ReceiverNotReady
        )
    );
    let is_own_end = answer
        .suspects
        .first()
        .is_some_and(|suspect| suspect.finding.evidence.is_empty());
    if first.summary != answer.summary && !is_said && !is_own_end {
        sentences.push(format!("What failed: {}.", first.summary));
    }
    // A suspect that the log proves has the message's meaning as its evidence.
    let mut quoted = answer
        .suspects
        .iter()
        .flat_map(|suspect| &suspect.finding.origin.quoted_meanings);
    if !quoted.any(|meaning| *meaning == first.meaning) {
        sentences.push(first.meaning.clone());
    }
    if !answer.has_likely_suspect() {
        sentences.extend(first.timing.clone());
    }
    sentences.join(" ")
}

/// Whether the likely causes add to the suspects.
pub(crate) fn shows_causes(answer: &WhyAnswer) -> bool {
    !answer.causes.is_empty() && !answer.has_confirmed_cause()
}

pub fn write(out: &mut dyn Write, answer: &WhyAnswer) -> io::Result<()> {
    let lead = format!("{}  ", headline(answer));
    match answer.class() {
        Some(class) => tagged(out, &lead, &answer.summary, &class.to_string())?,
        None => paragraph(out, &lead, &words::abridged(&answer.summary))?,
    }
    if let Some(job) = &answer.job {
        paragraph(out, "", &course_of(job))?;
    }
    if !answer.errors.is_empty() {
        writeln!(out)?;
        digest::write(out, answer)?;
    }
    let is_in_digest = answer
        .errors
        .first()
        .is_some_and(|error| error.standing == ErrorRole::First);
    if let Some(first) = answer
        .first_failure
        .as_ref()
        .filter(|first| first.is_line_of_log() && !is_in_digest)
    {
        paragraph(out, "", &format!("{} reads: {}", first.place, first.text))?;
    }
    digest::write_last_output(out, &answer.last_output)?;
    waits::write(out, &answer.waits)?;
    let sequence = sequence(answer);
    if !sequence.is_empty() {
        writeln!(out)?;
        paragraph(out, "", &sequence)?;
    }
    for (suspect, rank) in answer.suspects.iter().zip(1..).take(MOST_SUSPECTS) {
        let mark = match suspect.confidence {
            Confidence::Likely => format!("{rank}."),
            Confidence::Possible => "possible".into(),
        };
        // The headline has said it, and the causes say what to do.
        let is_said = answer.suspects.len() == 1
            && shows_causes(answer)
            && suspect.finding.evidence.is_empty();
        if !is_said {
            write_finding(out, &mark, &suspect.finding)?;
        }
    }
    if answer.suspects.len() > MOST_SUSPECTS {
        let more = words::count(answer.suspects.len() - MOST_SUSPECTS, "more suspect");
        writeln!(out, "\nand {more} (see --json)")?;
    }
    if shows_causes(answer) {
        writeln!(out, "\nLikely causes:")?;
        for (cause, rank) in answer.causes.iter().zip(1..) {
            paragraph(out, &format!("{rank}. "), &cause.summary)?;
            if !cause.evidence.is_empty() {
                paragraph(
                    out,
                    "   ",
                    &format!("For it: {}.", cause.evidence.join("; ")),
                )?;
            }
            paragraph(out, "   ", &format!("Check: {}", cause.check))?;
        }
    }
    write_changes(out, answer)?;
    let mut all = Vec::from_iter(readings_used(answer));
    all.extend(answer.notes.iter().take(MOST_NOTES).cloned());
    if let Some(more @ 1..) = answer.notes.len().checked_sub(MOST_NOTES) {
        all.push(format!(
            "and {} (see --json)",
            words::count(more, "more note")
        ));
    }
    notes(out, &all)
}

fn write_changes(out: &mut dyn Write, answer: &WhyAnswer) -> io::Result<()> {
    let Some((changes, since)) = answer.changes.as_ref().zip(answer.changes_since) else {
        return Ok(());
    };
    let since = words::date(since);
    if changes.is_empty() {
        return writeln!(
            out,
            "\nThe readings show no change for the job's hosts since {since}."
        );
    }
    writeln!(out, "\nChanged for the job's hosts since {since}:")?;
    diff::write_each(out, &changes[..changes.len().min(MOST_CHANGES)])?;
    if changes.len() > MOST_CHANGES {
        writeln!(
            out,
            "and {} (see --json)",
            words::count(changes.len() - MOST_CHANGES, "more change")
        )?;
    }
    Ok(())
}

fn readings_used(answer: &WhyAnswer) -> Option<String> {
    let sources = words::list(answer.readings.iter().map(|used| &used.source));
    let time = answer.readings.iter().map(|used| used.time).max()?;
    Some(
        match answer.readings.iter().filter_map(|used| used.since).min() {
            Some(since) => format!(
                "used the readings of {sources} {}",
                words::period(since, time)
            ),
            None => format!(
                "used one reading of {sources}, of {}",
                time.strftime("%F %T UTC")
            ),
        },
    )
}
