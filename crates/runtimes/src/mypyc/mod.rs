//! Modules that mypyc has compiled. Its symbols spell the names that were written, but nothing leads from its C to the lines.

mod names;

use std::cell::OnceCell;
use std::rc::Rc;

use binary::Binary;
use binary::symbols::SourceFrame;

use crate::context::Context;
use crate::extension::mentions;
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Runtime};
use names::Names;

pub struct Mypyc;

impl Runtime for Mypyc {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Candidate::default()))
    }
}

/// A file that may be such a module. Finding out means searching its constants, so that waits for its first frame.
#[derive(Default)]
struct Candidate(OnceCell<Option<Names>>);

impl Candidate {
    fn names(&self, binary: &Binary) -> Option<&Names> {
        let symbols = &binary.symbols;
        let read = || Names::new(symbols.symbols().map(|symbol| symbol.raw_name));
        self.0.get_or_init(|| mentions(symbols, "__mypyc_attrs__").then(read).flatten()).as_ref()
    }
}

impl BinaryData for Candidate {
    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let (names, symbols) = (self.names(binary).filter(|_| !symbolized.is_empty())?, &binary.symbols);
        let of =
            |frame: &SourceFrame| names.of(frame.raw_name.as_deref().or(frame.name.as_ref().map(|it| &*it.short))?);
        let called = symbols.callee_of(svma).and_then(|callee| names.of(symbols.symbol_at(callee)?.raw_name));
        let mut written: Vec<_> = symbolized.iter().map(of).collect();
        written.push(called);
        let named = symbolized.iter().zip(written.windows(2)).map(|(frame, pair)| {
            let Some(own) = &pair[0] else { return NamedFrame::of_runtime(frame) };
            // Without DWARF, a wrapper may be all that shows of a body that was inlined into it.
            let has_body_below = pair[1].as_ref().is_some_and(|callee| callee.name == own.name);
            NamedFrame::compiled_python(own.name.clone()).glue_if(own.is_wrapper && has_body_below)
        });
        Some(named.collect())
    }

    fn translates_lines(&self, binary: &Binary) -> bool {
        self.has_lost_lines(binary)
    }

    fn has_lost_lines(&self, binary: &Binary) -> bool {
        self.names(binary).is_some()
    }
}
