//! A time in which a host did not answer the site's monitoring.

use jiff::Timestamp;
use rdmascope_capture::{Dir, keys};
use rdmascope_types::words;

#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub last_answer: Timestamp,
    /// `None` while it lasts. The host's other readings are then those of its last answer.
    pub next_answer: Option<Timestamp>,
}

impl Outage {
    pub(super) fn decode(files: &Dir) -> Option<Self> {
        Some(Self {
            last_answer: files.parse(keys::LAST_ANSWER).ok()?,
            next_answer: files.parse(keys::NEXT_ANSWER).ok(),
        })
    }

    pub fn is_over(self) -> bool {
        self.next_answer.is_some()
    }

    /// It follows the host's name.
    pub fn predicate(self) -> String {
        match self.next_answer {
            Some(next) => format!(
                "did not answer Prometheus {}",
                words::period(self.last_answer, next)
            ),
            None => format!(
                "has not answered Prometheus since {}",
                words::date(self.last_answer)
            ),
        }
    }
}
