//! What a job's output says: its failures, and what it tells of its hosts. It is streamed, so it can
//! be of any size.
//!
//! Every core turns blocks into lines and records, and tells by each record's shape what it means.
//! One reader then takes the records in order, and counts most of them without reading them again.

mod benchmark;
mod blocks;
mod cleaning;
mod facts;
mod failure;
mod fields;
mod files;
mod frames;
mod groups;
mod json_lines;
mod layout;
mod learning;
mod level;
mod lines;
mod meaning;
mod opening;
mod prefix;
mod processes;
mod reader;
mod reading;
mod records;
mod run;
mod run_reader;
mod scanning;
mod secrets;
mod shape;
#[cfg(test)]
mod tests;
mod time;
mod timeline;
mod traces;
mod words;
mod wrapping;

use std::{collections::HashMap, net::IpAddr, sync::OnceLock};

use jiff::Timestamp;

pub use self::{
    benchmark::{Benchmark, BenchmarkTool},
    cleaning::Quote,
    facts::{Collective, HostFacts, RankState, Software},
    failure::{Failure, LogFile, Mention, Place},
    groups::Tally,
    meaning::Meaning,
    processes::{Identity, LastLine, Process, Ties},
    run::Run,
    scanning::is_source,
    time::LogTime,
    traces::Traces,
};
use crate::ras::RasAnswer;

/// One job's output, from one file or many.
#[derive(Debug, Default)]
pub struct JobLog {
    /// The last run in the output, since a requeued job adds to its old file.
    pub latest: Run,
    /// The last run before that in which something failed.
    pub earlier: Run,
    /// The hosts' names, by the addresses that they announce or that a hosts file gives.
    pub host_names: HashMap<IpAddr, String>,
    /// Slurm's number for the job.
    pub job: Option<String>,
    /// When the newest of the files was last written.
    pub changed: Option<Timestamp>,
    pub traces: Traces,
    /// Those that are logs.
    pub files_read: usize,
    /// Files among many that are no logs, each with what it is.
    pub passed_over: Vec<String>,
    /// Files that could not be read to their end, each with the reason.
    pub unreadable: Vec<String>,
    /// Files that the scheduler names and that were not read at all, each with the reason.
    pub unopened: Vec<String>,
    is_of_earlier_run: OnceLock<bool>,
}

impl JobLog {
    /// Takes from a hosts file the names of the addresses that it has. Its own names go first.
    pub fn learn_host_names(&mut self, names: &HashMap<IpAddr, String>) {
        let mut addresses = Vec::new();
        for run in [&self.latest, &self.earlier] {
            addresses.extend(run.processes.iter().map(|process| process.identity.address));
            for Failure { local, peer, .. } in &run.failures {
                addresses.extend([local.address, local.gid, peer.address, peer.gid]);
            }
        }
        let processes = self.traces.ras.iter().flat_map(RasAnswer::processes);
        addresses.extend(processes.map(|process| process.host.parse().ok()));
        for address in addresses.into_iter().flatten() {
            if let Some(name) = names.get(&address) {
                self.host_names
                    .entry(address)
                    .or_insert_with(|| name.clone());
            }
        }
    }

    /// The run to explain: the last, unless an earlier one has graver messages.
    pub fn run(&self) -> &Run {
        if self.is_of_earlier_run() {
            &self.earlier
        } else {
            &self.latest
        }
    }

    /// `line 88`, with the file's name if there are several.
    pub fn name_of(&self, place: &Place) -> String {
        match self.files_read {
            0 | 1 => format!("line {}", place.line),
            _ => format!("{}:{}", place.file.name, place.line),
        }
    }

    pub fn is_of_earlier_run(&self) -> bool {
        *self
            .is_of_earlier_run
            .get_or_init(|| self.earlier.gravity() > self.latest.gravity())
    }
}
