//! The tail-calling interpreter, from 3.14 on. Each opcode has a function of its own, a handler, which jumps to the next.
//!
//! Handlers are found from the table of opcodes, so they need no names, and an optimiser may split or inline them.

use std::collections::BTreeMap;
use std::ops::Range;

use binary::elf::Pointers;
use binary::symbols::SourceFrame;
use binary::{Binary, arch};

use crate::frame::NamedFrame;

const OPCODES: u64 = 256;
/// An eval function that holds the opcodes' code itself is several times as large.
const MAX_EVAL_BYTES: u64 = 16 << 10;

/// The end of each piece of a handler, by its start. Other builds have none.
#[derive(Default)]
pub struct Handlers(BTreeMap<u64, u64>);

impl Handlers {
    pub fn find(binary: &Binary, eval_parts: &[Range<u64>]) -> Self {
        let mut found = Self::default();
        let is_small = eval_parts.iter().map(|part| part.end - part.start).sum::<u64>() < MAX_EVAL_BYTES;
        let mut targets = is_small.then(|| opcode_table(binary, eval_parts)).flatten().unwrap_or_default();
        // Jumps lead to their cold parts, and to the handlers that are no opcode's, such as that of errors.
        while let Some(target) = targets.pop() {
            if let Some(piece) = binary.table_extent(target).filter(|_| !found.contains(target)) {
                found.0.insert(piece.start, piece.end);
                targets.extend(binary.elf.jump_targets(&piece));
            }
        }
        found
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}

/// The eval function refers to the table, or else the first handler does, which it calls by name.
fn opcode_table(binary: &Binary, eval_parts: &[Range<u64>]) -> Option<Vec<u64>> {
    let references = |piece: Range<u64>| {
        arch::possible_addresses(binary.elf.cpu, binary.elf.code(&piece).unwrap_or_default(), piece.start)
    };
    let near: Vec<_> = eval_parts.iter().cloned().flat_map(references).collect();
    let callees = near.iter().filter_map(|&target| binary.table_extent(target).filter(|piece| piece.start == target));
    let pointers = Pointers::read(&binary.elf);
    near.iter().copied().chain(callees.flat_map(references)).find_map(|table| {
        let entry = |opcode| pointers.at(table.checked_add(opcode * size_of::<u64>() as u64)?);
        (0..OPCODES).map(|opcode| entry(opcode).filter(|&target| binary.starts_function(target))).collect()
    })
}

/// Handlers are inlined into each other and into the eval function, and that into its callers, now that it is small.
/// The outermost function then stands for them all, as it does without debug information.
pub fn without_inlined_eval(frames: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
    let is_eval = |name: &str| name.starts_with("_TAIL_CALL_") || name == "_PyEval_EvalFrameDefault";
    let last = frames.iter().rposition(|frame| frame.name.as_ref().is_some_and(|name| is_eval(&name.short)))?;
    (last > 0).then(|| frames[..1].iter().chain(&frames[last + 1..]).cloned().map(NamedFrame::from).collect())
}
