//! Extensions in Rust that PyO3 has bound.

use std::cell::OnceCell;
use std::rc::Rc;

use binary::Binary;
use binary::symbols::{Name, SourceFrame, Symbols};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::extension::data::Data;
use crate::extension::{mentions, tables};
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Runtime};

pub struct PyO3;

impl Runtime for PyO3 {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Candidate::default()))
    }
}

/// A file that may be such a module. Finding out means searching its constants, so that waits for its first frame.
#[derive(Default)]
struct Candidate {
    is_bound: OnceCell<bool>,
    /// By the start of the function. One that serves under several names has none.
    methods: OnceCell<FxHashMap<u64, Option<&'static str>>>,
}

impl BinaryData for Candidate {
    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let symbols = &binary.symbols;
        self.is_bound.get_or_init(|| mentions(symbols, "pyo3_runtime")).then_some(())?;
        if symbolized.is_empty() {
            let name = (*self.methods.get_or_init(|| methods(symbols)).get(&binary.table_extent(svma)?.start)?)?;
            return Some(vec![NamedFrame::inferred(name)]);
        }
        let callee = || Some(Name::of_symbol(symbols.symbol_at(symbols.callee_of(svma)?)?.raw_name).short);
        let named = symbolized.iter().enumerate().map(|(depth, frame)| {
            let name = frame.name.as_ref().map_or("", |name| &name.short);
            let Some(short) = wrapped_by(name) else {
                return NamedFrame::from(frame.clone()).glue_if(name.starts_with("pyo3::impl_::trampoline::"));
            };
            // Without DWARF, a wrapper may be all that shows of a function that was inlined into it.
            let inlined = symbolized.get(depth + 1).and_then(|inner| Some(inner.name.clone()?.short));
            let has_body_below = inlined.or_else(callee).is_some_and(|below| last_part(&below) == last_part(&short));
            NamedFrame::from(SourceFrame { name: Some(Name { short, full: None }), ..frame.clone() })
                .glue_if(has_body_below)
        });
        Some(named.collect())
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// `geo::Grid::sum` for `geo::Grid::__pymethod_sum__`, and `geo::area` for `geo::__pyfunction_area`.
fn wrapped_by(wrapper: &str) -> Option<String> {
    let (scope, name) = wrapper.rsplit_once("::")?;
    let method = || name.strip_prefix("__pymethod_")?.strip_suffix("__");
    Some(format!("{scope}::{}", name.strip_prefix("__pyfunction_").or_else(method)?))
}

/// PyO3 builds a class's method table at run time, from records that have the function, the name and the documentation with
/// their lengths, and the calling convention. They do not name the class.
fn methods(symbols: &Symbols) -> FxHashMap<u64, Option<&'static str>> {
    let (data, mut methods) = (Data::read(symbols.elf(), symbols.extents()), FxHashMap::default());
    for fields in data.segments().flat_map(|(_, words)| words.windows(6)) {
        if let &[function, name, len, documentation, _, flags] = fields
            && tables::is_convention(u64::from(flags as u32))
            && let Some(name) = data.name_at(name).filter(|name| name.len() as u64 + 1 == len)
            && data.is_function(function)
            && data.may_be_pointer(documentation)
        {
            methods.entry(function).or_insert(Some(name)).take_if(|known| *known != name);
        }
    }
    methods
}
