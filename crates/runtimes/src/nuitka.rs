//! Modules that Nuitka has compiled. Their functions link frames of their own into the interpreter's list, which name them.
//! All other code in such a module does what the interpreter would have done, and counts as that.

use std::cell::OnceCell;
use std::rc::Rc;

use binary::Binary;
use binary::elf::Pointers;
use binary::symbols::SourceFrame;
use profile::Layer;

use crate::context::Context;
use crate::extension::mentions;
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Compiled, Runtime};

pub struct Nuitka;

impl Runtime for Nuitka {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Candidate::default()))
    }
}

/// A file that may be such a module. Finding out means searching its constants, so that waits for its first frame.
#[derive(Default)]
struct Candidate {
    is_compiled: OnceCell<bool>,
    /// The addresses that its data points to, ascending.
    in_data: OnceCell<Vec<u64>>,
}

impl Candidate {
    /// Without symbols: only the runtime calls a body, and through a pointer that it got at run time. The other functions
    /// that are called through pointers stand in the tables of types.
    fn looks_like_body(&self, binary: &Binary, svma: u64, return_svma: Option<u64>) -> bool {
        let in_data = self.in_data.get_or_init(|| {
            let mut targets: Vec<_> = Pointers::read(&binary.elf).targets().collect();
            targets.sort_unstable();
            targets
        });
        return_svma.is_some_and(|address| binary.elf.callee_before(address).is_none())
            && binary.table_extent(svma).is_some_and(|function| in_data.binary_search(&function.start).is_err())
    }
}

impl BinaryData for Candidate {
    fn frames(&self, binary: &Binary, _: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let named = symbolized.iter().map(|frame| {
            let written = frame.raw_name.as_deref().and_then(written_name);
            written.map_or_else(|| NamedFrame::of_runtime(frame), NamedFrame::compiled_python)
        });
        self.has_lost_lines(binary).then(|| named.collect())
    }

    fn translates_lines(&self, binary: &Binary) -> bool {
        self.has_lost_lines(binary)
    }

    fn has_lost_lines(&self, binary: &Binary) -> bool {
        *self.is_compiled.get_or_init(|| mentions(&binary.symbols, "is not writable in Nuitka"))
    }

    fn layer(&self, binary: &Binary, _: u64, _: &SourceFrame) -> Option<Layer> {
        self.has_lost_lines(binary).then_some(Layer::Interpreter)
    }

    fn compiled(&self, binary: &Binary, svma: u64, return_svma: Option<u64>) -> Option<Compiled> {
        self.has_lost_lines(binary).then(|| match binary.symbols.symbol_at(svma) {
            Some(symbol) => written_name(symbol.raw_name).map_or(Compiled::Runtime, |name| Compiled::Body(Some(name))),
            None if self.looks_like_body(binary, svma, return_svma) => Compiled::Body(None),
            None => Compiled::Runtime,
        })
    }
}

/// `geo.total.<locals>.inner` for `impl_geo$$$function__5_total$$$function__2_inner`. Symbols have no classes.
fn written_name(symbol: &str) -> Option<String> {
    let symbol = symbol.split('.').next()?;
    if let Some(module) = ["module_code_", "modulecode_"].iter().find_map(|prefix| symbol.strip_prefix(prefix)) {
        return Some(format!("{}.<module>", module.replace('$', ".")));
    }
    let resumed = || symbol.strip_suffix("_context").filter(|_| !symbol.starts_with("MAKE_"));
    let (module, scopes) = symbol.strip_prefix("impl_").or_else(resumed)?.split_once("$$$")?;
    let mut names = Vec::new();
    for scope in scopes.split("$$$") {
        let (kind, numbered) = scope.split_once("__")?;
        match (kind, numbered.split_once('_')?.1) {
            // What a generator function returns has the function's own name.
            ("genobj" | "coroutine" | "asyncgen", _) => {}
            ("genexpr", _) => names.push("<genexpr>"),
            ("function", "lambda") => names.push("<lambda>"),
            ("function", name) => names.push(name),
            _ => return None,
        }
    }
    Some(format!("{}.{}", module.replace('$', "."), names.join(".<locals>.")))
}

#[cfg(test)]
mod tests {
    use super::written_name;

    #[test]
    fn symbols_read_as_written() {
        for (symbol, name) in [
            ("impl_pkg$geo$$$function__1___init__.lto_priv.0", Some("pkg.geo.__init__")),
            ("impl_geo$$$function__5_total$$$function__1_lambda", Some("geo.total.<locals>.<lambda>")),
            ("geo$$$function__4_walk$$$genobj__1_walk_context", Some("geo.walk")),
            (
                "geo$$$function__4_walk$$$genobj__1_walk$$$genexpr__1_genexpr_context",
                Some("geo.walk.<locals>.<genexpr>"),
            ),
            ("module_code_geo", Some("geo.<module>")),
            ("MAKE_FUNCTION_geo$$$function__1_new_context", None),
            ("impl___main__$$$helper_function__1_complex_call_helper_star_list", None),
            ("BINARY_OPERATION_MULT_OBJECT_LONG_LONG", None),
        ] {
            assert_eq!(written_name(symbol).as_deref(), name, "{symbol}");
        }
    }
}
