//! mypyc's symbols: a prefix, and then a dotted name with `___` for each dot.
//!
//! An inner function or a generator becomes a class, named after it and its scopes from the inside out:
//! `inner_method_Class_obj`. Only the module's other symbols tell where those names part.

use rustc_hash::FxHashMap;

const BODY: &str = "CPyDef_";
/// Converts the arguments of a call from Python.
const WRAPPER: &str = "CPyPy_";
const GENERATOR_BODY: &str = "__mypyc_generator_helper__";
const MAX_NESTING: usize = 4;

#[derive(Debug, PartialEq)]
pub struct Written {
    pub name: String,
    /// It only passes the call on, to a function of the same name.
    pub is_wrapper: bool,
}

/// Each function's name, by the way that the classes for its inner functions spell it.
pub struct Names(FxHashMap<String, String>);

impl Names {
    /// Nothing if mypyc has made none of the symbols.
    pub fn new<'a>(symbols: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut names = FxHashMap::default();
        for name in symbols.filter_map(|symbol| symbol.strip_prefix(BODY)).map(dotted) {
            // Which parts name the module is not known, so it is entered both as a method and as a function.
            if let Some((owner, method)) = name.rsplit_once('.') {
                let (module, class) = split_module(owner);
                names.insert(format!("{module}{method}_{class}"), name.clone());
            }
            names.insert(name.clone(), name);
        }
        (!names.is_empty()).then_some(Self(names))
    }

    pub fn of(&self, symbol: &str) -> Option<Written> {
        let is_wrapper = symbol.starts_with(WRAPPER);
        let name = dotted(symbol.strip_prefix(if is_wrapper { WRAPPER } else { BODY })?);
        let (owner, member) = name.rsplit_once('.').unwrap_or(("", &name));
        let (module, class) = split_module(owner);
        let made_for = |suffix| self.resolve(module, class.strip_suffix(suffix)?, MAX_NESTING);
        let (written, passes_on) = match member {
            "__top_level__" => (Some(format!("{}<module>", split_module(&name).0)), false),
            "__call__" => (made_for("_obj"), false),
            GENERATOR_BODY => (made_for("_gen"), false),
            "__next__" | "send" | "throw" => made_for("_gen").map_or((None, false), |name| (Some(name), true)),
            // It adapts a method to the signature that it has in a base class.
            _ => match member.strip_suffix("_glue").and_then(|rest| rest.rsplit_once("__")) {
                Some((method, _base)) => (Some(format!("{owner}.{method}")), true),
                None => (None, false),
            },
        };
        Some(Written { name: written.unwrap_or(name), is_wrapper: is_wrapper || passes_on })
    }

    /// The function that `spelt` stands for. `module` is empty, or ends with a dot.
    fn resolve(&self, module: &str, spelt: &str, depth: usize) -> Option<String> {
        let known = |spelt: &str| self.0.get(&format!("{module}{spelt}")).cloned();
        let inside = |outer: String, inner: &str| {
            format!("{outer}.<locals>.{}", if inner.starts_with("__mypyc_lambda__") { "<lambda>" } else { inner })
        };
        let splits = || spelt.match_indices('_').map(|(at, _)| (&spelt[..at], &spelt[at + 1..]));
        let is_inner = |outer: &str| self.0.contains_key(&format!("{module}{outer}_obj.__call__"));
        known(spelt)
            .or_else(|| {
                splits().filter(|(inner, _)| !inner.is_empty()).find_map(|(inner, outer)| {
                    let nested = || self.resolve(module, outer, depth.checked_sub(1).filter(|_| is_inner(outer))?);
                    Some(inside(known(outer).or_else(nested)?, inner))
                })
            })
            .or_else(|| spelt.starts_with("__mypyc_lambda__").then(|| format!("{module}<lambda>")))
    }
}

/// All up to the last dot, with that dot; and the rest.
fn split_module(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

/// Without what the C compiler appends to a copy of a function. Three underscores in a name are written `___3_`.
fn dotted(symbol: &str) -> String {
    let symbol = symbol.split('.').next().unwrap_or_default();
    symbol.split("___3_").map(|piece| piece.replace("___", ".")).collect::<Vec<_>>().join("___")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_written() {
        let cases = [
            ("CPyDef_geo___Grid_____init__", "geo.Grid.__init__", false),
            ("CPyPy_geo___Grid____walk", "geo.Grid._walk", true),
            ("CPyDef_geo___Grid____walk.part.0", "geo.Grid._walk", false),
            ("CPyDef_geo____walk_Grid_gen_____mypyc_generator_helper__", "geo.Grid._walk", false),
            ("CPyDef_geo____walk_Grid_gen_____next__", "geo.Grid._walk", true),
            ("CPyDef_geo___Grid___visit_row__Visitor_glue", "geo.Grid.visit_row", true),
            ("CPyDef_geo___Grid_____call__", "geo.Grid.__call__", false),
            ("CPyDef_geo_____top_level__", "geo.<module>", false),
            ("CPyDef_sum_all", "sum_all", false),
            ("CPyDef_add_one_sum_all_obj_____call__", "sum_all.<locals>.add_one", false),
            ("CPyDef_deep_add_one_sum_all_obj_____call__", "sum_all.<locals>.add_one.<locals>.deep", false),
            ("CPyDef___mypyc_lambda__0_sum_all_obj_____call__", "sum_all.<locals>.<lambda>", false),
        ];
        let names = Names::new(cases.iter().map(|case| case.0)).unwrap();
        for (symbol, name, is_wrapper) in cases {
            assert_eq!(names.of(symbol), Some(Written { name: name.into(), is_wrapper }), "{symbol}");
        }
        assert_eq!(names.of("CPyTagged_Add_"), None);
    }
}
