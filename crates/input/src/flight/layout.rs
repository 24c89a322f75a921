//! A dump's fields as PyTorch writes them, which are the same in a pickle and in JSON.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Dump<'a> {
    /// By the group's name.
    #[serde(default, borrow)]
    pub pg_config: BTreeMap<Text<'a>, Config<'a>>,
    /// By the number that this process gave the group.
    #[serde(default, borrow)]
    pub pg_status: BTreeMap<Text<'a>, Status>,
    #[serde(default, borrow)]
    pub entries: Vec<Entry<'a>>,
}

/// Only its version, for a dump whose other fields do not fit.
#[derive(Deserialize)]
pub(super) struct Versioned {
    pub version: String,
}

/// Inside a list or a map, only a type of its own borrows its text from the file.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Deserialize)]
pub(super) struct Config<'a> {
    #[serde(default, borrow)]
    pub desc: Text<'a>,
    /// As in `[0, 2]`.
    #[serde(default, borrow)]
    pub ranks: Text<'a>,
}

#[derive(Deserialize)]
pub(super) struct Status {
    pub last_enqueued_collective: Count,
    pub last_completed_collective: Count,
}

/// Some releases write it as text in JSON. It is -1 before the first call.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Count {
    Number(i64),
    Text(String),
}

impl Count {
    pub fn get(&self) -> u64 {
        match self {
            Self::Number(number) => (*number).try_into().unwrap_or(0),
            Self::Text(text) => text.parse().unwrap_or(0),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Entry<'a> {
    pub record_id: u64,
    pub pg_id: u64,
    /// Its name and its purpose.
    #[serde(borrow)]
    pub process_group: (Text<'a>, Text<'a>),
    pub collective_seq_id: u64,
    pub p2p_seq_id: u64,
    #[serde(default)]
    pub is_p2p: bool,
    /// As in `nccl:all_reduce` or `nccl:send 0->3`.
    #[serde(borrow)]
    pub profiling_name: Text<'a>,
    #[serde(default)]
    pub input_sizes: Vec<Vec<i64>>,
    #[serde(default, borrow)]
    pub input_dtypes: Vec<Text<'a>>,
    #[serde(borrow)]
    pub state: Text<'a>,
    #[serde(default)]
    pub retired: bool,
    pub time_created_ns: i64,
    /// JSON has 0 for none.
    pub time_discovered_completed_ns: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct Frame {
    pub name: String,
    pub filename: String,
    pub line: i64,
}
