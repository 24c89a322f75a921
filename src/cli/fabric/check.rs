//! `fabric check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::fabric_of;
use crate::{
    cli::{Console, Exit, console, flags::Shared},
    diagnose::check_cabling,
    engine::{Plan, load_cabling_plan},
    output::fabric::cabling,
    probe::Wants,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Compare with this plan: a spreadsheet as CSV, an NDT file, a topology file or a capture. Give it once for each file
    #[arg(long, value_name = "FILE")]
    plan: Vec<PathBuf>,
    /// Print a work list as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(super) fn run(args: &Args, shared: &Shared, console: &mut Console) -> Result<Exit> {
    let plan = load_cabling_plan(&args.plan)?;
    let is_for_one_fabric = plan.is_some() || args.csv;
    let observer = shared.observer(Plan {
        fabric: Some(Wants::default()),
        every_subnet: !is_for_one_fabric,
        ..Plan::default()
    })?;
    let settings = observer.settings.clone();
    observer.each(console, |cluster, console| {
        fabric_of(cluster)?;
        ensure!(
            console.answers == 0 || !is_for_one_fabric,
            "--plan and --csv are for one fabric, and the files hold several; only the first was checked"
        );
        let check = check_cabling(cluster, &settings, plan.as_ref());
        if args.csv {
            console.print(|out| cabling::write_work(out, &check))?;
            console::warn_if_incomplete(&check.diagnosis);
        } else {
            console.answer(&check, |out| cabling::write(out, &check))?;
        }
        Ok(check.diagnosis.verdict as Exit)
    })
}
