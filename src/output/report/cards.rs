//! The findings in the order of the page. The drawing and the tables point to them by number.

use maud::{Markup, html};

use super::contents::Contents;
use crate::{
    catalog::Rule,
    diagnose::{Confidence, Finding, Severity},
};

pub(super) struct Card<'a> {
    pub number: usize,
    pub finding: &'a Finding,
    /// How sure `why` is, if it is one of a job's suspects.
    pub suspect: Option<Confidence>,
}

/// How a part is coloured. Later ones matter more.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display
)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Mark {
    #[default]
    Plain,
    /// The failed connections go through it.
    Route,
    Warning,
    Critical,
    /// The earlier reading had it.
    Missing,
}

impl<'a> Card<'a> {
    /// The suspects come first.
    pub fn all(contents: &Contents<'a>) -> Vec<Self> {
        let mut cards = Vec::new();
        let mut add = |finding, suspect| {
            cards.push(Self {
                number: cards.len() + 1,
                finding,
                suspect,
            });
        };
        if let Some(inquiry) = contents.inquiry {
            for suspect in &inquiry.suspects {
                add(&suspect.finding, Some(suspect.confidence));
            }
            for finding in inquiry.other_findings() {
                add(finding, None);
            }
        } else {
            for finding in &contents.diagnosis.findings {
                add(finding, None);
            }
        }
        cards
    }

    /// A finding about a process names the adapter that it uses, which is healthy.
    pub fn blames_a_device(&self) -> bool {
        let of_processes = [Rule::QpErrors, Rule::NumaRemote, Rule::Memlock];
        let rule = self.finding.rule.parse();
        self.finding.is_problem() && !rule.is_ok_and(|rule| of_processes.contains(&rule))
    }

    pub fn anchor(&self) -> String {
        format!("finding{}", self.number)
    }

    pub fn link(&self) -> Markup {
        html! { a href={ "#" (self.anchor()) } { (self.finding.rule) } }
    }
}

impl From<Severity> for Mark {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Critical => Self::Critical,
            Severity::Warning => Self::Warning,
            Severity::Info => Self::Plain,
        }
    }
}

impl Mark {
    pub fn of(card: Option<&Card>) -> Self {
        card.map_or(Self::Plain, |card| card.finding.severity.into())
    }

    pub fn is_fault(self) -> bool {
        self > Self::Route
    }

    /// Thousands of rows and ports are plain, and need no attribute.
    pub fn class(self) -> Option<Self> {
        (self != Self::Plain).then_some(self)
    }
}
