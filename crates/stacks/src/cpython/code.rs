//! The code objects of one process, as frames.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use profile::{FileId, Frame, FrameFlags, FrameId, Function, FunctionId, Layer};
use rustc_hash::FxHashMap;
use walk::cpython::Version;
use walk::cpython::lines::{self, LineRange};
use walk::record::RawCode;

use super::qualified::QualifiedNames;
use crate::catalog::Catalog;
use crate::sources;

#[derive(Default)]
pub struct Codes {
    /// Indices into `codes`. A program may compile the same text without end, and each result has a key of its own.
    by_key: FxHashMap<u64, u32>,
    by_contents: FxHashMap<(FunctionId, u64), u32>,
    codes: Vec<Code>,
    /// Before 3.11 a code object does not know its class, but the source does.
    qualified_names: FxHashMap<FileId, QualifiedNames>,
    frames: FxHashMap<(u32, i32, FrameFlags), FrameId>,
}

struct Code {
    function: FunctionId,
    file: FileId,
    first_line: u32,
    lines: Vec<LineRange>,
}

impl Codes {
    /// `directory` is where the process started, which is what older versions' relative file names count from.
    pub fn add(&mut self, catalog: &mut Catalog, version: Version, directory: &Path, raw: &RawCode) {
        if self.by_key.contains_key(&raw.header.key) {
            return;
        }
        let path = PathBuf::from(OsString::from_vec(decode(raw.file, raw.header.file_width)));
        let in_directory = (path.is_relative() && !sources::is_label(&path)).then(|| directory.join(&path));
        let path = in_directory.filter(|path| path.exists()).map_or(path, |path| path.components().collect());
        let file = catalog.file(&path);

        let first_line = raw.header.first_line;
        let name = sources::text(&decode(raw.name, raw.header.name_width));
        let text = file.text.filter(|_| !version.at_least(3, 11));
        let names = text.map(|text| self.qualified_names.entry(file.id).or_insert_with(|| QualifiedNames::scan(&text)));
        let name = names.and_then(|names| names.get(first_line, &name)).unwrap_or(name);
        let function = Function { file: Some(file.id), line: first_line, ..Function::new(name, Layer::Python) };
        let function = catalog.builder.function(function);
        let index = self.by_contents.entry((function, walk::hash::bytes(0, raw.line_table))).or_insert_with(|| {
            let lines = lines::ranges(version, raw.line_table, first_line).collect();
            self.codes.push(Code { function, file: file.id, first_line, lines });
            self.codes.len() as u32 - 1
        });
        self.by_key.insert(raw.header.key, *index);
    }

    pub fn frame(&mut self, catalog: &mut Catalog, key: u64, position: i32, flags: FrameFlags) -> Option<FrameId> {
        let index = *self.by_key.get(&key)?;
        Some(*self.frames.entry((index, position, flags)).or_insert_with(|| {
            let code @ &Code { function, file, .. } = &self.codes[index as usize];
            catalog.builder.frame(Frame { function, file: Some(file), line: code.line_at(position), flags })
        }))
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
