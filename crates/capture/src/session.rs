//! The recorder's side of the [shared memory](protocol::session).

use std::ffi::{CString, OsString};
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use memmap2::{MmapOptions, MmapRaw};
use protocol::ring::Ring;
use protocol::session::{Header, MAX_SLOTS, SHARED_BYTES, Shared, socket_file};

use crate::handover::Handover;
use crate::process::nested;
use crate::{Error, agent_file, machine, sys};

/// Room for the deepest stack that is copied, twice. Only pages that are touched cost memory.
const RING_BYTES: u64 = 32 << 20;
const SMALLEST_RING_BYTES: u64 = 256 << 10;

pub struct Session {
    file: Arc<File>,
    name: String,
    handover: Option<Handover>,
    /// The pid and the command of the program that was started for it.
    pub(crate) program: Option<(u32, Vec<OsString>)>,
    pub(crate) shared: &'static Shared,
    // The header has these too, but the program can write there.
    pub(crate) slot_count: usize,
    ring_bytes: u64,
}

/// One slot's ring, for as long as its process lives.
pub(crate) struct RingMapping {
    mapping: MmapRaw,
    control: &'static protocol::ring::Control,
}

impl Session {
    pub fn create(rate: u32) -> Result<Self, Error> {
        // The file counts against the limit on file sizes, although it is all holes.
        let limit = sys::limit(libc::RLIMIT_FSIZE);
        sys::set_soft_limit(libc::RLIMIT_FSIZE, limit.rlim_max);
        let session = Self::within(limit.rlim_max, 1_000_000_000 / u64::from(rate.max(1)));
        sys::set_soft_limit(libc::RLIMIT_FSIZE, limit.rlim_cur);
        session.map_err(Error::Session)
    }

    fn within(file_bytes: u64, period_ns: u64) -> io::Result<Self> {
        const FEW_PROCESSES: u64 = 64;
        let room = file_bytes.checked_sub(SHARED_BYTES).filter(|&room| room >= SMALLEST_RING_BYTES);
        let room = room.ok_or(io::ErrorKind::FileTooLarge)?;
        let ring_bytes = 1 << (room / FEW_PROCESSES).clamp(SMALLEST_RING_BYTES, RING_BYTES).ilog2();
        let slot_count = (room / ring_bytes).min(MAX_SLOTS as u64) as usize;

        let name = format!("coresample-{:016x}", unforeseen());
        let c_name = CString::new(name.clone())?;
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: it reads the name, and returns a new descriptor that nothing else owns.
        let file = unsafe {
            File::from_raw_fd(sys::checked(libc::syscall(libc::SYS_memfd_create, c_name.as_ptr(), flags) as i32)?)
        };
        file.set_len(Header::ring_offset(slot_count, ring_bytes))?;
        let _ = file.set_permissions(Permissions::from_mode(0o600));
        // A program that cut the file short would kill the recorder and every other profiled process with `SIGBUS`.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: it takes no pointers.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) };
        let mapping = Box::leak(Box::new(MmapOptions::new().len(SHARED_BYTES as usize).map_raw(&file)?));
        // SAFETY: the mapping is large enough, aligned, zeroed and never removed, and `Shared` holds only atomics.
        let shared: &Shared = unsafe { &*mapping.as_ptr().cast() };

        let header = &shared.header;
        let needs = agent_file::needs();
        header.key.store(unforeseen(), Relaxed);
        header.known_loader.store(needs.known_loader, Relaxed);
        header.glibc_minor.store(needs.glibc_minor, Relaxed);
        header.is_filtered.store(sys::is_filtered().into(), Relaxed);
        header.period_ns.store(period_ns, Relaxed);
        header.current_period_ns.store(period_ns, Relaxed);
        header.tick_ns.store(sys::tick_ns(), Relaxed);
        header.ring_bytes.store(ring_bytes, Relaxed);
        header.slot_count.store(slot_count as u32, Relaxed);
        header.timer_delivery.store(machine::timer_delivery() as u32, Relaxed);
        Ok(Self { file: Arc::new(file), name, handover: None, program: None, shared, slot_count, ring_bytes })
    }

    /// Call it before any agent joins.
    pub fn sample_allocations(&self, interval: u64) {
        self.shared.header.allocation_interval.store(interval, Relaxed);
    }

    pub(crate) fn samples_allocations(&self) -> bool {
        self.shared.header.allocation_interval.load(Relaxed) != 0
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.shared.header.paused.store(is_paused.into(), Relaxed);
    }

    /// Names the calling process as the recorder, and returns the value of the variable that leads agents to it.
    /// Only `ancestor` and its descendants are handed the session through a socket.
    pub fn publish(&mut self, ancestor: u32) -> Result<String, Error> {
        self.shared.header.recorder_pid.store(std::process::id(), Relaxed);
        self.handover = Some(Handover::bind(self.file.clone(), &self.name, ancestor));
        let (own_folder, key) =
            (fs::read_link("/proc/self").map_err(Error::Session)?, self.shared.header.key.load(Relaxed));
        Ok(format!("/proc/{}/fd/{}={}={key}", own_folder.display(), self.file.as_raw_fd(), self.name))
    }

    /// Answers on the sockets through which processes in other namespaces join, as far as they have asked for them.
    pub(crate) fn serve_sockets(&mut self) {
        let (Some(handover), state) = (&mut self.handover, &self.shared.header.socket_file) else { return };
        handover.serve();
        if state.load(Acquire) == socket_file::WANTED {
            let served = agent_file::folder().map_err(io::Error::other).and_then(|folder| handover.serve_in(&folder));
            let served = served.inspect_err(|error| log::debug!("no socket beside the agent: {error}"));
            state.store(if served.is_ok() { socket_file::READY } else { socket_file::FAILED }, Release);
            sys::futex_wake_all(state);
        }
    }

    /// The pid of the process in a slot, or 0 if it did not know that and has ended.
    pub(crate) fn pid_in(&self, index: usize) -> u32 {
        let (slot, offset) = (&self.shared.slots[index], Header::ring_offset(index, self.ring_bytes));
        let name = format!("/memfd:{}", self.name);
        let search = || {
            let own_pid = slot.own_pid.load(Relaxed);
            nested::find_process(own_pid, |mapping| mapping.offset == offset && mapping.path.as_os_str() == &*name)
        };
        Some(slot.pid.load(Relaxed)).filter(|&pid| pid != 0).or_else(search).unwrap_or(0)
    }

    pub(crate) fn map_ring(&self, slot: usize) -> Option<RingMapping> {
        let offset = Header::ring_offset(slot, self.ring_bytes);
        let mapping = MmapOptions::new().offset(offset).len(self.ring_bytes as usize).map_raw(&*self.file);
        let mapping = mapping.inspect_err(|error| log::debug!("cannot map ring {slot}: {error}")).ok()?;
        Some(RingMapping { mapping, control: &self.shared.slots.get(slot)?.ring })
    }

    /// Gives a ring's pages back, which also zeroes it for the next process.
    pub(crate) fn clear_ring(&self, slot: usize) -> io::Result<()> {
        let (offset, mode) =
            (Header::ring_offset(slot, self.ring_bytes), libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE);
        // SAFETY: it takes no pointers.
        sys::checked(unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset as i64, self.ring_bytes as i64) })
            .map(drop)
    }
}

/// The standard library seeds its hashers from the kernel's random numbers.
fn unforeseen() -> u64 {
    RandomState::new().hash_one(sys::now_ns())
}

impl RingMapping {
    pub fn ring(&self) -> Option<Ring<'_>> {
        // SAFETY: the mapping is this long and aligned, and atomics may be changed by other processes.
        let words =
            unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast::<AtomicU64>(), self.mapping.len() / 8) };
        // SAFETY: this process only copies records out. A program that writes over one spoils just that copy.
        unsafe { Ring::new(self.control, words) }
    }
}
