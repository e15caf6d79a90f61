//! The native function that runs Python frames.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use protocol::arch::{PC, Registers};
use walk::Memory;

use super::parts::parts;
use super::tail_calls::Handlers;
use binary::Binary;
use binary::cfi::Rule;

pub struct EvalFunction {
    start: u64,
    parts: OnceCell<Vec<Range<u64>>>,
    handlers: OnceCell<Handlers>,
    shape: OnceCell<Shape>,
}

/// What is the same in every frame of it, as seen in one that was unwound.
struct Shape {
    anchor_to_end: u64,
    rule: Rc<Rule>,
}

impl EvalFunction {
    pub fn new(start: u64) -> Self {
        Self { start, parts: OnceCell::new(), handlers: OnceCell::new(), shape: OnceCell::new() }
    }

    pub fn contains(&self, binary: &Binary, address: u64) -> bool {
        self.parts(binary).iter().any(|part| part.contains(&address))
    }

    /// Whether an address is in an opcode's own function. Those do the work of this one in a tail-calling build.
    pub fn is_handler(&self, binary: &Binary, address: u64) -> bool {
        self.handlers.get_or_init(|| Handlers::find(binary, self.parts(binary))).contains(address)
    }

    fn parts(&self, binary: &Binary) -> &[Range<u64>] {
        self.parts.get_or_init(|| parts(binary, self.start))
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
