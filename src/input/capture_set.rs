//! What `--from` and `--since` name: captures, folders of them, topology files, or the demo.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use flate2::read::{GzDecoder, MultiGzDecoder};
use jiff::Timestamp;
use rayon::prelude::*;

use super::{Listing, text::GZIP_MAGIC};
use crate::capture::{Capture, FileError, Landmarks, Part, Summary, read_whole};
use crate::types::words;

const DEMO: &[u8] = include_bytes!("../../demo/demo.capture");
/// What people keep beside captures. Any other file in a folder must be a capture.
const OTHER_FILES: [&str; 9] = [
    "log", "out", "err", "txt", "md", "html", "toml", "json", "lock",
];

#[derive(Clone)]
pub(crate) enum Content {
    Capture(Arc<Capture>),
    Listing(Arc<Listing>),
}

impl Content {
    pub fn capture(&self) -> Option<&Arc<Capture>> {
        if let Self::Capture(capture) = self {
            Some(capture)
        } else {
            None
        }
    }
}

/// One file of a set. Its label is read at once, and its content when it is needed.
pub(crate) struct Entry {
    pub path: PathBuf,
    pub summary: Summary,
    /// Those of its fabrics, found from the content where the label has none.
    pub landmarks: OnceLock<Vec<Landmarks>>,
    loaded: Option<Content>,
}

impl Entry {
    pub fn of(path: &Path, capture: Arc<Capture>) -> Self {
        Self {
            path: path.to_owned(),
            summary: capture.summary(),
            landmarks: OnceLock::new(),
            loaded: Some(Content::Capture(capture)),
        }
    }

    /// A capture or a topology, which may be gzipped too.
    fn read(path: &Path) -> Result<Self, FileError> {
        let bytes = read_whole(path)?;
        let topology = if bytes.starts_with(&GZIP_MAGIC) {
            let mut start = [0];
            if GzDecoder::new(&bytes[..]).read(&mut start).is_err()
                || matches!(&start, b"{" | b"\0")
            {
                return Ok(Self::of(path, Capture::from_bytes(&bytes, path)?.into()));
            }
            Listing::read(MultiGzDecoder::new(&bytes[..]), path)?
        } else {
            Listing::read(&bytes[..], path)?
        };
        let topology = topology.ok_or_else(|| {
            FileError::new(path, "is neither a capture nor the output of ibnetdiscover")
        })?;
        let summary = Summary {
            host: String::new(),
            boot_id: None,
            time: Timestamp::UNIX_EPOCH,
            parts: vec![Part::Fabric],
            landmarks: Vec::new(),
            start: None,
        };
        Ok(Self {
            path: path.to_owned(),
            summary,
            landmarks: OnceLock::new(),
            loaded: Some(Content::Listing(Arc::new(topology))),
        })
    }

    pub fn load(&self) -> Result<Content, FileError> {
        match &self.loaded {
            Some(content) => Ok(content.clone()),
            None => Ok(Content::Capture(Arc::new(Capture::load(&self.path)?))),
        }
    }

    /// Whether its fabrics can be told only by unpacking it, as in the first release's files.
    pub fn must_be_loaded(&self) -> bool {
        self.summary.landmarks.is_empty() && self.loaded.is_none()
    }

    /// A topology file does not say when it was made.
    pub fn is_dated(&self) -> bool {
        !matches!(self.loaded, Some(Content::Listing(_)))
    }
}

/// The files that one flag names.
#[derive(Default)]
pub(crate) struct CaptureSet {
    pub entries: Vec<Entry>,
    /// Files among many that are not readable captures.
    pub damaged: Vec<FileError>,
}

impl CaptureSet {
    pub fn open(paths: &[PathBuf]) -> Result<Self, FileError> {
        let mut captures = Self::default();
        let mut passed_over: Vec<PathBuf> = Vec::new();
        for path in paths {
            if path.as_os_str() == "demo" {
                captures
                    .entries
                    .push(Entry::of(path, Capture::from_bytes(DEMO, path)?.into()));
            } else if path.is_dir() {
                let (others, files) = files_in(path)?
                    .into_iter()
                    .partition(|file| is_other_file(file));
                captures.add_files(files);
                passed_over.extend::<Vec<_>>(others);
            } else if paths.len() > 1 && path.is_file() {
                captures.add_files(vec![path.clone()]);
            } else {
                captures.entries.push(Entry::read(path)?);
            }
        }
        if captures.entries.is_empty()
            && let Some(path) = paths.first()
        {
            let mut cause = "holds no capture".to_owned();
            if !passed_over.is_empty() {
                let names = words::some_of(passed_over.iter().map(|file| file.display()));
                cause +=
                    &format!("; passed over {names}, which is read only if it is named itself");
            }
            let none = || FileError::new(path, cause);
            return Err(captures.damaged.pop().unwrap_or_else(none));
        }
        Ok(captures)
    }

    fn add_files(&mut self, files: Vec<PathBuf>) {
        let peek = |path: PathBuf| match Capture::peek(&path) {
            Ok(summary) => Ok(Entry {
                path,
                summary,
                landmarks: OnceLock::new(),
                loaded: None,
            }),
            Err(_) => Entry::read(&path),
        };
        let read: Vec<_> = if files.len() > 1 {
            files.into_par_iter().map(peek).collect()
        } else {
            files.into_iter().map(peek).collect()
        };
        for entry in read {
            match entry {
                Ok(entry) => self.entries.push(entry),
                Err(error) => self.damaged.push(error),
            }
        }
    }

    /// Adds a capture, and keeps of the others only those with a fabric that it did not reach.
    pub fn supersede(&mut self, capture: Arc<Capture>) {
        let new = Entry::of("the last run".as_ref(), capture);
        let mut reached: Vec<Landmarks> = new.summary.landmarks.clone();
        let mut kept = vec![new];
        for old in self.entries.drain(..).rev() {
            let is_unreached = |own: &Landmarks| {
                !own.is_empty() && !reached.iter().any(|other| other.overlap(own))
            };
            if old.summary.landmarks.iter().any(is_unreached) {
                reached.extend(old.summary.landmarks.iter().cloned());
                kept.insert(0, old);
            }
        }
        self.entries = kept;
    }
}

pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let listing = fs::read_dir(folder).map_err(|error| FileError::new(folder, error))?;
    // Hidden files include the half-written ones of a capture under way.
    let visible = listing
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path());

    let mut files: Vec<PathBuf> = visible.filter(|path| path.is_file()).collect();
    files.sort();
    Ok(files)
}

fn is_other_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| OTHER_FILES.iter().any(|other| ending == *other))
}
