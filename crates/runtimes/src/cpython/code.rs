//! The code objects of one process, as frames.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use binary::text::text;
use profile::FrameFlags;
use protocol::record::PythonEntry;
use rustc_hash::FxHashMap;
use walk::cpython::Version;
use walk::cpython::lines::{self, LineRange};

use super::compiled;
use super::spans::spans;
use crate::context::Context;
use crate::frame::{Frame, Function};
use crate::python::{Definition, Described};
use crate::raw;

#[derive(Default)]
pub struct Codes {
    /// A program may compile the same text without end, and each result has a key of its own.
    by_key: Described<Rc<Code>>,
    /// By its function and the hash of its line table.
    by_contents: FxHashMap<(Rc<Function>, u64), Rc<Code>>,
    /// Whether any has looked like a [stub](compiled).
    may_have_stubs: bool,
}

struct Code {
    function: Rc<Function>,
    lines: Box<[LineRange]>,
    /// Its frame, if it may be a stub.
    stub: Option<Rc<Frame>>,
    /// By position.
    frames: RefCell<FxHashMap<i32, Rc<Frame>>>,
}

impl Codes {
    pub fn add(&mut self, context: &Context, version: Version, raw: &raw::Code) {
        let code = || {
            let (path, first_line) = (decode(&raw.file, raw.header.file_width), raw.header.first_line);
            let (path, is_qualified) = (Path::new(OsStr::from_bytes(&path)), version.at_least(3, 11));
            let name = text(&decode(&raw.name, raw.header.name_width));
            let spans = spans(version, &raw.line_table, first_line);
            let may_be_stub = compiled::may_be_stub(version, &raw.line_table, &spans, first_line);
            self.may_have_stubs |= may_be_stub;
            let spans = if may_be_stub { &[][..] } else { &spans };
            let function = Rc::new(Definition { path, first_line, name, is_qualified, spans }.function(context));
            let entry = self.by_contents.entry((function.clone(), walk::hash::bytes(0, &raw.line_table)));
            let lines = || lines::ranges(version, &raw.line_table, first_line).collect();
            let stub =
                may_be_stub.then(|| Rc::new(Frame { flags: FrameFlags::COMPILED, ..Frame::at_line(&function, 0) }));
            entry
                .or_insert_with(|| Rc::new(Code { function, lines: lines(), stub, frames: RefCell::default() }))
                .clone()
        };
        if self.by_key.add(raw.header.key, code) {
            self.by_contents.retain(|_, code| Rc::strong_count(code) > 1);
        }
    }

    pub fn pin(&mut self, key: u64) {
        self.by_key.pin(key);
    }

    /// The frame of an entry that [compiled code](compiled) has linked in.
    pub fn stub(&self, version: Version, entry: &PythonEntry) -> Option<Rc<Frame>> {
        // Where a stub's line table is nothing special, its position is: it never gets to the first instruction.
        let may_be_stub = version.at_least(3, 10) || entry.position < 0;
        may_be_stub.then(|| self.by_key.get(entry.code)?.stub.clone())?
    }

    pub fn may_have_stubs(&self) -> bool {
        self.may_have_stubs
    }

    pub fn frame(&self, key: u64, position: i32) -> Option<Rc<Frame>> {
        let code = self.by_key.get(key)?;
        let new = || Rc::new(Frame::at_line(&code.function, code.line_at(position)));
        Some(code.frames.borrow_mut().entry(position).or_insert_with(new).clone())
    }
}

impl Code {
    fn line_at(&self, position: i32) -> u32 {
        let Ok(position) = u32::try_from(position) else { return self.function.line };
        let range = self.lines.get(self.lines.partition_point(|range| range.end <= position));
        range.and_then(|range| range.line).unwrap_or(0)
    }
}

/// The UTF-8 of a string's characters. Python holds a file name's undecodable bytes as lone surrogates.
pub(super) fn decode(bytes: &[u8], width: u16) -> Vec<u8> {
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
