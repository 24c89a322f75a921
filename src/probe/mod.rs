//! The only code that touches the host or the fabric.

mod host;
mod machine;

use std::path::Path;

pub(crate) use host::{HostOptions, Sources};

use self::{host::HostProbe, machine::Machine};
use crate::capture::{Capture, Sample};

/// Takes samples, one after another.
pub(crate) struct Probe {
    machine: Machine,
    host: Option<HostProbe>,
}

impl Probe {
    pub fn new(root: &Path, host: Option<HostOptions>) -> Self {
        let machine = Machine::at(root);
        Self { host: host.map(|options| HostProbe::new(machine.clone(), options)), machine }
    }

    /// A capture of one sample.
    pub fn capture(&mut self) -> Capture {
        let sample = Sample { at: self.machine.now(), host: self.host.as_mut().map(HostProbe::sample) };
        Capture { host: self.machine.name.clone(), boot_id: self.machine.boot_id.clone(), samples: vec![sample] }
    }
}
