//! Parsers of what users bring.

mod library;
mod settings;
mod text;

pub(crate) use library::{Entry, Library};
pub(crate) use settings::{ExpectedAdapter, ExpectedPort, Settings, Thresholds};
