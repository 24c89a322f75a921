//! Puts the answer together: the first failure, the suspects, the likely causes and the notes.

use std::collections::BTreeSet;

use itertools::Itertools;
use rdmascope_catalog::{FailureClass, Role, Rule, Sign};
use rdmascope_input::{Failure, Mention};
use rdmascope_model::{Index, Job};
use rdmascope_types::words;

use super::{
    advice,
    answer::{FollowedFailure, WhyAnswer},
    blind_spots,
    clues::Clues,
    common_peer::CommonPeer,
    description, digest,
    digest::Silence,
    endpoints::Endpoint,
    gpus,
    investigation::Investigation,
    others,
    pair::Pair,
    paths::CERTAIN,
    proofs, proposal, remarks, scheduler,
    sequence::FailureSequence,
    slowness, stall,
    suspects::{Candidate, PairWeight, Ranking},
    timing,
    timing::FailureTime,
};
use crate::{Diagnosis, Verdict, phy::CableLocations};

/// What the log shows as a whole weighs as much as its first failure.
const WHOLE_LOG: PairWeight = PairWeight {
    pair: 0,
    share: CERTAIN,
};

const SOUND_PATHS: &str = "no fault was found on the paths of the failed connections";
const NAME_THE_HOSTS: &str =
    "the job's hosts are not known, so their paths were not searched; name them with --hosts";
/// Two ends that the user named.
pub(super) fn of_pair(
    [one, other]: &[Mention; 2],
    investigation: &mut Investigation,
    diagnosis: &Diagnosis,
) -> WhyAnswer {
    let index = investigation.index;
    let pairs = [Pair {
        failure: None,
        class: FailureClass::RetryExceeded,
        local: Endpoint::typed(index, one),
        peer: Endpoint::typed(index, other),
    }];
    investigation.follow(&pairs, None);
    let blind_spots = blind_spots::find(investigation, &pairs, None, diagnosis);
    let mut answer = common_part(
        investigation,
        &pairs,
        blind_spots.notes,
        blind_spots.are_paths_seen,
        diagnosis,
    );
    answer.failures = pairs.iter().map(followed_failure).collect();
    if answer.suspects.is_empty() {
        let summary = if answer.complete {
            "no fault was found between the two"
        } else {
            "no fault was found, but not everything could be seen"
        };
        answer.summary = summary.into();
    }
    propose_test(&mut answer, &pairs, &BTreeSet::new());
    answer
}

pub(super) fn of_log(
    sequence: &FailureSequence,
    investigation: &mut Investigation,
    diagnosis: &Diagnosis,
    is_look_back: bool,
) -> WhyAnswer {
    let index = investigation.index;
    let followed = sequence.followed();
    let job_hosts = job_hosts(sequence, index);
    let pairs = pairs(sequence, &followed, &job_hosts, index);
    let common_peer = CommonPeer::among(&followed);
    let mut clues = sequence
        .first
        .as_ref()
        .map(|first| Clues::of_log(first, sequence.log.run(), common_peer.as_ref()));
    let readings = timing::used_readings(index, &pairs);
    let fit = timing::fit(FailureTime::of(sequence), &readings, is_look_back);
    investigation.ranking.is_growth_off_time = fit.is_off;
    investigation.follow(&pairs, clues.as_mut());
    if let Some(first) = pairs.first()
        && lacks_peer(first)
    {
        investigation.follow_job(first.class, &job_hosts.iter().cloned().collect());
    }

    // A job that ended well did not use a GPU that failed.
    if let Some(class) = sequence.class_to_search()
        && !sequence.job.as_ref().is_some_and(Job::has_succeeded)
    {
        let mut hosts = job_hosts.clone();
        hosts.extend(pairs.iter().map(|pair| pair.local.host.clone()));
        let gpus = gpus::of_hosts(&investigation.ranking, &hosts);
        investigation
            .ranking
            .add_dependencies(WHOLE_LOG, class, &gpus);
    }

    let has_readings = !index.cluster.hosts.is_empty() || !index.subnets.is_empty();
    let mut notes = remarks::gaps(sequence);
    let mut complete = notes.is_empty();
    if sequence.class() != Some(FailureClass::NotRdma) {
        let blind_spots = blind_spots::find(investigation, &pairs, fit.gap, diagnosis);
        complete &= blind_spots.are_paths_seen;
        if has_readings {
            notes.extend(blind_spots.notes);
        } else {
            notes.extend(index.cluster.gaps.iter().cloned());
        }
    }
    // Being named by many is a weak sign, which counts only where nothing better is known.
    if let Some(peer) = &common_peer
        && investigation.ranking.is_empty()
        && !complete
    {
        investigation
            .ranking
            .add_logged(WHOLE_LOG, proofs::common_peer(index, peer));
    }
    if has_readings && job_hosts.len() < 2 && pairs.first().is_some_and(lacks_peer) {
        notes.push(NAME_THE_HOSTS.into());
    }
    if let Some(node) = sequence
        .job
        .as_ref()
        .and_then(|job| scheduler::failed_node(index, job))
    {
        investigation.ranking.add_logged(WHOLE_LOG, node);
    }
    notes.extend(weigh_whole_log(sequence, &mut investigation.ranking));
    notes.extend(remarks::asides(sequence));

    let mut answer = common_part(investigation, &pairs, notes, complete, diagnosis);
    if let Some(guess) = fit.guess
        && complete
        && sequence.class() != Some(FailureClass::NotRdma)
        && answer.suspects.is_empty()
    {
        complete = false;
        answer.withhold_all_clear(guess.into());
    }
    if let Some(first) = pairs.first().filter(|first| lacks_peer(first))
        && !fit.is_off
        && !answer.has_likely_suspect()
    {
        let meanwhile = others::at_the_same_time(&answer, first.class);
        answer.notes.splice(..0, meanwhile);
    }
    answer.failures = pairs
        .iter()
        .filter(|pair| pair.failure.is_some())
        .map(followed_failure)
        .collect();
    if let Some((first, mut clues)) = sequence.first.as_ref().zip(clues) {
        if complete {
            clues.signs.insert(Sign::PathsSound);
        }
        answer.first_failure = Some(description::of(sequence, first, pairs.first(), &mut clues));
        answer.errors = digest::errors(&sequence.log, first);
        answer.silent_ranks = Silence::of(sequence.log.run(), first).map(|ranks| ranks.silent);
        answer.causes = remarks::causes(sequence, first, &clues, &answer);
    }
    if sequence.first.is_none() || sequence.class() == Some(FailureClass::Hang) {
        answer.last_output = stall::last_outputs(sequence.log.run());
    }
    let run = sequence.log.run();
    answer.job.clone_from(&sequence.job);
    let waits = sequence.waits.as_ref();
    answer
        .waits
        .extend(waits.iter().flat_map(|waits| waits.rows.clone()));
    let is_at_work = run.has_worked || waits.is_some_and(|waits| waits.is_sound);
    answer.is_sound_run = !sequence.job.as_ref().is_some_and(Job::has_failed)
        && (is_at_work || run.signs.contains(&Sign::Finished))
        && sequence
            .first
            .as_ref()
            .is_none_or(|first| first.is_outlived && first.class().is_none());
    if answer.is_sound_run {
        answer.causes.clear();
    }
    if answer.suspects.is_empty() {
        answer.summary = match &answer.first_failure {
            None => {
                let of_job = sequence
                    .job
                    .as_ref()
                    .and_then(|job| scheduler::summary(&sequence.log, job));
                let of_waits = waits.map(|waits| waits.all_clear.clone());
                of_job
                    .or(of_waits)
                    .unwrap_or_else(|| remarks::without_failure(&sequence.log))
            }
            Some(_) if answer.is_sound_run => "the job went on after each of its errors".into(),
            Some(first) if complete && first.class != Some(FailureClass::NotRdma) => {
                SOUND_PATHS.into()
            }
            Some(first) => first.summary.clone(),
        };
    }
    if !complete && !answer.has_likely_suspect() {
        answer
            .notes
            .extend(advice::of(sequence, index.cluster).map(str::to_owned));
    }
    propose_test(&mut answer, &pairs, &job_hosts);
    answer.hosts.extend(job_hosts);
    answer
}

fn propose_test(answer: &mut WhyAnswer, pairs: &[Pair], job_hosts: &BTreeSet<String>) {
    if answer.has_likely_suspect() {
        return;
    }
    answer.test = proposal::test_command(pairs, job_hosts);
    let note = |command| format!("to try these paths, start on each host: {command}");
    answer.notes.extend(answer.test.as_ref().map(note));
}

/// The part of the answer that both kinds of question have.
fn common_part(
    investigation: &Investigation,
    pairs: &[Pair],
    mut notes: Vec<String>,
    complete: bool,
    diagnosis: &Diagnosis,
) -> WhyAnswer {
    let cable_location = CableLocations::new(investigation.index.cluster);
    let failed = pairs.iter().filter(|pair| pair.failure.is_some()).count();
    let suspects = investigation.ranking.suspects(failed, &cable_location);
    let detours = investigation.ranking.detours();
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
    WhyAnswer {
        verdict: Verdict::of(worst, complete),
        summary: suspects
            .first()
            .map(|first| first.finding.summary.clone())
            .unwrap_or_default(),
        job: None,
        first_failure: None,
        errors: Vec::new(),
        silent_ranks: None,
        last_output: Vec::new(),
        waits: Vec::new(),
        is_sound_run: false,
        causes: Vec::new(),
        failures: Vec::new(),
        suspects,
        changes: None,
        changes_since: None,
        notes,
        test: None,
        readings: timing::used_readings(investigation.index, pairs),
        complete,
        findings: diagnosis.findings.clone(),
        not_checked: diagnosis.not_checked.clone(),
        route: investigation.route(),
        hosts: pairs
            .iter()
            .flat_map(|pair| [&pair.local.host, &pair.peer.host])
            .cloned()
            .collect(),
        others,
    }
}

/// Those that were named, those in the log, and those whose captures have a process of the job.
fn job_hosts(sequence: &FailureSequence, index: &Index) -> BTreeSet<String> {
    let named = index
        .cluster
        .job
        .iter()
        .flat_map(|hosts| hosts.iter())
        .map(str::to_owned);
    let mut hosts: BTreeSet<String> = named
        .chain(sequence.hosts())
        .chain(sequence.log.run().hosts.keys().cloned())
        .collect();
    for host in &index.cluster.hosts {
        let readings = [host].into_iter().chain(host.earlier.as_deref());
        let mut processes = readings.flat_map(|reading| reading.resources.processes.values());
        if sequence.log.job.is_some() && processes.any(|process| process.job == sequence.log.job) {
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
    sequence: &FailureSequence,
    followed: &[&'a Failure],
    job_hosts: &BTreeSet<String>,
    index: &'a Index,
) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for &failure in followed {
        if let Some(class) = failure.class()
            && class != FailureClass::NotRdma
        {
            let local = Endpoint::of_logger(index, &failure.local);
            let searched = sequence
                .class_to_search()
                .filter(|_| class == FailureClass::Hang);
            pairs.push(Pair {
                failure: Some(failure),
                class: searched.unwrap_or(class),
                peer: Endpoint::of_peer(index, &failure.peer, &local),
                local,
            });
        }
    }
    // A collective hangs on any of the job's hosts, whether it logged the timeout or not.
    // Any of them may be a peer that the log does not name, too.
    if sequence.class_to_search() == Some(FailureClass::WatchdogTimeout)
        || sequence.job.is_some() && pairs.first().is_some_and(lacks_peer)
    {
        for host in job_hosts {
            let local = Endpoint::of(
                index,
                &Mention {
                    host: Some(host.clone()),
                    ..Mention::default()
                },
            );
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
fn weigh_whole_log(sequence: &FailureSequence, ranking: &mut Ranking) -> Vec<String> {
    let run = sequence.log.run();
    let class = sequence.class();
    let mut candidates = proofs::memlock(&sequence.log);
    candidates.extend(
        slowness::find(&sequence.log)
            .into_iter()
            .map(|slow| Candidate::new(slow.observation, true)),
    );
    candidates.extend(
        slowness::differences(run)
            .into_iter()
            .map(|difference| Candidate::new(difference, false)),
    );
    for culprit in &sequence.culprits {
        ranking.add_logged(WHOLE_LOG, culprit.candidate());
    }
    for gpu in sequence
        .first
        .iter()
        .flat_map(|first| gpus::of_log(&sequence.log, first))
    {
        ranking.add_logged(WHOLE_LOG, gpu);
    }
    let is_only_slow = sequence
        .first
        .as_ref()
        .is_none_or(|first| first.is_outlived || first.role() == Role::Slowness);
    let mut notes = Vec::new();
    for candidate in candidates {
        let rule = candidate.observation.rule;
        let slows_down =
            is_only_slow && rule != Rule::Memlock && class != Some(FailureClass::NotRdma);
        // A host that sends over TCP cannot talk to those that use RDMA.
        let is_odd_transport = rule == Rule::SocketFallback
            && class != Some(FailureClass::NotRdma)
            && run.hosts.values().any(|facts| facts.chose_rdma);
        if slows_down || is_odd_transport || class.is_some_and(|class| rule.explains(class)) {
            ranking.add_logged(WHOLE_LOG, candidate);
        } else {
            notes.push(format!("also, {} [{rule}]", candidate.observation.summary));
        }
    }
    notes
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
