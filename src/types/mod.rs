//! The small values that every layer shares.

mod chip;
pub(crate) mod hostlist;
mod ids;
mod light;
mod link;
mod port_name;
mod priorities;
mod reading;
mod tally;
mod version;
pub(crate) mod words;

pub(crate) use chip::SwitchChip;
pub use ids::Guid;
pub(crate) use ids::{Lid, parse_list, parse_number};
pub(crate) use light::Dbm;
pub(crate) use link::{LinkLayer, NodeKind, PhysicalState, PortState, Rate, Speed, Width};
pub(crate) use port_name::PortName;
pub(crate) use priorities::Priorities;
pub(crate) use reading::{Count, Growth, Reading, Reason};
pub(crate) use tally::commonest;
pub(crate) use version::Version;
