//! Finds the catalogue's messages in the records of one file, and sorts them into runs of the job.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::{Arc, LazyLock},
};

use itertools::Itertools;
use regex::bytes::Regex;

use super::{
    Failure, JobLog, LogFile, Mention, Place, Run,
    fields::{Fields, adapter_name, pci_address},
    records::{RawRecord, Record},
    run::{MAX_HOSTS, MAX_RANKS},
    secrets::masked,
    sender::Sender,
    timeline::Timeline,
};
use crate::catalog::{
    messages::{self, Message, Role, compile},
    verbs::Errno,
};

/// One message is read this often in a run. After that, the cost of a flood is only that of reading.
const MAX_MATCHES: u32 = 50_000;
const MAX_QUOTE_BYTES: usize = 600;

static ADAPTER: LazyLock<Regex> = LazyLock::new(|| compile(r"\b{ADAPTER}\b"));
static FLUSH: LazyLock<Regex> =
    LazyLock::new(|| compile(r"flush|(?:error |status[ =]|number )5\b"));
static PCI: LazyLock<Regex> = LazyLock::new(|| compile(r"\b{PCI}"));

/// The messages that have no anchors, and are looked for only at certain times.
static UNANCHORED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let has_none = |message: &Message| matches!(message.role, Role::Detail | Role::Progress);
    messages::all().iter().positions(has_none).collect()
});

/// A message that was found in a record.
struct Found<'a> {
    message: &'static Message,
    fields: Fields<'a>,
}

pub(super) struct Reader<'a> {
    log: &'a mut JobLog,
    file: Arc<LogFile>,
    timeline: Timeline,
    /// How often each message of the catalogue has matched in this run.
    matches: Vec<u32>,
    /// Those that have reached `MAX_MATCHES`.
    flooding: Vec<usize>,
    /// The hosts of the tasks that `srun --label` numbers.
    task_hosts: HashMap<u32, String>,
    /// The PCI functions that an RDMA driver has spoken for.
    rdma_functions: HashSet<String>,
    /// What was said ahead of a library's failures.
    prefaces: HashMap<&'static str, Failure>,
}

impl<'a> Reader<'a> {
    pub fn new(log: &'a mut JobLog, file: LogFile) -> Self {
        Self {
            log,
            file: file.into(),
            timeline: Timeline::default(),
            matches: vec![0; messages::all().len()],
            flooding: Vec::new(),
            task_hosts: HashMap::new(),
            rdma_functions: HashSet::new(),
            prefaces: HashMap::new(),
        }
    }

    /// The file's last run, and the last one before it that failed.
    pub fn finish(self) -> (Run, Run) {
        self.timeline.finish()
    }

    pub fn read(&mut self, raw: &RawRecord) {
        self.timeline.settle_before(raw.first_line());
        if self.is_flood(raw) {
            return;
        }
        let mut candidates = messages::candidates(&raw.bytes).collect_vec();
        candidates.sort_unstable();
        candidates.dedup();
        candidates.retain(|index| self.matches[*index] < 2 * MAX_MATCHES);
        let is_in = |index: &usize| messages::all()[*index].regex().is_match(&raw.bytes);
        // Most records hold an anchor and no message. Those that need no cleaning show that at once.
        let mut awaited = UNANCHORED.iter().filter(|index| self.is_awaited(**index));
        let may_be_in = |index: &usize| is_in(index) || !raw.is_clean();
        if !candidates.iter().any(may_be_in) && !awaited.any(may_be_in) {
            return;
        }
        let record = raw.clean();
        let mut found = Vec::new();
        for index in candidates {
            self.find(index, &record, &mut found);
        }
        let has_failure = found.iter().any(|found| claims_its_text(found.message));
        for &index in UNANCHORED.iter() {
            if has_failure || self.is_awaited(index) {
                self.find(index, &record, &mut found);
            }
        }
        // A detail may stand inside the message that it adds to.
        found.sort_by_key(|found| (found.fields.span.start, found.message.role == Role::Detail));
        let mut taken = 0;
        for Found { message, fields } in found {
            self.take(&record, message, &fields, taken);
            if claims_its_text(message) {
                taken = fields.span.end;
            }
        }
    }

    /// Whether a line only repeats a message that has been read often enough.
    fn is_flood(&mut self, raw: &RawRecord) -> bool {
        let is_in = |index: &&usize| messages::all()[**index].regex().is_match(&raw.bytes);
        let Some(&index) = self.flooding.iter().find(is_in) else {
            return false;
        };
        let is_spent = self.timeline.run.is_cut && self.matches[index] >= 2 * MAX_MATCHES;
        if messages::all()[index].role == Role::Failure && !is_spent && !FLUSH.is_match(&raw.bytes)
        {
            // Flushes share their message with their cause, and must not use up its turns.
            if self.matches[index] < 2 * MAX_MATCHES {
                return false;
            }
            self.timeline.run.is_cut = true;
        }
        raw.is_one_line()
    }

    fn begin_counting(&mut self) {
        self.matches.fill(0);
        self.flooding.clear();
    }

    fn is_awaited(&self, index: usize) -> bool {
        let message = &messages::all()[index];
        let is_awaited = match message.role {
            Role::Progress => self.timeline.awaits_progress(),
            _ => self.timeline.awaits_detail(&message.library),
        };
        is_awaited && self.matches[index] < MAX_MATCHES
    }

    /// Adds the matches of one message to `found`, but for those whose text another has claimed.
    fn find<'r>(&mut self, index: usize, record: &'r Record, found: &mut Vec<Found<'r>>) {
        let message = &messages::all()[index];
        let regex = message.regex();
        if !regex.is_match(record.text.as_bytes()) {
            return;
        }
        let rivals = found.len();
        for captures in regex.captures_iter(record.text.as_bytes()) {
            self.matches[index] = self.matches[index].saturating_add(1);
            if self.matches[index] == MAX_MATCHES && !UNANCHORED.contains(&index) {
                self.flooding.push(index);
            }
            let fields = Fields::new(regex, &captures, &record.text);
            let is_rival = |other: &Found| {
                claims_its_text(other.message) && overlap(&other.fields.span, &fields.span)
            };
            let is_claimed = claims_its_text(message) && found[..rivals].iter().any(is_rival);
            if !is_claimed && !fields.is_beside_the_point() {
                found.push(Found { message, fields });
            }
        }
    }

    fn take(&mut self, record: &Record, message: &'static Message, fields: &Fields, taken: usize) {
        if message.role == Role::Progress {
            self.timeline.note_progress(fields.text("bar").is_none());
            return;
        }
        let sender = self.sender(record, message, fields, taken);
        let line = record.line_at(fields.span.start);
        if self.timeline.begins_with(message, &sender) {
            self.begin_counting();
        }
        let file = &self.file;
        let as_failure = || failure(file, record, message, fields, &sender);
        match message.role {
            Role::Fact => {
                let host = sender.host.as_deref().unwrap_or_default();
                if message.library == "nccl"
                    && let Some(facts) = self.timeline.run.host_mut(host)
                {
                    facts.add(fields, as_failure);
                    self.timeline.note_start_up(line, sender.time);
                }
            }
            Role::Detail => self.timeline.add_detail(message, fields, &sender),
            Role::Preface => {
                let mut preface = as_failure();
                if let Some(earlier) = self.prefaces.get(message.library.as_str()) {
                    inherit(&mut preface, earlier);
                }
                self.prefaces.insert(&message.library, preface);
            }
            _ => {
                let mut failure = as_failure();
                if let Some(preface) = self.prefaces.get(message.library.as_str()) {
                    inherit(&mut failure, preface);
                }
                // PCIe and the IOMMU report on every device, and most are not adapters.
                let is_rdma = |function| self.rdma_functions.contains(&pci_address(function));
                if fields.name("any_function").is_none_or(is_rdma)
                    && self.timeline.add(failure, fields)
                {
                    self.begin_counting();
                }
            }
        }
        // A failure may have begun another run, which what it tells belongs to.
        self.learn(message, fields, &sender);
        self.timeline.note_mark(message, fields, &sender, line);
    }

    /// The sender, with the host that earlier lines have tied to its task, rank or address.
    fn sender(
        &mut self,
        record: &Record,
        message: &Message,
        fields: &Fields,
        taken: usize,
    ) -> Sender {
        let mut sender = Sender::of(record, message, fields.span.start, taken);
        let run = &self.timeline.run;
        match &mut sender.host {
            Some(host) => {
                // Another rank's unfinished line can end in a number just before the name.
                let is_glued = |at: &usize| {
                    host[..*at].ends_with(|letter: char| letter.is_ascii_digit())
                        && run.hosts.contains_key(&host[*at..])
                };
                let mut letters = host.match_indices(char::is_alphabetic).map(|(at, _)| at);
                if !run.hosts.contains_key(host)
                    && let Some(at) = letters.find(is_glued)
                {
                    host.drain(..at);
                }
                if let Some(task) = sender.task
                    && self.task_hosts.len() < MAX_RANKS
                {
                    self.task_hosts.insert(task, host.clone());
                }
            }
            None => {
                sender.host = sender
                    .task
                    .and_then(|task| self.task_hosts.get(&task))
                    .cloned()
            }
        }
        sender
    }

    /// Keeps what any message tells of addresses, ranks and the job.
    fn learn(&mut self, message: &Message, fields: &Fields, sender: &Sender) {
        let run = &mut self.timeline.run;
        if let Some(host) = &sender.host {
            for address in fields
                .address("own_address")
                .into_iter()
                .chain(sender.address)
            {
                if self.log.host_names.len() < 2 * MAX_HOSTS {
                    self.log.host_names.insert(address, host.clone());
                }
            }
            run.nodes = run.nodes.max(fields.parse("nodes"));
            // Ranks are numbered anew in each communicator. The largest has the job's own numbers.
            let ranks = fields.parse("ranks");
            if ranks > run.ranks {
                run.ranks = ranks;
                run.rank_hosts.clear();
            }
            let in_largest = if ranks.is_some() && ranks == run.ranks {
                fields.parse("own_rank")
            } else {
                None
            };
            if let Some(rank) = sender.rank.or(in_largest)
                && run.rank_hosts.len() < MAX_RANKS
            {
                run.rank_hosts.entry(rank).or_insert_with(|| host.clone());
            }
        }
        if message.library == "pytorch"
            && let Some(own_rank) = fields.parse("own_rank")
            && run.rank_states.len() < MAX_RANKS
        {
            // The prefix has the job's own number, and the message that of one process group.
            run.rank_states
                .entry(sender.rank.unwrap_or(own_rank))
                .or_default()
                .add(fields);
        }
        if self.rdma_functions.len() < MAX_HOSTS {
            self.rdma_functions
                .extend(fields.name("rdma_function").map(pci_address));
        }
        self.log.job = fields.name("job").or(self.log.job.take());
    }
}

/// Whether no other message may match the same text. Facts and details share theirs.
fn claims_its_text(message: &Message) -> bool {
    !matches!(
        message.role,
        Role::Fact | Role::Detail | Role::Preface | Role::Progress
    )
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

fn inherit(failure: &mut Failure, preface: &Failure) {
    failure.local.fill_from(&preface.local);
    failure.peer.fill_from(&preface.peer);
    failure.gid_index = failure.gid_index.or(preface.gid_index);
}

fn failure(
    file: &Arc<LogFile>,
    record: &Record,
    message: &'static Message,
    fields: &Fields,
    sender: &Sender,
) -> Failure {
    let text = &record.text;
    let end = record.lines_around(&fields.span).end;
    // Of a very long line, the quote keeps the part with the message.
    let start = text.ceil_char_boundary(
        sender
            .start
            .max(fields.span.start.saturating_sub(MAX_QUOTE_BYTES / 2)),
    );
    let quote = &text[start..end.min(text.floor_char_boundary(start + MAX_QUOTE_BYTES))];
    let mut failure = Failure {
        message,
        place: Place {
            file: file.clone(),
            line: record.line_at(start),
        },
        text: masked(quote.replace('\n', " ").trim_end()).into_owned(),
        time: sender.time,
        pid: sender.pid,
        local: Mention::default(),
        peer: Mention::default(),
        status: None,
        event: None,
        inferred_class: None,
        gid_index: None,
        memlock_limit: None,
        signs: BTreeSet::from_iter(message.signs.iter().copied()),
        is_outlived: false,
        has_ended_job: false,
        has_recovered: false,
    };
    fields.add_to(&mut failure);
    let first_in_quote = |regex: &Regex| {
        let found = regex.find(quote.as_bytes())?;
        quote.get(found.range()).map(str::to_owned)
    };
    failure.local.fill_from(&Mention {
        host: sender.host.clone(),
        adapter: first_in_quote(&ADAPTER).map(adapter_name),
        pci: if message.library == "kernel" {
            first_in_quote(&PCI).map(pci_address)
        } else {
            None
        },
        address: sender.address,
        rank: sender.rank.or(fields.parse("own_rank")),
        ..Mention::default()
    });
    if failure.status.is_none() {
        // The error's words follow the message, and may have been wrapped onto the next line.
        let rest = &text[fields.span.start
            ..text.floor_char_boundary(end.min(start + MAX_QUOTE_BYTES).max(fields.span.end) + 40)];
        failure
            .signs
            .extend(Errno::mentioned_in(rest).and_then(|errno| errno.sign));
    }
    failure
}
