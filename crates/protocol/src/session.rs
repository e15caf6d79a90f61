//! The memory that the recorder shares with every profiled process: a header, a table of slots, and one ring a slot.
//!
//! It is an anonymous file that agents open through the recorder's `/proc/PID/fd`, and close again at once. So no
//! descriptor stays in the program, and nothing is left behind however the recorder ends. From another namespace that
//! path is closed, and the recorder hands the file over through a Unix socket.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::arch::LARGEST_PAGE;
use crate::ring;

/// Holds `PATH=NAME=KEY`: where to open the session, the name of its file and of its sockets, and [`Header::key`].
pub const VARIABLE: &CStr = c"CORESAMPLE_SESSION";
/// Every agent's file name starts so.
pub const AGENT_NAME: &str = "libcoresample-";
/// `SIGURG`: ignored by default, so it cannot kill a program that has not loaded the agent.
pub const SIGNAL: i32 = 23;
pub const MAX_SLOTS: usize = 4096;
pub const SHARED_BYTES: u64 = (size_of::<Shared>() as u64).next_multiple_of(LARGEST_PAGE);
/// How much of a ring is used while the recorder keeps up.
pub const FIRST_LAP_BYTES: u64 = 1 << 20;

#[repr(C)]
pub struct Shared {
    pub header: Header,
    pub slots: [Slot; MAX_SLOTS],
}

#[repr(C)]
pub struct Header {
    /// A secret. Anyone can listen on the socket's name once the recorder has ended, but cannot offer a file with this.
    pub key: AtomicU64,
    /// The fields of `walk::loadable::Needs`.
    pub known_loader: AtomicU64,
    pub glibc_minor: AtomicU32,
    /// Not 0 if the recorder has a seccomp filter, which the program then has too.
    pub is_filtered: AtomicU32,
    /// One of [`socket_file`]'s states.
    pub socket_file: AtomicU32,
    /// The period of the start, in which a perf event's signals are counted.
    pub period_ns: AtomicU64,
    pub current_period_ns: AtomicU64,
    /// Set when a block of the Python API begins, which is sampled at the full rate.
    pub has_new_block: AtomicU32,
    /// The CPU time of the `coresample` commands that the Python API has run, which is not the program's.
    pub own_commands_ns: AtomicU64,
    pub tick_ns: AtomicU64,
    /// The mean number of bytes between sampled allocations, or 0 if none are wanted.
    pub allocation_interval: AtomicU64,
    pub ring_bytes: AtomicU64,
    pub slot_count: AtomicU32,
    pub recorder_pid: AtomicU32,
    /// A [`TimerDelivery`].
    pub timer_delivery: AtomicU32,
    /// Not 0 once the recording has ended.
    pub closed: AtomicU32,
    /// Not 0 while no samples are wanted.
    pub paused: AtomicU32,
    /// A futex on which the recorder sleeps.
    pub wakeups: AtomicU32,
    /// Not 0 while it sleeps for so long that a new process must wake it.
    pub is_resting: AtomicU32,
    /// No slot from this one on has ever been claimed.
    pub slots_reached: AtomicU32,
    pub next_serial: AtomicU32,
    /// What ran without the agent, in the order of [`Obstacle::ALL`].
    pub unsampled: [Tally; Obstacle::ALL.len()],
    /// Not 0 if the recorder is no ancestor, and Yama lets it read only the processes that name it.
    pub needs_leave_to_read: AtomicU32,
}

/// When a kernel raises the signal of a CPU timer. One that is raised inside a system call may cut the call short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimerDelivery {
    /// On the way back to user code.
    Deferred,
    /// In the tick's interrupt, so only a timer on user time is harmless.
    Immediate,
    /// At any moment, even after the thread has gone to sleep. A sandbox that emulates CPU clocks does so.
    Emulated,
}

impl Header {
    pub fn timer_delivery(&self) -> TimerDelivery {
        let stored = self.timer_delivery.load(Relaxed);
        let known = [TimerDelivery::Deferred, TimerDelivery::Immediate].into_iter().find(|&kind| kind as u32 == stored);
        known.unwrap_or(TimerDelivery::Emulated)
    }

    /// Where a slot's ring starts in the session's file.
    pub fn ring_offset(slot: usize, ring_bytes: u64) -> u64 {
        SHARED_BYTES + slot as u64 * ring_bytes
    }
}

/// An abstract socket does not reach into another network namespace. So there is one in the agent's folder too, but
/// only once a process has asked for it.
pub mod socket_file {
    pub const ABSENT: u32 = 0;
    pub const WANTED: u32 = 1;
    pub const READY: u32 = 2;
    pub const FAILED: u32 = 3;
}

/// Why a program or a forked process is not sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    OtherAbi,
    OtherLibc,
    OldGlibc,
    Sanitizer,
    SetUid,
    FileCapability,
    OtherUser,
    /// The agent's file is not there, or not executable, as in a chroot.
    AgentHidden,
    /// Neither `/proc` nor a socket leads to the session.
    NoConnection,
    /// Only a socket would, and the program has a seccomp filter that may kill it for making one.
    Filtered,
    NoSlot,
    /// It was started by a `coresample run` of its own.
    OtherRecording,
    /// The Python package has started a `coresample` command.
    OwnCommand,
}

impl Obstacle {
    pub const ALL: [Self; 14] = [
        Self::Static,
        Self::OtherAbi,
        Self::OtherLibc,
        Self::OldGlibc,
        Self::Sanitizer,
        Self::SetUid,
        Self::FileCapability,
        Self::OtherUser,
        Self::AgentHidden,
        Self::NoConnection,
        Self::Filtered,
        Self::NoSlot,
        Self::OtherRecording,
        Self::OwnCommand,
    ];
}

/// How many programs have met one obstacle, and the name of the first.
#[repr(C)]
pub struct Tally {
    pub count: AtomicU32,
    name: [AtomicU8; 60],
}

impl Tally {
    pub fn add(&self, path: &[u8]) {
        if self.count.fetch_add(1, Relaxed) == 0 {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            self.name.iter().zip(name).for_each(|(place, &byte)| place.store(byte, Relaxed));
        }
    }

    pub fn first_name(&self) -> impl Iterator<Item = u8> {
        self.name.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0)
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
    /// As the recorder numbers it, or 0 if the process cannot tell.
    pub pid: AtomicU32,
    /// As the process numbers itself.
    pub own_pid: AtomicU32,
    /// Not 0 if it may be in a nested PID namespace, where the recorder's ids mean nothing.
    pub foreign_ids: AtomicU32,
    /// Not 0 if its loader does not list the libraries that `dlmopen` loads, as before glibc 2.35.
    pub hides_modules: AtomicU32,
    /// Not 0 from the moment that it calls `exec` for a program which will not join this session.
    pub has_left: AtomicU32,
    /// The process's CPU time while it calls `exec` for one which will, or 0.
    pub exec_cpu_ns: AtomicU64,
    /// When it began to exit, or 0.
    pub exit_time_ns: AtomicU64,
    /// The weight of samples that found no room in the ring.
    pub lost_ns: AtomicU64,
    /// About how many bytes the allocations stand for that found no room.
    pub lost_bytes: AtomicU64,
    /// Set by the agent when a free has found no room. It then sends no allocation until the recorder has cleared it.
    pub has_lost_frees: AtomicU32,
    /// CPU time that no sample is owed for: what came before a late agent, and that of its thread.
    pub exempt_ns: AtomicU64,
    /// The id of that thread, or 0.
    pub discovery_tid: AtomicU32,
    /// Not 0 once the program uses [`SIGNAL`] itself. The process then gets no perf events.
    pub declines_perf: AtomicU32,
    /// The agent adds 1 when it needs the recorder to act on all that it has sent.
    pub flushes_requested: AtomicU32,
    /// A futex: the latest request that the recorder has served.
    pub flushes_served: AtomicU32,
    pub ring: ring::Control,
    pub interpreter: Published,
}

/// Says where a process keeps its interpreter's frames. Only `walk` knows what the words mean.
pub type Description = [u64; 48];

/// A [`Description`] that the recorder writes and the agent reads.
#[repr(C)]
pub struct Published {
    ready: AtomicU32,
    words: [AtomicU64; size_of::<Description>() / 8],
}

impl Published {
    /// It is 0 until there is a description.
    pub fn futex(&self) -> &AtomicU32 {
        &self.ready
    }

    pub fn get(&self) -> Option<Description> {
        (self.ready.load(Acquire) != 0).then(|| self.words.each_ref().map(|word| word.load(Relaxed)))
    }

    pub fn set(&self, description: Option<Description>) {
        self.ready.store(0, Release);
        if let Some(words) = description {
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
