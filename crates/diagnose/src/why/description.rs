//! The first failure in words.

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Rule};
use rdmascope_input::Failure;

use super::{
    answer::FirstFailure, bandwidth, clues::Clues, culprits::all_who, digest::Printers,
    names::fill, pair::Pair, sequence::FailureSequence,
};

/// Its ends are named as far as the captures can name them.
pub(super) fn of(
    sequence: &FailureSequence,
    first: &Failure,
    pair: Option<&Pair>,
    clues: &mut Clues,
) -> FirstFailure {
    let mut host = first.local.host.clone();
    let mut peer = first.peer.name();
    if let Some(pair) = pair {
        if host.is_none() && !pair.local.host_ports.is_empty() && !pair.local.is_assumed {
            host = Some(pair.local.host.clone());
            clues.names.host.clone_from(&host);
        }
        if first.peer.host.is_none() && !pair.peer.host_ports.is_empty() {
            peer = Some(pair.peer.host.clone());
            clues.names.peer.clone_from(&peer);
        }
    }
    let class = first.class();
    let judgement = bandwidth::judge(sequence.log.run()).filter(|_| first.is(FailureClass::Slow));
    let stall = sequence
        .hang()
        .filter(|hang| hang.is_stalled)
        .map(|hang| hang.summary.clone());
    let summary = match class {
        Some(FailureClass::Hang) if first.place.line == 0 => first.quote.line.clone(),
        Some(FailureClass::WatchdogTimeout) if stall.is_some() => stall.unwrap_or_default(),
        Some(FailureClass::NotRdma) => {
            let who = all_who(&Printers::of(first, sequence.log.run()));
            // Where the message names another rank, its predicate is that rank's.
            let predicate = first
                .meaning
                .predicate
                .filter(|_| first.proves() != Some(Rule::OddRank));
            let went_on = if first.is_outlived {
                ", and went on"
            } else {
                ""
            };
            format!(
                "{} {}{went_on}",
                who.as_deref().unwrap_or("the job"),
                predicate.unwrap_or("failed outside the RDMA network")
            )
        }
        Some(FailureClass::Slow) => judgement.iter().map(|judged| &judged.measured).join(""),
        Some(class) => fill(class.headline(), &clues.names),
        None => match all_who(&Printers::of(first, sequence.log.run())) {
            Some(who) => {
                format!("the first error came from {who}, and is of no kind that is known")
            }
            None => "the first error is of no kind that is known".into(),
        },
    };
    FirstFailure {
        class,
        summary,
        meaning: judgement.map_or_else(|| first.meaning.text.to_owned(), |judged| judged.expected),
        timing: class
            .and_then(|class| clues.timing(class))
            .map(str::to_owned),
        file: first.place.file.name.clone(),
        line: first.place.line,
        text: first.quote.line.clone(),
        status: first.meaning.status.map(|status| status.number),
        host,
        rank: first.local.rank,
        adapter: clues.names.adapter.clone(),
        peer: peer.map(|peer| [peer].iter().chain(&first.peer.adapter).join(" ")),
        place: sequence.log.name_of(&first.place),
    }
}
