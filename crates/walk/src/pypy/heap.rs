//! Objects in the moving heap, and code objects among them.

use super::Runtime;
use crate::Memory;
use crate::cpython::{CodeObject, Text};
use protocol::record::Span;

// What RPython fixes for every build.
/// The header of an object that has moved. The next word says where to.
const FORWARDED: u64 = -42i64 as u64;
pub const ARRAY_LENGTH: u64 = 8;
pub const ARRAY_ITEMS: u64 = 16;
const WEAK_TARGET: u64 = 8;

const MAX_STRING_BYTES: u64 = 8 << 20;
const MAX_CODE_OBJECTS: u64 = 1 << 22;

/// Where an object is now, and its header.
pub fn moved(memory: &impl Memory, address: u64) -> Option<(u64, u64)> {
    match memory.word(address)? {
        FORWARDED => memory.word(address.wrapping_add(8)).and_then(|new| Some((new, memory.word(new)?))),
        header => Some((address, header)),
    }
}

/// The object in a field of `holder`.
pub fn object(memory: &impl Memory, holder: u64, offset: u64) -> Option<u64> {
    moved(memory, memory.word(holder.wrapping_add(offset))?).map(|(address, _)| address)
}

impl Runtime {
    pub fn code(&self, memory: &impl Memory, code: u64) -> Option<CodeObject> {
        let layout = &self.layout;
        let string = |offset| {
            let string = object(memory, code, offset)?;
            let len = memory.word(string.wrapping_add(layout.string_length)).filter(|&len| len <= MAX_STRING_BYTES)?;
            Some(Span { address: string.wrapping_add(layout.string_data), len })
        };
        Some(CodeObject {
            name: Text { bytes: string(layout.code_name)?, width: 0 },
            file: Text { bytes: string(layout.code_file)?, width: 0 },
            first_line: memory.word(code.wrapping_add(layout.code_first_line))? as u32,
            line_table: string(layout.code_line_table)?,
        })
    }

    /// The id and address of each code object, from the list that PyPy keeps for vmprof. It takes milliseconds.
    pub fn code_objects<'a>(&'a self, memory: &'a impl Memory) -> impl Iterator<Item = (u64, u64)> + 'a {
        let list = Some(self.layout.code_list).filter(|&offset| offset != 0);
        let list = list.and_then(|offset| object(memory, self.start, offset)).unwrap_or(0);
        let len = memory.word(list.wrapping_add(ARRAY_LENGTH)).filter(|&len| len <= MAX_CODE_OBJECTS).unwrap_or(0);
        (0..len).filter_map(move |index| {
            let code = object(memory, object(memory, list, ARRAY_ITEMS + 8 * index)?, WEAK_TARGET)?;
            Some((memory.word(code.wrapping_add(self.layout.code_id))?, code))
        })
    }
}
