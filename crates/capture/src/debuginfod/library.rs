//! elfutils' client, which is loaded when it is first needed. It brings TLS, proxies, the cache and the `DEBUGINFOD_`
//! variables, as they work for GDB.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub const NAME: &CStr = c"libdebuginfod.so.1";

type Client = *mut c_void;

/// As `debuginfod.h` declares them.
pub struct Library {
    begin: unsafe extern "C" fn() -> Client,
    end: unsafe extern "C" fn(Client),
    set_user_data: unsafe extern "C" fn(Client, *const Progress),
    get_user_data: unsafe extern "C" fn(Client) -> *const Progress,
    set_progressfn: unsafe extern "C" fn(Client, extern "C" fn(Client, c_long, c_long) -> c_int),
    find_debuginfo: unsafe extern "C" fn(Client, *const u8, c_int, *mut *mut c_char) -> c_int,
}

#[derive(Default)]
pub struct Progress {
    pub bytes: AtomicU64,
    /// Zero while it is not known.
    pub total_bytes: AtomicU64,
    pub is_cancelled: AtomicBool,
}

pub static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: the name ends with a zero. The library is never unloaded.
    let handle = Some(unsafe { libc::dlopen(NAME.as_ptr(), libc::RTLD_NOW) }).filter(|handle| !handle.is_null())?;
    // SAFETY: each field's type is that of the function with its name.
    unsafe {
        Some(Library {
            begin: function(handle, c"debuginfod_begin")?,
            end: function(handle, c"debuginfod_end")?,
            set_user_data: function(handle, c"debuginfod_set_user_data")?,
            get_user_data: function(handle, c"debuginfod_get_user_data")?,
            set_progressfn: function(handle, c"debuginfod_set_progressfn")?,
            find_debuginfo: function(handle, c"debuginfod_find_debuginfo")?,
        })
    }
});

/// # Safety
/// `handle` must be that of a loaded library, and `F` the type of a pointer to its function with this name.
unsafe fn function<F>(handle: *mut c_void, name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for both.
    unsafe {
        Some(libc::dlsym(handle, name.as_ptr())).filter(|it| !it.is_null()).map(|it| std::mem::transmute_copy(&it))
    }
}

impl Library {
    /// Returns when the file is in the cache, or every server has failed. `build_id` must not be empty.
    pub fn find(&self, build_id: &[u8], progress: &Progress) -> io::Result<File> {
        // With a length of zero, the library would read a string.
        let len = c_int::try_from(build_id.len()).ok().filter(|&len| len > 0).ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: the client stays in this thread, and ends before `progress` can. The descriptor is new, and ours.
        unsafe {
            let client = Some((self.begin)()).filter(|client| !client.is_null()).ok_or(io::ErrorKind::OutOfMemory)?;
            (self.set_user_data)(client, progress);
            (self.set_progressfn)(client, report);
            let result = (self.find_debuginfo)(client, build_id.as_ptr(), len, std::ptr::null_mut());
            (self.end)(client);
            if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(File::from_raw_fd(result)) }
        }
    }
}

/// Any result but zero ends the transfer.
extern "C" fn report(client: Client, bytes: c_long, total_bytes: c_long) -> c_int {
    // SAFETY: only a client of `find` calls this, and its data is a `Progress` that outlives it.
    let progress = LIBRARY.as_ref().and_then(|library| unsafe { (library.get_user_data)(client).as_ref() });
    progress.map_or(0, |progress| {
        // Until a server has answered, the first number only counts the calls.
        if let (Ok(bytes), Ok(total_bytes @ 1..)) = (bytes.try_into(), u64::try_from(total_bytes)) {
            progress.bytes.store(bytes, Relaxed);
            progress.total_bytes.store(total_bytes, Relaxed);
        }
        progress.is_cancelled.load(Relaxed).into()
    })
}
