//! The interpreter's frames. They are read here, because they change as soon as the handler returns.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use walk::cpython::{self, CodeObject, Layout, Step, ThreadStates};
use walk::record::{CodeHeader, PythonEntry, SampleHeader, kind};
use zerocopy::IntoBytes;

use super::Miss;
use crate::channel::{Channel, Unsent};
use crate::guard::Guarded;
use crate::sys;

const HALF: usize = PythonEntry::PER_END;
const MAX_ENTRIES: usize = 2 * HALF + 1;
const SENT_SLOTS: usize = CodeHeader::SLOTS;
const RECENT_SLOTS: usize = 16;

/// The keys of code objects that the recorder has. One that is pushed out is merely sent again.
static SENT: [AtomicU64; SENT_SLOTS] = [const { AtomicU64::new(0) }; SENT_SLOTS];
/// Changing this empties `SENT` without touching its pages.
static SALT: AtomicU64 = AtomicU64::new(1);

/// All zeros is a valid state.
#[repr(C)]
pub struct PythonStack {
    states: ThreadStates,
    pypy_state: u64,
    len: usize,
    previous_len: usize,
    /// Root first, once the walk is over.
    entries: [PythonEntry; MAX_ENTRIES],
    /// What the recorder has.
    previous: [PythonEntry; MAX_ENTRIES],
}

pub fn after_fork() {
    SALT.fetch_add(1, Relaxed);
}

impl PythonStack {
    pub fn reset(&mut self) {
        (self.states, self.len, self.previous_len) = (ThreadStates::default(), 0, 0);
    }

    /// Walks this thread's frames, and returns the sample's flags.
    pub fn read(&mut self, channel: &Channel, memory: &Guarded) -> Result<u32, Miss> {
        self.len = 0;
        if let Some(runtime) = channel.slot.pypy.get() {
            let count = super::pypy::read(channel, memory, &runtime, &mut self.pypy_state, &mut self.entries)?;
            self.put_in_order(count.unwrap_or(0));
            return Ok(if count.is_some() { 0 } else { SampleHeader::PYTHON_UNREADABLE });
        }
        let Some(runtime) = channel.slot.python.get() else { return Ok(SampleHeader::PYTHON_UNKNOWN) };
        let mut codes = Codes { channel, memory, layout: &runtime.layout, recent: [(0, 0); RECENT_SLOTS], full: false };
        let (entries, mut count) = (&mut self.entries, 0);
        let thread = sys::pthread();
        let walked = self.states.each(memory, &runtime, thread, |state| {
            cpython::walk(memory, &runtime, state, |step| {
                // Past the first half, the entries go round and round the second, and so the outermost stay.
                entries[if count < HALF { count } else { HALF + count % HALF }] = match step {
                    Step::Frame { address, code, position } => {
                        PythonEntry { code: codes.key(code)?, address, position, kind: PythonEntry::FRAME }
                    }
                    Step::Anchor(address) => PythonEntry::anchor(address),
                };
                count += 1;
                Some(())
            })
        });
        match walked {
            Some(()) => self.put_in_order(count),
            None if codes.full => return Err(Miss::RingFull),
            None => return Ok(SampleHeader::PYTHON_UNREADABLE),
        }
        Ok(0)
    }

    fn put_in_order(&mut self, count: usize) {
        self.len = count.min(MAX_ENTRIES);
        if count > 2 * HALF {
            self.entries[HALF..2 * HALF].rotate_left(count % HALF);
            self.entries.copy_within(HALF..2 * HALF, HALF + 1);
            self.entries[HALF] = PythonEntry::cut();
        }
        self.entries[..self.len].reverse();
    }

    /// How many entries the recorder already has, and the rest.
    pub fn changes(&self) -> (usize, &[PythonEntry]) {
        let pairs = self.entries[..self.len].iter().zip(&self.previous[..self.previous_len]);
        let kept = pairs.take_while(|(now, before)| now == before).count();
        (kept, &self.entries[kept..self.len])
    }

    pub fn sent(&mut self, kept: usize) {
        self.previous[kept..self.len].copy_from_slice(&self.entries[kept..self.len]);
        self.previous_len = self.len;
    }
}

/// Gives code objects their keys during one walk, and describes each to the recorder while its frame keeps it alive.
struct Codes<'a> {
    channel: &'a Channel,
    memory: &'a Guarded,
    layout: &'a Layout,
    /// Addresses and keys, which make recursion cheap.
    recent: [(u64, u64); RECENT_SLOTS],
    full: bool,
}

impl Codes<'_> {
    #[inline(always)]
    fn key(&mut self, address: u64) -> Option<u64> {
        let recent = (address >> 4 ^ address >> 8) as usize % RECENT_SLOTS;
        if self.recent[recent].0 != address {
            self.recent[recent] = (address, self.work_out_key(address)?);
        }
        Some(self.recent[recent].1)
    }

    #[inline(never)]
    fn work_out_key(&mut self, address: u64) -> Option<u64> {
        let key = CodeObject::key(self.memory, self.layout, address)?;
        let read = || CodeObject::read(self.memory, self.layout, address);
        describe_once(self.channel, self.memory, key, read, &mut self.full).map(|()| key)
    }
}

/// Sends a code object, unless the recorder has it. `full` is set if that failed for lack of room.
pub fn describe_once(
    channel: &Channel,
    memory: &Guarded,
    key: u64,
    read: impl FnOnce() -> Option<CodeObject>,
    full: &mut bool,
) -> Option<()> {
    let (slot, salted) = (&SENT[key as usize % SENT_SLOTS], key.wrapping_add(SALT.load(Relaxed)));
    if slot.load(Acquire) == salted {
        return Some(());
    }
    let code = read()?;
    let (header, parts) = code.record(key);
    let sent = channel.send_with(kind::CODE, &[header.as_bytes()], memory, parts.into_iter());
    *full = sent == Err(Unsent::RingFull);
    sent.ok()?;
    slot.store(salted, Release);
    Some(())
}
