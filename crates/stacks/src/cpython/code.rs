//! The code objects of one process, as frames.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use profile::{Carrier, Forget, Frame, FrameId, FunctionId};
use rustc_hash::FxHashMap;
use walk::cpython::Version;
use walk::cpython::lines::{self, LineRange};
use walk::record::RawCode;

use crate::catalog::Catalog;
use crate::python::{Definition, Described};
use crate::sources;

#[derive(Default)]
pub struct Codes {
    /// A program may compile the same text without end, and each result has a key of its own.
    by_key: Described<Rc<Code>>,
    /// By its function and the hash of its line table.
    by_contents: FxHashMap<(FunctionId, u64), Rc<Code>>,
}

struct Code {
    function: Cell<FunctionId>,
    first_line: u32,
    lines: Box<[LineRange]>,
    /// By position.
    frames: RefCell<FxHashMap<i32, FrameId>>,
}

impl Codes {
    pub fn add(&mut self, catalog: &mut Catalog, version: Version, directory: &Path, raw: &RawCode) {
        let code = || {
            let (path, first_line) = (decode(raw.file, raw.header.file_width), raw.header.first_line);
            let (path, is_qualified) = (Path::new(OsStr::from_bytes(&path)), version.at_least(3, 11));
            let name = sources::text(&decode(raw.name, raw.header.name_width));
            let function = Definition { path, first_line, name, is_qualified }.function(catalog, directory);
            let function = catalog.builder.function(function);
            let new = || {
                let lines = lines::ranges(version, raw.line_table, first_line).collect();
                Rc::new(Code { function: function.into(), first_line, lines, frames: RefCell::default() })
            };
            self.by_contents.entry((function, walk::hash::bytes(0, raw.line_table))).or_insert_with(new).clone()
        };
        if self.by_key.add(raw.header.key, code) {
            self.by_contents.retain(|_, code| Rc::strong_count(code) > 1);
        }
    }

    pub fn pin(&mut self, key: u64) {
        self.by_key.pin(key);
    }

    pub fn frame(&self, catalog: &mut Catalog, key: u64, position: i32) -> Option<FrameId> {
        let code = self.by_key.get(key)?;
        Some(*code.frames.borrow_mut().entry(position).or_insert_with(|| {
            let (function, builder) = (code.function.get(), &mut catalog.builder);
            let file = builder.profile.functions[function].file;
            builder.frame(Frame { file, line: code.line_at(position), ..Frame::of(function) })
        }))
    }

    pub fn carry(&mut self, carrier: &mut Carrier) {
        if carrier.forgets(Forget::Code) {
            for ((function, hash), code) in std::mem::take(&mut self.by_contents) {
                code.function.set(carrier.function(function));
                code.frames.take();
                self.by_contents.insert((code.function.get(), hash), code);
            }
        }
    }
}

impl Code {
    fn line_at(&self, position: i32) -> u32 {
        let Ok(position) = u32::try_from(position) else { return self.first_line };
        let range = self.lines.get(self.lines.partition_point(|range| range.end <= position));
        range.and_then(|range| range.line).unwrap_or(0)
    }
}

/// The UTF-8 of a string's characters. Python holds a file name's undecodable bytes as lone surrogates.
fn decode(bytes: &[u8], width: u16) -> Vec<u8> {
    if !matches!(width, 1 | 2 | 4) {
        return bytes.to_vec();
    }
    let mut text = Vec::new();
    for unit in bytes.chunks_exact(width.into()) {
        match unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte)) {
            escaped @ 0xdc80..=0xdcff => text.push(escaped as u8),
            code => text.extend(char::from_u32(code).unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    text
}
