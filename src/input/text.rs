//! Text files, however they were saved.

use std::{io::Read, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::capture::FileError;

/// UTF-8, or UTF-16 with a byte-order mark. Bytes that are neither become U+FFFD.
pub(super) fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)
}

/// All of the text, if it is within `limit_mib`.
pub(super) fn read_all(bytes: impl Read, path: &Path, limit_mib: u64) -> Result<String, FileError> {
    let (mut text, mut limited) = (String::new(), decoded(bytes).take(limit_mib << 20));
    let read = limited.read_to_string(&mut text);
    if limited.limit() == 0 {
        return Err(FileError::new(path, format!("is larger than the limit of {limit_mib} MiB")));
    }
    read.map(|_| text).map_err(|error| FileError::new(path, error))
}
