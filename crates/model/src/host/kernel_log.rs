//! The lines of the kernel's log that the catalogue of messages knows.

use std::time::Duration;

use itertools::Itertools;
use rdmascope_capture::{Dir, keys};
use rdmascope_catalog::{Role, messages, messages::Message};
use rdmascope_types::Reading;

#[derive(Debug)]
pub struct KernelLine {
    /// It rises through one boot.
    pub sequence: u64,
    pub uptime: Duration,
    pub text: String,
    pub message: &'static Message,
}

impl KernelLine {
    /// Oldest first.
    pub(super) fn all(host: &Dir) -> Reading<Vec<Self>> {
        let records = String::from_utf8_lossy(host.bytes(keys::KERNEL_LOG)?);
        Ok(records.lines().filter_map(Self::decode).collect())
    }

    fn decode(record: &str) -> Option<Self> {
        let (head, text) = record.split_once(';')?;
        let (_, sequence, microseconds) = head.split(',').next_tuple()?;
        let message = messages::candidates(text.as_bytes())
            .into_iter()
            .find(|message| {
                ["kernel", "gpu"].contains(&&*message.library)
                    && message.role != Role::Fact
                    && message.regex().is_match(text.as_bytes())
            })?;
        Some(Self {
            sequence: sequence.parse().ok()?,
            uptime: Duration::from_micros(microseconds.parse().ok()?),
            text: text.to_owned(),
            message,
        })
    }

    /// Drivers name a device by its PCI address or by its name, and the IOMMU leaves out the domain.
    pub fn is_about(&self, address: Option<&str>, name: &str) -> bool {
        let short = address.map(|address| address.trim_start_matches("0000:"));
        let mut words = self
            .text
            .split([' ', '[', ']'])
            .map(|word| word.trim_end_matches(':'));
        words.any(|word| word == name || Some(word) == address || Some(word) == short)
    }
}
