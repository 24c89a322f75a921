//! `report`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    Console, DONE, Exit, FAILED,
    flags::{CableFlags, Shared},
    why,
};
use crate::{
    capture::write_atomically,
    diagnose::{Diagnosis, traffic::judge},
    engine::{Inquest, examine, investigate, traffic::saved_test},
    model::Cluster,
    output::{report, text::clean},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Sweep the InfiniBand fabric too
    #[arg(long)]
    fabric: bool,
    #[command(flatten)]
    cables: CableFlags,
    #[command(flatten)]
    failure: why::Args,
}

pub(super) fn run(args: &Args, shared: &Shared, console: &mut Console) -> Result<Exit> {
    shared.protect_inputs(&args.output, &args.failure.files())?;
    let question = args.failure.question()?;
    if question.is_none()
        && let [only] = &shared.from[..]
        && let Some(test) = saved_test(only)?
    {
        let hosts = Cluster::of_test(&test);
        let answer = judge(&test, &hosts, &shared.load_settings()?);
        let page = report::page(&hosts, &answer.diagnosis, None, Some(&answer));
        return write(&args.output, &page.0, &answer.diagnosis, console);
    }
    let mut observer =
        args.failure
            .observer(shared, question.as_ref(), args.fabric, args.cables)?;
    let (cluster, inquiry, diagnosis) = match &question {
        Some(question) => {
            let Inquest {
                cluster,
                inquiry,
                diagnosis,
            } = investigate(&mut observer, question)?;
            (cluster, Some(inquiry), diagnosis)
        }
        None => {
            let (cluster, diagnosis) = examine(&mut observer)?;
            (cluster, None, diagnosis)
        }
    };
    ensure!(
        !cluster.is_empty(),
        "nothing was written: {}",
        diagnosis.summary
    );
    let page = report::page(&cluster, &diagnosis, inquiry.as_ref(), None);
    write(&args.output, &page.0, &diagnosis, console)
}

fn write(output: &Path, page: &str, diagnosis: &Diagnosis, console: &mut Console) -> Result<Exit> {
    write_atomically(output, |file| file.write_all(page.as_bytes()))?;
    console.answer(diagnosis, |out| {
        writeln!(
            out,
            "Wrote {}: {}",
            clean(&output.to_string_lossy()),
            clean(&diagnosis.summary)
        )
    })?;
    Ok(if diagnosis.complete { DONE } else { FAILED })
}
