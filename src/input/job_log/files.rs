//! Reads what `why` is given: files, folders of them, or standard input.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use itertools::Itertools;
use walkdir::WalkDir;

use super::{
    JobLog, LogFile,
    opening::{self, OpenLog, Refusal},
    reader::Reader,
    records,
    wrapping::terminal_width,
};
use crate::capture::FileError;

const DEMO: &[u8] = include_bytes!("../../../demo/job.log");
const MAX_FILES: usize = 1 << 16;
const MAX_DEPTH: usize = 8;

impl JobLog {
    /// Reads files and folders as the output of one job. `-` is standard input, and `demo` the
    /// built-in example. It fails only if none of them is a log.
    pub fn load(paths: &[PathBuf]) -> Result<Self, FileError> {
        let mut log = Self::default();
        let mut files = Vec::new();
        for path in paths {
            files.extend(log.files_in(path)?);
        }
        let last_attempt = files.iter().filter_map(|path| attempt(path)).max();
        let mut first_refusal = None;
        // A link such as `latest` leads to files that are there under another name too.
        let real_path =
            |path: &&PathBuf| path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
        for path in files.iter().unique_by(real_path) {
            let is_earlier = attempt(path).is_some_and(|own| Some(own) < last_attempt);
            let error = match log.add_file(path, is_earlier) {
                Ok(()) => continue,
                Err(Refusal::NoLog(what)) => {
                    let error = FileError::new(path, what);
                    log.passed_over.push(error.to_string());
                    error
                }
                Err(Refusal::Unreadable(cause)) => {
                    let error = FileError::new(path, cause);
                    log.unreadable.push(error.to_string());
                    error
                }
            };
            first_refusal.get_or_insert(error);
        }
        match first_refusal {
            Some(error) if log.files_read == 0 => Err(error),
            _ => Ok(log),
        }
    }

    /// Reads a log that is already in memory.
    #[cfg(any(test, fuzzing))]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut log = Self::default();
        // What is no log gives an empty one.
        let _ = log.add_stream(
            bytes,
            LogFile {
                name: "log".into(),
                changed: None,
            },
            false,
        );
        log
    }

    /// The files in a folder and below it, in natural order, or else the path itself.
    fn files_in(&mut self, path: &Path) -> Result<Vec<PathBuf>, FileError> {
        if is_built_in(path) {
            return Ok(vec![path.to_owned()]);
        }
        if !path
            .metadata()
            .map_err(|error| FileError::new(path, error))?
            .is_dir()
        {
            return Ok(vec![path.to_owned()]);
        }
        let entries = WalkDir::new(path)
            .max_depth(MAX_DEPTH)
            .follow_links(true)
            .sort_by(|a, b| {
                natord::compare(
                    &a.file_name().to_string_lossy(),
                    &b.file_name().to_string_lossy(),
                )
            })
            .into_iter()
            .filter_entry(|entry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            });
        let mut files = Vec::new();
        for entry in entries {
            match entry {
                Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                Ok(entry) if entry.file_type().is_dir() && entry.depth() == MAX_DEPTH => {
                    let cause = format!("lies deeper than the limit of {MAX_DEPTH} folders");
                    self.unreadable
                        .push(FileError::new(entry.path(), cause).to_string());
                }
                Ok(_) => {}
                // A link back to a folder above leads to nothing new.
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(error) => self.unreadable.push(error.to_string()),
            }
            if files.len() > MAX_FILES {
                return Err(FileError::new(
                    path,
                    format!("holds more than the limit of {MAX_FILES} files"),
                ));
            }
        }
        if files.is_empty() {
            return Err(FileError::new(path, "holds no file that can be read"));
        }
        Ok(files)
    }

    fn add_file(&mut self, path: &Path, is_earlier: bool) -> Result<(), Refusal> {
        let mut source = LogFile {
            name: path.to_string_lossy().into(),
            changed: None,
        };
        match source.name.as_str() {
            "-" => return self.add_stream(io::stdin(), source, is_earlier),
            "demo" => return self.add_stream(DEMO, source, is_earlier),
            _ => {}
        }
        let file = File::open(path)?;
        // A pipe, as from `<(kubectl logs ...)`, has no time of its own.
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
        source.changed = metadata.and_then(|metadata| metadata.modified().ok()?.try_into().ok());
        self.job = self.job.take().or_else(|| slurm_job(path));
        self.add_stream(file, source, is_earlier)
    }

    fn add_stream(
        &mut self,
        bytes: impl Read + Send,
        file: LogFile,
        is_earlier: bool,
    ) -> Result<(), Refusal> {
        let OpenLog {
            head,
            rest,
            head_outcome,
        } = opening::open(bytes, &file.name)?;
        self.changed = self.changed.max(file.changed);
        let lines = BufReader::with_capacity(1 << 18, head.as_slice().chain(rest));
        let mut reader = Reader::new(self, file);
        let outcome =
            records::each_record(lines, terminal_width(&head), |record| reader.read(record));
        let (latest, earlier) = reader.finish();
        self.files_read += 1;
        if is_earlier {
            self.earlier.absorb(latest);
        } else {
            self.latest.absorb(latest);
            self.earlier.absorb(earlier);
        }
        Ok(head_outcome.and(outcome)?)
    }
}

fn is_built_in(path: &Path) -> bool {
    matches!(path.to_str(), Some("-" | "demo"))
}

/// torchrun keeps each attempt's logs in a folder `attempt_N`.
fn attempt(path: &Path) -> Option<u32> {
    path.iter()
        .find_map(|part| part.to_str()?.strip_prefix("attempt_")?.parse().ok())
}

/// The number in `slurm-90210.out`.
fn slurm_job(path: &Path) -> Option<String> {
    let number = path
        .file_name()?
        .to_str()?
        .strip_prefix("slurm-")?
        .split('.')
        .next()?;
    number.parse::<u64>().ok().map(|number| number.to_string())
}
