//! The name and the place of definition of a function's entry.

use std::borrow::Cow;
use std::path::PathBuf;
use std::rc::Rc;

use gimli::{AttributeValue, DwTag, UnitOffset};

use super::Dwarf;
use super::unit::Unit;
use crate::recent::Recent;
use crate::symbols::SourceFrame;
use crate::symbols::names::{self, Language};

/// Bounds chains of references and of scopes, which damage can turn into cycles.
const LONGEST_CHAIN: usize = 32;

/// By the unit, which lives as long as its file, and the entry. A hot function has many addresses.
pub type Described = Recent<(*const Unit, usize), (SourceFrame, Language), 1024>;

/// What an entry says, together with the entries that it completes.
struct Declaration {
    tag: DwTag,
    name: Option<Cow<'static, str>>,
    linkage_name: Option<Cow<'static, str>>,
    file: Option<PathBuf>,
    line: Option<u32>,
    is_inline_namespace: bool,
    language: Option<Language>,
    /// The last entry of the chain. It is the one that lies in the right scope.
    unit: Rc<Unit>,
    entry: UnitOffset,
}

/// A frame without its current file and line.
pub fn function(dwarf: &Dwarf, unit: &Rc<Unit>, entry: UnitOffset) -> (SourceFrame, Language) {
    let mut known = dwarf.described.borrow_mut();
    known.get_or_insert_with((Rc::as_ptr(unit), entry.0), || read_function(dwarf, unit, entry)).clone()
}

fn read_function(dwarf: &Dwarf, unit: &Rc<Unit>, entry: UnitOffset) -> (SourceFrame, Language) {
    let function = Declaration::read(dwarf, unit.clone(), entry);
    let language = function.language.unwrap_or(Language::Other);
    let linkage_name = function.linkage_name.as_deref();
    let raw_name = linkage_name.or(function.name.as_deref());
    let scopes = if language.has_scopes() { function.scopes(dwarf) } else { Vec::new() };
    let inline_namespaces: Vec<&str> =
        scopes.iter().filter(|scope| scope.is_inline_namespace).filter_map(|scope| scope.name.as_deref()).collect();
    let name = match (raw_name, function.name.as_deref()) {
        (Some(raw_name), _) if names::is_mangled(raw_name) => Some(names::demangled(raw_name, &inline_namespaces)),
        (_, Some(name)) => Some(match (name.find("._omp_fn."), scopes.split_first()) {
            // An outlined region is named after the symbol of the function that it lies in.
            (Some(suffix), Some((Declaration { tag: gimli::DW_TAG_subprogram, name: Some(parent), .. }, outer))) => {
                names::in_scopes(&scope_names(outer, parent), &format!("{parent}{}", &name[suffix..]), language)
            }
            _ => names::in_scopes(&scope_names(&scopes, name), name, language),
        }),
        (raw_name, None) => raw_name.map(|raw_name| names::readable(raw_name, language)),
    };
    let frame = SourceFrame {
        name,
        raw_name: raw_name.map(str::to_owned),
        first_line: function.line.unwrap_or(0),
        defined_in: function.file,
        ..SourceFrame::default()
    };
    (frame, language)
}

/// Outermost first.
fn scope_names<'a>(scopes: &'a [Declaration], function: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    let mut inside = function;
    for scope in scopes.iter().filter(|scope| !scope.is_inline_namespace) {
        match scope.name.as_deref() {
            Some(name) => names.push(name),
            None if scope.tag != gimli::DW_TAG_namespace && inside.starts_with("operator()") => names.push("{lambda}"),
            _ => {}
        }
        inside = scope.name.as_deref().unwrap_or_default();
    }
    names.reverse();
    names
}

impl Declaration {
    fn read(dwarf: &Dwarf, unit: Rc<Unit>, entry: UnitOffset) -> Declaration {
        let mut found = Declaration {
            tag: gimli::DW_TAG_null,
            name: None,
            linkage_name: None,
            file: None,
            line: None,
            is_inline_namespace: false,
            language: None,
            unit,
            entry,
        };
        for _ in 0..LONGEST_CHAIN {
            let Some(next) = found.absorb_entry().and_then(|reference| dwarf.follow(&found.unit, reference)) else {
                break;
            };
            (found.unit, found.entry) = next;
        }
        found
    }

    /// Takes what is still missing from the current entry, and returns its reference to the next.
    fn absorb_entry(&mut self) -> Option<AttributeValue<super::Reader>> {
        let unit = &self.unit;
        let entry = unit.raw().entry(self.entry).ok()?;
        let text = |value| unit.string(value).map(String::from_utf8_lossy);
        self.tag = entry.tag();
        // Under LTO only the unit of the declaration has the language of the source.
        self.language = unit.language.or(self.language);
        let mut next = None;
        for attribute in entry.attrs() {
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_name, value) if self.name.is_none() => self.name = text(value),
                (gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name, value) if self.linkage_name.is_none() => {
                    self.linkage_name = text(value);
                }
                (gimli::DW_AT_decl_file, AttributeValue::FileIndex(index)) if self.file.is_none() => {
                    self.file = unit.path(index);
                }
                (gimli::DW_AT_decl_line, value) => {
                    self.line = self.line.or(value.udata_value().map(|line| line as u32))
                }
                (gimli::DW_AT_export_symbols, _) => self.is_inline_namespace = true,
                (gimli::DW_AT_abstract_origin | gimli::DW_AT_specification, value) => next = Some(value),
                _ => {}
            }
        }
        next
    }

    /// Innermost first.
    fn scopes(&self, dwarf: &Dwarf) -> Vec<Declaration> {
        let around = |inner: &Declaration| {
            Some(Declaration::read(dwarf, inner.unit.clone(), inner.unit.die_index().scope_of(inner.entry)?))
        };
        std::iter::successors(around(self), around).take(LONGEST_CHAIN).collect()
    }
}
