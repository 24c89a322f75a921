//! A run of `test` that was saved as a capture.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use itertools::Itertools;
use rdmascope_capture::{Capture, traffic::TrafficTest};
use rdmascope_input::{CaptureSet, Content, Entry};
use rdmascope_model::{Fabric, add_circumstances};

use super::routes;

/// The newest run among these files and folders, if they hold one.
pub fn newest_saved_test(paths: &[PathBuf]) -> Result<Option<TrafficTest>> {
    let captures = CaptureSet::open(paths)?;
    let with_test = captures
        .entries
        .iter()
        .filter(|entry| entry.summary.has_test);
    let newest = with_test
        .max_by_key(|entry| entry.summary.time)
        .map(Entry::load)
        .transpose()?;
    // The test is taken out of its capture, and would be copied while the set still held that.
    drop(captures);
    Ok(match newest {
        Some(Content::Capture(capture)) => test_in(Arc::unwrap_or_clone(capture)),
        _ => None,
    })
}

/// For the commands that take other files too. It reads only the label of those, and nothing of a pipe.
pub fn saved_test(path: &Path) -> Result<Option<TrafficTest>> {
    if path.is_file() && Capture::peek(path).is_ok_and(|summary| summary.has_test) {
        return Ok(test_in(Capture::load(path)?));
    }
    Ok(None)
}

/// What to save. `own` is the leader's reading, which stands around a test that has no sweeps.
pub fn capture_of(mut test: TrafficTest, own: Capture) -> Capture {
    let around = test.sweeps.take().unwrap_or(own);
    Capture {
        test: Some(Arc::new(test)),
        ..around
    }
}

fn test_in(mut capture: Capture) -> Option<TrafficTest> {
    let mut test = Arc::unwrap_or_clone(capture.test.take()?);
    if capture.samples.len() > 1 && capture.samples[0].fabric.is_some() {
        test.sweeps = Some(capture);
    }
    // An earlier release noted less of each port than its host's readings hold.
    add_circumstances(&mut test);
    Some(test)
}

/// Gives its InfiniBand flows the paths that they lack.
pub fn add_routes_to_saved(test: &mut TrafficTest, fabrics: &[Fabric]) {
    let flows = test
        .trials
        .iter()
        .map(|trial| trial.flow)
        .unique()
        .collect_vec();
    routes::add_routes(test, fabrics, &flows);
}
