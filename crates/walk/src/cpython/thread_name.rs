//! The name that `threading` has for a thread. Before 3.14 the kernel is not told, and from then on it keeps 15 bytes.
//!
//! Such a thread's first frame is `Thread._bootstrap`, whose first variable is the `Thread`.

use super::{CodeObject, Fields, Layout, Text};
use crate::Memory;

const POINTER_TAGS: u64 = 3;
/// More than a `Thread` has, and few enough for a signal handler to search.
const MAX_ATTRIBUTES: u64 = 512;

// Offsets after an object's header.
const TYPE_SIZE: u16 = 16;
const TYPE_FLAGS: u16 = 152;
const TYPE_DICT_OFFSET: u16 = 272;
const DICT_KEYS: u16 = 16;
const DICT_VALUES: u16 = 24;

const HAS_INLINE_VALUES: u64 = 1 << 2;
const HAS_MANAGED_DICT: u64 = 1 << 4;
const IS_STRING: u64 = 3 << 27;

/// The name in UTF-8, as far as it fits. `frame` is the thread's outermost.
pub fn thread_name<'a>(memory: &impl Memory, layout: &Layout, frame: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (objects, frame) = (Objects { memory, layout }, Fields(memory, frame));
    let code = CodeObject::read(memory, layout, frame.word(layout.frame_code)? & !POINTER_TAGS)?;
    objects.ends_with(code.name, b"_bootstrap").then_some(())?;
    let thread = frame.word(objects.frame_variables())? & !POINTER_TAGS;
    let name = objects
        .text(objects.attribute(thread, if layout.version.at_least(3, 0) { b"_name" } else { b"_Thread__name" })?)?;

    let (width, mut len) = (name.width.max(1), 0);
    for offset in (0..name.bytes.len).step_by(width.into()) {
        let (mut unit, mut encoded) = ([0; 4], [0; 4]);
        memory.read(name.bytes.address.wrapping_add(offset), unit.get_mut(..width.into())?)?;
        let character = char::from_u32(u32::from_le_bytes(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        let bytes = if name.width == 0 { &unit[..1] } else { character.encode_utf8(&mut encoded).as_bytes() };
        let Some(room) = buffer.get_mut(len..len + bytes.len()) else { break };
        room.copy_from_slice(bytes);
        len += bytes.len();
    }
    buffer.get(..len)
}

struct Objects<'a, M> {
    memory: &'a M,
    layout: &'a Layout,
}

/// The entries of a dictionary. Each ends with a key and a value.
struct Table {
    entries: u64,
    len: u64,
    entry_bytes: u64,
}

impl<M: Memory> Objects<'_, M> {
    fn header(&self) -> u16 {
        self.layout.object_size
    }

    fn field(&self, object: u64, offset: u16) -> Option<u64> {
        Fields(self.memory, object).word(self.header() + offset)
    }

    fn class_of(&self, object: u64) -> Option<u64> {
        Fields(self.memory, object).word(self.layout.object_type)
    }

    fn frame_variables(&self) -> u16 {
        match self.layout.version.0 {
            ..=306 => self.header() + 360,
            307..=309 => self.header() + 344,
            310 => self.header() + 336,
            311..=313 => 72,
            _ => 80,
        }
    }

    /// Where a class has the keys that its instances share.
    fn shared_keys(&self) -> u16 {
        match self.layout.version.0 {
            ..=311 => 856,
            312..=314 => 864,
            _ => 872,
        }
    }

    fn text(&self, object: u64) -> Option<Text> {
        (self.field(self.class_of(object)?, TYPE_FLAGS)? & IS_STRING != 0).then_some(())?;
        super::code::text(Fields(self.memory, object), self.layout)
    }

    fn ends_with(&self, text: Text, end: &[u8]) -> bool {
        let mut buffer = [0; 16];
        let found = text.bytes.len.checked_sub(end.len() as u64).zip(buffer.get_mut(..end.len()));
        found.is_some_and(|(offset, found)| {
            self.memory.read(text.bytes.address.wrapping_add(offset), found).is_some() && found == end
        })
    }

    fn attribute(&self, object: u64, name: &[u8]) -> Option<u64> {
        let (keys, values) = self.attributes(object)?;
        let Table { entries, len, entry_bytes } = self.table(keys)?;
        let key_of = |index: u64| entries.wrapping_add((index + 1) * entry_bytes - 16);
        let is_it = |&index: &u64| {
            let key = self.memory.word(key_of(index)).filter(|&key| key != 0).and_then(|key| self.text(key));
            key.is_some_and(|key| key.bytes.len == name.len() as u64 && self.ends_with(key, name))
        };
        let index = (0..len.min(MAX_ATTRIBUTES)).find(is_it)?;
        // From 3.13 on, values that are kept apart follow a word that counts them.
        let first = u64::from(self.layout.version.at_least(3, 13));
        self.memory.word(if values == 0 {
            key_of(index).wrapping_add(8)
        } else {
            values.wrapping_add(8 * (first + index))
        })
    }

    /// The keys of an instance's attributes; and their values, unless those are among the keys.
    fn attributes(&self, object: u64) -> Option<(u64, u64)> {
        let (version, class) = (self.layout.version, self.class_of(object)?);
        let flags = self.field(class, TYPE_FLAGS)?;
        let in_dict = |dict| match version.at_least(3, 0) {
            true => self.field(dict, DICT_KEYS).zip(self.field(dict, DICT_VALUES)),
            false => Some((dict, 0)),
        };
        if !version.at_least(3, 11) || flags & HAS_MANAGED_DICT == 0 {
            return in_dict(self.memory.word(object.wrapping_add(self.field(class, TYPE_DICT_OFFSET)?))?);
        }
        let before = |words: u64| self.memory.word(object.wrapping_sub(8 * words));
        let is_free_threaded = version.at_least(3, 13) && self.header() > 16;
        let dict = before(if is_free_threaded { 1 } else { 3 })?;
        let values = match version.0 {
            311 if dict == 0 => before(4)?,
            312 if dict & 1 == 1 => dict.wrapping_add(1),
            313.. if dict == 0 && flags & HAS_INLINE_VALUES != 0 => object.wrapping_add(self.field(class, TYPE_SIZE)?),
            _ => return in_dict(dict),
        };
        Some((self.field(class, self.shared_keys())?, values))
    }

    fn table(&self, keys: u64) -> Option<Table> {
        let fields = Fields(self.memory, keys);
        Some(match self.layout.version.0 {
            ..300 => {
                Table { entries: self.field(keys, 24)?, len: self.field(keys, 16)?.wrapping_add(1), entry_bytes: 24 }
            }
            300..=310 => {
                let slots = fields.word(8).filter(|&slots| slots <= 0xffff)?;
                let index_bytes = if slots <= 0xff { slots } else { 2 * slots };
                Table { entries: fields.address(40).wrapping_add(index_bytes), len: fields.word(32)?, entry_bytes: 24 }
            }
            _ => {
                let entries = fields.address(32).wrapping_add(1u64.checked_shl(fields.byte(9)?.into())?);
                // Only a dictionary with other keys than strings keeps their hashes.
                Table { entries, len: fields.word(24)?, entry_bytes: if fields.byte(10)? == 0 { 24 } else { 16 } }
            }
        })
    }
}
