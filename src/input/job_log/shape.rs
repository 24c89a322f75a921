//! The shape of a message: its words without the numbers and names that change from line to line.
//!
//! A gigabyte of log has a few hundred shapes, so each is understood once and then looked up.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::level::Level;

/// A code such as `12` or `0x15` is no longer.
const MAX_CODE_BYTES: usize = 4;

pub(super) fn shape(message: &[u8], level: Level) -> u64 {
    let mut hasher = FixedState::with_seed(level as u64).build_hasher();
    let mut rest = message;
    while let Some(digit) = rest.iter().position(u8::is_ascii_digit) {
        let letters = rest[..digit]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_alphabetic());
        let start = digit - letters.count();
        let end = digit + number_length(&rest[digit..]);
        let words = rest[..start].trim_ascii();
        hasher.write(words);
        if end - start <= MAX_CODE_BYTES
            && (introduces_a_code(words) || end - start <= 2 && words.ends_with(b"("))
        {
            hasher.write(&rest[start..end]);
        }
        rest = &rest[end..];
    }
    hasher.write(rest.trim_ascii());
    hasher.finish()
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
