//! Stripped libraries with indirect functions, such as the C library's `memcpy`, whose resolvers still name them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use binary::Binary;
use binary::symbols::{Name, SourceFrame};

use crate::context::Context;
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Runtime};

pub struct IndirectFunctions;

#[derive(Default)]
struct Variants(OnceCell<BTreeMap<u64, &'static str>>);

impl Runtime for IndirectFunctions {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Variants::default()))
    }
}

impl BinaryData for Variants {
    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let symbols = Some(&binary.symbols).filter(|_| symbolized.is_empty())?;
        let name = self.0.get_or_init(|| symbols.variants()).get(&symbols.extents().around(svma)?.start)?;
        Some(vec![NamedFrame::inferred(Name::of_symbol(name).short)])
    }
}
