//! What stands beside a job's log and tells where its ranks wait: flight-recorder dumps, and NCCL's RAS.

use std::{collections::HashSet, io, io::Read, sync::Arc};

use jiff::Timestamp;

use super::{
    LogFile,
    opening::{EMPTY, OpenLog},
};
use crate::{
    flight::{FlightDump, stem_and_rank},
    ras::{self, RasAnswer},
};

const MAX_MIB: u64 = 256;

#[derive(Debug, Default)]
pub struct Traces {
    pub dumps: Vec<FlightDump>,
    pub broken_dumps: Vec<BrokenDump>,
    /// In the order in which they were given.
    pub ras: Vec<RasAnswer>,
    /// What could not be asked, or where dumps were found unasked.
    pub notes: Vec<String>,
    /// Each rank lists the members of its groups, and one copy does for all.
    member_lists: HashSet<Arc<[u32]>>,
}

#[derive(Debug)]
pub struct BrokenDump {
    pub file: String,
    pub rank: u32,
    /// The rest of a sentence about the file.
    pub fault: String,
}

impl Traces {
    pub fn is_empty(&self) -> bool {
        self.dumps.is_empty() && self.ras.is_empty()
    }

    pub fn absorb(&mut self, mut other: Self) {
        let groups = other.dumps.iter_mut().flat_map(|dump| &mut dump.groups);
        for members in groups.filter_map(|group| group.members.as_mut()) {
            match self.member_lists.get(members) {
                Some(known) => *members = known.clone(),
                None => _ = self.member_lists.insert(members.clone()),
            }
        }
        self.dumps.extend(other.dumps);
        self.broken_dumps.extend(other.broken_dumps);
        self.ras.extend(other.ras);
        self.notes.extend(other.notes);
    }

    /// What the service has just answered.
    pub fn of_ras(bytes: &[u8]) -> io::Result<Self> {
        let found = ras::take_from(&mut bytes.to_vec());
        let Some(answer) = found.answers.into_iter().next() else {
            let cause = found.fault.unwrap_or("it lists no communicator".into());
            return Err(io::Error::other(cause));
        };
        let answer = RasAnswer {
            file: "RAS".into(),
            changed: Some(Timestamp::now()),
            stamp: None,
            ..answer
        };
        Ok(Self {
            ras: vec![answer],
            ..Self::default()
        })
    }

    /// A file that is empty or unreadable is a broken dump if it is named like the others.
    pub(super) fn take_as_broken(
        &mut self,
        stems: &HashSet<String>,
        file: &str,
        fault: &str,
    ) -> bool {
        let is_alike = |(stem, _): &(&str, u32)| stems.contains(*stem);
        let Some((_, rank)) = stem_and_rank(file).filter(is_alike) else {
            return false;
        };
        self.broken_dumps.push(BrokenDump {
            file: file.into(),
            rank,
            fault: if fault == EMPTY { fault } else { "is damaged" }.into(),
        });
        true
    }

    /// The dumps' names without their ranks.
    pub(super) fn stems(&self) -> HashSet<String> {
        let stems = self
            .dumps
            .iter()
            .filter_map(|dump| stem_and_rank(&dump.file));
        stems.map(|(stem, _)| stem.to_owned()).collect()
    }

    /// Takes them out of a file. What is left to be read as a log is returned.
    pub(super) fn take_from<'a>(
        &mut self,
        mut open: OpenLog<'a>,
        file: &LogFile,
    ) -> io::Result<Option<OpenLog<'a>>> {
        let is_dump = FlightDump::is_start(&open.head);
        if !is_dump && !ras::is_in(&open.head) {
            return Ok(Some(open));
        }
        let mut limited = open.rest.by_ref().take(MAX_MIB << 20);
        let outcome = limited.read_to_end(&mut open.head).map(drop);
        if is_dump && limited.limit() == 0 {
            let cause = format!("is larger than the limit of {MAX_MIB} MiB");
            return Err(io::Error::other(cause));
        }
        if is_dump {
            self.add_dump(&open.head, file)?;
            return Ok(None);
        }
        let found = ras::take_from(&mut open.head);
        let of_answers = self.add_ras(found, file);
        open.head_outcome = open.head_outcome.and(outcome).and(of_answers);
        Ok((!open.head.trim_ascii().is_empty()).then_some(open))
    }

    /// It fails if one of the answers was not whole.
    pub(super) fn add_ras(&mut self, found: ras::Found, file: &LogFile) -> io::Result<()> {
        self.ras
            .extend(found.answers.into_iter().map(|answer| RasAnswer {
                file: file.name.clone(),
                changed: file.changed,
                ..answer
            }));
        found.fault.map(io::Error::other).map_or(Ok(()), Err)
    }

    fn add_dump(&mut self, bytes: &[u8], file: &LogFile) -> io::Result<()> {
        let Some((_, rank)) = stem_and_rank(&file.name) else {
            return Err(io::Error::other(
                "is a flight recorder's dump, whose name must end in its rank, as PyTorch writes it",
            ));
        };
        match FlightDump::parse(bytes, rank) {
            Ok(dump) => self.dumps.push(FlightDump {
                file: file.name.clone(),
                // Some archives give every file the time 0.
                changed: file.changed.filter(|time| time.as_second() > 1),
                ..dump
            }),
            Err(fault) => self.broken_dumps.push(BrokenDump {
                file: file.name.clone(),
                rank,
                fault,
            }),
        }
        Ok(())
    }
}
