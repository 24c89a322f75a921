//! The captures that `--from` and `--since` name: files, folders of them, or the demo.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use rayon::prelude::*;

use crate::capture::{Capture, FileError, Part, Summary};

const DEMO: &[u8] = include_bytes!("../../demo/demo.capture");
/// What people keep beside captures. Any other file in a folder must be a capture.
const OTHER_FILES: [&str; 9] = ["log", "out", "err", "txt", "md", "html", "toml", "json", "lock"];

pub(crate) struct Entry {
    pub path: PathBuf,
    pub summary: Summary,
    loaded: Option<Arc<Capture>>,
}

impl Entry {
    pub fn of(path: &Path, capture: Arc<Capture>) -> Self {
        Self { path: path.to_owned(), summary: capture.summary(), loaded: Some(capture) }
    }

    pub fn load(&self) -> Result<Arc<Capture>, FileError> {
        self.loaded.clone().map_or_else(|| Capture::load(&self.path).map(Arc::new), Ok)
    }
}

#[derive(Default)]
pub(crate) struct Library {
    pub entries: Vec<Entry>,
    /// Files among many that are not readable captures.
    pub damaged: Vec<FileError>,
}

impl Library {
    pub fn open(paths: &[PathBuf]) -> Result<Self, FileError> {
        let mut library = Self::default();
        for path in paths {
            if path.as_os_str() == "demo" {
                library.entries.push(Entry::of(path, Arc::new(Capture::from_bytes(DEMO, "demo")?)));
            } else if path.is_dir() {
                library.add_files(files_in(path)?);
            } else if paths.len() > 1 && path.is_file() {
                library.add_files(vec![path.clone()]);
            } else {
                library.entries.push(Entry::of(path, Arc::new(Capture::load(path)?)));
            }
        }
        match (library.entries.is_empty(), paths.first()) {
            (true, Some(path)) => {
                Err(library.damaged.pop().unwrap_or_else(|| FileError::new(path, "holds no capture")))
            }
            _ => Ok(library),
        }
    }

    fn add_files(&mut self, files: Vec<PathBuf>) {
        let peek = |path: PathBuf| Capture::peek(&path).map(|summary| Entry { path, summary, loaded: None });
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

    /// The captures of each source, oldest first. A source is one host, or the fabric from whichever host.
    pub fn by_source(&self, part: Part) -> BTreeMap<&str, Vec<&Entry>> {
        let mut sources: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
        for entry in self.entries.iter().filter(|entry| entry.summary.parts.contains(&part)) {
            sources.entry(if part == Part::Host { &entry.summary.host } else { "" }).or_default().push(entry);
        }
        sources.values_mut().for_each(|entries| entries.sort_by_key(|entry| entry.summary.time));
        sources
    }

    pub fn newest_before<'a>(entries: &[&'a Entry], limit: Timestamp) -> Option<&'a Entry> {
        entries.iter().rfind(|entry| entry.summary.time < limit).copied()
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let listing = fs::read_dir(folder).map_err(|error| FileError::new(folder, error))?;
    // Hidden files include the half-written ones of a capture under way.
    let visible = listing
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path());
    let is_other =
        |path: &PathBuf| path.extension().is_some_and(|ending| OTHER_FILES.iter().any(|other| ending == *other));
    let mut files: Vec<PathBuf> = visible.filter(|path| path.is_file() && !is_other(path)).collect();
    files.sort();
    Ok(files)
}
