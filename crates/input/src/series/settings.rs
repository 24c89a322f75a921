//! The `[prometheus]` table of the settings.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use rdmascope_catalog::series::SeriesTable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// It names the files that hold secrets, and holds none itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PrometheusSettings {
    /// With the prefix of its paths, if it has one.
    pub url: Option<String>,
    pub token_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    /// The authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub headers: BTreeMap<String, String>,
    /// Headers whose values are in files.
    pub header_files: BTreeMap<String, PathBuf>,
    /// For all the queries about one time.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
    /// The label that has a host's name.
    pub host_label: Option<String>,
    /// The netdev of each RoCE adapter, which node_exporter does not tell.
    pub netdevs: BTreeMap<String, String>,
    pub host_series: SeriesTable,
    pub fabric_series: SeriesTable,
}

impl PrometheusSettings {
    /// For a server that a flag names. The logins of another server are not sent to it.
    pub fn at(self, url: &str) -> Self {
        let is_other = |own: &String| own.trim_end_matches('/') != url.trim_end_matches('/');
        let url = Some(url.to_owned());
        if !self.url.as_ref().is_some_and(is_other) {
            return Self { url, ..self };
        }
        Self {
            url,
            ca_file: self.ca_file,
            timeout: self.timeout,
            host_label: self.host_label,
            netdevs: self.netdevs,
            host_series: self.host_series,
            fabric_series: self.fabric_series,
            ..Self::default()
        }
    }
}
