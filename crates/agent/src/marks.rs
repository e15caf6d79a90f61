//! What the Python package asks of any agent, preloaded or late.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use walk::record::{MarkHeader, kind};
use zerocopy::IntoBytes;

use crate::{late, sys};

/// The pid of the recorder, or 0 if this process is not being recorded.
#[unsafe(no_mangle)]
extern "C" fn coresample_recorder() -> u32 {
    let pid = late::with_channel(|channel| {
        (channel.header.closed.load(Acquire) == 0).then(|| channel.header.recorder_pid.load(Relaxed))
    });
    pid.flatten().unwrap_or(0)
}

/// Begins or ends a region, and returns 1 if the ring had room for that.
#[unsafe(no_mangle)]
unsafe extern "C" fn coresample_mark(name: *const u8, len: c_int, is_end: c_int) -> c_int {
    // SAFETY: the package passes this many bytes.
    let name = unsafe { core::slice::from_raw_parts(name, len as usize) };
    let header = MarkHeader { time_ns: sys::now_ns(), tid: sys::tid(), is_end: is_end as u32 };
    late::with_channel(|channel| channel.send(kind::MARK, &[header.as_bytes(), name])).flatten().is_some().into()
}
