//! The answer of `why --jobs` as text: the suspects, the classes, and the newest failed jobs.

use std::io::{self, Write};

use itertools::Itertools;
use rdmascope_diagnose::{Confidence, FailedJob, JobsAnswer};
use rdmascope_types::{hostlist, words};

use super::{
    doctor::write_finding,
    text::{Table, cell, notes, paragraph},
};

/// JSON has the rest.
const MOST_JOBS: usize = 20;
const MOST_LETTERS_OF_HOSTS: usize = 24;

pub fn write(out: &mut dyn Write, answer: &JobsAnswer) -> io::Result<()> {
    let headline = match answer.suspects.first().map(|first| first.confidence) {
        Some(Confidence::Likely) => "SUSPECT  ",
        Some(Confidence::Possible) => "POSSIBLE SUSPECT  ",
        None if answer.complete => "NO SUSPECT  ",
        None => "UNKNOWN  ",
    };
    paragraph(out, headline, &words::abridged(&answer.summary))?;
    let classes = answer.jobs.iter().counts_by(|it| {
        it.class
            .map_or("no class".into(), |class| class.to_string())
    });
    let classes = classes
        .into_iter()
        .sorted_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
    let mut counts = format!(
        "{} of {} failed {}",
        words::number(answer.jobs.len()),
        words::count(answer.jobs_ended, "job"),
        words::period(answer.since, answer.until)
    );
    if !answer.jobs.is_empty() {
        counts += &format!(
            ": {}",
            words::list(
                classes.map(|(class, count)| format!("{class} ({})", words::number(count)))
            )
        );
    }
    paragraph(out, "", &format!("{counts}."))?;
    for (suspect, rank) in answer.suspects.iter().zip(1..) {
        let mark = match suspect.confidence {
            Confidence::Likely => format!("{rank}."),
            Confidence::Possible => "possible".into(),
        };
        write_finding(out, &mark, &suspect.finding)?;
    }
    if !answer.jobs.is_empty() {
        writeln!(out)?;
        let headings = ["JOB", "USER", "ENDED", "STATE", "CLASS", "HOSTS"];
        Table::new(headings, answer.jobs.iter().take(MOST_JOBS).map(row)).write(out)?;
    }
    if answer.jobs.len() > MOST_JOBS {
        writeln!(
            out,
            "and {} (see --json)",
            words::count(answer.jobs.len() - MOST_JOBS, "older job")
        )?;
    }
    notes(out, &answer.notes)
}

fn row(FailedJob { job, class, .. }: &FailedJob) -> [String; 6] {
    let mut hosts = hostlist::fold(job.hosts.iter().map(String::as_str));
    if hosts.len() > MOST_LETTERS_OF_HOSTS {
        hosts = words::count(job.hosts.len(), "host");
    }
    [
        job.id.clone(),
        job.user.clone(),
        cell(job.end.map(words::date)),
        job.state.clone(),
        cell(*class),
        hosts,
    ]
}
