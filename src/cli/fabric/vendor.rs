//! `fabric vendor`.

use anyhow::{Context, Error, Result, bail, ensure};
use itertools::Itertools;

use super::{answer::fabric_of, node::NodeArgs};
use crate::{
    cli::{
        console::{self, Console},
        exit::Exit,
        flags::Shared,
    },
    engine::{Device, Plan, VendorQueries, VendorWrites, WriteConsent},
    mad::vendor::Record,
    model::{Fabric, Match},
    output::fabric::{
        Unanswered, WithGaps, unanswered,
        vendor::{VendorAnswer, inventory},
    },
    probe::{CounterDepth, Wants},
    types::{Reason, words},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("query").required(true).multiple(true)))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// General information; with no NODE, the firmware of every node
    #[arg(short = 'N', long, group = "query")]
    general: bool,
    /// XmitWait of all 24 ports of an InfiniScale III
    #[arg(short = 'w', long, group = "query")]
    xmit_wait: bool,
    /// The counter groups of PORT of an InfiniScale IV
    #[arg(short = 'i', long, group = "query")]
    counter_groups: bool,
    /// Choose what the two counter groups count; needs --write
    #[arg(short = 'c', long, group = "query", value_name = "A,B", value_parser = two_groups)]
    configure_groups: Option<[u8; 2]>,
    /// Read configuration space, in hex; a raw read may have side effects, so it needs --write
    #[arg(short = 'R', long, group = "query", value_name = "ADDR[,MASK]", value_parser = |text: &str| record(text, false))]
    read_config: Vec<Record>,
    /// Write configuration space, in hex; needs --write
    #[arg(short = 'W', long, group = "query", value_name = "ADDR,VALUE[,MASK]", value_parser = |text: &str| record(text, true))]
    write_config: Vec<Record>,
    /// Accepted as vendstat's; no subnet administrator is asked
    #[arg(short = 's', value_name = "LID", hide = true)]
    _sm_lid: Option<String>,
    /// Allow -c, -R and -W
    #[arg(long)]
    write: bool,
}

fn two_groups(text: &str) -> Result<[u8; 2]> {
    text.split(',')
        .map(|number| number.trim().parse().ok())
        .collect::<Option<Vec<u8>>>()
        .and_then(|groups| groups.try_into().ok())
        .context("write two numbers, as in 0,1")
}

fn record(text: &str, has_value: bool) -> Result<Record> {
    let numbers = text
        .split(',')
        .map(|hex| {
            u32::from_str_radix(
                hex.trim().trim_start_matches("0x").trim_start_matches("0X"),
                16,
            )
        })
        .collect::<Result<Vec<_>, _>>()?;
    match (has_value, &numbers[..]) {
        (false, &[address]) => Ok(Record {
            address,
            value: 0,
            mask: u32::MAX,
        }),
        (false, &[address, mask]) => Ok(Record {
            address,
            value: 0,
            mask,
        }),
        (true, &[address, value]) => Ok(Record {
            address,
            value,
            mask: u32::MAX,
        }),
        (true, &[address, value, mask]) => Ok(Record {
            address,
            value,
            mask,
        }),
        _ => bail!("it has the wrong number of parts"),
    }
}

impl Args {
    fn queries(&self) -> VendorQueries<'_> {
        VendorQueries {
            general: self.general,
            xmit_wait: self.xmit_wait,
            counter_groups: self.counter_groups,
            writes: WriteConsent::from_flag(self.write).map(|consent| VendorWrites {
                _consent: consent,
                counter_groups: self.configure_groups,
                read_config: &self.read_config,
                write_config: &self.write_config,
            }),
        }
    }
}

pub(super) fn run(args: &Args, shared: &Shared, console: &mut Console) -> Result<Exit> {
    if args.configure_groups.is_some()
        || !args.read_config.is_empty()
        || !args.write_config.is_empty()
    {
        ensure!(
            args.node.node.is_some(),
            "-c, -R and -W need one named node"
        );
        ensure!(
            args.write,
            "-c, -R and -W can change the device; add --write to do it"
        );
    }
    let selector = args.node.selector();
    let is_general = args.general && !args.xmit_wait && !args.counter_groups;
    let is_inventory = selector.is_none() && is_general;
    let is_of_host = |named: &[Match]| named.len() > 1 && is_general && !args.write;
    let firmware_of_host = |fabric: &Fabric| {
        Ok(Wants {
            firmware: is_of_host(&args.node.find(fabric)?),
            ..args.node.counters(fabric, CounterDepth::None)?
        })
    };
    let mut observer = shared.observer(Plan {
        fabric: Some(Wants {
            firmware: is_inventory,
            ..Wants::default()
        }),
        node: selector.clone(),
        refinements: vec![&firmware_of_host],
        ..Plan::default()
    })?;
    let (mut answer, mut silent) = (VendorAnswer::default(), Vec::new());
    let mut target = (
        if observer.is_live() {
            selector.as_ref().and_then(|selector| selector.lid())
        } else {
            None
        },
        args.node.port,
    );
    let mut who = Unanswered {
        guid: None,
        port: None,
        name: selector.map(|selector| selector.text).unwrap_or_default(),
        reason: Reason::Timeout,
    };
    // A LID needs no discovery.
    if target.0.is_none() {
        let cluster = observer.next()?;
        let fabric = fabric_of(&cluster)?;
        let named = args.node.find(fabric)?;
        if is_inventory || is_of_host(&named) {
            let nodes = inventory(fabric, &named);
            let mute = nodes
                .iter()
                .filter(|node| node.general.is_none())
                .map(|node| Unanswered {
                    guid: node.guid,
                    name: node.name.clone(),
                    ..who.clone()
                })
                .collect_vec();
            let gap = (!mute.is_empty()).then(|| {
                format!(
                    "no firmware version from {}",
                    words::list(mute.iter().map(|node| &node.name))
                )
            });
            answer.inventory = Some(nodes);
            return finish(
                console,
                &answer,
                [unanswered(fabric), mute].concat(),
                &fabric.gaps().into_iter().chain(gap).collect_vec(),
            );
        }
        let found = args
            .node
            .find_one(fabric)?
            .or(fabric.local.map(|local| Match {
                node: local.node,
                port: Some(local.number),
            }))
            .context("name a node")?;
        let node = &fabric.nodes[found.node];
        who.guid = node.guid;
        who.name = node.name.clone();
        if !observer.is_live()
            && args.general
            && !args.xmit_wait
            && !args.counter_groups
            && !args.write
        {
            answer.general = Some(*node.firmware.clone().with_context(|| {
                format!("the capture has no general information of {}", node.name)
            })?);
            return finish(console, &answer, silent, &[]);
        }
        target = (
            Some(fabric.endpoint(found).map_err(Error::msg)?.1),
            found.port,
        );
    }
    let mut device = Device {
        probe: observer.fabric_probe()?,
        lid: target.0.context("the node has no LID")?,
        port: target.1.unwrap_or(0),
        failure: None,
    };
    let outcome = device
        .ask_all(&args.queries(), &mut answer)
        .map_err(|error| format!("{}: {error}", who.name));
    silent.extend(device.failure.map(|reason| Unanswered { reason, ..who }));
    finish(console, &answer, silent, &Vec::from_iter(outcome.err()))
}

fn finish(
    console: &mut Console,
    answer: &VendorAnswer,
    unanswered: Vec<Unanswered>,
    gaps: &[String],
) -> Result<Exit> {
    console.answer(
        &WithGaps {
            answer,
            unanswered,
            complete: gaps.is_empty(),
        },
        |out| answer.write(out),
    )?;
    Ok(console::finish(gaps))
}
