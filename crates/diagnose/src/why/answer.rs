//! The answer of `why`.

use jiff::Timestamp;
use rdmascope_catalog::{FailureClass, Rule};
use rdmascope_model::Job;
use schemars::JsonSchema;
use serde::Serialize;

use super::paths::RouteLink;
use crate::{Difference, Finding, NotChecked, Verdict};

#[derive(Debug, Serialize, JsonSchema)]
pub struct WhyAnswer {
    /// The severity of the worst suspect. Without one it is `ok` if `complete`, and else `unknown`.
    pub verdict: Verdict,
    pub summary: String,
    /// With `--job`, Slurm's record of the run that is explained.
    pub job: Option<Job>,
    /// The first failure that is no mere consequence, or else the line that shows why the job is slow.
    pub first_failure: Option<FirstFailure>,
    /// The distinct errors of the last run: the first cause, and then the others in order.
    pub errors: Vec<LoggedError>,
    /// The ranks that printed no error at the end. Null where errors are not tied to ranks.
    pub silent_ranks: Option<Vec<u32>>,
    /// For a hang, or a log without a failure: how far each process got, the smallest group first.
    pub last_output: Vec<LastOutput>,
    /// From dumps or RAS: the calls that ranks wait in, those nearest to the cause first.
    pub waits: Vec<Wait>,
    /// The likeliest first.
    pub causes: Vec<LikelyCause>,
    /// The failures that were followed, the first one first.
    pub failures: Vec<FollowedFailure>,
    /// What the log proves or the captures confirm, the likeliest first.
    pub suspects: Vec<Suspect>,
    /// With `--since`, what has changed for the job's hosts from then to its end. Null if that could not be compared.
    pub changes: Option<Vec<Difference>>,
    #[schemars(with = "Option<String>")]
    pub changes_since: Option<Timestamp>,
    /// What could not be seen, and what to capture next time.
    pub notes: Vec<String>,
    /// Without a likely suspect: the command that would try the failing paths with real traffic.
    pub test: Option<String>,
    /// The readings that the failing pairs were held against.
    pub readings: Vec<UsedReadings>,
    /// False where an empty list of suspects proves nothing.
    pub complete: bool,
    /// All that `doctor` finds in the same readings, whether the job depends on it or not.
    pub findings: Vec<Finding>,
    pub not_checked: Vec<NotChecked>,
    /// The log shows the job at work, and no failure.
    #[serde(skip)]
    pub is_sound_run: bool,
    #[serde(skip)]
    pub route: Vec<RouteLink>,
    /// Those of the job, and the ends of its failed connections.
    #[serde(skip)]
    pub hosts: Vec<String>,
    /// The findings that are no part of a suspect.
    #[serde(skip)]
    pub others: Vec<OtherFinding>,
}

#[derive(Debug)]
pub struct OtherFinding {
    /// Its place in `findings`.
    pub place: usize,
    /// The failed connections are known not to depend on it.
    pub is_off_the_path: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FirstFailure {
    /// Null for an error that does not say what went wrong.
    pub class: Option<FailureClass>,
    /// What happened, in plain words.
    pub summary: String,
    /// What the message means.
    pub meaning: String,
    /// What the time of the failure suggests.
    pub timing: Option<String>,
    pub file: String,
    /// 0 for a hang that a dump or RAS shows.
    pub line: u64,
    /// The line, without colours and with its white space folded.
    pub text: String,
    /// The completion status, only if the log gives one.
    pub status: Option<u32>,
    pub host: Option<String>,
    /// The rank that printed it, or that it is about.
    pub rank: Option<u32>,
    /// Its name, or else its PCI address.
    pub adapter: Option<String>,
    /// A host, or else an address, `lid N` or `rank N`. The peer's adapter follows if the log names it.
    pub peer: Option<String>,
    /// `line 88`, with the file's name if there are several.
    #[serde(skip)]
    pub place: String,
}

/// Errors that differ only in numbers and names.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LoggedError {
    /// The first of them, without colours and with passwords masked.
    pub text: String,
    pub file: String,
    pub line: u64,
    /// Null unless the line has a date.
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    pub count: u64,
    /// Those that printed it, or that a launcher reports on.
    pub hosts: Vec<String>,
    pub ranks: Vec<u32>,
    pub class: Option<FailureClass>,
    pub standing: ErrorRole,
    /// The text without its prefixes.
    #[serde(skip)]
    pub message: String,
    /// The time on the log's clock, or else the line.
    #[serde(skip)]
    pub when: String,
}

/// What an error is to the first cause.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema
)]
#[serde(rename_all = "lowercase")]
pub enum ErrorRole {
    /// It is the first cause.
    First,
    /// It may have a cause of its own.
    Other,
    /// It is of a kind that follows from the first.
    Follows,
    /// It is only a warning.
    Warning,
    /// The job went on after it.
    Survived,
    /// It only says that something failed or ended.
    Echo,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UsedReadings {
    /// A host, or a fabric.
    pub source: String,
    /// When the earlier one was taken, if there is one.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "String")]
    pub time: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct LikelyCause {
    pub summary: String,
    /// The one thing to do that confirms it or rules it out.
    pub check: String,
    /// The facts of the log that speak for it.
    pub evidence: Vec<String>,
}

/// One call that has not finished.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Wait {
    /// As in `all_reduce 13 of group 5 (dp)`.
    pub call: String,
    /// How many ranks wait in it. The text of RAS does not name them all.
    pub count: usize,
    pub ranks: Vec<u32>,
    pub hosts: Vec<String>,
    /// The members of its group that have not come to it.
    pub waits_for: Vec<u32>,
    pub finished_by: Vec<u32>,
}

/// The processes whose last lines are alike.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LastOutput {
    /// The latest of those lines, without its prefixes.
    pub text: String,
    pub file: String,
    pub line: u64,
    pub hosts: Vec<String>,
    pub ranks: Vec<u32>,
    pub processes: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct FollowedFailure {
    /// Null, like `file`, for a pair that was named with `--between`.
    pub line: Option<u64>,
    pub file: Option<String>,
    /// The completion status.
    pub status: Option<u32>,
    pub from: String,
    pub to: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Suspect {
    #[serde(flatten)]
    pub finding: Finding,
    pub confidence: Confidence,
    #[serde(skip)]
    pub(crate) score: f64,
    /// Captures show it, and not the log alone.
    #[serde(skip)]
    pub(crate) is_measured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    /// The failure depends on it, and a fault of its kind causes such failures.
    Likely,
    /// The failure may not depend on it, or such a fault seldom ends a job.
    Possible,
}

impl Suspect {
    /// Dumps or RAS show what it did, so no general cause need be guessed.
    pub(super) fn is_waited_for(&self) -> bool {
        self.finding.rule.parse() == Ok(Rule::WaitedFor)
    }
}

impl FirstFailure {
    pub fn is_line_of_log(&self) -> bool {
        self.line > 0
    }
}

impl WhyAnswer {
    /// For an answer without suspects, whose readings may be of another time than the failure.
    pub(super) fn withhold_all_clear(&mut self, reason: String) {
        self.complete = false;
        self.verdict = Verdict::Unknown;
        self.notes.push(reason);
        for other in &mut self.others {
            other.is_off_the_path = false;
        }
    }

    pub fn class(&self) -> Option<FailureClass> {
        self.first_failure.as_ref()?.class
    }

    /// Whether a likely suspect is the cause itself, and not only the place of it.
    pub fn has_confirmed_cause(&self) -> bool {
        let is_place = |suspect: &Suspect| {
            let rule = suspect.finding.rule.parse();
            matches!(rule, Ok(Rule::RankFailed | Rule::OddRank | Rule::OpenFiles))
        };
        self.suspects.iter().any(|suspect| {
            suspect.confidence == Confidence::Likely && !is_place(suspect)
                || suspect.is_waited_for()
        })
    }

    /// Whether its first suspect is far stronger than any of the other's.
    pub fn outweighs(&self, other: &Self) -> bool {
        let best = |answer: &Self| answer.suspects.first().map_or(0.0, |first| first.score);
        best(self) > 2.0 * best(other)
    }

    pub fn has_likely_suspect(&self) -> bool {
        self.suspects
            .iter()
            .any(|suspect| suspect.confidence == Confidence::Likely)
    }
}
