//! `fabric` and its commands.

mod cables;
mod check;
mod counters;
mod discover;
mod flags;
mod repair;
mod reset;
mod trace;
mod vendor;

use std::io::{self, Write};

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Serialize;

pub(super) use self::flags::FabricFlags;
use super::{Console, Exit, console, flags::Shared};
use crate::{
    model::{Cluster, Fabric, Match, PortId, Selector},
    output::fabric::{WithGaps, unanswered},
    probe::{CounterDepth, Wants},
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the nodes
    Discover(discover::Args),
    /// List the links, with their rates against the best possible
    Links(discover::LinkArgs),
    /// Check the cabling by the fabric's own pattern, or against a plan
    ///
    /// Exits as doctor does.
    Check(check::Args),
    /// List the ports that have errors; exits with 1 if there are any
    Errors(counters::ErrorArgs),
    /// Show the counters of every port, or of one node
    Counters(counters::ListArgs),
    /// Read the cables of one link, one switch or all: serials, light and bit error ratios
    ///
    /// Exits as doctor does.
    Cables(cables::Args),
    /// Follow the forwarding tables from one node to another, and back
    Trace(trace::Args),
    /// Mellanox's vendor queries, as in vendstat
    Vendor(vendor::Args),
    /// Print counters and then clear them
    Reset(reset::Args),
    /// Take a link out of the fabric, at its switch's port
    Disable(repair::DisableArgs),
    /// Switch a disabled port on again
    Enable(repair::EnableArgs),
    /// Pass or fail one link on its rate, flaps, errors and light
    ///
    /// Exits as doctor does: with 0 if it passes, 1 or 2 if it fails and 3 if it could not tell.
    Verify(repair::VerifyArgs),
}

pub(super) fn run(command: &Command, shared: &Shared, console: &mut Console) -> Result<Exit> {
    match command {
        Command::Discover(args) => discover::run(args, false, shared, console),
        Command::Links(args) => discover::links(args, shared, console),
        Command::Check(args) => check::run(args, shared, console),
        Command::Errors(args) => counters::errors(args, shared, console),
        Command::Counters(args) => counters::run(args, shared, console),
        Command::Cables(args) => cables::run(args, shared, console),
        Command::Trace(args) => trace::run(args, shared, console),
        Command::Vendor(args) => vendor::run(args, shared, console),
        Command::Reset(args) => reset::run(args, shared, console),
        Command::Disable(args) => repair::disable(args, shared, console),
        Command::Enable(args) => repair::enable(args, shared, console),
        Command::Verify(args) => repair::verify(args, shared, console),
    }
}

#[derive(Clone, clap::Args)]
struct NodeArgs {
    /// A LID, GUID, name, host or HOST:ADAPTER, with /PORT after it or not
    node: Option<Selector>,
    /// One of its ports
    #[arg(id = "node_port", value_name = "PORT")]
    port: Option<u8>,
    /// NODE is a GUID
    #[arg(short = 'G', long = "guid", alias = "Guid")]
    is_guid: bool,
    /// NODE is a LID, as a small number is anyway
    #[arg(short = 'L', long = "lid", alias = "Lid", conflicts_with = "is_guid")]
    _is_lid: bool,
}

impl NodeArgs {
    fn selector(&self) -> Option<Selector> {
        self.node.clone().map(|selector| Selector {
            is_guid: self.is_guid,
            ..selector
        })
    }

    /// The named node, or the adapters of the named host. It is empty if nothing was named.
    fn find(&self, fabric: &Fabric) -> Result<Vec<Match>> {
        match self.selector() {
            Some(selector) => fabric.find_all(&selector, self.port).map_err(Error::msg),
            None => Ok(Vec::new()),
        }
    }

    fn find_one(&self, fabric: &Fabric) -> Result<Option<Match>> {
        let found = self
            .selector()
            .map(|selector| fabric.find(&selector, self.port));
        found.transpose().map_err(Error::msg)
    }

    /// Whether a port is among those named. Without a node, every port is.
    fn covers(&self, fabric: &Fabric) -> Result<impl Fn(PortId) -> bool + use<>> {
        let named = self.find(fabric)?;
        Ok(move |id: PortId| id.is_within(&named))
    }

    /// The counters of the named node, or of all.
    fn counters(&self, fabric: &Fabric, counters: CounterDepth) -> Result<Wants> {
        let named = self.find(fabric)?;
        let guids = named
            .iter()
            .filter_map(|found| fabric.nodes[found.node].guid);
        let only = (!named.is_empty()).then(|| guids.collect());
        Ok(Wants {
            counters,
            only,
            ..Wants::default()
        })
    }
}

/// The fabric, or why nothing of it could be seen.
fn fabric_of(cluster: &Cluster) -> Result<&Fabric> {
    ensure!(
        cluster.fabrics.len() < 2,
        "the captures hold several fabrics; name a node of one"
    );
    let fabric = cluster
        .fabrics
        .first()
        .with_context(|| cluster.gaps.join("; "))?;
    if fabric.nodes.is_empty() {
        bail!(fabric.other_gaps.join("; "));
    }
    Ok(fabric)
}

/// Prints an answer with what did not answer, and gives the exit code for that.
fn answer(
    cluster: &Cluster,
    console: &mut Console,
    answer: &impl Serialize,
    text: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Exit> {
    let fabric = fabric_of(cluster)?;
    let gaps = cluster.gaps_with(|_| Vec::new());
    console.answer(
        &WithGaps {
            answer,
            unanswered: unanswered(fabric),
            complete: gaps.is_empty(),
        },
        text,
    )?;
    Ok(console::finish(&gaps))
}
