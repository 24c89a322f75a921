//! The shape of a message: its words without the numbers and names that change from line to line.
//!
//! A gigabyte of log has a few hundred shapes, so each is understood once and then looked up.

use std::{
    hash::{BuildHasher, Hasher},
    ops::Range,
};

use foldhash::fast::FixedState;

use super::level::Level;

/// A code such as `12` or `0x15` is no longer.
const MAX_CODE_BYTES: usize = 4;

pub(super) struct Shape {
    /// A hash of the words alone.
    pub of_words: u64,
    /// Where the numbers stand that belong to the shape.
    pub codes: Vec<Range<usize>>,
}

pub(super) fn shape(message: &[u8], level: Level) -> u64 {
    let Shape { of_words, codes } = Shape::of(message, level);
    Shape::with_codes(of_words, &codes, message)
}

impl Shape {
    pub fn of(message: &[u8], level: Level) -> Self {
        let mut hasher = FixedState::with_seed(level as u64).build_hasher();
        let mut codes = Vec::new();
        let mut at = 0;
        while let Some(offset) = message[at..].iter().position(u8::is_ascii_digit) {
            let digit = at + offset;
            let letters = message[at..digit]
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_alphabetic());
            let number = digit - letters.count()..digit + number_length(&message[digit..]);
            let words = message[at..number.start].trim_ascii();
            hasher.write(words);
            at = number.end;
            if number.len() <= MAX_CODE_BYTES && introduces_a_code(words)
                || number.len() <= 2 && words.ends_with(b"(")
                || is_xid(words, message)
            {
                codes.push(number);
            }
        }
        hasher.write(message[at..].trim_ascii());
        Self {
            of_words: hasher.finish(),
            codes,
        }
    }

    pub fn with_codes(of_words: u64, codes: &[Range<usize>], message: &[u8]) -> u64 {
        let mut shape = of_words;
        for code in codes {
            shape = FixedState::with_seed(shape).hash_one(message.get(code.clone()));
        }
        shape
    }
}

/// The rest of a number, an address or a name with digits in it.
fn number_length(text: &[u8]) -> usize {
    let mut end = 0;
    loop {
        end += text[end..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric())
            .count();
        match text[end..] {
            [b'.' | b',' | b':', b'0'..=b'9', ..] => end += 1,
            _ => return end,
        }
    }
}

/// As in `Xid (PCI:0000:1a:00): 79` and `caused by previous Xid 149`.
fn is_xid(words: &[u8], message: &[u8]) -> bool {
    words.ends_with(b"Xid") || words == b"):" && memchr::memmem::find(message, b"Xid (").is_some()
}

/// Status 5 and status 12 are two errors, so such a number belongs to the shape.
fn introduces_a_code(words: &[u8]) -> bool {
    let marks = words
        .iter()
        .rev()
        .take_while(|byte| !byte.is_ascii_alphabetic())
        .count();
    // The kernel gives an errno as a bare negative number, and torchrun numbers the first failure 0.
    if matches!(words, [.., b' ' | b'(' | b'[' | b'=', b'-'] | [b'[']) {
        return true;
    }
    let Some(ending) = words[..words.len() - marks].last_chunk::<4>() else {
        return false;
    };
    matches!(
        &ending.map(|byte| byte | 0x20),
        // status, error, errno, code, signal, syndrome, number, failed, returned, severity, and
        // "failed with", "set by environment to" and "rc"
        b"atus"
            | b"rror"
            | b"rrno"
            | b"code"
            | b"gnal"
            | b"synd"
            | b"mber"
            | b"iled"
            | b"rned"
            | b"rity"
            | b"with"
            | b"t to"
            | [_, b' ', b'r', b'c']
    )
}
