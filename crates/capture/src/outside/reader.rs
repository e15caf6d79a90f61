//! One sample of a thread that holds still.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use protocol::arch::{RED_ZONE, Registers, SMALLEST_PAGE};
use protocol::record::Span;
use runtimes::raw::{Code, RawStack, Walk};
use rustc_hash::{FxHashMap, FxHashSet};
use unwind::StackUpdate;
use walk::cpython::CodeObject;
use walk::{Codes, Entries, Memory, ThreadCache};
use zerocopy::{FromZeros, IntoBytes};

use crate::arch::TID_OFFSETS;
use crate::collect::{ClockSample, Context, Event, Image};
use crate::process::procfs::Status;
use crate::sys;

const MAX_STACK_BYTES: u64 = 16 << 20;
/// A thread's name is looked at often at first, and then this seldom.
const READINGS_PER_NAME: u32 = 64;

thread_local! {
    /// Too large to make anew for each sample.
    static ENTRIES: RefCell<Box<Entries>> = RefCell::new(Entries::new_box_zeroed().expect("there is memory"));
}

pub struct Reader {
    /// The thread's id in events.
    pub label: u32,
    pub pthread: Option<u64>,
    pub stack_top: Option<u64>,
    /// Where its `pthread_t` must lie, as its registers tell.
    pub pthread_bounds: Option<RangeInclusive<u64>>,
    tid: u32,
    cache: ThreadCache,
    /// Those that its last frames were read from.
    pages: Vec<u64>,
    name: Vec<u8>,
    readings: u32,
}

pub struct Reading {
    stack: RawStack,
    /// The code objects that the recorder lacks, by their key.
    codes: FxHashMap<u64, Code>,
    /// The interpreter's name for the thread, if that was looked at.
    name: Option<Vec<u8>>,
}

impl Reader {
    pub fn new(tid: u32, label: u32) -> Self {
        let (pthread, pthread_bounds, stack_top, cache, name) = Default::default();
        Self { label, pthread, pthread_bounds, stack_top, tid, cache, pages: Vec::new(), name, readings: 0 }
    }

    pub fn read(&mut self, image: &mut Image, registers: Registers) -> Reading {
        let (time_ns, memory) = (sys::now_ns(), image.memory.snapshot_expecting(std::mem::take(&mut self.pages)));
        self.identify(&memory, image);
        let mut new = NewCodes { memory: &memory, described: &image.described_code, codes: FxHashMap::default() };
        let walked = match (&image.interpreter, self.pthread) {
            (Some(interpreter), Some(pthread)) => ENTRIES.with_borrow_mut(|entries| {
                let len = interpreter.walk(&memory, pthread, &mut self.cache, &mut new, entries)?;
                Some(entries[..len].to_vec())
            }),
            _ => Some(Vec::new()),
        };
        let walk = match (&image.interpreter, &walked) {
            (None, _) => Walk::NoInterpreter,
            (_, None) => Walk::Unreadable,
            _ => Walk::Done,
        };
        let (entries, codes) = walked.map(|entries| (entries, new.codes)).unwrap_or_default();
        self.pages = memory.used_pages();
        self.readings = self.readings.wrapping_add((!entries.is_empty()).into());
        let is_name_due = self.readings.is_power_of_two() || self.readings.is_multiple_of(READINGS_PER_NAME);
        let name = image
            .interpreter
            .filter(|_| is_name_due)
            .and_then(|it| Some(it.thread_name(&memory, &entries, &mut [0; _])?.to_vec()));

        let (address, len) = self.stack_span(image, registers.sp());
        let bytes = image.memory.read_up_to(address, len.min(MAX_STACK_BYTES) as usize);
        let extent = Span { address, len: bytes.len() as u64 };
        let stack = RawStack {
            time_ns,
            tid: self.label,
            registers,
            is_standalone: true,
            is_cut: len > MAX_STACK_BYTES,
            native: StackUpdate { extent, changes: vec![(address, bytes)], ..StackUpdate::default() },
            walk,
            entries,
            ..RawStack::default()
        };
        Reading { stack, codes, name }
    }

    /// Finds its `pthread_t`, unless that is known.
    pub fn identify(&mut self, memory: &impl Memory, image: &Image) {
        self.pthread = match self.pthread_bounds.take() {
            Some(bounds) if bounds.start() == bounds.end() => Some(*bounds.start()),
            Some(bounds) => {
                let listed = || image.interpreter?.find_thread(memory, |pthread| bounds.contains(pthread));
                self.pthread.filter(|pthread| bounds.contains(pthread)).or_else(listed)
            }
            None => self.pthread.or_else(|| self.find_pthread(memory, image)),
        };
    }

    pub fn send_name(&mut self, context: &mut Context, image: &Image, name: Vec<u8>) {
        if name != self.name {
            image.emit(context, Event::ThreadNamed { tid: self.label, name: name.clone(), is_pythons: false });
            self.name = name;
        }
    }

    /// Its start and length.
    fn stack_span(&self, image: &mut Image, sp: u64) -> (u64, u64) {
        let is_near = |top: &u64| top.checked_sub(sp).is_some_and(|len| len <= MAX_STACK_BYTES);
        let top = self.stack_top.filter(is_near).or_else(|| {
            // A thread's descriptor lies just above its stack, unless it is the first thread.
            let end = image.end_of_mapping(sp)?;
            Some(self.pthread.filter(|pthread| (sp..end).contains(pthread)).unwrap_or(end))
        });
        let below = sp.saturating_sub(RED_ZONE);
        let is_readable = below / SMALLEST_PAGE == sp / SMALLEST_PAGE || image.memory.word(below).is_some();
        let start = if is_readable { below } else { sp };
        (start, top.map_or(0, |top| top - start))
    }

    /// The interpreter knows its threads by their descriptors, and each descriptor holds its thread's id.
    fn find_pthread(&self, memory: &impl Memory, image: &Image) -> Option<u64> {
        let own_tid = Status::of(self.tid)?.numbers("NSpid").last().unwrap_or(self.tid);
        let is_it = |&pthread: &u64| {
            TID_OFFSETS.iter().any(|&offset| memory.value(pthread.wrapping_add(offset)) == Some(own_tid))
        };
        image.interpreter?.find_thread(memory, is_it)
    }
}

impl Reading {
    /// Of where the thread is, in native and in Python code.
    pub fn fingerprint(&self) -> u64 {
        walk::hash::bytes(walk::hash::bytes(0, self.stack.registers.as_bytes()), self.stack.entries.as_bytes())
    }

    /// A sample without weight only tells where the thread is.
    pub fn send(self, context: &mut Context, image: &mut Image, user_ns: u64, kernel_ns: u64) {
        self.codes.into_values().for_each(|code| image.describe(context, code));
        if let Some(name) = self.name {
            image.emit(context, Event::ThreadNamed { tid: self.stack.tid, name, is_pythons: true });
        }
        image.describe_generated(context, &self.stack);
        let stack = RawStack { has_skid: user_ns > 0, ..self.stack };
        image.emit(
            context,
            Event::Sample(
                ClockSample { stack, user_ns, kernel_ns, is_kernel_unplaced: false, ..Default::default() }.into(),
            ),
        );
    }
}

/// The code objects of one walk that the recorder lacks.
struct NewCodes<'a, M> {
    memory: &'a M,
    described: &'a FxHashSet<u64>,
    codes: FxHashMap<u64, Code>,
}

impl<M: Memory> Codes for NewCodes<'_, M> {
    fn describe(&mut self, key: u64, read: impl FnOnce() -> Option<CodeObject>) -> Option<()> {
        if !self.described.contains(&key) && !self.codes.contains_key(&key) {
            self.codes.insert(key, Code::read(self.memory, key, &read()?)?);
        }
        Some(())
    }
}
