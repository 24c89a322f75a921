//! Gives the text of one file, packed or not, or says what the file is instead of a log.

use std::{
    io::{self, BufRead, BufReader, Read},
    sync::LazyLock,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use rdmascope_catalog::messages::compile;
use regex::bytes::Regex;

use crate::{flight::FlightDump, text::GZIP_MAGIC};

/// What a file is, and how it was wrapped, is told from this much of it.
const HEAD_BYTES: u64 = 1 << 14;

static STORED: LazyLock<Regex> = LazyLock::new(|| compile(r#"\A\{[^\n]*"format": ?"rdmascope-"#));

/// A report, or an answer as text or JSON. Each quotes the errors of an earlier log.
static ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    compile(concat!(
        r"\A(?:<!DOCTYPE html>.{0,400}<title>rdmascope",
        r#"|\{\s*"schema":\s*\d+,\s*"verdict""#,
        r"|(?-i:(?:POSSIBLE |NO )?SUSPECT|NOT RDMA|NO FAILURE|UNCONFIRMED|UNKNOWN)\x20\x20\S)",
    ))
});

/// Why a file gave nothing, or not all that it holds.
pub(super) enum Refusal {
    /// What it is instead.
    NoLog(&'static str),
    Unreadable(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

pub(super) struct OpenLog<'a> {
    pub head: Vec<u8>,
    pub rest: Box<dyn Read + Send + 'a>,
    /// A packed file that is cut short still gives what stands before the cut.
    pub head_outcome: io::Result<()>,
}

pub(super) fn open<'a>(bytes: impl Read + Send + 'a, name: &str) -> Result<OpenLog<'a>, Refusal> {
    let mut rest = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(unpacked(bytes, name)?);
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    let head_outcome = rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head);
    if head.is_empty() {
        head_outcome?;
        return Err(Refusal::NoLog(EMPTY));
    }
    if let Some(what) = what_else_it_is(&head) {
        return Err(Refusal::NoLog(what));
    }
    Ok(OpenLog {
        head,
        rest: Box::new(rest),
        head_outcome: head_outcome.map(drop),
    })
}

fn unpacked<'a>(
    bytes: impl Read + Send + 'a,
    name: &str,
) -> Result<Box<dyn Read + Send + 'a>, Refusal> {
    const OTHER_PACKING: &str =
        "is packed with something other than gzip; unpack it, or pipe it to `why -`";
    const OTHER_MAGICS: [&[u8]; 3] = [b"\xfd7z", b"\x28\xb5\x2f\xfd", b"BZh"];
    let mut bytes = BufReader::new(bytes);
    let start = bytes.fill_buf()?;
    if start.starts_with(&GZIP_MAGIC) {
        return Ok(Box::new(MultiGzDecoder::new(bytes)));
    }
    let is_zip = start.starts_with(b"PK\x03\x04");
    // Checkpoints, arrays and wheels are zip files too, and hold no logs.
    if is_zip && !name.to_lowercase().ends_with(".zip") {
        return Err(Refusal::NoLog(BINARY));
    }
    if is_zip || OTHER_MAGICS.iter().any(|magic| start.starts_with(magic)) {
        return Err(io::Error::other(OTHER_PACKING).into());
    }
    Ok(Box::new(bytes))
}

pub(super) const EMPTY: &str = "is empty";
const BINARY: &str = "is a binary file, not a job's log";

/// Says what a file is from its beginning, if it is no log.
fn what_else_it_is(head: &[u8]) -> Option<&'static str> {
    if STORED.is_match(head) {
        return Some("is a capture or a state file, not a job's log; give a capture with --from");
    }
    if ANSWER.is_match(head) {
        return Some("is an earlier answer of rdmascope, not a job's log");
    }
    if head.trim_ascii().is_empty() && (head.len() as u64) < HEAD_BYTES {
        return Some(EMPTY);
    }
    (is_binary(head) && !FlightDump::is_start(head)).then_some(BINARY)
}

/// NFS and log rotation leave holes in a log, so a run of zeros counts as one byte.
fn is_binary(head: &[u8]) -> bool {
    let is_in_no_text = |byte: u8| byte < b' ' && !matches!(byte, 0x07..=b'\r' | 0x1b);
    let mut odd = 0;
    let mut others = 0;
    for (&before, &byte) in head.iter().zip(&head[1..]) {
        let is_in_hole = byte == 0 && before == 0;
        odd += usize::from(is_in_no_text(byte) && !is_in_hole);
        others += usize::from(!is_in_no_text(byte));
    }
    odd * 30 > odd + others
}
