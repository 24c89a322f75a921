//! Puts the answer together: the first failure, the suspects, the likely causes and the notes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    bandwidth, blind_spots, causes,
    clues::Clues,
    common_peer::CommonPeer,
    culprits::all_who,
    digest::{self, Printers, Silence},
    endpoints::{Endpoint, EndpointIndex},
    inquiry::{Confidence, FirstFailure, FollowedFailure, Inquiry, LikelyCause},
    investigation::Investigation,
    names::fill,
    others,
    pair::Pair,
    paths::CERTAIN,
    proofs, proposal, remarks, slowness, stall,
    story::Story,
    suspects::{Accuser, Lead, Tally},
    timing::{self, FailureTime},
};
use crate::{
    catalog::{FailureClass, Rule, Sign, messages::Role},
    diagnose::{Diagnosis, Verdict, phy::Whereabouts},
    input::{Failure, Mention},
    types::words,
};

/// What the log shows as a whole weighs as much as its first failure.
const WHOLE_LOG: Accuser = Accuser {
    pair: 0,
    share: CERTAIN,
};

const SOUND_PATHS: &str = "no fault was found on the paths of the failed connections";
const ONLY_THE_LOG: &str = "only the log was read. To confirm a cause, run this on one of the job's \
    hosts, or give their captures with --from";
const NAME_THE_HOSTS: &str =
    "the job's hosts are not known, so their paths were not searched; name them with --hosts";
const NEXT_TIME: &str = "if there are captures from before the failure, give them with --since. \
    rdmascope-baseline.timer keeps such captures for next time";
const SAY_MORE: &str = "give the output of all ranks, with standard error";
const MAY_HANG: &str = "a job that hangs ends its log in the same way. If it is still running, take the stack \
    of every rank with py-spy or gdb";
const WHILE_IT_HANGS: &str = "while it hangs, take the stack of every rank with py-spy or gdb, and run \
    `rdmascope qps` and `rdmascope doctor` on its hosts. A log that was only cut short looks the same";

/// Two ends that the user named.
pub(super) fn of_pair(
    [one, other]: &[Mention; 2],
    investigation: &mut Investigation,
    diagnosis: &Diagnosis,
) -> Inquiry {
    let index = investigation.index;
    let pairs = [Pair {
        failure: None,
        class: FailureClass::RetryExceeded,
        local: index.resolve_typed(one),
        peer: index.resolve_typed(other),
    }];
    investigation.follow(&pairs, None);
    let blind_spots = blind_spots::find(index, &pairs, &investigation.route(), None, diagnosis);
    let mut inquiry = inquiry(
        investigation,
        &pairs,
        blind_spots.notes,
        blind_spots.are_paths_seen,
        diagnosis,
    );
    inquiry.failures = pairs.iter().map(followed_failure).collect();
    if inquiry.suspects.is_empty() {
        let summary = if inquiry.complete {
            "no fault was found between the two"
        } else {
            "no fault was found, but not everything could be seen"
        };
        inquiry.summary = summary.into();
    }
    propose_test(&mut inquiry, &pairs, &BTreeSet::new());
    inquiry
}

pub(super) fn of_log(
    story: &Story,
    investigation: &mut Investigation,
    diagnosis: &Diagnosis,
    is_look_back: bool,
) -> Inquiry {
    let index = investigation.index;
    let followed = story.followed();
    let job_hosts = job_hosts(story, index);
    let pairs = pairs(story, &followed, &job_hosts, index);
    let common_peer = CommonPeer::among(&followed);
    let mut clues = story
        .first
        .as_ref()
        .map(|first| Clues::of_log(first, story.log.run(), common_peer.as_ref()));
    let readings = timing::used_readings(index, &pairs);
    let fit = timing::fit(FailureTime::of(story), &readings, is_look_back);
    investigation.tally.is_growth_off_time = fit.is_off;
    investigation.follow(&pairs, clues.as_mut());
    if let Some(first) = pairs.first()
        && lacks_peer(first)
    {
        investigation.follow_job(first.class, &job_hosts.iter().cloned().collect());
    }

    let has_readings = !index.cluster.hosts.is_empty() || !index.subnets.is_empty();
    let mut notes = remarks::gaps(story);
    let mut complete = notes.is_empty();
    if story.class() != Some(FailureClass::NotRdma) {
        let blind_spots =
            blind_spots::find(index, &pairs, &investigation.route(), fit.gap, diagnosis);
        complete &= blind_spots.are_paths_seen;
        if has_readings {
            notes.extend(blind_spots.notes);
        }
    }
    // Being named by many is a weak sign, which counts only where nothing better is known.
    if let Some(peer) = &common_peer
        && investigation.tally.is_empty()
        && !complete
    {
        investigation
            .tally
            .add_logged(WHOLE_LOG, proofs::common_peer(index, peer));
    }
    if has_readings && job_hosts.len() < 2 && pairs.first().is_some_and(lacks_peer) {
        notes.push(NAME_THE_HOSTS.into());
    }
    notes.extend(weigh_whole_log(story, &mut investigation.tally));
    notes.extend(remarks::asides(story));

    let mut inquiry = inquiry(investigation, &pairs, notes, complete, diagnosis);
    inquiry.failures = pairs
        .iter()
        .filter(|pair| pair.failure.is_some())
        .map(followed_failure)
        .collect();
    if let Some((first, mut clues)) = story.first.as_ref().zip(clues) {
        if complete {
            clues.signs.insert(Sign::PathsSound);
        }
        inquiry.first_failure = Some(describe(story, first, pairs.first(), &mut clues));
        inquiry.errors = digest::errors(&story.log, Some(first));
        inquiry.silent_ranks = Silence::of(story.log.run(), first).map(|ranks| ranks.silent);
        inquiry.causes = likely_causes(story, first, &clues, &inquiry);
    }
    if story.first.is_none() || story.class() == Some(FailureClass::Hang) {
        inquiry.last_output = stall::last_outputs(story.log.run());
    }
    let run = story.log.run();
    inquiry.is_sound_run = (run.has_worked || run.signs.contains(&Sign::Finished))
        && story
            .first
            .as_ref()
            .is_none_or(|first| first.is_outlived && first.class().is_none());
    if inquiry.is_sound_run {
        inquiry.causes.clear();
    }
    if inquiry.suspects.is_empty() {
        inquiry.summary = match &inquiry.first_failure {
            None => remarks::without_failure(&story.log),
            Some(_) if inquiry.is_sound_run => "the job went on after each of its errors".into(),
            Some(first) if complete && first.class != Some(FailureClass::NotRdma) => {
                SOUND_PATHS.into()
            }
            Some(first) => first.summary.clone(),
        };
    }
    if !complete && !inquiry.has_likely_suspect() {
        inquiry
            .notes
            .extend(advice(story, has_readings).map(str::to_owned));
    }
    propose_test(&mut inquiry, &pairs, &job_hosts);
    inquiry
}

fn propose_test(inquiry: &mut Inquiry, pairs: &[Pair], job_hosts: &BTreeSet<String>) {
    if inquiry.has_likely_suspect() {
        return;
    }
    inquiry.test = proposal::test_command(pairs, job_hosts);
    let note = |command| format!("to try these paths, start on each host: {command}");
    inquiry.notes.extend(inquiry.test.as_ref().map(note));
}

/// The part of the answer that both kinds of question have.
fn inquiry(
    investigation: &Investigation,
    pairs: &[Pair],
    mut notes: Vec<String>,
    complete: bool,
    diagnosis: &Diagnosis,
) -> Inquiry {
    let whereabouts = Whereabouts::new(investigation.index.cluster);
    let suspects = investigation.tally.suspects(pairs.len(), &whereabouts);
    let detours = investigation.tally.detours();
    if !detours.is_empty() {
        notes.push(format!(
            "off the routes, but on another shortest path: {}. \
             If the fabric routes adaptively, add --adaptive-routing",
            words::list(detours)
        ));
    }
    if let Some(first) = suspects.first() {
        notes.extend(proposal::repair(first, investigation.index.cluster));
    }
    let others = others::find(
        &diagnosis.findings,
        &suspects,
        investigation,
        pairs,
        complete,
    );
    let worst = suspects
        .iter()
        .map(|suspect| suspect.finding.severity)
        .max();
    Inquiry {
        verdict: Verdict::of(worst, complete),
        summary: suspects
            .first()
            .map(|first| first.finding.summary.clone())
            .unwrap_or_default(),
        first_failure: None,
        errors: Vec::new(),
        silent_ranks: None,
        last_output: Vec::new(),
        is_sound_run: false,
        causes: Vec::new(),
        failures: Vec::new(),
        suspects,
        notes,
        test: None,
        readings: timing::used_readings(investigation.index, pairs),
        complete,
        findings: diagnosis.findings.clone(),
        not_checked: diagnosis.not_checked.clone(),
        route: investigation.route(),
        others,
    }
}

/// Those that were named, those in the log, and those whose captures have a process of the job.
fn job_hosts(story: &Story, index: &EndpointIndex) -> BTreeSet<String> {
    let named = index
        .cluster
        .job
        .iter()
        .flat_map(|hosts| hosts.iter())
        .map(str::to_owned);
    let mut hosts: BTreeSet<String> = named.chain(story.log.run().hosts.keys().cloned()).collect();
    for host in &index.cluster.hosts {
        let readings = [host].into_iter().chain(host.earlier.as_deref());
        let mut processes = readings.flat_map(|reading| reading.resources.processes.values());
        if story.log.job.is_some() && processes.any(|process| process.job == story.log.job) {
            hosts.insert(host.name.clone());
        }
    }
    hosts.remove("");
    hosts
}

/// Whether packets may have been lost on their way to a peer that is not known.
fn lacks_peer(pair: &Pair) -> bool {
    pair.class == FailureClass::WatchdogTimeout
        || pair.involves_path() && pair.peer.ports.is_empty()
}

/// The pairs to follow, each once, beginning with that of the first failure.
fn pairs<'a>(
    story: &Story,
    followed: &[&'a Failure],
    job_hosts: &BTreeSet<String>,
    index: &'a EndpointIndex,
) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for &failure in followed {
        if let Some(class) = failure.class()
            && class != FailureClass::NotRdma
        {
            let local = index.resolve_logger(&failure.local);
            pairs.push(Pair {
                failure: Some(failure),
                class,
                peer: index.resolve_peer(&failure.peer, &local),
                local,
            });
        }
    }
    // A collective hangs on any of the job's hosts, whether it logged the timeout or not.
    if story.class() == Some(FailureClass::WatchdogTimeout) {
        for host in job_hosts {
            let local = index.resolve(&Mention {
                host: Some(host.clone()),
                ..Mention::default()
            });
            pairs.push(Pair {
                failure: None,
                class: FailureClass::WatchdogTimeout,
                local,
                peer: Endpoint::default(),
            });
        }
    }
    let identity = |pair: &Pair| {
        (
            pair.class,
            pair.local.label.clone(),
            pair.peer.label.clone(),
        )
    };
    pairs.into_iter().unique_by(identity).collect()
}

/// Blames what no single line shows. What is true but does not explain the failure is returned as notes.
fn weigh_whole_log(story: &Story, tally: &mut Tally) -> Vec<String> {
    let run = story.log.run();
    let class = story.class();
    let mut leads = proofs::memlock(&story.log);
    leads.extend(
        slowness::find(&story.log)
            .into_iter()
            .map(|slow| Lead::new(slow.observation, true)),
    );
    leads.extend(
        slowness::differences(run)
            .into_iter()
            .map(|difference| Lead::new(difference, false)),
    );
    for culprit in &story.culprits {
        tally.add_logged(WHOLE_LOG, culprit.lead());
    }
    let is_only_slow = story
        .first
        .as_ref()
        .is_none_or(|first| first.is_outlived || first.role() == Role::Slowness);
    let mut notes = Vec::new();
    for lead in leads {
        let rule = lead.observation.rule;
        let slows_down =
            is_only_slow && rule != Rule::Memlock && class != Some(FailureClass::NotRdma);
        // A host that sends over TCP cannot talk to those that use RDMA.
        let is_odd_transport = rule == Rule::SocketFallback
            && class != Some(FailureClass::NotRdma)
            && run.hosts.values().any(|facts| facts.chose_rdma);
        if slows_down || is_odd_transport || class.is_some_and(|class| rule.explains(class)) {
            tally.add_logged(WHOLE_LOG, lead);
        } else {
            notes.push(format!("also, {} [{rule}]", lead.observation.summary));
        }
    }
    notes
}

/// The first failure, with its ends named as far as the captures can name them.
fn describe(
    story: &Story,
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
    let judgement = bandwidth::judge(story.log.run()).filter(|_| first.is(FailureClass::Slow));
    let summary = match class {
        Some(FailureClass::NotRdma) => {
            let who = all_who(&Printers::of(first, story.log.run()));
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
        None => match all_who(&Printers::of(first, story.log.run())) {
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
        place: story.log.name_of(&first.place),
    }
}

/// What the captures confirm, or else what the class and the log suggest.
fn likely_causes(
    story: &Story,
    first: &Failure,
    clues: &Clues,
    inquiry: &Inquiry,
) -> Vec<LikelyCause> {
    let mut causes = Vec::new();
    for suspect in &inquiry.suspects {
        if suspect.is_measured && suspect.confidence == Confidence::Likely {
            causes.push(LikelyCause {
                summary: suspect.finding.summary.clone(),
                check: suspect.finding.action.clone(),
                evidence: Vec::new(),
            });
        }
    }
    if causes.is_empty() {
        causes.extend(remarks::rival_cause(story));
        causes.extend(causes::likely(clues, first.class(), first.meaning.cause));
    }
    causes
}

fn followed_failure(pair: &Pair) -> FollowedFailure {
    let or = |label: &String, other: &str| {
        if label.is_empty() {
            other.into()
        } else {
            label.clone()
        }
    };
    FollowedFailure {
        line: pair.failure.map(|failure| failure.place.line),
        file: pair.failure.map(|failure| failure.place.file.name.clone()),
        status: pair
            .failure
            .and_then(|failure| Some(failure.meaning.status?.number)),
        from: or(&pair.local.label, "an unnamed host"),
        to: or(&pair.peer.label, "an unnamed peer"),
    }
}

/// What would help, where there is neither a likely suspect nor an all-clear.
fn advice(story: &Story, has_readings: bool) -> Option<&'static str> {
    let run = story.log.run();
    match story.class() {
        None if run.benchmark.is_finished || run.signs.contains(&Sign::Finished) => None,
        None if story.first.as_ref().is_some_and(|first| !first.is_outlived) => None,
        None if run.has_worked => Some(MAY_HANG),
        None => Some(SAY_MORE),
        Some(FailureClass::Hang) => Some(WHILE_IT_HANGS),
        Some(FailureClass::Software) => None,
        Some(FailureClass::NotRdma | FailureClass::WatchdogTimeout | FailureClass::PeerExited) => {
            None
        }
        Some(_) if !has_readings => Some(ONLY_THE_LOG),
        Some(FailureClass::RetryExceeded) => Some(NEXT_TIME),
        Some(_) => None,
    }
}
