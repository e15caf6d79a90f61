//! Copying the native stack to its root, cheaply.
//!
//! Between two samples, most of a stack stays as it was. The recorder keeps a copy of each thread's stack, we keep a
//! copy or a hash of each block that it has, and only blocks that have changed are sent.

use core::mem::offset_of;

use protocol::arch::{RED_ZONE, SMALLEST_PAGE};
use protocol::record::{SampleHeader, Span};
use walk::{Memory, hash};

use crate::arch::{COMPARED_BYTES, CONTEXT_SP};
use crate::guard::Guarded;

const BLOCK: u64 = COMPARED_BYTES as u64;
/// Comparing with a copy is quicker than hashing, so most stacks have one.
const COPIED_BLOCKS: usize = 96;
const MAX_BLOCKS: usize = 32 << 10;
const MAX_SPANS: usize = 64;
/// What is copied from the top of a stack that cannot be had whole, and from the root of one that is too deep.
const END_BYTES: u64 = 64 << 10;
const ROOT_BYTES: u64 = 1 << 20;
/// Beyond this distance from the root, a stack pointer is taken to be in some other stack.
const MAX_DEPTH: u64 = 1 << 32;

/// All zeros is a valid state.
#[repr(C)]
pub struct NativeStack {
    top: u64,
    /// What we remember from this block on is left over from another thread.
    known_blocks: usize,
    span_count: usize,
    spans: [Span; MAX_SPANS],
    /// Both count from the root.
    copies: [[u8; COMPARED_BYTES]; COPIED_BLOCKS],
    hashes: [u64; MAX_BLOCKS],
}

impl NativeStack {
    pub fn reset(&mut self, top: u64) {
        (self.top, self.known_blocks) = (top.next_multiple_of(BLOCK), 0);
    }

    pub fn changes(&self) -> &[Span] {
        &self.spans[..self.span_count]
    }

    /// Chooses what to copy, and assumes that it will be sent.
    pub fn plan(&mut self, memory: &Guarded, header: &mut SampleHeader, signal_stack: &libc::stack_t) {
        let sp = header.registers.sp();
        let signal_stack = Span { address: signal_stack.ss_sp as u64, len: signal_stack.ss_size as u64 };
        let mut own_sp = Some(sp);
        if (signal_stack.address..signal_stack.end()).contains(&sp) {
            header.top = readable(memory, sp, (signal_stack.end() - sp).min(END_BYTES));
            own_sp = interrupted_sp(memory, signal_stack, sp);
        }
        let depth = own_sp.and_then(|sp| self.top.checked_sub(sp)).filter(|&depth| depth < MAX_DEPTH);
        let blocks = depth.map_or(0, |depth| (depth + RED_ZONE).div_ceil(BLOCK) as usize);
        let too_deep = blocks > MAX_BLOCKS;
        let wanted = if too_deep { (ROOT_BYTES / BLOCK) as usize } else { blocks };

        // A coroutine's stack may lie below the thread's own, with a gap in between.
        let is_elsewhere = depth.is_none() || (too_deep && memory.word(self.top - MAX_BLOCKS as u64 * BLOCK).is_none());
        let len = self.compare(memory, if is_elsewhere { 0 } else { wanted }) as u64 * BLOCK;
        header.stack = Span { address: self.top - len, len };
        if header.top.len == 0 && !(header.stack.address..self.top).contains(&sp) {
            header.top = readable(memory, sp, END_BYTES);
        }
        if too_deep && !is_elsewhere {
            header.flags |= SampleHeader::STACK_CUT;
        }
    }

    /// Withdraws the plan in favour of a small one.
    pub fn plan_top_only(&mut self, header: &mut SampleHeader) {
        if let Some(first) = self.changes().first() {
            self.known_blocks = self.known_blocks.min(((self.top - first.end()) / BLOCK) as usize);
        }
        if header.top.len == 0 {
            header.top = Span { address: header.stack.address, len: header.stack.len.min(END_BYTES / 4) };
        }
        (header.stack, self.span_count) = (Span::default(), 0);
        header.flags |= SampleHeader::STACK_CUT;
    }

    /// Lists the changes among the first `blocks` from the root, and returns how many of those could be read.
    fn compare(&mut self, memory: &Guarded, blocks: usize) -> usize {
        self.span_count = 0;
        let mut done = 0;
        while done < blocks {
            let address = self.top - (done as u64 + 1) * BLOCK;
            match self.update(memory, done, address) {
                Some(true) => self.note_change(address),
                Some(false) => {}
                None => break,
            }
            done += 1;
        }
        self.known_blocks = self.known_blocks.max(done);
        done
    }

    /// Remembers a block as it is now, and tells whether the recorder lacks that.
    fn update(&mut self, memory: &Guarded, index: usize, address: u64) -> Option<bool> {
        let is_new = index >= self.known_blocks;
        if let Some(copy) = self.copies.get_mut(index) {
            let has_changed = is_new || !memory.holds(address, copy);
            return if has_changed { memory.read(address, copy).map(|()| true) } else { Some(false) };
        }
        let mut block = [0; BLOCK as usize];
        memory.read(address, &mut block)?;
        let hash = hash::bytes(0, &block);
        Some(core::mem::replace(&mut self.hashes[index], hash) != hash || is_new)
    }

    fn note_change(&mut self, address: u64) {
        let is_full = self.span_count == MAX_SPANS;
        match self.spans[..self.span_count].last_mut() {
            Some(last) if is_full || last.address == address + BLOCK => {
                *last = Span { address, len: last.end() - address }
            }
            _ => {
                self.spans[self.span_count] = Span { address, len: BLOCK };
                self.span_count += 1;
            }
        }
    }
}

/// As much as can be read of the red zone and `len` bytes from `sp` on.
fn readable(memory: &Guarded, sp: u64, len: u64) -> Span {
    let address = Some(sp.saturating_sub(RED_ZONE)).filter(|&below| memory.word(below).is_some()).unwrap_or(sp);
    let end = sp.saturating_add(len);
    let mut pages = (address / SMALLEST_PAGE * SMALLEST_PAGE..end).step_by(SMALLEST_PAGE as usize);
    let end = pages.find(|&page| memory.word(page).is_none()).unwrap_or(end);
    Span { address, len: end.saturating_sub(address) }
}

/// Where the thread's own stack was left for one of the program's handlers. The kernel saved that in the outermost
/// context on the signal stack, which is known by its description of that very stack.
fn interrupted_sp(memory: &Guarded, signal_stack: Span, sp: u64) -> Option<u64> {
    let description = offset_of!(libc::ucontext_t, uc_stack) as u64;
    let contexts = (sp.max(signal_stack.end().saturating_sub(END_BYTES)) / 8..signal_stack.end() / 8).rev();
    let context = contexts.map(|word| word * 8).find(|context| {
        memory.word(context + description) == Some(signal_stack.address)
            && memory.word(context + description + offset_of!(libc::stack_t, ss_size) as u64) == Some(signal_stack.len)
    })?;
    memory.word(context + CONTEXT_SP)
}
