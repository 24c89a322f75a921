//! What other tools have listed of a fabric.

mod ibnetdiscover;

use std::{io::Read, path::Path};

use self::ibnetdiscover::Reader;
use super::text;
use crate::{
    capture::FileError,
    types::{Guid, Lid, NodeKind, Rate},
};

const LIMIT_MIB: u64 = 256;
const MAX_NODES: usize = 1 << 16;
/// A full subnet has about a million.
const MAX_LINES: usize = 1 << 22;
/// The longest real line has about 400, but other text may stand around a topology.
const MAX_LINE_BYTES: usize = 1 << 16;

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub nodes: Vec<ListedNode>,
    /// One for each port line, so a link comes once from each end.
    pub ports: Vec<ListedPort>,
    pub unreadable_lines: Vec<usize>,
    /// The text ends in the head of a record.
    pub stops_short: bool,
}

#[derive(Debug)]
pub(crate) struct ListedNode {
    /// ibsim's files have only names.
    pub guid: Option<Guid>,
    pub kind: NodeKind,
    pub description: String,
    pub port_count: Option<u8>,
    /// False for a node that is only mentioned as a peer.
    pub has_record: bool,
    pub head: RecordHead,
    pub has_enhanced_port0: bool,
}

/// The `name=value` lines before a record.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RecordHead {
    pub vendor_id: Option<u32>,
    pub device_id: Option<u16>,
    pub system_guid: Option<Guid>,
    port_guid: Option<Guid>,
}

#[derive(Debug, Default)]
pub(crate) struct ListedPort {
    pub node: usize,
    pub number: u8,
    pub guid: Option<Guid>,
    pub lid: Option<Lid>,
    pub lmc: u8,
    pub peer: Option<(usize, u8)>,
    pub rate: Option<Rate>,
}

impl Listing {
    /// `None` if the text holds no node at all.
    pub fn read(bytes: impl Read, path: &Path) -> Result<Option<Self>, FileError> {
        let mut reader = Reader::default();
        let text = text::read_all(bytes, path, LIMIT_MIB)?;
        let refuse = |cause| Err(FileError::new(path, cause));
        for (line, number) in text
            .split('\n')
            .flat_map(|line| line.trim_end().split('\r'))
            .zip(1..)
        {
            if line.len() > MAX_LINE_BYTES {
                return refuse(format!(
                    "line {number} is longer than the limit of {MAX_LINE_BYTES} bytes"
                ));
            } else if number > MAX_LINES {
                return refuse(format!("has more than the limit of {MAX_LINES} lines"));
            } else if !line.is_empty() && reader.read_line(line).is_none() {
                reader.listing.unreadable_lines.push(number);
            } else if reader.listing.nodes.len() > MAX_NODES {
                return refuse(format!("has more than the limit of {MAX_NODES} nodes"));
            }
        }
        Ok((!reader.listing.nodes.is_empty()).then_some(reader.listing))
    }
}
