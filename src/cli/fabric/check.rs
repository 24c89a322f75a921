//! `fabric check`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::answer::fabric_of;
use crate::{
    cli::{
        console::{self, Console},
        exit::Exit,
        flags::Shared,
    },
    diagnose::check_cabling,
    engine::{Plan, load_cabling_plan},
    model::{Adapter, Cluster, Fabric},
    output::fabric::cabling,
    probe::{Sources, Wants},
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
    let answer = |cluster: &Cluster, console: &mut Console| {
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
    };
    if observer.replays_only_hosts()
        && let Some(edge) = ethernet_edge(shared)?
    {
        ensure!(
            plan.is_none(),
            "--plan is for InfiniBand; these captures show Ethernet, which is checked by its own pattern"
        );
        return answer(&edge, console);
    }
    observer.each(console, answer)
}

/// What the captured hosts have heard by LLDP, in place of a sweep. `None` for hosts on InfiniBand.
fn ethernet_edge(shared: &Shared) -> Result<Option<Cluster>> {
    let plan = Plan {
        host: Some(Sources::PORTS | Sources::NEIGHBOURS),
        ..Plan::default()
    };
    let mut cluster = shared.observer(plan)?.next()?;
    if let Some(edge) = Fabric::edge_of(&cluster.hosts) {
        cluster.fabrics.push(edge);
        return Ok(Some(cluster));
    }
    let mut adapters = cluster.hosts.iter().flat_map(|host| &host.adapters);
    ensure!(
        adapters.any(Adapter::is_infiniband),
        "the captures hold no fabric and no LLDP neighbours; take them with lldpd running, or as root with --lldp-wait 35s"
    );
    Ok(None)
}
