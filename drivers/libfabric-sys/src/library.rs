//! Loads the library, and gives the few calls that it exports.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::{fmt, mem};

use crate::{SignalGuard, fi_fabric_attr, fi_info, fid_fabric};

/// The version of the API that these declarations follow, 1.17, as `fi_getinfo` takes it.
pub const API_VERSION: u32 = 1 << 16 | 17;

const FILE: &CStr = c"libfabric.so.1";

type GetInfo = unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;

/// The loaded library.
#[derive(Debug)]
pub struct Library {
    version: u32,
    getinfo: GetInfo,
    dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    freeinfo: unsafe extern "C" fn(*mut fi_info),
    fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// Why libfabric cannot be used. Its text says what to install.
#[derive(Clone, Debug)]
pub struct LoadError(String);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot use libfabric ({}): install version 1.17 or later (the package libfabric1 on Debian and Ubuntu, \
             libfabric elsewhere), or add its directory to LD_LIBRARY_PATH",
            self.0
        )
    }
}

impl std::error::Error for LoadError {}

/// Loads `libfabric.so.1` on the first call, and gives the same result ever after.
///
/// The library is never unloaded, since its caches of registrations may have hooked `munmap`.
pub fn load() -> Result<&'static Library, LoadError> {
    static LOADED: OnceLock<Result<Library, LoadError>> = OnceLock::new();
    let loaded = LOADED.get().unwrap_or_else(|| {
        // Taken first, since a caller that holds a guard may wait for the cell.
        let _handlers = SignalGuard::save();
        LOADED.get_or_init(|| Library::open(FILE))
    });
    loaded.as_ref().map_err(Clone::clone)
}

impl Library {
    fn open(file: &CStr) -> Result<Self, LoadError> {
        // SAFETY: the name is a C string. What the library does as it loads is undone by the caller's guard.
        let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            return Err(loader_error());
        }
        // SAFETY: the handle is open, and each type is that of the function at that version of the symbol.
        unsafe {
            let version = symbol::<unsafe extern "C" fn() -> u32>(handle, c"fi_version", c"FABRIC_1.0")?();
            if version < API_VERSION {
                return Err(LoadError(format!("version {}.{} is too old", version >> 16, version & 0xffff)));
            }
            Ok(Self {
                version,
                getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
                strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    /// The library's major and minor version.
    pub fn version(&self) -> (u32, u32) {
        (self.version >> 16, self.version & 0xffff)
    }

    /// Keeps the program's signal handlers, since the first call loads and starts the providers.
    pub unsafe fn fi_getinfo(
        &self,
        version: u32,
        node: *const c_char,
        service: *const c_char,
        flags: u64,
        hints: *const fi_info,
        info: *mut *mut fi_info,
    ) -> c_int {
        let _handlers = SignalGuard::save();
        // SAFETY: the caller keeps the contract of the call.
        unsafe { (self.getinfo)(version, node, service, flags, hints, info) }
    }

    /// Given null, allocates empty hints. Strings put in them must come from `malloc`.
    pub unsafe fn fi_dupinfo(&self, info: *const fi_info) -> *mut fi_info {
        // SAFETY: the caller keeps the contract of the call.
        unsafe { (self.dupinfo)(info) }
    }

    pub unsafe fn fi_freeinfo(&self, info: *mut fi_info) {
        // SAFETY: the caller keeps the contract of the call.
        unsafe { (self.freeinfo)(info) }
    }

    pub unsafe fn fi_fabric(
        &self,
        attr: *mut fi_fabric_attr,
        fabric: *mut *mut fid_fabric,
        context: *mut c_void,
    ) -> c_int {
        // SAFETY: the caller keeps the contract of the call.
        unsafe { (self.fabric)(attr, fabric, context) }
    }

    /// The text of an error code of either sign.
    pub fn fi_strerror(&self, code: c_int) -> String {
        // SAFETY: every code has a C string, which is copied before this thread can ask for another.
        unsafe { CStr::from_ptr((self.strerror)(code.saturating_abs())) }.to_string_lossy().into_owned()
    }
}

/// Finds a function at one version: `dlsym` would give the newest, whose structs may differ.
///
/// # Safety
///
/// `handle` is open, and `F` is the type of a pointer to that function.
unsafe fn symbol<F: Copy>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, LoadError> {
    // SAFETY: the handle is open, and both names are C strings.
    let address = unsafe { libc::dlvsym(handle, name.as_ptr(), version.as_ptr()) };
    if address.is_null() {
        return Err(loader_error());
    }
    // SAFETY: the caller vouches for the type.
    Ok(unsafe { mem::transmute_copy(&address) })
}

fn loader_error() -> LoadError {
    // SAFETY: the result is null or a C string, which lasts until this thread next calls the loader.
    let text = unsafe { std::ptr::NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    LoadError(text.map_or("the loader gave no reason".into(), |text| text.to_string_lossy().into_owned()))
}
