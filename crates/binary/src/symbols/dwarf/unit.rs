//! One compilation unit, with each of its parts read on first use.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use gimli::{AttributeValue, DwLang, SectionId};
use rustc_hash::FxHashMap;

use super::die_index::{Depth, DieIndex, Function};
use super::lines::Lines;
use super::{Reader, Sections, load_sections};
use crate::elf::Owner;
use crate::symbols::debug_files::{DebugFiles, as_path};
use crate::symbols::names::Language;

pub struct Unit {
    sections: Rc<Sections>,
    raw: gimli::Unit<Reader>,
    pub in_supplement: bool,
    /// The partial units of dwz state none.
    pub language: Option<Language>,
    lines: OnceCell<Lines>,
    die_index: OnceCell<DieIndex>,
    outer_die_index: OnceCell<DieIndex>,
    paths: RefCell<FxHashMap<u64, Option<PathBuf>>>,
    split: OnceCell<Option<Rc<Unit>>>,
    /// For a unit from a `.dwo` file, the sections that its file table refers to.
    skeleton: Option<Rc<Sections>>,
}

impl Unit {
    pub fn new(sections: Rc<Sections>, raw: gimli::Unit<Reader>, in_supplement: bool) -> Unit {
        let root = raw.entry(raw.header.root_offset()).ok();
        let language = match root.and_then(|root| root.attr_value(gimli::DW_AT_language)) {
            Some(AttributeValue::Language(language)) => Some(family(language)),
            _ => None,
        };
        let (lines, die_index, outer_die_index, paths, split) = Default::default();
        Unit { sections, raw, in_supplement, language, lines, die_index, outer_die_index, paths, split, skeleton: None }
    }

    pub fn raw(&self) -> gimli::UnitRef<'_, Reader> {
        self.raw.unit_ref(&self.sections)
    }

    pub fn lines(&self) -> Option<&Lines> {
        let program = self.raw.line_program.as_ref()?;
        Some(self.lines.get_or_init(|| Lines::read(program.header())))
    }

    pub fn die_index(&self) -> &DieIndex {
        self.die_index.get_or_init(|| DieIndex::read(self, Depth::All))
    }

    /// Most DIEs lie inside functions. Names in C need no scopes, so there an index that skips those is tried first.
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        let is_c = self.language.is_some_and(|language| !language.has_scopes());
        let outer = is_c.then(|| self.outer_die_index.get_or_init(|| DieIndex::read(self, Depth::Outer)));
        outer.and_then(|outer| outer.function_at(address)).or_else(|| self.die_index().function_at(address))
    }

    pub fn addresses(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.raw().unit_ranges() else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }

    pub fn string(&self, value: AttributeValue<Reader>) -> Option<&'static [u8]> {
        Some(self.raw().attr_string(value).ok()?.slice())
    }

    /// The file with this index in the line table.
    pub fn path(&self, index: u64) -> Option<PathBuf> {
        self.paths.borrow_mut().entry(index).or_insert_with(|| self.read_path(index)).clone()
    }

    fn read_path(&self, index: u64) -> Option<PathBuf> {
        let header = self.raw.line_program.as_ref()?.header();
        // Before DWARF 5, files are counted from 1.
        let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
        let sections = self.skeleton.as_ref().unwrap_or(&self.sections);
        let part = |value| Some(as_path(sections.attr_string(&self.raw, value).ok()?.slice()));
        let compiled_in = self.compiled_in().or_else(|| part(header.directory(0)?)).unwrap_or(Path::new(""));
        let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(part);
        Some(normalized(&compiled_in.join(folder.unwrap_or(Path::new(""))).join(part(file.path_name())?)))
    }

    /// The unit in a `.dwo` file that holds this one's entries.
    pub fn split(&self, debug_files: &DebugFiles) -> Option<&Rc<Unit>> {
        let read = || {
            let id = self.raw.dwo_id?;
            let name = as_path(self.string(self.raw.dwo_name().ok()??)?);
            debug_files.split_units(&self.compiled_in().unwrap_or(Path::new("")).join(name)).find_map(|elf| {
                let mut sections = load_sections(&elf, Owner::User, SectionId::dwo_name);
                sections.make_dwo(&self.sections);
                let mut headers = sections.units();
                let mut units = std::iter::from_fn(|| sections.unit(headers.next().ok()??).ok());
                let mut raw = units.find(|unit| unit.dwo_id == Some(id))?;
                raw.copy_relocated_attributes(&self.raw);
                (raw.line_program, raw.comp_dir) = (self.raw.line_program.clone(), self.raw.comp_dir);
                Some(Rc::new(Unit {
                    skeleton: Some(self.sections.clone()),
                    ..Unit::new(Rc::new(sections), raw, false)
                }))
            })
        };
        self.split.get_or_init(read).as_ref()
    }

    fn compiled_in(&self) -> Option<&'static Path> {
        self.raw.comp_dir.map(|folder| as_path(folder.slice()))
    }
}

fn family(language: DwLang) -> Language {
    match language.static_string().unwrap_or_default().trim_start_matches("DW_LANG_") {
        name if name.starts_with("C_plus_plus") => Language::Cpp,
        name if name.starts_with("Fortran") => Language::Fortran,
        "Rust" => Language::Rust,
        "Go" => Language::Go,
        _ => Language::Other,
    }
}

/// Resolves `.` and `..`, so that a header has one path however it was included, and the build folder may be gone.
fn normalized(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => {
                // The parent of a link is that of its target, as in Clang's `/bin/../lib/gcc`.
                if result.is_absolute() && result.is_symlink() {
                    result = result.canonicalize().unwrap_or(result);
                }
                result.pop();
            }
            other => result.push(other),
        }
    }
    result
}
