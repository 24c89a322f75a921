//! Answers as text, JSON and CSV. Each writer takes a value and a destination, and reads nothing else.

pub(crate) mod cables;
pub(crate) mod counters;
pub(crate) mod cpu_links;
pub(crate) mod csv;
pub(crate) mod diff;
mod digest;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod fabric;
pub mod history;
pub(crate) mod json;
pub(crate) mod metrics;
pub(crate) mod qps;
pub(crate) mod report;
pub(crate) mod status;
pub(crate) mod text;
pub(crate) mod top;
pub(crate) mod traffic;
pub(crate) mod why;
