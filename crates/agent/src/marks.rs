//! What the Python package asks of any agent, preloaded or late.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use protocol::record::{MarkHeader, kind};
use zerocopy::IntoBytes;

use crate::{gate, sys};

/// The pid of the recorder, or 0 if this process is not being recorded.
#[unsafe(no_mangle)]
extern "C" fn coresample_recorder() -> u32 {
    let pid = gate::with_channel(|channel| {
        (channel.header.closed.load(Acquire) == 0).then(|| channel.header.recorder_pid.load(Relaxed))
    });
    pid.flatten().unwrap_or(0)
}

/// Has the recorder raise the rate for a new block, and returns 1 if sampling is paused.
#[unsafe(no_mangle)]
extern "C" fn coresample_begin_block() -> c_int {
    let is_paused = gate::with_channel(|channel| {
        channel.header.has_new_block.store(1, Relaxed);
        if channel.header.current_period_ns.load(Relaxed) > channel.header.period_ns.load(Relaxed) {
            channel.await_recorder();
        }
        channel.header.paused.load(Relaxed) != 0
    });
    is_paused.unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn coresample_count_own_command(microseconds: c_int) {
    gate::with_channel(|channel| channel.header.own_commands_ns.fetch_add(microseconds.max(0) as u64 * 1000, Relaxed));
}

/// 1 if the recording has allocations.
#[unsafe(no_mangle)]
extern "C" fn coresample_has_memory() -> c_int {
    (gate::with_channel(|channel| channel.header.allocation_interval.load(Relaxed) != 0) == Some(true)).into()
}

/// Begins or ends a region, and returns 1 if the ring had room for that.
#[unsafe(no_mangle)]
unsafe extern "C" fn coresample_mark(name: *const u8, len: c_int, is_end: c_int, coroutine: u64) -> c_int {
    // SAFETY: the package passes this many bytes.
    let name = unsafe { core::slice::from_raw_parts(name, len as usize) };
    let header = MarkHeader { time_ns: sys::now_ns(), tid: sys::tid(), is_end: is_end as u32, coroutine };
    gate::with_channel(|channel| channel.send(kind::MARK, &[header.as_bytes(), name])).flatten().is_some().into()
}
