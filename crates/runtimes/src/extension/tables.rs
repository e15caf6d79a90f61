//! Finds the structures by which an extension lists its functions: method tables, types and module definitions.
//!
//! They are recognized by their shape, counted from their name, since the object header before it varies by build.

use std::collections::BTreeMap;

use binary::symbols::Symbols;
use rustc_hash::FxHashSet;

use super::data::Data;
use super::slots::{self, SLOTS};

#[derive(Debug)]
pub struct Entry {
    /// The module or type. A table that is handed over in code has none.
    pub owner: Option<&'static str>,
    pub member: String,
}

impl Entry {
    pub fn name(&self) -> String {
        self.owner.map_or_else(|| self.member.clone(), |owner| format!("{owner}.{}", self.member))
    }
}

/// By the address of the function.
pub type Listed = BTreeMap<u64, Vec<Entry>>;

const METHOD_WORDS: usize = 4;
const PROPERTY_WORDS: usize = 5;
const LARGEST_OBJECT: u64 = 1 << 24;

pub fn read(symbols: &Symbols) -> Listed {
    if !["PyErr_", "PyModule", "Py_InitModule"].iter().any(|name| symbols.links_with(name)) {
        return Listed::new();
    }
    let (data, is_python_2) = (&Data::read(symbols.elf(), symbols.extents()), symbols.links_with("Py_InitModule"));
    let mut tables = Tables { data, is_python_2, listed: Listed::new(), owned_methods: FxHashSet::default() };
    let mut methods = Vec::new();
    for (start, words) in data.segments() {
        for (index, &word) in words.iter().enumerate() {
            let Some(name) = data.name_at(word) else { continue };
            let (before, fields) = words.split_at(index);
            if tables.is_method(fields) {
                methods.push((start.wrapping_add(8 * index as u64), name, fields[1]));
            } else if is_object_header(before) && tables.is_type(fields) {
                tables.add_slots(name, slots::TYPE, fields);
            } else if let Some(slots) = tables.spec_slots(fields) {
                tables.add_spec(name, slots);
            } else if before.ends_with(&[0, 0, 0]) {
                tables.add_module(name, fields);
            }
        }
    }
    for (address, name, function) in methods {
        if !tables.owned_methods.contains(&address) {
            tables.add(None, name.to_owned(), function);
        }
    }
    tables.listed
}

/// What `PyVarObject_HEAD_INIT` leaves before the name of a type: a reference count, a type and a size of 0.
fn is_object_header(before: &[u64]) -> bool {
    const IMMORTAL: u64 = 999_999_999;
    match *before {
        [.., counts, 0, _, 0] => counts >> 32 == u64::from(u32::MAX), // Free-threaded builds have a second count.
        [.., count, _, 0] => count == 1 || count >= IMMORTAL,
        _ => false,
    }
}

/// Whether these are the flags of a method.
pub fn is_convention(flags: u64) -> bool {
    const CLASS_STATIC_COEXIST: u64 = 0x70;
    const CONVENTIONS: [u64; 8] = [0x1, 0x2, 0x3, 0x4, 0x8, 0x80, 0x82, 0x282];
    CONVENTIONS.contains(&(flags & !CLASS_STATIC_COEXIST))
}

struct Tables<'a> {
    data: &'a Data<'a>,
    is_python_2: bool,
    listed: Listed,
    owned_methods: FxHashSet<u64>,
}

impl<'a> Tables<'a> {
    fn add(&mut self, owner: Option<&'static str>, member: String, function: u64) {
        if self.data.is_function(function) {
            self.listed.entry(function).or_default().push(Entry { owner, member });
        }
    }

    /// `PyMethodDef`: name, function, calling convention, documentation.
    fn is_method(&self, fields: &[u64]) -> bool {
        matches!(*fields, [_, function, flags, documentation, ..]
            if function != 0
                && is_convention(flags)
                && self.data.may_be_function(function)
                && self.data.may_be_pointer(documentation))
    }

    fn is_type(&self, fields: &[u64]) -> bool {
        let fits = |(index, field): (usize, &str)| {
            fields.get(index).is_some_and(|&word| match field {
                "-" => (word as i64).unsigned_abs() < LARGEST_OBJECT,
                "tp_flags" => word <= u32::MAX.into(),
                "*" | "tp_methods" | "tp_getset" => self.data.may_be_pointer(word),
                _ if field.starts_with("tp_as_") => self.data.may_be_pointer(word),
                _ => self.data.may_be_function(word),
            })
        };
        slots::TYPE.split_whitespace().enumerate().all(fits)
    }

    fn add_slots(&mut self, owner: &'static str, layout: &str, fields: &[u64]) {
        let number = if self.is_python_2 { slots::NUMBER_IN_PYTHON_2 } else { slots::NUMBER };
        for (field, &word) in layout.split_whitespace().zip(fields).filter(|(_, word)| **word != 0) {
            match field {
                "tp_as_number" => self.add_slots(owner, number, self.data.words_at(word)),
                "tp_as_sequence" => self.add_slots(owner, slots::SEQUENCE, self.data.words_at(word)),
                "tp_as_mapping" => self.add_slots(owner, slots::MAPPING, self.data.words_at(word)),
                "tp_methods" => self.add_methods(owner, word),
                "tp_getset" => self.add_properties(owner, word),
                _ => self.add_slot(owner, SLOTS.iter().find(|slot| slot.c_name == field), word),
            }
        }
    }

    fn add_slot(&mut self, owner: &'static str, slot: Option<&slots::Slot>, function: u64) {
        if let Some(slot) = slot {
            self.add(Some(owner), slot.method.to_owned(), function);
        }
    }

    /// `PyType_Spec`: name, two sizes in one word, flags, and pairs of a slot's number and its value.
    fn spec_slots(&self, fields: &[u64]) -> Option<Vec<(u32, u64)>> {
        let [_, sizes, flags, slots, ..] = *fields else { return None };
        let size = u64::from((sizes as i32).unsigned_abs());
        let is_spec = size < LARGEST_OBJECT && sizes >> 32 < LARGEST_OBJECT && flags <= u32::MAX.into();
        is_spec.then(|| self.numbered_slots(slots))?.filter(|slots| slots.iter().any(|&(id, _)| id > 4))
    }

    fn numbered_slots(&self, address: u64) -> Option<Vec<(u32, u64)>> {
        const MOST: usize = 128;
        let pairs = self.data.words_at(address).as_chunks::<2>().0;
        let pairs = &pairs[..pairs.iter().take(MOST).position(|&[id, _]| id == 0)?];
        pairs.iter().map(|&[id, value]| (id < MOST as u64).then_some((id as u32, value))).collect()
    }

    fn add_spec(&mut self, owner: &'static str, slots: Vec<(u32, u64)>) {
        for (id, value) in slots {
            match id {
                slots::METHODS_ID => self.add_methods(owner, value),
                slots::PROPERTIES_ID => self.add_properties(owner, value),
                _ => self.add_slot(owner, SLOTS.iter().find(|slot| slot.id == id), value),
            }
        }
    }

    /// `PyModuleDef`: name, documentation, size of its state, methods, slots.
    fn add_module(&mut self, name: &'static str, fields: &[u64]) {
        if let [_, documentation, size, methods, ..] = *fields
            && self.data.may_be_pointer(documentation)
            && size.wrapping_add(1) < LARGEST_OBJECT
        {
            self.add_methods(name, methods);
        }
    }

    fn add_methods(&mut self, owner: &'static str, table: u64) {
        for (index, fields) in self.data.words_at(table).chunks_exact(METHOD_WORDS).enumerate() {
            let Some(name) = self.data.name_at(fields[0]).filter(|_| self.is_method(fields)) else { break };
            self.owned_methods.insert(table.wrapping_add((8 * METHOD_WORDS * index) as u64));
            self.add(Some(owner), name.to_owned(), fields[1]);
        }
    }

    /// `PyGetSetDef`: name, getter, setter, documentation, closure.
    fn add_properties(&mut self, owner: &'static str, table: u64) {
        for fields in self.data.words_at(table).chunks_exact(PROPERTY_WORDS) {
            let Some(name) = self.data.name_at(fields[0]) else { break };
            self.add(Some(owner), format!("{name}.__get__"), fields[1]);
            self.add(Some(owner), format!("{name}.__set__"), fields[2]);
        }
    }
}
