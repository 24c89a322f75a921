//! The messages that libraries, launchers and drivers print.
//!
//! The tests check that no match can lack an anchor, and that no number outside a line's shape changes its meaning. A
//! pattern ignores letter case, and `^` matches where the message begins behind its prefixes. Parts such as `{HOST}`
//! are listed below. Its named groups are the fields; each `2` after a name lets it stand once more.
//!
//! | Groups | Give |
//! |---|---|
//! | `status`, `words`, `syndrome`, `event` | The class, through `verbs.toml` |
//! | `host`, `adapter`, `gid`, `gid_index`, `link_layer`, `own_rank` | The end that logged it. A host in the line's prefix needs no group |
//! | `peer`, `peer_adapter`, `peer_gid`, `peer_lid`, `peer_rank` | The other end |
//! | `limit_kib`, `limit_bytes`, `sent` | The memlock limit, and how many requests had gone before |
//! | `any_function` | A PCI address. The message counts only if an RDMA driver has spoken for that address |

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use itertools::Itertools;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::{
    CauseText, FailureClass, Role, Rule, Sign, built_in,
    operations::{self, Errno},
    verbs,
};

/// Where two messages match the same text, the one from the earlier file wins.
const FILES: [&str; 19] = [
    include_str!("messages/quotes.toml"),
    include_str!("messages/mpi.toml"),
    include_str!("messages/nccl.toml"),
    include_str!("messages/libfabric.toml"),
    include_str!("messages/slingshot.toml"),
    include_str!("messages/ucx.toml"),
    include_str!("messages/open_mpi.toml"),
    include_str!("messages/inference.toml"),
    include_str!("messages/perftest.toml"),
    include_str!("messages/storage.toml"),
    include_str!("messages/rdma_core.toml"),
    include_str!("messages/kernel.toml"),
    include_str!("messages/gpu.toml"),
    include_str!("messages/pytorch.toml"),
    include_str!("messages/xla.toml"),
    include_str!("messages/launchers.toml"),
    include_str!("messages/benchmarks.toml"),
    include_str!("messages/joining.toml"),
    include_str!("messages/general.toml"),
];

/// A place in the life of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// The next exception ends nothing.
    Handled,
    Start,
    /// A rank has ended.
    End,
    /// The launcher kills the ranks that are left.
    CleanUp,
    /// Slurm ends the job.
    Cancel,
    /// The run ends, and another will follow in the same file.
    Requeue,
}

/// What the facts in one library's messages are about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    #[default]
    Job,
    /// The host that prints them, while the library sets itself up.
    StartUp,
    /// The ranks look for each other, before any library has said more.
    Joining,
    /// One group of ranks, which numbers them anew.
    ProcessGroup,
    Benchmark,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// From the head of its file, as is `topic`.
    #[serde(skip)]
    pub library: String,
    #[serde(skip)]
    pub topic: Topic,
    pub role: Role,
    /// Without one, the class is that of the status or event that the pattern finds.
    pub class: Option<FailureClass>,
    /// The fault that the message alone proves.
    pub proves: Option<Rule>,
    pub marks: Option<Mark>,
    /// Single words. The pattern is tried only where one of them stands.
    #[serde(default)]
    anchors: Vec<String>,
    pattern: String,
    /// It gives way to an operation or an errno that the line names.
    #[serde(default)]
    pub is_fallback: bool,
    /// It counts only in a line that has a mark of failure.
    #[serde(default)]
    pub needs_mark: bool,
    #[serde(default)]
    pub is_exception: bool,
    /// Sound jobs print this warning too.
    #[serde(default)]
    pub is_often_harmless: bool,
    /// Its numbers matter each time. Other facts are read once for each process.
    #[serde(default)]
    pub is_read_each: bool,
    /// What the process did, as the rest of a sentence.
    pub predicate: Option<String>,
    pub meaning: String,
    /// Why it cannot clear the network, though its class is `not-rdma`.
    pub doubt: Option<String>,
    /// It goes before the causes of the class.
    pub cause: Option<CauseText>,
    #[serde(default)]
    pub signs: Vec<Sign>,
    /// The tests and the fuzzer read them.
    pub examples: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    library: String,
    #[serde(default)]
    topic: Topic,
    message: Vec<Message>,
}

/// Every message, in the order in which they win.
static MESSAGES: LazyLock<Vec<Message>> = LazyLock::new(|| {
    let mut messages = Vec::new();
    for text in FILES {
        let file: File = built_in(text);
        for message in file.message {
            messages.push(Message {
                library: file.library.clone(),
                topic: file.topic,
                ..message
            });
        }
    }
    // What says little gives way to what says more.
    messages.sort_by_key(|message| match message.role {
        _ if message.is_fallback => 6,
        Role::Echo => 5,
        Role::Unexplained => 4,
        Role::Consequence => 3,
        Role::Application => 2,
        Role::Harmless => 0,
        _ => 1,
    });
    messages
});

struct Anchors {
    finder: AhoCorasick,
    /// For each anchor, its message as an index into `all()`.
    owners: Vec<usize>,
}

static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| Anchors::of(|role| role != Role::Detail));
/// Details have common words for anchors, and are looked for in errors alone.
static ANCHORS_OF_DETAILS: LazyLock<Anchors> =
    LazyLock::new(|| Anchors::of(|role| role == Role::Detail));

impl Anchors {
    fn of(is_wanted: fn(Role) -> bool) -> Self {
        let mut words = Vec::new();
        let mut owners = Vec::new();
        for (index, message) in all()
            .iter()
            .enumerate()
            .filter(|(_, message)| is_wanted(message.role))
        {
            for anchor in &message.anchors {
                words.push(anchor);
                owners.push(index);
            }
        }
        let finder = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::DFA))
            .build(words)
            .expect("the built-in anchors are few");
        Self { finder, owners }
    }

    fn messages_in(&self, text: &[u8]) -> Vec<&'static Message> {
        let anchors = self.finder.find_overlapping_iter(text);
        let mut places = anchors
            .map(|anchor| self.owners[anchor.pattern().as_usize()])
            .collect_vec();
        places.sort_unstable();
        places.dedup();
        places.into_iter().map(|place| &all()[place]).collect()
    }
}

pub fn all() -> &'static [Message] {
    &MESSAGES
}

/// The messages that `text` may hold, but for details, in the order in which they win.
pub fn candidates(text: &[u8]) -> Vec<&'static Message> {
    ANCHORS.messages_in(text)
}

pub fn candidate_details(text: &[u8]) -> Vec<&'static Message> {
    ANCHORS_OF_DETAILS.messages_in(text)
}

/// The messages that can add to an earlier failure of this library.
pub fn details(library: &str) -> impl Iterator<Item = &'static Message> {
    static DETAILS: LazyLock<Vec<&Message>> = LazyLock::new(|| {
        all()
            .iter()
            .filter(|message| message.role == Role::Detail)
            .collect()
    });
    DETAILS
        .iter()
        .copied()
        .filter(move |message| message.library == library)
}

impl Message {
    /// Whether any program may print it.
    pub fn is_general(&self) -> bool {
        self.library == "any"
    }

    pub fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| compile(&self.pattern))
    }
}

/// Compiles a built-in pattern. It ignores letter case, a space also matches the break between a
/// prefix and its message, and names such as `{HOST}` stand for the parts in `PARTS`.
pub fn compile(pattern: &str) -> Regex {
    let or_struck_out = format!("(?:{STRUCK_OUT}|$0)");
    let mut pattern = ADDRESS_FIELD
        .replace_all(pattern, or_struck_out)
        .into_owned();
    for (name, part) in PARTS.iter() {
        pattern = pattern.replace(name, &format!("(?:{part})"));
    }
    RegexBuilder::new(&pattern.replace(' ', r"\s"))
        .unicode(false)
        .case_insensitive(true)
        .multi_line(true)
        .dot_matches_new_line(true)
        .build()
        .expect("a test compiles every built-in pattern")
}

/// People strike these out before they pass a log on, and the message still means the same.
/// A `peer2` is only one more place to look for the peer, where a match without one would end the search.
static ADDRESS_FIELD: LazyLock<regex::Regex> = LazyLock::new(|| {
    regex::Regex::new(r"\(\?<(?:peer|peer_gid|gid|own_address)>[^()]*\)").expect("it is valid")
});
/// As in `[PRIVATE_IP]`, `::ffff:<ip>`, `***` or `10.0.*.*`.
const STRUCK_OUT: &str = r"[\da-f.:]*(?:\[[a-z][\w-]*\]|<[a-z][\w-]*>|\*[\d*.]+)";

/// The names that drivers and udev give to adapters.
const ADAPTER: &str = concat!(
    r"mlx[45]_(?:bond_|ib)?\d+|bnxt_re(?:_bond)?\d+|(?:irdma|siw|qedr|rxe_?)\d+",
    r"|(?:efa|hfi1|ionic|erdma|hns|cxgb4|mana)_\d+|(?:rdma|roce|iw)(?:P\d+)?p\d+s\d+(?:f\d+)?",
);

static PARTS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    let statuses = verbs::statuses();
    let status_words = || statuses.iter().flat_map(|status| &status.words);
    let plain_status_words = statuses.iter().flat_map(|status| &status.plain_words);
    let events = verbs::events();
    let event_words = || events.iter().flat_map(|event| &event.words);
    let plain_event_words = events.iter().flat_map(|event| &event.plain_words);
    vec![
        ("{IPV4}", r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}".into()),
        ("{HOST}", r"[a-z0-9](?:[\w.-]*\w)?".into()),
        (
            "{PEER}",
            r"[0-9a-f]*:[0-9a-f:.]*:[0-9a-f:.]+|[a-z0-9](?:[\w.-]*\w)?".into(),
        ),
        ("{GID}", r"[0-9a-f:][0-9a-f:.]*[0-9a-f]".into()),
        ("{NAME}", r"[a-z]\w*".into()),
        ("{ADAPTER}", ADAPTER.into()),
        (
            "{PCI}",
            r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]".into(),
        ),
        ("{STATUS}", any_of(status_words())),
        (
            "{ANY_STATUS}",
            any_of(status_words().chain(plain_status_words)),
        ),
        (
            "{STATUS_NAME}",
            any_of(statuses.iter().map(|status| &status.name)),
        ),
        ("{EVENT}", any_of(event_words())),
        (
            "{ANY_EVENT}",
            any_of(event_words().chain(plain_event_words)),
        ),
        (
            "{EVENT_NAME}",
            any_of(events.iter().map(|event| &event.name)),
        ),
        (
            "{ERRNO}",
            any_of(operations::errnos().iter().flat_map(Errno::wordings)),
        ),
    ]
});

/// The longest go first, since some begin with others.
fn any_of<'a>(wordings: impl Iterator<Item = &'a String>) -> String {
    wordings
        .sorted_by_key(|words| std::cmp::Reverse(words.len()))
        .map(|words| regex::escape(words))
        .join("|")
}
