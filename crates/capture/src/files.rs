//! Raw readings by path.

use std::{borrow::Cow, collections::BTreeMap, io, ops::Bound, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use rdmascope_types::{Reading, Reason, parse_number};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A file's bytes, or why there are none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a reading: text, or an object with base64, errno or reason"
)]
pub enum Raw {
    Text(String),
    Bytes {
        #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
        base64: Vec<u8>,
    },
    Errno {
        errno: i32,
    },
    Failed {
        reason: Reason,
        detail: String,
    },
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(deserializer)?)
        .map_err(D::Error::custom)
}

impl Raw {
    pub fn binary(bytes: Vec<u8>) -> Self {
        Self::Bytes { base64: bytes }
    }

    pub fn failed(reason: Reason, detail: impl Into<String>) -> Self {
        Self::Failed {
            reason,
            detail: detail.into(),
        }
    }

    pub fn bytes(&self) -> Reading<&[u8]> {
        match self {
            Self::Text(text) => Ok(text.as_bytes()),
            Self::Bytes { base64 } => Ok(base64),
            Self::Failed { reason, .. } => Err(*reason),
            Self::Errno { errno } => Err(match *errno {
                libc::EACCES | libc::EPERM => Reason::Denied,
                libc::ENOENT
                | libc::EOPNOTSUPP
                | libc::ENOSYS
                | libc::EPROTONOSUPPORT
                | libc::EAFNOSUPPORT => Reason::Unsupported,
                libc::ETIMEDOUT => Reason::Timeout,
                _ => Reason::Invalid,
            }),
        }
    }

    /// Without surrounding white space. An empty file says nothing, so it is invalid.
    pub fn text(&self) -> Reading<Cow<'_, str>> {
        let bytes = self.bytes()?.trim_ascii();
        if bytes.is_empty() {
            Err(Reason::Invalid)
        } else {
            Ok(String::from_utf8_lossy(bytes))
        }
    }

    /// The failure in words, if this is one.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Text(_) | Self::Bytes { .. } => None,
            Self::Errno { errno } => Some(io::Error::from_raw_os_error(*errno).to_string()),
            Self::Failed { detail, .. } => Some(detail.clone()),
        }
    }
}

impl From<io::Error> for Raw {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(errno) => Self::Errno { errno },
            None => Self::failed(Reason::Invalid, error.to_string()),
        }
    }
}

impl From<io::Result<Vec<u8>>> for Raw {
    fn from(read: io::Result<Vec<u8>>) -> Self {
        match read.map(String::from_utf8) {
            Ok(Ok(text)) => Self::Text(text),
            Ok(Err(not_text)) => Self::binary(not_text.into_bytes()),
            Err(error) => error.into(),
        }
    }
}

/// A file that does not exist has no entry. A directory that could not be listed has one of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Files(pub BTreeMap<String, Raw>);

impl Files {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn root(&self) -> Dir<'_> {
        Dir {
            files: self,
            prefix: String::new(),
        }
    }
}

/// The readings under one path.
#[derive(Clone)]
pub struct Dir<'a> {
    files: &'a Files,
    prefix: String,
}

impl<'a> Dir<'a> {
    pub fn dir(&self, name: impl std::fmt::Display) -> Self {
        Self {
            files: self.files,
            prefix: format!("{}{name}/", self.prefix),
        }
    }

    pub fn raw(&self, name: &str) -> Option<&'a Raw> {
        self.files.0.get(&[&self.prefix, name].concat())
    }

    pub fn bytes(&self, name: &str) -> Reading<&'a [u8]> {
        self.raw(name).ok_or(Reason::Unsupported)?.bytes()
    }

    pub fn text(&self, name: &str) -> Reading<Cow<'a, str>> {
        self.raw(name).ok_or(Reason::Unsupported)?.text()
    }

    pub fn string(&self, name: &str) -> Option<String> {
        self.text(name).ok().map(Cow::into_owned)
    }

    pub fn parse<T: FromStr>(&self, name: &str) -> Reading<T> {
        self.text(name)?.parse().map_err(|_| Reason::Invalid)
    }

    /// Decimal, or hex after `0x`.
    pub fn number(&self, name: &str) -> Reading<u64> {
        parse_number(&self.text(name)?).ok_or(Reason::Invalid)
    }

    /// Every reading below here, with the rest of its path.
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, &'a Raw)> + use<'a> {
        let prefix = self.prefix.clone();
        let from_here = self
            .files
            .0
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from_here.map_while(move |(path, raw)| Some((path.strip_prefix(&prefix)?, raw)))
    }

    /// The directories just below here that hold a reading.
    pub fn subdirs(&self) -> Vec<(&'a str, Self)> {
        let mut names: Vec<_> = self
            .entries()
            .filter_map(|(path, _)| Some(path.split_once('/')?.0))
            .collect();
        names.dedup();
        names
            .into_iter()
            .map(|name| (name, self.dir(name)))
            .collect()
    }
}
