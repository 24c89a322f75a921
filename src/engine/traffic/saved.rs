//! A run of `test` that was saved as a capture.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use itertools::Itertools;

use super::routes;
use crate::{capture::traffic::TrafficTest, input::CaptureSet, model::Fabric};

/// The newest run among these files and folders, if they hold one.
pub(crate) fn saved_test(paths: &[PathBuf]) -> Result<Option<Arc<TrafficTest>>> {
    // A pipe can be read only once, and is left to the command's own reading.
    let files = paths
        .iter()
        .filter(|path| path.is_file() || path.is_dir())
        .cloned()
        .collect_vec();
    let Ok(captures) = CaptureSet::open(&files) else {
        return Ok(None);
    };
    let with_test = captures
        .entries
        .iter()
        .filter(|entry| entry.summary.has_test);
    match with_test.max_by_key(|entry| entry.summary.time) {
        Some(newest) => Ok(newest
            .load()?
            .capture()
            .and_then(|capture| capture.test.clone())),
        None => Ok(None),
    }
}

/// Gives its InfiniBand flows the paths that they lack.
pub(crate) fn add_routes_to_saved(test: &mut TrafficTest, fabrics: &[Fabric]) {
    let flows = test
        .trials
        .iter()
        .map(|trial| trial.flow)
        .unique()
        .collect_vec();
    routes::add_routes(test, fabrics, &flows);
}
