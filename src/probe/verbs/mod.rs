//! The few calls of libibverbs that rdmascope makes, behind safe types.
#![allow(unsafe_code)]

mod device;
mod library;

pub(super) use device::Device;
