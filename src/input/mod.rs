//! Parsers of what users bring.

mod capture_set;
mod hosts_file;
mod job_log;
mod keys;
mod listing;
mod module_dump;
mod names;
mod settings;
mod text;
mod thresholds;

pub(crate) use capture_set::{CaptureSet, Content, Entry, files_in};
pub(crate) use hosts_file::load_hosts_file;
pub(crate) use job_log::{
    Collective, Failure, HostFacts, JobLog, LogTime, Mention, RankState, Run,
};
pub(crate) use keys::Keys;
pub(crate) use listing::Listing;
pub(crate) use module_dump::{Fields, ModuleDump};
pub(crate) use names::NameMap;
pub(crate) use settings::{DrainPolicy, ExpectedAdapter, ExpectedPort, Settings, Thresholds};
pub(crate) use text::read_file;
pub(crate) use thresholds::ErrorThresholds;
