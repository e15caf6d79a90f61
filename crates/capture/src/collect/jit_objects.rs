//! The object files that JIT compilers register for debuggers, through GDB's JIT interface.
//!
//! They are copied as they appear, since a compiler may unregister them all when the interpreter shuts down.

use rustc_hash::FxHashSet;
use walk::Memory;
use walk::elf::MAGIC;

use crate::ProcessMemory;

const MAX_IMAGE_BYTES: u64 = 64 << 20;
const MAX_NEW_OBJECTS: usize = 1 << 16;

/// One library's list. New objects go to its head.
pub struct JitList {
    descriptor: u64,
    /// The address of each entry, and of its image, and the image's size.
    known: FxHashSet<[u64; 3]>,
}

impl JitList {
    pub fn new(descriptor: u64) -> Self {
        Self { descriptor, known: FxHashSet::default() }
    }

    /// Oldest first. If the list is being changed, nothing is taken from it until the next call.
    pub fn new_objects(&mut self, memory: ProcessMemory) -> Vec<Vec<u8>> {
        let (keys, images): (Vec<_>, _) = self.unknown_entries(memory).unwrap_or_default().into_iter().rev().unzip();
        self.known.extend(keys);
        images
    }

    fn unknown_entries(&self, memory: ProcessMemory) -> Option<Vec<([u64; 3], Vec<u8>)>> {
        let reader = memory.snapshot();
        let [_version_and_action, _relevant, mut entry]: [u64; 3] = reader.value(self.descriptor)?;
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        while entry != 0 && found.len() < MAX_NEW_OBJECTS && seen.insert(entry) {
            let [next, _previous, image, size]: [u64; 4] = reader.value(entry)?;
            if self.known.contains(&[entry, image, size]) {
                break;
            }
            // A malformed image is passed on empty, and so costs only its own names.
            let is_elf = size <= MAX_IMAGE_BYTES && reader.value(image) == Some(MAGIC);
            found.push(([entry, image, size], memory.read_up_to(image, if is_elf { size as usize } else { 0 })));
            entry = next;
        }
        Some(found)
    }
}
