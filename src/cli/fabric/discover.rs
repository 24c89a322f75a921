//! `fabric discover` and `fabric links`.

use anyhow::{Result, ensure};

use super::{NodeArgs, answer, fabric_of};
use crate::{
    cli::{Console, Exit, flags::Shared},
    engine::{CablePlan, Plan, cables_at},
    model::Fabric,
    output::fabric::{dot, down::DownList, ibnetdiscover, topology::TopologyList},
    probe::Wants,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// In a table of links or in JSON, only this node's links
    #[command(flatten)]
    node: NodeArgs,
    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
}

#[derive(clap::Args)]
pub(in crate::cli) struct LinkArgs {
    #[command(flatten)]
    list: Args,
    /// List the ports that are down instead, and ask their firmware why
    #[arg(long, conflicts_with = "format")]
    down: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    /// For Graphviz
    Dot,
    /// For ibsim and existing scripts
    Ibnetdiscover,
}

pub(super) fn run(
    args: &Args,
    by_link: bool,
    shared: &Shared,
    console: &mut Console,
) -> Result<Exit> {
    console.wants_json |= args.format == Format::Json;
    let shows_links = by_link || args.node.node.is_some() || console.wants_json;
    let wants = Wants {
        managers: !by_link || console.wants_json,
        one_end_will_do: !shows_links && args.format == Format::Table,
        ..Wants::default()
    };
    shared
        .observer(Plan {
            fabric: Some(wants),
            node: args.node.selector(),
            ..Plan::default()
        })?
        .each(console, |cluster, console| {
            let fabric = fabric_of(cluster)?;
            let around = args.node.find(fabric)?;
            let list = if shows_links {
                TopologyList::new(fabric, &around)
            } else {
                TopologyList::of_nodes(fabric)
            };
            answer(cluster, console, &list, |out| match args.format {
                Format::Dot => dot::write(out, fabric),
                Format::Ibnetdiscover => ibnetdiscover::write(out, fabric),
                _ if shows_links => list.write_links(out, fabric),
                _ => list.write_nodes(out),
            })
        })
}

pub(super) fn links(args: &LinkArgs, shared: &Shared, console: &mut Console) -> Result<Exit> {
    if !args.down {
        return run(&args.list, true, shared, console);
    }
    let node = &args.list.node;
    let choice = |fabric: &Fabric| Ok(cables_at(fabric, fabric.down_ports(&node.find(fabric)?)));
    let observer = shared.observer(Plan {
        fabric: Some(Wants::default()),
        cables: CablePlan::of_each_sample(&choice),
        node: node.selector(),
        ..Plan::default()
    })?;
    observer.each(console, |cluster, console| {
        let fabric = fabric_of(cluster)?;
        ensure!(
            fabric.coverage.states,
            "{}; add the whole output of iblinkinfo with another --from",
            fabric.not_shown("every port that is down")
        );
        let list = DownList::new(fabric, &node.find(fabric)?);
        answer(cluster, console, &list, |out| list.write(out))
    })
}
