//! The binary on invented sysfs trees and captures. The lab's tests hold it against real kernels and tools.

mod bad_input;
mod cables;
mod cabling;
mod captures;
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod compatibility;
mod counters;
mod coverage;
mod cpu_links;
mod drain;
mod fabric_rules;
mod faults;
mod host_rules;
mod kernel_evidence;
mod logs;
mod manual;
mod meeting;
mod node_names;
mod other_tools;
mod plans;
mod qps;
mod roce;
mod roles;
mod saved_tests;
mod serve;
mod state;
mod status;
mod suspects;
mod sweep;
mod timeline;
mod topology_files;
mod tree;
mod twins;
mod wiring;
