//! Stripped extension modules, whose method tables and type objects still name their functions.

pub mod data;
pub mod inferred;
pub mod slots;
pub mod tables;

use std::cell::OnceCell;
use std::rc::Rc;

use binary::Binary;
use binary::symbols::{SourceFrame, Symbols};

use crate::context::Context;
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Runtime};
use inferred::InferredNames;

pub struct Extensions;

#[derive(Default)]
struct Extension(OnceCell<InferredNames>);

impl Runtime for Extensions {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Extension::default()))
    }
}

impl BinaryData for Extension {
    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let symbols = Some(&binary.symbols).filter(|symbols| symbolized.is_empty() && !symbols.has_symbol_table())?;
        let inferred = self.0.get_or_init(|| names(symbols)).at(svma)?;
        Some(vec![NamedFrame::inferred(inferred.without_accessor())])
    }
}

fn names(symbols: &Symbols) -> InferredNames {
    let listed = tables::read(symbols);
    let names = listed.iter().filter_map(|(&start, entries)| Some((start, inferred::agreed(entries)?)));
    InferredNames::new(symbols, &listed, names.collect())
}

/// Whether the file uses Python's C interface, and has this text among its constants.
pub fn mentions(symbols: &Symbols, text: &str) -> bool {
    symbols.links_with("PyErr_") && memchr::memmem::find(symbols.constants(), text.as_bytes()).is_some()
}
