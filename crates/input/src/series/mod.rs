//! A site's time series, turned into the readings that its exporters made them from.

mod moments;
mod recording;
mod reply;
mod scrapes;
mod settings;
mod targets;
mod track;

pub use self::{
    moments::{Moment, at_changes, at_ends, before, on_grid},
    recording::Recording,
    reply::{Labels, Millis, Period, Point, Reply, Series, timestamp},
    scrapes::{Attendance, Scrapes, mark_shared_outages},
    settings::PrometheusSettings,
    targets::{NamedTarget, Target, name_targets},
    track::{Points, Reading, Track},
};
