//! The map that PyPy's JIT keeps of its machine code, for vmprof. It tells which functions are inlined where, but no lines.

use super::Runtime;
use crate::Memory;
use protocol::plain_data;

/// The map is a skip list. A node has its code's address, that of its data, and then its links, lowest first.
const LINKS: u64 = 16;
const LEVELS: u64 = 8;
const MAX_STEPS: usize = 1 << 12;
const MAX_FRAMES: u64 = 1 << 16;
const MAX_CODE_BYTES: u64 = 16 << 20;

plain_data! {
    /// One trace.
    pub struct MappedCode {
        pub start: u64,
        pub len: u64,
        /// The address of its [`MappedFrame`]s.
        pub frames: u64,
        pub frame_count: u64,
    }

    /// A stretch of a trace in which one function is running. Callers come before their callees.
    pub struct MappedFrame {
        /// The id of its code object, or 0 for a loop of the runtime.
        pub code: u64,
        pub from: u64,
        pub to: u64,
        pub next_sibling: u64,
    }
}

impl Runtime {
    /// The trace that has this address. Nodes are linked only when they are complete, so the process may be running.
    pub fn mapped_code(&self, memory: &impl Memory, address: u64) -> Option<MappedCode> {
        let first_link = Some(self.layout.code_map).filter(|&offset| offset != 0)?;
        let (mut node, mut start, mut level) = (self.start.wrapping_add(first_link).wrapping_sub(LINKS), 0, LEVELS);
        for _ in 0..MAX_STEPS {
            let Some(lower) = level.checked_sub(1) else { break };
            let next = memory.word(node.wrapping_add(LINKS + 8 * lower)).filter(|&next| next != 0);
            match next.and_then(|next| Some((next, memory.word(next)?))) {
                Some((next, key)) if start < key && key <= address => (node, start) = (next, key),
                _ => level = lower,
            }
        }
        let [sizes, frames]: [u64; 2] = memory.value(memory.word(node.wrapping_add(8)).filter(|_| start != 0)?)?;
        let (len, words) = (sizes & 0xffff_ffff, sizes >> 32);
        let frame_count = words / (size_of::<MappedFrame>() as u64 / 8);
        let is_sound = len <= MAX_CODE_BYTES && frame_count <= MAX_FRAMES;
        (is_sound && address - start < len).then_some(MappedCode { start, len, frames, frame_count })
    }
}
