//! What Slurm's own programs say. An error is a sentence that names the program.

use std::{io, process::Command, time::Duration};

use itertools::Itertools;

use crate::program::output_of;

const PATIENCE: Duration = Duration::from_secs(20);
/// For all the jobs of a span.
const LONG_PATIENCE: Duration = Duration::from_secs(300);
const MOST_BYTES: u64 = 256 << 20;

fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    ask_within(PATIENCE, program, arguments)
}

fn ask_within(patience: Duration, program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // Seconds since 1970 have no time zone. The other two would change the layout.
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s");
    command.env_remove("SLURM_JSON").env_remove("SLURM_YAML");
    match output_of(&mut command, MOST_BYTES, patience) {
        Ok(Ok(printed)) => Ok(String::from_utf8_lossy(&printed).into_owned()),
        Ok(Err(complaint)) => {
            let last = complaint.lines().last().unwrap_or("it failed");
            Err(format!(
                "{program}: {}",
                last.trim_start_matches(&format!("{program}: "))
            ))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(format!("{program} is not installed"))
        }
        Err(error) => Err(format!("{program}: {error}")),
    }
}

/// The address at which Slurm reaches a node. It is the only name of a node that has to resolve.
pub fn node_address(node: &str) -> Option<String> {
    let printed = ask("scontrol", &["show", "node", "--", node]).ok()?;
    let mut fields = printed.split_whitespace();
    fields.find_map(|field| Some(field.strip_prefix("NodeAddr=")?.to_owned()))
}

/// The controller forgets a job some minutes after its end.
pub fn remembered_job(id: &str) -> Result<String, String> {
    ask("scontrol", &["show", "job", "--", id])
}

/// Each run of a job, under a heading. It has those of `fields` that this release knows, each with `delimiter` after it.
pub fn accounted_job(id: &str, fields: &[&str], delimiter: char) -> Result<String, String> {
    accounted(&[&format!("--jobs={id}")], PATIENCE, fields, delimiter)
}

/// The same for every user's jobs that ran between so long ago and so long ago. These times need no zone.
pub fn accounted_jobs(
    from: Duration,
    to: Duration,
    fields: &[&str],
    delimiter: char,
) -> Result<String, String> {
    let from = format!("--starttime=now-{}", from.as_secs());
    let to = format!("--endtime=now-{}", to.as_secs());
    accounted(
        &["--allusers", &from, &to],
        LONG_PATIENCE,
        fields,
        delimiter,
    )
}

fn accounted(
    choice: &[&str],
    patience: Duration,
    fields: &[&str],
    delimiter: char,
) -> Result<String, String> {
    let known = ask("sacct", &["--helpformat"])?;
    let known = known.split_whitespace().collect_vec();
    let format = fields
        .iter()
        .filter(|field| known.contains(field))
        .join(",");
    let (format, delimiter) = (
        format!("--format={format}"),
        format!("--delimiter={delimiter}"),
    );
    let layout = [
        &format,
        &delimiter,
        "--parsable",
        "--allocations",
        "--duplicates",
    ];
    ask_within(patience, "sacct", &[choice, &layout].concat())
}

/// A line for each of these nodes that is down, with its name and since when.
pub fn down_nodes(hostlist: &str) -> Result<String, String> {
    let nodes = format!("--nodes={hostlist}");
    ask(
        "sinfo",
        &[
            "--noheader",
            "--Node",
            "--states=down",
            "--format=%N %H",
            &nodes,
        ],
    )
}
