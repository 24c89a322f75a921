//! The functions of libibverbs. It is loaded on demand, so that rdmascope runs without it.

use std::{
    ffi::{c_char, c_int, c_void},
    sync::LazyLock,
};

use libloading::Library;

pub(super) type Handle = *mut c_void;
/// Holds `ibv_device_attr_ex` or `ibv_port_attr`, aligned as they need.
pub(super) type Attributes = [u64; 50];

pub(super) struct Verbs {
    pub get_device_list: unsafe extern "C" fn(*mut c_int) -> *mut Handle,
    pub free_device_list: unsafe extern "C" fn(*mut Handle),
    pub get_device_name: unsafe extern "C" fn(Handle) -> *const c_char,
    pub open_device: unsafe extern "C" fn(Handle) -> Handle,
    pub close_device: unsafe extern "C" fn(Handle) -> c_int,
    pub query_device: unsafe extern "C" fn(Handle, *mut Attributes) -> c_int,
    pub query_port: unsafe extern "C" fn(Handle, u8, *mut Attributes) -> c_int,
    _library: Library,
}

pub(super) static VERBS: LazyLock<Result<Verbs, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: the signatures are those of verbs.h, and the library is never unloaded.
    unsafe {
        let library = Library::new("libibverbs.so.1")?;
        Ok(Verbs {
            get_device_list: *library.get("ibv_get_device_list")?,
            free_device_list: *library.get("ibv_free_device_list")?,
            get_device_name: *library.get("ibv_get_device_name")?,
            open_device: *library.get("ibv_open_device")?,
            close_device: *library.get("ibv_close_device")?,
            query_device: *library.get("ibv_query_device")?,
            query_port: *library.get("ibv_query_port")?,
            _library: library,
        })
    }
});
