//! The memory that the recorder shares with every profiled process: a header, a table of slots, and one ring a slot.
//!
//! It is an anonymous file that agents open through the recorder's `/proc/PID/fd`, and close again at once. So no
//! descriptor stays in the program, and nothing is left behind however the recorder ends.

use core::ffi::CStr;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::arch::PAGE;
use crate::{cpython, pypy, ring};

/// Holds `PATH=NAME`: where to open the session, and the name that its file has if it is still this one.
pub const VARIABLE: &CStr = c"CORESAMPLE_SESSION";
/// Every agent's file name starts so.
pub const AGENT_NAME: &str = "libcoresample-";
/// `SIGURG`: ignored by default, so it cannot kill a program that has not loaded the agent.
pub const SIGNAL: i32 = 23;
pub const MAX_SLOTS: usize = 4096;
pub const SHARED_BYTES: u64 = (size_of::<Shared>() as u64).next_multiple_of(PAGE);
/// How much of a ring is used while the recorder keeps up.
pub const FIRST_LAP_BYTES: u64 = 1 << 20;

#[repr(C)]
pub struct Shared {
    pub header: Header,
    pub slots: [Slot; MAX_SLOTS],
}

#[repr(C)]
pub struct Header {
    pub period_ns: AtomicU64,
    pub tick_ns: AtomicU64,
    pub ring_bytes: AtomicU64,
    pub slot_count: AtomicU32,
    pub recorder_pid: AtomicU32,
    /// Not 0 if this kernel raises a timer's signal inside a system call, which may cut the call short.
    pub timer_interrupts_calls: AtomicU32,
    /// Not 0 once the recording has ended.
    pub closed: AtomicU32,
    /// Not 0 while no samples are wanted.
    pub paused: AtomicU32,
    /// A futex on which the recorder sleeps.
    pub bell: AtomicU32,
    /// No slot from this one on has ever been claimed.
    pub slots_reached: AtomicU32,
    pub next_serial: AtomicU32,
    /// Programs that were started without the agent, and processes that got no slot.
    pub unsampled_programs: AtomicU32,
    /// Not 0 if the recorder is no ancestor, and Yama lets it read only the processes that name it.
    pub needs_leave_to_read: AtomicU32,
}

impl Header {
    /// Where a slot's ring starts in the session's file.
    pub fn ring_offset(slot: usize, ring_bytes: u64) -> u64 {
        SHARED_BYTES + slot as u64 * ring_bytes
    }
}

pub const FREE: u32 = 0;
pub const CLAIMED: u32 = 1;
pub const LIVE: u32 = 2;

/// One program image. An agent claims it and makes it live; the recorder frees it.
#[repr(C, align(64))]
pub struct Slot {
    pub state: AtomicU32,
    /// The order in which slots became live.
    pub serial: AtomicU32,
    /// As the recorder numbers it.
    pub pid: AtomicU32,
    /// Not 0 in a nested PID namespace, where thread ids mean nothing to the recorder.
    pub foreign_ids: AtomicU32,
    /// The weight of samples that found no room in the ring.
    pub lost_ns: AtomicU64,
    /// CPU time that no sample is owed for: what came before a late agent, and that of its thread.
    pub exempt_ns: AtomicU64,
    /// The id of that thread, or 0.
    pub scout_tid: AtomicU32,
    pub ring: ring::Control,
    pub python: Published<cpython::Runtime, { size_of::<cpython::Runtime>() / 8 }>,
    pub pypy: Published<pypy::Runtime, { size_of::<pypy::Runtime>() / 8 }>,
}

/// Where this process keeps its Python frames. The recorder finds that out, and the agent reads it.
#[repr(C)]
pub struct Published<Runtime, const WORDS: usize> {
    ready: AtomicU64,
    words: [AtomicU64; WORDS],
    runtime: PhantomData<Runtime>,
}

impl<Runtime: FromBytes + IntoBytes + Immutable, const WORDS: usize> Published<Runtime, WORDS> {
    pub fn get(&self) -> Option<Runtime> {
        let words = || self.words.each_ref().map(|word| word.load(Relaxed));
        (self.ready.load(Acquire) != 0).then(|| Runtime::read_from_bytes(words().as_bytes()).ok())?
    }

    pub fn set(&self, runtime: Option<Runtime>) {
        self.ready.store(0, Release);
        if let Some(runtime) = runtime {
            let words = runtime.as_bytes().as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
            self.words.iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
            self.ready.store(1, Release);
        }
    }
}

/// The entries of an `LD_PRELOAD` value that are not agents.
pub fn other_preloads(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_agent = |path: &[u8]| {
        path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(AGENT_NAME.as_bytes()))
    };
    list.split(|byte| b": ".contains(byte)).filter(move |path| !path.is_empty() && !is_agent(path))
}
