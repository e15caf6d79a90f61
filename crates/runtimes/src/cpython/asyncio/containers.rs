//! What tuples, lists, deques, dictionaries and instances hold.

use walk::Memory;

use super::objects::{Kind, Objects, TYPE_DICT_OFFSET, TYPE_FLAGS, TYPE_SIZE};

/// Closures, callbacks and attributes are few, and a length that is read while it changes can be anything.
const MAX_ITEMS: u64 = 256;
const MAX_DICT_ENTRIES: u64 = 1 << 16;

const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;

impl<M: Memory> Objects<'_, M> {
    /// This and the next have only the first items of a long one.
    pub(super) fn tuple(&self, tuple: u64) -> Option<Vec<u64>> {
        self.words(tuple.wrapping_add(self.asyncio.layout.tuple_items.into()), self.field(tuple, 0)?.min(MAX_ITEMS))
    }

    pub(super) fn list(&self, list: u64) -> Option<Vec<u64>> {
        (self.kind(list) == Kind::List)
            .then(|| self.words(self.field(list, 1)?, self.field(list, 0)?.min(MAX_ITEMS)))?
    }

    pub(super) fn first_of_deque(&self, deque: u64) -> Option<u64> {
        let (len, block, index) = (self.field(deque, 0)?, self.field(deque, 1)?, self.field(deque, 3)?);
        (len > 0).then(|| self.word(block, index.wrapping_add(1).wrapping_mul(8)))?
    }

    /// How many items have been taken out of a deque. Its state counts both those and the ones put in.
    pub fn taken_from(&self, deque: u64) -> Option<u64> {
        Some(self.field(deque, 5)?.checked_sub(self.field(deque, 0)?)? / 2)
    }

    pub(super) fn lookup(&self, dict: u64, key: &str) -> Option<u64> {
        let is_key = |object| {
            self.field(object, 0) == Some(key.len() as u64) && self.string(object).is_some_and(|its| its == key)
        };
        self.entries(dict)?.into_iter().find(|&(object, _)| is_key(object)).map(|(_, value)| value)
    }

    /// The values of an instance's attributes, and the words of its own structure, some of which are no objects.
    pub(super) fn attributes(&self, instance: u64) -> Option<Vec<u64>> {
        let (class, header) = (self.type_of(instance)?, u64::from(self.asyncio.layout.header));
        let size = self.field(class, TYPE_SIZE)?;
        let mut values = self.words(instance.wrapping_add(header), (size.checked_sub(header)? / 8).min(MAX_ITEMS))?;
        let flags = self.field(class, TYPE_FLAGS)?;
        let in_dict = |dict| Some(self.entries(dict)?.into_iter().map(|(_, value)| value).collect::<Vec<_>>());
        let more = if self.since(11) && flags & MANAGED_DICT != 0 {
            let place = instance.wrapping_sub(self.asyncio.layout.managed_dict.into());
            match self.memory.word(place)? {
                0 if self.since(13) && flags & INLINE_VALUES != 0 => self.inline_values(instance.wrapping_add(size)),
                0 if !self.since(12) => self.ordered_values(self.memory.word(place.wrapping_sub(8))?),
                tagged if tagged & 1 == 1 => self.ordered_values(tagged.wrapping_add(1)),
                dict => in_dict(dict),
            }
        } else {
            self.word(instance, self.field(class, TYPE_DICT_OFFSET)?).and_then(in_dict)
        };
        values.extend(more.unwrap_or_default());
        Some(values)
    }

    /// From 3.13, values follow a word that starts with their capacity.
    fn inline_values(&self, address: u64) -> Option<Vec<u64>> {
        self.words(address.wrapping_add(8), self.byte(address, 0u64)?.into())
    }

    /// In 3.11 and 3.12, the number of values stands in front of them, and in front of that the index of each.
    fn ordered_values(&self, address: u64) -> Option<Vec<u64>> {
        let before = |distance| self.byte(address.wrapping_sub(distance), 0u64).map(u64::from);
        (0..before(2)?).map(|number| self.word(address, 8 * before(3 + number)?)).collect()
    }

    /// Keys and values, in the order in which they were added.
    fn entries(&self, dict: u64) -> Option<Vec<(u64, u64)>> {
        let (keys, values) =
            (self.kind(dict) == Kind::Dict).then(|| self.field(dict, 2).zip(self.field(dict, 3)))??;
        let (start, len, entry_words) = if self.since(11) {
            let index_bytes = 1u64.checked_shl(self.byte(keys, 9u64)?.into())?;
            let has_hashes = self.byte(keys, 10u64)? == 0;
            (index_bytes.checked_add(32)?, self.word(keys, 24u64)?, if has_hashes { 3 } else { 2 })
        } else {
            let slots = self.word(keys, 8u64)?;
            let index_width = [0xff, 0xffff].iter().position(|&most| slots <= most).map_or(4, |wider| 1 << wider);
            (slots.checked_mul(index_width)?.checked_add(40)?, self.word(keys, 32u64)?, 3)
        };
        let words = self.words(keys.wrapping_add(start), len.min(MAX_DICT_ENTRIES) * entry_words as u64)?;
        // Instances share their keys, and keep their values apart.
        let first_value = values.wrapping_add(if self.since(13) { 8 } else { 0 });
        let entry = |(entry, index): (&[u64], u64)| {
            let value = if values == 0 { entry[entry_words - 1] } else { self.word(first_value, 8 * index)? };
            (value != 0).then_some((entry[entry_words - 2], value))
        };
        Some(words.chunks_exact(entry_words).zip(0..).filter_map(entry).collect())
    }

    pub(super) fn words(&self, address: u64, len: u64) -> Option<Vec<u64>> {
        let mut words = vec![0u64; len as usize];
        self.memory.read(address, zerocopy::IntoBytes::as_mut_bytes(&mut words[..])).map(|()| words)
    }
}
