//! Which of a host's kept captures may go.

use std::{
    collections::HashSet,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use rdmascope_capture::Capture;
use rdmascope_input::files_in;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
/// Up to each age, one capture is kept for each period of this length, both in seconds.
/// The youngest are thinned only for want of room.
const TIERS: [(u64, u64); 3] = [(2 * DAY, MINUTE), (7 * DAY, HOUR), (u64::MAX, 6 * HOUR)];

#[derive(Clone, Copy)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

struct Kept {
    path: PathBuf,
    time: Timestamp,
    boot_id: Option<String>,
    bytes: u64,
    /// In seconds. No gap counts for more than a day, so that a wrong clock cannot make all files old.
    age: u64,
}

/// The name of a capture in a folder. Only one that `is_kept` is ever deleted.
pub fn file_name(host: &str, time: Timestamp, is_kept: bool) -> String {
    // A fabric from a site's time series has no host.
    let host = if host.is_empty() { "fabric" } else { host };
    let host = host.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter),
        "_",
    );
    format!(
        "{}-{}{}.capture",
        host.trim_start_matches('.'),
        time.strftime("%Y%m%dT%H%M%S%.3fZ"),
        if is_kept { ".kept" } else { "" }
    )
}

/// Deletes the captures of `host` that are too old or too many.
pub fn thin(folder: &Path, host: &str, retention: Retention) -> Result<()> {
    let all = own_files(folder, host)?;
    let mut kept = within_age(&all, retention.age);
    // Less detail goes before less reach.
    for doublings in 0..24 {
        kept = one_per_period(kept, 1 << doublings);
        if total_bytes(&kept) <= retention.bytes {
            break;
        }
    }
    // The newest stays whatever its size.
    while kept.len() > 1 && total_bytes(&kept) > retention.bytes {
        kept.pop();
    }
    let kept: HashSet<&Path> = kept.iter().map(|file| file.path.as_path()).collect();
    for file in all.iter().filter(|file| !kept.contains(&*file.path)) {
        match fs::remove_file(&file.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => {
                outcome.with_context(|| format!("{}: cannot be deleted", file.path.display()))?
            }
        }
    }
    Ok(())
}

/// Newest first. A file is ours only if its name is the one that its own label gives.
fn own_files(folder: &Path, host: &str) -> Result<Vec<Kept>> {
    let any_name = file_name(host, Timestamp::UNIX_EPOCH, true);
    let (prefix, _) = any_name.rsplit_once('-').unwrap_or_default();
    let mut files = Vec::new();
    for path in files_in(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with(prefix)
            && let Ok(label) = Capture::peek(&path)
            && label.host == host
            && name == file_name(host, label.time, true)
            && let Ok(metadata) = path.metadata()
        {
            files.push(Kept {
                path,
                time: label.time,
                boot_id: label.boot_id,
                bytes: metadata.len(),
                age: 0,
            });
        }
    }
    files.sort_by_key(|file| std::cmp::Reverse(file.time));
    for place in 1..files.len() {
        let gap = files[place - 1].time.duration_since(files[place].time);
        files[place].age = files[place - 1].age + gap.unsigned_abs().as_secs().min(DAY);
    }
    Ok(files)
}

/// With the first that is older, from which the whole span is measured.
fn within_age(files: &[Kept], age: Duration) -> Vec<&Kept> {
    let within = files.partition_point(|file| file.age < age.as_secs());
    files.iter().take(within + 1).collect()
}

/// The newest of each period, and of each boot in it, since a reboot clears the counters.
/// The oldest file stays too, so that the reach does not shrink.
fn one_per_period(mut files: Vec<&Kept>, stretch: u64) -> Vec<&Kept> {
    let oldest = files.pop();
    let mut seen = HashSet::new();
    files.retain(|file| {
        let (_, period) = TIERS
            .iter()
            .find(|(age, _)| file.age <= *age)
            .unwrap_or(&TIERS[0]);
        let number = file.time.as_second().unsigned_abs() / (period * stretch);
        let is_spared = *period == MINUTE && stretch == 1;
        is_spared || seen.insert((*period, number, &file.boot_id))
    });
    files.extend(oldest);
    files
}

fn total_bytes(files: &[&Kept]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}
