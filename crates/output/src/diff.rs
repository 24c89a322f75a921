//! What differs between two readings.

use std::io::{self, Write};

use rdmascope_diagnose::Difference;
use rdmascope_types::words;
use schemars::JsonSchema;
use serde::Serialize;

use super::text::paragraph;

#[derive(Serialize, JsonSchema)]
pub struct DifferenceList {
    pub changes: Vec<Difference>,
    pub complete: bool,
}

impl DifferenceList {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "{}{}",
            words::count(self.changes.len(), "difference"),
            if self.complete {
                ""
            } else {
                ", in what could be compared"
            }
        )?;
        write_each(out, &self.changes)
    }
}

pub(crate) fn write_each(out: &mut dyn Write, changes: &[Difference]) -> io::Result<()> {
    for change in changes {
        let kind = change.kind.to_string().replace('_', " ");
        paragraph(out, &format!("{kind:<18}"), &change.summary)?;
    }
    Ok(())
}
