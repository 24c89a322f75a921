//! The warnings and errors of RDMA drivers in the kernel's log, and the Xids of GPUs. No other line is kept.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
    path::Path,
    sync::{Arc, Mutex},
};

use itertools::Itertools;
use rdmascope_capture::{Raw, keys};
use rdmascope_catalog::xids::Xid;

use super::{
    lane::{Lane, lock},
    pass::Pass,
};

const MOST_LINES: usize = 256;
/// Of one sample. The kernel's buffer is at most 32 MiB.
const MOST_BYTES: u64 = 64 << 20;
/// `/dev/kmsg` refuses a read that a whole record would not fit into.
const LONGEST_RECORD: usize = 8192;
const WARNING_LEVEL: u32 = 4;
/// How their lines begin.
const SPEAKERS: [&str; 14] = [
    "mlx5",
    "mlx4",
    "bnxt_",
    "irdma",
    "hfi1",
    "efa ",
    "cxgb4",
    "iw_cxgb4",
    "ionic ",
    "erdma",
    "hns3",
    "infiniband ",
    "ice ",
    "DMAR: [DMA",
];

/// The file stays open, so that each later sample reads only what is new.
#[derive(Default)]
pub(super) struct KernelLog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    open: Option<File>,
    lines: VecDeque<Line>,
}

struct Line {
    record: String,
    xid: Option<Xid>,
}

impl KernelLog {
    pub fn read(&self, lane: &Lane, pass: &Pass) {
        let state = self.0.clone();
        lane.queue(pass.place(keys::KERNEL_LOG), move |lane, place| {
            let mut state = lock(&state);
            let read = state.catch_up(&place.path);
            lane.put(
                &place.key,
                read.map_or_else(Raw::from, |()| {
                    Raw::Text(state.lines.iter().map(|line| &line.record).join("\n"))
                }),
            );
        });
    }
}

impl State {
    fn catch_up(&mut self, path: &Path) -> io::Result<()> {
        let file = match self.open.take() {
            Some(file) => file,
            None => {
                self.lines.clear();
                File::options()
                    .read(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(path)?
            }
        };
        for line in BufReader::with_capacity(LONGEST_RECORD, (&file).take(MOST_BYTES)).split(b'\n')
        {
            match line {
                Ok(line) => self.add(&String::from_utf8_lossy(&line)),
                // The kernel has overwritten records, and goes on with the oldest that it has.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        if file.metadata()?.file_type().is_char_device() {
            self.open = Some(file);
        }
        Ok(())
    }

    /// A record reads `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT`.
    fn add(&mut self, record: &str) {
        let Some((head, text)) = record.split_once(';') else {
            return;
        };
        let priority = head
            .split(',')
            .next()
            .and_then(|priority| priority.parse::<u32>().ok());
        // An unplugged cable is told at the level of information.
        let is_notable = priority.is_some_and(|priority| priority % 8 <= WARNING_LEVEL)
            || text.contains("Port module event");
        let is_of_gpu = text.starts_with("NVRM:") || text.starts_with("nvidia-");
        let xid = if is_of_gpu { Xid::find(text) } else { None };
        let is_of_adapter = is_notable && SPEAKERS.iter().any(|speaker| text.starts_with(speaker));
        if record.len() > LONGEST_RECORD || !is_of_adapter && xid.is_none() {
            return;
        }
        // A GPU can repeat one thousands of times, which must not push out the other lines.
        self.lines.retain(|old| xid.is_none() || old.xid != xid);
        self.lines.push_back(Line {
            record: record.to_owned(),
            xid,
        });
        if self.lines.len() > MOST_LINES {
            self.lines.pop_front();
        }
    }
}
