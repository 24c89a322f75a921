//! `history`.

use std::time::Duration;

use anyhow::Result;
use rdmascope_engine::{KeptUse, Past, Plan, history};
use rdmascope_model::Selector;
use rdmascope_output::history::Writer;
use rdmascope_probe::Sources;

use super::{
    console::{self, Console},
    exit::Exit,
    flags::{PrometheusFlag, Shared},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A host, an adapter, or a node of the fabric, with /PORT after it or not
    node: Option<Selector>,
    #[command(flatten)]
    source: PrometheusFlag,
}

pub(super) fn run(args: &Args, shared: &Shared, console: &mut Console) -> Result<Exit> {
    let observer = args.source.added_to(shared).observer(Plan {
        past: Some(Past {
            usual_span: Some(Duration::from_hours(24)),
            is_implied: true,
            ..Past::default()
        }),
        host: Some(Sources::all()),
        welcomes_fabric: true,
        kept: KeptUse::Everything,
        ..Plan::default()
    })?;
    let mut writer = Writer::new(console.wants_json);
    let limits = history(&observer, args.node.as_ref(), |events| {
        console.print(|out| events.iter().try_for_each(|event| writer.event(out, event)))?;
        Ok(!console.is_closed)
    })?;
    console.print(|out| writer.end(out, limits.gaps.is_empty()))?;
    if let Some(note) = &limits.unused_ignores {
        console::warn(note);
    }
    Ok(console::finish(&limits.gaps))
}
