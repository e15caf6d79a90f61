//! The recorder's side of the [shared memory](walk::session).

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};
use walk::ring::Ring;
use walk::session::{Header, MAX_SLOTS, SHARED_BYTES, Shared};

use crate::{Error, machine, sys};

/// Room for the deepest stack that is copied, twice. Only pages that are touched cost memory.
const RING_BYTES: u64 = 32 << 20;
const SMALLEST_RING_BYTES: u64 = 256 << 10;

pub struct Session {
    file: File,
    name: String,
    pub(crate) shared: &'static Shared,
    // The header has these too, but the program can write there.
    pub(crate) slot_count: usize,
    ring_bytes: u64,
}

/// One slot's ring, for as long as its process lives.
pub(crate) struct RingMapping {
    mapping: MmapRaw,
    control: &'static walk::ring::Control,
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

        let name = format!("coresample-{:x}", sys::now_ns());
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
        header.period_ns.store(period_ns, Relaxed);
        header.tick_ns.store(sys::tick_ns(), Relaxed);
        header.ring_bytes.store(ring_bytes, Relaxed);
        header.slot_count.store(slot_count as u32, Relaxed);
        header.timer_interrupts_calls.store(machine::timer_interrupts_calls().into(), Relaxed);
        Ok(Self { file, name, shared, slot_count, ring_bytes })
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.shared.header.paused.store(is_paused.into(), Relaxed);
    }

    /// Names the calling process as the recorder, and returns the value of the variable that leads agents to it.
    pub fn publish(&self) -> Result<String, Error> {
        self.shared.header.recorder_pid.store(std::process::id(), Relaxed);
        let own_folder = fs::read_link("/proc/self").map_err(Error::Session)?;
        Ok(format!("/proc/{}/fd/{}={}", own_folder.display(), self.file.as_raw_fd(), self.name))
    }

    pub(crate) fn map_ring(&self, slot: usize) -> Option<RingMapping> {
        let offset = Header::ring_offset(slot, self.ring_bytes);
        let mapping = MmapOptions::new().offset(offset).len(self.ring_bytes as usize).map_raw(&self.file).ok()?;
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

impl RingMapping {
    pub fn ring(&self) -> Option<Ring<'_>> {
        // SAFETY: the mapping is this long and aligned, and atomics may be changed by other processes.
        let words =
            unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast::<AtomicU64>(), self.mapping.len() / 8) };
        Ring::new(self.control, words)
    }
}
