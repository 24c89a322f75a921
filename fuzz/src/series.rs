//! The replies of a Prometheus.

use jiff::Timestamp;
use rdmascope_engine::prometheus::{self, Detail, Hosts, Server, Window};
use rdmascope_input::series::{Millis, Period, PrometheusSettings};
use rdmascope_model::Cluster;

use crate::exercise;

const NAMES: &str = r#"{"data":["node_boot_time_seconds","node_infiniband_state_id","node_infiniband_link_downed_total",
    "node_infiniband_port_transmit_wait_total","infiniband_switch_info","infiniband_switch_uplink_info",
    "infiniband_switch_port_symbol_error_total"]}"#;

/// It gives the same reply to every query.
struct Repeater<'a>(&'a [u8]);

impl Server for Repeater<'_> {
    fn url(&self) -> &str {
        "http://fuzz"
    }

    fn query(&self, _: &str, _: Millis) -> Result<Vec<u8>, String> {
        Ok(self.0.into())
    }

    fn metric_names(&self, _: Period) -> Result<Vec<u8>, String> {
        Ok(NAMES.into())
    }
}

pub fn replies(bytes: &[u8]) {
    let [from, to, now] =
        [1000, 1200, 1500].map(|seconds| Timestamp::from_second(seconds).unwrap());
    for detail in [Detail::One, Detail::Ends, Detail::Changes] {
        let window = Window { from, to, detail };
        let recorded = prometheus::read(
            &Repeater(bytes),
            &PrometheusSettings::default(),
            &Hosts::default(),
            window,
            now,
        );
        let entries = recorded.unwrap_or_default().entries;
        let captures = Vec::from_iter(
            entries
                .iter()
                .map(|entry| entry.load().unwrap().capture().unwrap().clone()),
        );
        for two in captures.windows(2).take(4) {
            exercise(&Cluster::of_capture(&two[1], Some(&two[0])));
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let reply = r#"{"warnings":["w"],"data":{"result":[{"metric":{"instance":"192.0.2.1:9100","nodename":"n1","device":"mlx5_0",
        "port":"1","guid":"0xa","switch":"leaf","uplink":"n1 mlx5_0","uplink_guid":"0xb","uplink_port":"1","uplink_type":"CA"},
        "value":[1200,"4"],"values":[[940,"4"],[1000,"1"],[1060,"0"],[1120,"255"],[1180,"4"],[1400,"4"]]}]}}"#;
    vec![reply.into()]
}
