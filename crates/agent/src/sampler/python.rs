//! The interpreter's frames. They are read here, because they change as soon as the handler returns.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use protocol::record::{CodeHeader, PythonEntry, SampleHeader, kind};
use walk::cpython::CodeObject;
use walk::{Codes, Entries, Interpreter, ThreadCache};
use zerocopy::IntoBytes;

use super::Miss;
use crate::channel::{Channel, Unsent};
use crate::guard::Guarded;
use crate::sys;

const SENT_SLOTS: usize = CodeHeader::SLOTS;

/// The keys of code objects that the recorder has. One that is pushed out is merely sent again.
static SENT: [AtomicU64; SENT_SLOTS] = [const { AtomicU64::new(0) }; SENT_SLOTS];
/// Changing this empties `SENT` without touching its pages.
static SALT: AtomicU64 = AtomicU64::new(1);

/// All zeros is a valid state.
#[repr(C)]
pub struct PythonStack {
    cache: ThreadCache,
    /// The hash of the name that the recorder has for the thread.
    name: u64,
    len: usize,
    previous_len: usize,
    /// Root first.
    entries: Entries,
    /// What the recorder has.
    previous: Entries,
}

pub fn after_fork() {
    SALT.fetch_add(1, Relaxed);
}

impl PythonStack {
    pub fn reset(&mut self) {
        (self.cache, self.name, self.len, self.previous_len) = (ThreadCache::default(), 0, 0, 0);
    }

    /// Walks this thread's frames, and returns the sample's flags.
    pub fn read(&mut self, channel: &Channel, memory: &Guarded) -> Result<u32, Miss> {
        self.len = 0;
        let Some(interpreter) = channel.slot.interpreter.get().as_ref().and_then(Interpreter::from_description) else {
            return Ok(SampleHeader::PYTHON_UNKNOWN);
        };
        let mut sender = CodeSender { channel, memory, is_full: false };
        let walked = interpreter.walk(memory, sys::pthread(), &mut self.cache, &mut sender, &mut self.entries);
        if sender.is_full {
            return Err(Miss::RingFull);
        }
        self.len = walked.unwrap_or(0);
        Ok(if walked.is_some() { 0 } else { SampleHeader::PYTHON_UNREADABLE })
    }

    /// Sends the interpreter's name for this thread, if that is news. Call it just after [`Self::read`].
    pub fn send_name(&mut self, channel: &Channel, memory: &Guarded, tid: u32) -> Option<()> {
        let (interpreter, mut buffer) = (Interpreter::from_description(&channel.slot.interpreter.get()?)?, [0; _]);
        let name = interpreter.thread_name(memory, self.entries.get(..self.len)?, &mut buffer)?;
        let hash = Some(walk::hash::bytes(1, name)).filter(|&hash| hash != self.name)?;
        channel.send(kind::PYTHON_THREAD_NAME, &[tid.as_bytes(), name]).map(|()| self.name = hash)
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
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

/// Sends the code objects that the recorder lacks.
struct CodeSender<'a> {
    channel: &'a Channel,
    memory: &'a Guarded,
    /// One of them found no room in the ring.
    is_full: bool,
}

impl Codes for CodeSender<'_> {
    fn describe(&mut self, key: u64, read: impl FnOnce() -> Option<CodeObject>) -> Option<()> {
        let (slot, salted) = (&SENT[key as usize % SENT_SLOTS], key.wrapping_add(SALT.load(Relaxed)));
        if slot.load(Acquire) == salted {
            return Some(());
        }
        let code = read()?;
        let (header, parts) = code.record(key);
        let sent = self.channel.send_with(kind::CODE, &[header.as_bytes()], self.memory, parts.into_iter());
        self.is_full |= sent == Err(Unsent::RingFull);
        sent.ok()?;
        slot.store(salted, Release);
        Some(())
    }
}
