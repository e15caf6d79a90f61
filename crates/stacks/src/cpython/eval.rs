//! The native function that runs Python frames.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use walk::Memory;
use walk::arch::{PC, Registers, SP};

use crate::arch;
use crate::binary::Binary;
use crate::unwind::{Base, Formula, Rule, Value};

pub struct EvalFunction {
    start: u64,
    /// The compiler moves code that seldom runs away from the rest, and stripping leaves those parts without a name.
    parts: OnceCell<Vec<Range<u64>>>,
    shape: OnceCell<Shape>,
}

/// What is the same in every frame of it, as seen in one that was unwound.
struct Shape {
    anchor_to_end: u64,
    rule: Rc<Rule>,
}

impl EvalFunction {
    pub fn new(start: u64) -> Self {
        Self { start, parts: OnceCell::new(), shape: OnceCell::new() }
    }

    pub fn contains(&self, binary: &Binary, address: u64) -> bool {
        self.parts.get_or_init(|| self.find_parts(binary)).iter().any(|part| part.contains(&address))
    }

    /// A jump that leaves the function is a tail call, unless its target begins with a frame already there.
    fn find_parts(&self, binary: &Binary) -> Vec<Range<u64>> {
        let Some(main) = binary.function_extent(self.start) else { return Vec::new() };
        let at_entry = Formula::new(Base::Register(SP)).plus(arch::ENTRY_FRAME_BYTES);
        let is_entry = |address| {
            binary
                .table_rule(address)
                .is_none_or(|rule| matches!(rule.frame_end, Value::Formula(end) if Some(end) == at_entry))
        };
        let mut parts = vec![main.clone()];
        for target in arch::jump_targets(binary.contents.code(&main).unwrap_or_default(), main.start) {
            if !parts.iter().any(|part| part.contains(&target)) && !is_entry(target) {
                parts.extend(binary.table_extent(target));
            }
        }
        parts
    }

    pub fn knows_shape(&self) -> bool {
        self.shape.get().is_some()
    }

    /// Learns from a frame at `address` that holds an anchor.
    pub fn learn(&self, binary: &Binary, address: u64, anchor_to_end: u64) {
        if self.contains(binary, address)
            && let Some(rule) = binary.table_rule(address)
        {
            self.shape.get_or_init(|| Shape { anchor_to_end, rule });
        }
    }

    /// The registers of the caller of the frame that holds `anchor`.
    pub fn caller(&self, anchor: u64, stack: &impl Memory) -> Option<Registers> {
        let Shape { anchor_to_end, rule } = self.shape.get()?;
        let (unknown, end) = (Registers::default(), anchor.checked_add(*anchor_to_end)?);
        let mut caller = rule.restore(&unknown, end, stack);
        caller.set(PC, Some(rule.return_address?.evaluate(&unknown, Some(end), stack).ok()?));
        Some(caller)
    }
}
