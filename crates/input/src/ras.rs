//! The answers of NCCL's RAS service, as text or JSON: which processes are lost, and which are behind.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::LazyLock,
};

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde::Deserialize;

use crate::text::{pattern, without_colours};

/// Only the last two are compared.
const MOST_ANSWERS: usize = 2;
const MOST_OPEN_BYTES: usize = 256 << 20;

pattern!(JSON_START = r#"\{[^{}]*"communicators(?:_count)?"\s*:"#);
pattern!(TEXT_MARK = r"Group\s+Comms\s+Nodes\s+Ranks|#\d+-\d+\s\([0-9a-f]{16}\)\s[A-Z]+");
// NCCL 2.28.7 to 2.29.2 leave out a comma here.
pattern!(LACKS_COMMA = r#"("nvml_dev":\s*-?\d+)(\s+")"#);

pattern!(TABLE_HEAD = r"^Group\s+Comms\s+Nodes");
pattern!(JOB_SIZE = r"^\d+(?:\s+\d+){3}\s+(?<gpus>\d+)$");
pattern!(
    TABLE_ROW = r"^(?<group>\d+)\s+\d+\s+\d+\s+[\d-]+\s+(?<size>\d+)\s+\d+\s+[A-Z]+\s+[A-Z,]+$"
);
pattern!(COMMUNICATOR = r"^#(?<group>\d+)-\d+\s\((?<hash>[0-9a-f]+)\)\s[A-Z]+$");
pattern!(
    COUNTS = r"^Communicator ranks have different (?:status|(?<operation>\w*) ?operation counts)"
);
pattern!(
    COHORT = r"^(?:(?<ranks>\d+) ranks have|Rank \d+ has) (?:launched up to operation (?<count>\d+)|not launched any)"
);
pattern!(
    RANK = r"^Rank (?<rank>\d+) .*?-- GPU \S+(?: \(.*?\))? managed by process (?<pid>\d+) on node (?<host>\S+)"
);
pattern!(PROCESS = r"^Process (?<pid>\d+) on node (?<host>\S+) managing");
pattern!(
    LOST = r"^(?:Missing communicator data from )?(?<count>\d+) job process(?:es)?(?:$| \w+ considered dead)"
);
pattern!(REPORTED = r"^(?:\d+ ranks|Rank \d+) reported (?<error>[^-]{1,100})");
pattern!(
    OTHER_LINE = concat!(
        r"^(?:(?-i:Errors|Warnings|INCOMPLETE|DEAD|TIMEOUT)$|NCCL version .* compiled with|Missing communicator data",
        r"|\d+ job process\w* \w+ considered dead|(?:Initialization|Asynchronous) errors? on \d",
        r"|Encountered \d+ communication timeout|\d+ ranks have status|Rank \d+ .*information not found)",
    )
);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RasProcess {
    /// An address, as a rule.
    pub host: String,
    pub pid: u32,
}

#[derive(Debug, Default)]
pub struct RasAnswer {
    pub file: String,
    /// When the file was last written, or the service was asked.
    pub changed: Option<Timestamp>,
    /// The processes that do not answer, with whether NCCL has given them up for dead.
    pub lost: BTreeMap<RasProcess, bool>,
    /// The most that it says are lost. Text names them only if they are few.
    pub lost_count: usize,
    /// Text has only those in which the ranks differ.
    pub launches: Vec<Launches>,
    /// The errors that ranks report.
    pub errors: BTreeSet<String>,
    /// The numbers in a communicator of the whole job.
    pub ranks: HashMap<RasProcess, u32>,
    /// On the answering host's clock. Only JSON has it.
    pub stamp: Option<String>,
}

impl RasAnswer {
    /// All that it names, some of them more than once.
    pub fn processes(&self) -> impl Iterator<Item = &RasProcess> {
        let cohorts = self.launches.iter().flat_map(|it| it.cohorts.values());
        self.lost
            .keys()
            .chain(cohorts.flat_map(|cohort| &cohort.named))
    }
}

/// How often the ranks of one communicator have launched one kind of collective.
#[derive(Debug, PartialEq, Eq)]
pub struct Launches {
    pub communicator: String,
    /// NCCL 2.24 counts all kinds together, and then this is empty.
    pub operation: String,
    /// By the count of launches.
    pub cohorts: BTreeMap<u64, Cohort>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Cohort {
    pub size: usize,
    /// Text names only those of a small cohort.
    pub named: Vec<RasProcess>,
}

/// It may stand among other lines, such as those of a job's output.
pub(super) fn is_in(head: &[u8]) -> bool {
    // Most logs are ruled out without the cost of the patterns.
    ["Comms", "MISMATCH", "INCOMPLETE", "\"communicators"]
        .into_iter()
        .any(|word| has(head, word))
        && [&TEXT_MARK, &JSON_START]
            .iter()
            .any(|mark| mark.is_match(&String::from_utf8_lossy(head)))
}

fn has(text: &[u8], word: &str) -> bool {
    memchr::memmem::find(text, word.as_bytes()).is_some()
}

/// Picks the answers out of a log of any length, which it is shown block by block.
#[derive(Default)]
pub(super) struct Sieve {
    /// The blocks of an answer that may not have ended yet.
    open: Vec<u8>,
    found: Found,
}

impl Sieve {
    pub fn see(&mut self, block: &[u8]) {
        if self.open.is_empty() {
            // This is cheaper than `is_in`.
            if (has(block, "Comms ") || has(block, "\"communicators")) && is_in(block) {
                self.open.extend(block);
            }
            return;
        }
        self.open.extend(block);
        // Each rank in JSON has this key, whether it is missing or not.
        let may_go_on = has(block, "\"nvml_dev\"") || is_in(block);
        if !may_go_on || self.open.len() > MOST_OPEN_BYTES {
            self.close();
        }
    }

    fn close(&mut self) {
        let found = take_from(&mut mem::take(&mut self.open));
        for answer in found.answers {
            add_answer(&mut self.found.answers, answer);
        }
        self.found.fault = found.fault.or(self.found.fault.take());
    }

    pub fn finish(mut self) -> Found {
        if !self.open.is_empty() {
            self.close();
        }
        self.found
    }
}

#[derive(Default)]
pub(super) struct Found {
    /// The last ones.
    pub answers: Vec<RasAnswer>,
    /// Why one could not be read, as the rest of a sentence about the file.
    pub fault: Option<String>,
}

/// It leaves the lines of the answers empty.
pub(super) fn take_from(bytes: &mut Vec<u8>) -> Found {
    let text = String::from_utf8_lossy(bytes);
    let text = LACKS_COMMA.replace_all(&text, "$1,$2");
    let (mut reader, mut rest) = (TextReader::default(), String::new());
    let (mut unread, mut fault) = (&*text, None);
    while let Some(found) = JSON_START.find(unread) {
        let (before, json) = unread.split_at(found.start());
        reader.read_lines(before, &mut rest);
        let mut stream = serde_json::Deserializer::from_str(json).into_iter();
        match stream.next() {
            Some(Ok(answer)) => add_answer(&mut reader.answers, of_json_answer(answer)),
            Some(Err(error)) => {
                fault = Some(format!(
                    "holds an answer of NCCL's RAS that is not whole: {error}"
                ));
                unread = json;
                break;
            }
            None => break,
        }
        let (json, after) = json.split_at(stream.byte_offset());
        rest.extend(json.matches('\n'));
        unread = after;
    }
    reader.read_lines(unread, &mut rest);
    *bytes = rest.into_bytes();
    Found {
        answers: reader.answers,
        fault,
    }
}

#[derive(Deserialize)]
struct JsonAnswer {
    timestamp: Option<String>,
    communicators: Vec<JsonCommunicator>,
}

#[derive(Deserialize)]
struct JsonCommunicator {
    hash: String,
    size: usize,
    ranks: Vec<JsonRank>,
    #[serde(default)]
    missing_ranks: Vec<JsonRank>,
}

#[derive(Deserialize)]
struct JsonRank {
    rank: u32,
    host: String,
    pid: u32,
    status: JsonStatus,
    #[serde(default)]
    collective_counts: BTreeMap<String, u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonStatus {
    unresponsive: bool,
    considered_dead: bool,
    async_error: i32,
}

/// `ncclInProgress` is the one result beside success that is no error.
const NO_ERRORS: [i32; 2] = [0, 7];

fn add_answer(answers: &mut Vec<RasAnswer>, answer: RasAnswer) {
    if answers.len() == MOST_ANSWERS {
        answers.remove(0);
    }
    answers.push(answer);
}

fn of_json_answer(json: JsonAnswer) -> RasAnswer {
    let mut answer = RasAnswer {
        stamp: json.timestamp,
        ..RasAnswer::default()
    };
    let process_of = |rank: &JsonRank| RasProcess {
        host: rank.host.clone(),
        pid: rank.pid,
    };
    let communicators = json.communicators.iter();
    let all_ranks = communicators.flat_map(|it| it.ranks.iter().chain(&it.missing_ranks));
    let processes = all_ranks.map(process_of).collect::<BTreeSet<_>>().len();
    for communicator in &json.communicators {
        let mut by_operation: BTreeMap<&str, BTreeMap<u64, Cohort>> = BTreeMap::new();
        for rank in communicator.ranks.iter().chain(&communicator.missing_ranks) {
            if communicator.size >= processes {
                answer.ranks.entry(process_of(rank)).or_insert(rank.rank);
            }
            if rank.status.unresponsive || rank.status.considered_dead {
                answer
                    .lost
                    .insert(process_of(rank), rank.status.considered_dead);
            }
            if !NO_ERRORS.contains(&rank.status.async_error) {
                let number = rank.status.async_error;
                answer.errors.insert(format!("NCCL's error {number}"));
            }
            for (operation, count) in &rank.collective_counts {
                let cohorts = by_operation.entry(operation).or_default();
                let cohort = cohorts.entry(*count).or_default();
                cohort.size += 1;
                cohort.named.push(process_of(rank));
            }
        }
        for (operation, cohorts) in by_operation {
            answer.launches.push(Launches {
                communicator: communicator.hash.trim_start_matches("0x").to_owned(),
                operation: operation.to_owned(),
                cohorts,
            });
        }
    }
    answer
}

#[derive(Default)]
struct TextReader {
    answers: Vec<RasAnswer>,
    /// The job's number of GPUs.
    job_size: Option<u64>,
    /// The ranks in each communicator of a row of the table.
    sizes: HashMap<u64, u64>,
    communicator: String,
    is_of_whole_job: bool,
    is_among_dead: bool,
    is_among_counts: bool,
    /// That of the cohort whose ranks are being listed.
    count: Option<u64>,
}

fn number<T: std::str::FromStr>(found: &Captures, name: &str) -> Option<T> {
    found.name(name)?.as_str().parse().ok()
}

fn process_in(found: &Captures) -> Option<RasProcess> {
    Some(RasProcess {
        host: found["host"].to_owned(),
        pid: number(found, "pid")?,
    })
}

impl TextReader {
    /// Adds to `rest` the lines that are no part of an answer, and only the ends of the others.
    fn read_lines(&mut self, text: &str, rest: &mut String) {
        for raw in text.split_inclusive(['\n', '\r']) {
            let line = without_colours(raw).replace('\u{a0}', " ");
            let is_of_ras = self.read(line.trim_start_matches(['>', ' ', '\t']).trim());
            *rest += &raw[if is_of_ras {
                raw.trim_ascii_end().len()
            } else {
                0
            }..];
        }
    }

    /// Returns whether the line is part of an answer.
    fn read(&mut self, line: &str) -> bool {
        if let Some(found) = JOB_SIZE.captures(line) {
            self.job_size = number(&found, "gpus");
            return true;
        }
        if TABLE_HEAD.is_match(line) || self.answers.is_empty() && COMMUNICATOR.is_match(line) {
            add_answer(&mut self.answers, RasAnswer::default());
            self.sizes.clear();
            (self.is_among_dead, self.is_among_counts) = (false, false);
        }
        let Some(answer) = self.answers.last_mut() else {
            return OTHER_LINE.is_match(line);
        };
        let mut is_known = true;
        if let Some(found) = TABLE_ROW.captures(line) {
            self.sizes
                .extend(number::<u64>(&found, "group").zip(number::<u64>(&found, "size")));
        } else if let Some(found) = PROCESS.captures(line) {
            let process = process_in(&found);
            answer
                .lost
                .extend(process.map(|process| (process, self.is_among_dead)));
        } else if let Some(found) = COMMUNICATOR.captures(line) {
            let size = number(&found, "group").and_then(|group| self.sizes.get(&group));
            // The table begins with the largest.
            let whole = self.job_size.as_ref().or(self.sizes.get(&0));
            self.is_of_whole_job = size.is_some() && size == whole;
            self.communicator = found["hash"].trim_start_matches('0').to_owned();
            self.is_among_counts = false;
        } else if let Some(found) = COUNTS.captures(line) {
            self.count = None;
            self.is_among_counts = found.name("operation").is_some();
            answer
                .launches
                .extend(found.name("operation").map(|operation| Launches {
                    communicator: self.communicator.clone(),
                    operation: operation.as_str().replace("collective", ""),
                    cohorts: BTreeMap::new(),
                }));
        } else if let Some(found) = REPORTED.captures(line) {
            answer.errors.insert(found["error"].trim().to_owned());
        } else if let Some(found) = LOST.captures(line) {
            answer.lost_count = answer.lost_count.max(number(&found, "count").unwrap_or(0));
        } else if matches!(line, "DEAD" | "INCOMPLETE") {
            self.is_among_dead = line == "DEAD";
        } else {
            is_known = OTHER_LINE.is_match(line) || TABLE_HEAD.is_match(line);
        }

        // A cohort of one rank is on a single line with that rank.
        let mut launches = answer.launches.last_mut().filter(|_| self.is_among_counts);
        if let Some((found, launches)) = COHORT.captures(line).zip(launches.as_mut()) {
            let count = *self.count.insert(number(&found, "count").unwrap_or(0));
            launches.cohorts.entry(count).or_default().size = number(&found, "ranks").unwrap_or(1);
            is_known = true;
        }
        if let Some(found) = RANK.captures(line)
            && let Some(process) = process_in(&found)
        {
            if let Some(rank) = number(&found, "rank").filter(|_| self.is_of_whole_job) {
                answer.ranks.insert(process.clone(), rank);
            }
            if let Some((launches, count)) = launches.zip(self.count) {
                launches
                    .cohorts
                    .entry(count)
                    .or_default()
                    .named
                    .push(process);
            }
            is_known = true;
        }
        is_known
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_answers_are_found_however_far_apart_they_stand() {
        let work = "step 1 loss 0.5\n".repeat(1 << 16);
        let mut sieve = Sieve::default();
        for stamp in ["first", "second", "third"] {
            sieve.see(format!(r#"{{"timestamp": "{stamp}", "communicators": ["#).as_bytes());
            sieve.see(b"]}\nstep 0\n");
            for _ in 0..150 {
                sieve.see(work.as_bytes());
            }
        }
        let taken = sieve.finish();
        let stamps = Vec::from_iter(taken.answers.iter().filter_map(|it| it.stamp.as_deref()));
        assert_eq!((stamps, taken.fault), (vec!["second", "third"], None));
    }
}
