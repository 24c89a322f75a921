//! Takes the records of one file in order, reads those that may be news, and sorts them into runs.

use std::{collections::HashMap as StdMap, mem, net::IpAddr, sync::Arc};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use rdmascope_catalog::{
    FailureClass, Role, Sign,
    messages::{Mark, Message},
};

use super::{
    Identity, LogFile, Run,
    cleaning::CleanText,
    fields::Fields,
    groups::{Deferred, Moment},
    learning::Learnt,
    prefix::Prefix,
    reading::{Reading, RecordKind},
    records::{Record, Records},
    run_reader::{MAX_LINES_APART, RunReader},
    timeline::Gpu,
};

/// Over all files, errors or facts of one shape are read for their fields this often, and once for each process.
const MAX_READS: usize = 8192;
const FEWEST_READS: usize = 4;
const MAX_SHAPES_OF_FACTS: usize = 1024;

/// What one file says.
pub(super) struct FileLog {
    /// Its last run.
    pub latest: Run,
    /// The last run before that in which something failed.
    pub earlier: Run,
    pub host_names: StdMap<IpAddr, String>,
    pub job: Option<String>,
}

/// Who has printed the facts of one shape.
#[derive(Default)]
struct Turns {
    reads: usize,
    processes: FixedBitSet,
}

pub(super) struct Reader {
    current: RunReader,
    earlier: Run,
    learnt: Learnt,
    facts: HashMap<u64, Turns>,
    max_reads: usize,
    /// The lines of the blocks before this one.
    lines_before: u64,
    /// The line that says that the next exception is ignored.
    handled_at: Option<u64>,
}

impl Reader {
    /// `files` is the number that the job has.
    pub fn new(file: LogFile, files: usize) -> Self {
        Self {
            current: RunReader::new(Arc::new(file)),
            earlier: Run::default(),
            learnt: Learnt::default(),
            facts: HashMap::default(),
            max_reads: FEWEST_READS.max(MAX_READS / files.max(1)),
            lines_before: 0,
            handled_at: None,
        }
    }

    pub fn finish(mut self) -> FileLog {
        // A job that was started again and has not failed since is a run of its own.
        if self.current.timeline.end == Some(Mark::Requeue) && self.current.timeline.has_resumed() {
            self.begin_run();
        }
        FileLog {
            latest: self.current.finish(),
            earlier: self.earlier,
            host_names: self.learnt.host_names,
            job: self.learnt.job,
        }
    }

    pub fn read(&mut self, block: &Records) {
        for record in &block.records {
            let text = &block.text[record.span.clone()];
            let line = self.lines_before + record.line + 1;
            let current = &mut self.current;
            current.settle_before(line);
            let process = current.process_of(record.printer, text);
            if record.message < record.span.end {
                current.note_line(process, line, record.shape, text);
            }
            match &record.kind {
                RecordKind::Progress { is_work: true } => current.note_work(line, text),
                RecordKind::Progress { is_work: false } => current.timeline.life.work += 1,
                RecordKind::Notable(reading) => {
                    self.read_notable(record, text, reading, line, process)
                }
                RecordKind::Plain => {
                    current.add_detail(text, process);
                    current.add_row(text, &block.text[record.message..record.span.end], line);
                }
                RecordKind::Rule | RecordKind::Frame(_) | RecordKind::Glued => {}
            }
        }
        self.lines_before += block.line_ends;
    }

    fn read_notable(
        &mut self,
        record: &Record,
        text: &[u8],
        reading: &Arc<Reading>,
        line: u64,
        process: usize,
    ) {
        if record.traceback.is_some() {
            self.current.run.processes[process].traceback = record.traceback;
        }
        if reading.is_start_up {
            self.current.note_start_up(process, line);
        }
        let moment = Moment {
            line,
            process,
            life: self.current.life_of(process),
        };
        let is_due = match &reading.meaning {
            None => self.is_fact_due(record.shape, reading, process),
            Some(meaning) => {
                let is_ignored = reading.is_exception
                    && self
                        .handled_at
                        .take()
                        .is_some_and(|at| line < at + MAX_LINES_APART);
                let is_vague = meaning.is_vague() && meaning.message.is_none();
                // Some loggers put their level before each line of a traceback.
                if is_vague && record.is_indented && reading.has_only_level {
                    return;
                }
                let may_be_rest =
                    is_vague || meaning.status.is_some() && self.current.awaits_status();
                if is_ignored || may_be_rest && self.current.add_detail(text, process) {
                    return;
                }
                let is_own_detail = |own: &&Message| own.role == Role::Detail && !own.is_general();
                if meaning.role == Role::Consequence && reading.others.iter().any(is_own_detail) {
                    self.current.add_detail(text, process);
                }
                self.is_error_due(text, reading, moment)
            }
        };
        if is_due {
            self.take(record, text, reading, line);
        }
    }

    fn is_fact_due(&mut self, shape: u64, reading: &Reading, process: usize) -> bool {
        if self.facts.len() >= MAX_SHAPES_OF_FACTS && !self.facts.contains_key(&shape) {
            return reading.mark.is_some();
        }
        let turns = self.facts.entry(shape).or_default();
        let is_new = !turns.processes.contains(process);
        turns.processes.grow_and_insert(process);
        let may_be_restart =
            reading.mark == Some(Mark::Start) && self.current.timeline.end.is_some();
        let is_due =
            is_new || may_be_restart || reading.is_read_each && turns.reads < self.max_reads;
        turns.reads += usize::from(is_due);
        is_due
    }

    /// Counts an error that need not be read.
    fn is_error_due(&mut self, text: &[u8], reading: &Arc<Reading>, moment: Moment) -> bool {
        let RunReader {
            groups, timeline, ..
        } = &mut self.current;
        let Some((group, meaning)) = groups
            .of(reading, moment.life.work)
            .zip(reading.meaning.as_ref())
        else {
            return false;
        };
        let is_of_network = meaning
            .class
            .is_some_and(|class| class != FailureClass::NotRdma);
        let is_lost_transfer = meaning.role == Role::Failure && is_of_network;
        let names_ends = is_of_network || meaning.proves.is_some() || !reading.others.is_empty();
        let may_name_others = is_lost_transfer
            || meaning.class == Some(FailureClass::PortEvent)
            || meaning.role == Role::Recovery
            || meaning.class.is_none()
                && meaning.message.is_some_and(|own| own.role == Role::Failure)
            || meaning.library() == "gpu"
            || reading.mark.is_some();
        let is_new_process = !group.tally.processes.contains(moment.process);
        let is_due = group.reads == 0
            || names_ends && is_new_process && !is_lost_transfer
            || (may_name_others || timeline.end.is_some()) && group.reads < self.max_reads;
        if is_due {
            group.reads += 1;
            return true;
        }
        group.tally.count += 1;
        group.tally.processes.grow_and_insert(moment.process);
        if mem::replace(&mut group.last_life, timeline.life) != timeline.life {
            let mut kept = group
                .deferred
                .take()
                .map(|old| old.text)
                .unwrap_or_default();
            text.clone_into(&mut kept);
            group.deferred = Some(Deferred {
                text: kept,
                reading: reading.clone(),
                moment,
            });
        }
        groups.is_cut |= is_lost_transfer;
        false
    }

    fn take(&mut self, record: &Record, text: &[u8], reading: &Reading, line: u64) {
        let clean = CleanText::of(text);
        if reading.mark == Some(Mark::Start) {
            self.note_start(record, text);
        }
        let mut moment = self.moment(record, text, reading, &clean, line);
        let mut failure = self.current.failure(&clean, reading, moment);
        if failure
            .as_ref()
            .is_some_and(|own| self.current.timeline.is_of_another_run(own))
        {
            let has_no_end = self.current.timeline.end.is_none();
            self.begin_run();
            self.current.run.follows_a_gap = has_no_end;
            moment = self.moment(record, text, reading, &clean, line);
            failure = self.current.failure(&clean, reading, moment);
        }
        self.learnt
            .learn(&mut self.current, &clean, reading, moment);
        let life = self.current.timeline.life;
        if let Some(mut failure) = failure
            && let Some(group) = self.current.groups.of(reading, life.work)
        {
            group.reads = group.reads.max(1);
            group.tally.count += 1;
            group.tally.processes.grow_and_insert(moment.process);
            group.last_life = life;
            // PyTorch puts the rank before an exception only if nothing caught it.
            failure.has_ended_job = reading.is_exception
                && !record.is_logged
                && !Prefix::of(text).printer.rank.is_empty();
            failure.is_uncaught = failure.has_ended_job && record.traceback.is_some();
            if let Some(stack) = record.crashed_in {
                failure.meaning.stack = Some(stack);
                failure.signs.insert(Sign::InLibrary);
            }
            self.current.add(failure, moment);
        }
        match reading.mark {
            Some(Mark::Handled) => self.handled_at = Some(line),
            Some(Mark::Start) | None => {}
            Some(mark) => {
                self.current.timeline.note_end(mark, clean.time());
                if mark == Mark::End {
                    self.current.note_exit();
                }
            }
        }
    }

    /// A launcher's report counts for the process that it is about.
    fn moment(
        &mut self,
        record: &Record,
        text: &[u8],
        reading: &Reading,
        clean: &CleanText,
        line: u64,
    ) -> Moment {
        let mut process = self.current.process_of(record.printer, text);
        let subject = reading
            .others
            .iter()
            .find(|message| message.role == Role::Subject);
        if let Some(fields) = subject.and_then(|message| Fields::find(message.regex(), &clean.text))
        {
            let launcher = &self.current.run.processes[process].identity;
            let identity = Identity {
                host: fields.name("host").or(launcher.host.clone()),
                address: launcher.address,
                rank: fields.parse("own_rank"),
                task: fields.parse("task").or(launcher.task),
                pid: fields.parse("pid"),
            };
            if clean.text.contains("local_rank") {
                self.current.run.ties.note_ranks_in_tasks();
            }
            process = self.current.subject(identity);
        }
        Moment {
            line,
            process,
            life: self.current.life_of(process),
        }
    }

    fn note_start(&mut self, record: &Record, text: &[u8]) {
        let process = self.current.process_of(record.printer, text);
        let Identity { host, pid, .. } = self.current.run.processes[process].identity.clone();
        let gpu = Gpu {
            host,
            number: Prefix::of(text).gpu,
        };
        if self.current.timeline.is_restart(&gpu, pid) {
            let line = self.current.timeline.last_start_up_line;
            self.begin_run();
            self.current.timeline.last_start_up_line = line;
        }
        self.current.timeline.note_start(gpu, pid);
    }

    fn begin_run(&mut self) {
        let mut next = RunReader::new(self.current.file.clone());
        next.rdma_functions = self.current.rdma_functions.clone();
        next.timeline.has_worked =
            self.current.timeline.end.is_some() && self.current.timeline.has_worked_since_end();
        let run = mem::replace(&mut self.current, next).finish();
        if run.gravity() >= self.earlier.gravity() {
            self.earlier = run;
        }
        self.facts.clear();
    }
}
