//! Parsers of what users bring.

mod library;
mod names;
mod settings;
mod text;
mod thresholds;
mod topology;

pub(crate) use library::{Content, Entry, Library};
pub(crate) use names::NameMap;
pub(crate) use settings::{ExpectedAdapter, ExpectedPort, Settings, Thresholds};
pub(crate) use thresholds::ErrorThresholds;
pub(crate) use topology::Topology;
