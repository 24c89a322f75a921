//! Finds the dumps of PyTorch's flight recorder where it writes them unless told otherwise.

use std::{
    env, fs,
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use jiff::Timestamp;
use nix::unistd::{User, getuid};

const PREFIX_VARIABLES: [&str; 2] = ["TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"];
const NAMES: [&str; 2] = ["comm_lib_trace_rank_", "nccl_trace_rank_"];
/// Up to PyTorch 2.6.
const OLD_PREFIX: &str = "/tmp/nccl_trace_rank_";

/// Those of `user`, or else of the caller, that were last written in `span`. A rank follows the prefix of each.
pub fn in_default_places(user: Option<&str>, span: &RangeInclusive<Timestamp>) -> Vec<PathBuf> {
    let account = user.and_then(|name| User::from_name(name).ok()?);
    let owner = account.as_ref().map_or(getuid(), |account| account.uid);
    let mut prefixes = Vec::new();
    let mut caches = Vec::new();
    if owner == getuid() {
        prefixes.extend(
            PREFIX_VARIABLES
                .iter()
                .filter_map(env::var_os)
                .map(PathBuf::from),
        );
        caches.extend(env::var_os("XDG_CACHE_HOME").map(PathBuf::from));
        caches.extend(env::home_dir().map(|home| home.join(".cache")));
    } else {
        caches.extend(account.map(|account| account.dir.join(".cache")));
    }
    for (cache, name) in caches.iter().cartesian_product(NAMES) {
        prefixes.push(cache.join("torch").join(name));
    }
    prefixes.push(OLD_PREFIX.into());

    // A link must not lead a privileged caller to somebody else's file.
    let is_wanted = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|file| {
            let written = Timestamp::from_second(file.mtime());
            file.is_file()
                && file.uid() == owner.as_raw()
                && written.is_ok_and(|time| span.contains(&time))
        })
    };
    let files = prefixes.iter().flat_map(|prefix| with_prefix(prefix));
    files.filter(is_wanted).unique().collect()
}

fn with_prefix(prefix: &Path) -> Vec<PathBuf> {
    let prefix = prefix.to_string_lossy();
    let (folder, start) = prefix.rsplit_once('/').unwrap_or((".", &prefix));
    let has_rank = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let rank = name.to_str().and_then(|name| name.strip_prefix(start));
        rank.is_some_and(|rank| rank.parse::<u32>().is_ok())
    };
    let entries = fs::read_dir(format!("{folder}/"))
        .into_iter()
        .flatten()
        .flatten();
    entries.filter(has_rank).map(|entry| entry.path()).collect()
}
