//! The frames of one Cython module. Cython makes several C functions of one that the author wrote, and only one shows.

use std::cell::OnceCell;

use binary::Binary;
use binary::symbols::{SourceFrame, Symbols};
use profile::{FrameFlags, Layer};

use super::{CythonModule, Part, Role};
use crate::context::Context;
use crate::extension::inferred::InferredNames;
use crate::frame::NamedFrame;
use crate::runtime::BinaryData;

/// A file that may be a Cython module. Finding out means searching its constants, so that waits for its first frame.
pub struct Candidate {
    context: Context,
    module: OnceCell<Option<CythonModule>>,
    inferred: OnceCell<InferredNames>,
}

/// A frame, and what it is in the module. Plain C is no part of it.
struct Translated(NamedFrame, Option<Part>);

impl Translated {
    fn role(&self) -> Option<Role> {
        match self.1? {
            Part::Function(role) => Some(role),
            Part::Shim | Part::Helper => None,
        }
    }

    /// Whether this is only an outer part of the same Cython function as `callee`.
    fn wraps(&self, callee: &Self) -> bool {
        let is_outer = |(outer, inner)| outer < inner || outer == Role::Slot;
        self.role().zip(callee.role()).is_some_and(is_outer) && self.0.source.name == callee.0.source.name
    }
}

impl Candidate {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), module: OnceCell::new(), inferred: OnceCell::new() }
    }

    fn module(&self, binary: &Binary) -> Option<&CythonModule> {
        self.module.get_or_init(|| CythonModule::detect(&binary.symbols, &binary.path, &self.context)).as_ref()
    }

    fn translate(&self, module: &CythonModule, symbols: &Symbols, svma: u64, from: &[SourceFrame]) -> Vec<Translated> {
        let mut frames: Vec<Translated> = Vec::new();
        for compiled in from {
            let mut source = compiled.clone();
            let part = module.translate(symbols, &mut source);
            let mut flags = FrameFlags::empty();
            let has_line = matches!(part, Some(Part::Function(_))) && source.line > 0;
            flags.set(FrameFlags::BOUNDS_CHECK, has_line && module.lines.checks_index(symbols, compiled));
            // Without DWARF, a slot may be all that shows of a method that was inlined into it.
            let is_glue = part == Some(Part::Shim) || (part == Some(Part::Function(Role::Slot)) && symbols.has_lines());
            let frame = Translated(NamedFrame { flags, ..source.into() }.glue_if(is_glue), part);
            frames.pop_if(|caller| caller.wraps(&frame));
            frames.push(frame);
        }
        if frames.is_empty() && !symbols.has_symbol_table() {
            let inferred = self.inferred.get_or_init(|| super::inferred::read(symbols, module.module_names()));
            frames.extend(inferred.at(svma).map(|inferred| {
                let (name, part) = module.describe_inferred(inferred);
                Translated(NamedFrame::inferred(name).glue_if(part == Part::Shim), Some(part))
            }));
        }
        frames
    }

    /// Whether `caller` is a wrapper, and the call that ends at `svma` puts a frame of its body below it.
    fn calls_own_body(&self, module: &CythonModule, symbols: &Symbols, caller: &Translated, svma: u64) -> bool {
        let function_at = |svma| self.translate(module, symbols, svma, &symbols.frames_at(svma)).into_iter().next();
        let is_own = |svma| function_at(svma).is_some_and(|found| found.0.source.name == caller.0.source.name);
        caller.role().and_then(|_| symbols.callee_of(svma)).is_some_and(|callee| {
            // A body that ends in a tail call leaves the stack, and then only the wrapper tells of it.
            function_at(callee).is_some_and(|body| caller.wraps(&body)) && symbols.exits_of(callee).all(is_own)
        })
    }
}

impl BinaryData for Candidate {
    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let (module, symbols) = (self.module(binary)?, &binary.symbols);
        let frames = self.translate(module, symbols, svma, symbolized);
        let is_wrapper = frames.last().is_some_and(|caller| self.calls_own_body(module, symbols, caller, svma));
        let innermost = frames.len().wrapping_sub(1);
        let named = frames.into_iter().enumerate().map(|(depth, Translated(frame, part))| {
            NamedFrame { layer: part.map(|_| Layer::Cython), ..frame }.glue_if(is_wrapper && depth == innermost)
        });
        Some(named.collect())
    }

    fn translates_lines(&self, binary: &Binary) -> bool {
        self.module(binary).is_some()
    }
}
