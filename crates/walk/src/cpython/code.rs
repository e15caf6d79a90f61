//! Code objects: their names and line tables, and a key that outlives their address.

use super::{Fields, Layout};
use crate::{Memory, hash};
use protocol::record::{CodeHeader, Span};

const MAX_NAME_CHARACTERS: u64 = 4096;
const MAX_LINE_TABLE_BYTES: u64 = 8 << 20;
const COMPACT: u8 = 1 << 3;
const ASCII: u8 = 1 << 4;

/// Where a string's characters are.
#[derive(Clone, Copy, Debug)]
pub struct Text {
    pub bytes: Span,
    /// Bytes for each character, or 0 for a byte string.
    pub width: u16,
}

impl Text {
    /// `address` must be that of a string.
    pub fn read(memory: &impl Memory, layout: &Layout, address: u64) -> Option<Self> {
        text(Fields(memory, address), layout)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CodeObject {
    pub name: Text,
    pub file: Text,
    pub first_line: u32,
    pub line_table: Span,
}

impl CodeObject {
    pub fn read(memory: &impl Memory, layout: &Layout, address: u64) -> Option<Self> {
        let code = Fields(memory, address);
        let line_table = bytes(Fields(memory, code.word(layout.code_line_table)?), layout)?;
        Some(Self {
            name: text(Fields(memory, code.word(layout.code_name)?), layout)?,
            file: text(Fields(memory, code.word(layout.code_file)?), layout)?,
            first_line: code.int(layout.code_first_line)? as u32,
            line_table: Span { len: line_table.len.min(MAX_LINE_TABLE_BYTES), ..line_table },
        })
    }

    /// The header of this code's record, and where the parts that follow it are.
    pub fn record(&self, key: u64) -> (CodeHeader, [Span; 3]) {
        let header = CodeHeader {
            key,
            first_line: self.first_line,
            name_len: self.name.bytes.len as u32,
            file_len: self.file.bytes.len as u32,
            name_width: self.name.width,
            file_width: self.file.width,
        };
        (header, [self.name.bytes, self.file.bytes, self.line_table])
    }

    /// A number for this code. A freed object's address goes to the very next one, often with the same pointers in it,
    /// so the key takes in the version number that 3.12 and later give, or else the contents.
    pub fn key(memory: &impl Memory, layout: &Layout, address: u64) -> Option<u64> {
        let fields = Fields(memory, address);
        let version = if layout.code_version == 0 { 0 } else { fields.int(layout.code_version)? };
        if version != 0 {
            // Importing may replace the file name of existing code, and each interpreter counts its own versions.
            let seed = hash::mix(hash::mix(address, version as u64), fields.word(layout.code_file)?);
            return Some(hash::mix(seed, fields.word(layout.code_name)?));
        }
        let code = Self::read(memory, layout, address)?;
        let parts = [code.name.bytes, code.file.bytes, code.line_table];
        parts.iter().try_fold(code.first_line.into(), |seed, part| hash::memory(seed, memory, part.address, part.len))
    }
}

fn bytes(object: Fields<impl Memory>, layout: &Layout) -> Option<Span> {
    Some(Span { address: object.address(layout.bytes_data), len: object.word(layout.object_size)? })
}

pub(super) fn text(object: Fields<impl Memory>, layout: &Layout) -> Option<Text> {
    let characters = object.word(layout.object_size)?.min(MAX_NAME_CHARACTERS);
    if !layout.version.at_least(3, 0) {
        return Some(Text { bytes: Span { address: object.address(layout.bytes_data), len: characters }, width: 0 });
    }
    let state = object.byte(layout.string_state)? >> layout.string_kind_shift.min(2);
    let width = u16::from(state & 7);
    let address = match (state & COMPACT != 0, state & ASCII != 0) {
        (true, true) => object.address(layout.string_ascii_data),
        (true, false) => object.address(layout.string_other_data),
        // An instance of a subclass keeps its characters apart.
        (false, _) => object.word(layout.string_other_data)?,
    };
    let bytes = Span { address, len: characters * u64::from(width) };
    matches!(width, 1 | 2 | 4).then_some(Text { bytes, width })
}
