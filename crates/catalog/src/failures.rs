//! The classes of failure that a job's log can show.

use std::{collections::HashMap, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::built_in;

/// What went wrong with a job. `rdmascope explain CLASS` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[derive(Display, EnumIter, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum FailureClass {
    RetryExceeded,
    ReceiverNotReady,
    RemoteAccess,
    LocalProtection,
    MemoryRegistration,
    ResourceExhausted,
    ConnectFailed,
    NoDevice,
    PortEvent,
    AdapterFatal,
    GpuLink,
    SocketFallback,
    GpudirectOff,
    WatchdogTimeout,
    PeerExited,
    Software,
    Hang,
    Slow,
    NotRdma,
}

/// A likely cause. Words such as `{host}` stand for what the log names.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CauseText {
    pub summary: String,
    /// The one thing to do that confirms it or rules it out.
    pub check: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClassSpec {
    headline: String,
    meaning: String,
    leads_to: Vec<FailureClass>,
}

static SPECS: LazyLock<HashMap<FailureClass, ClassSpec>> =
    LazyLock::new(|| built_in(include_str!("classes.toml")));

impl FailureClass {
    /// What happened, with words such as `{host}` for what the log names.
    pub fn headline(self) -> &'static str {
        &SPECS[&self].headline
    }

    pub fn meaning(self) -> &'static str {
        &SPECS[&self].meaning
    }

    /// Whether a failure of class `later` can be a mere consequence of one of this class.
    pub fn leads_to(self, later: Self) -> bool {
        SPECS[&self].leads_to.contains(&later)
    }
}

/// Replaces each word such as `{host}` in a text of the catalogue with its `value`.
pub fn fill(text: &str, value: impl Fn(&str) -> String) -> String {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((word, after)) = after.split_once('}')
    {
        filled += before;
        filled += &value(word);
        rest = after;
    }
    filled + rest
}
