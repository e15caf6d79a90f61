//! What stands in for the JIT's log in a process without an agent: the map that PyPy keeps of its compiled code, and
//! the code objects that it names. Only the traces that samples meet are read, and after the thread has gone on.

use rustc_hash::{FxHashMap, FxHashSet};
use walk::Memory;
use walk::pypy::{LogHeader, MappedCode, MappedFrame, Runtime, entry};
use walk::record::{PythonEntry, kind};
use zerocopy::{FromZeros, IntoBytes};

use crate::collect::{Context, Image};
use crate::outside::code_record;
use crate::{arch, sys};

/// Searches for code objects take at most one part in this many of the collector's time.
const SEARCH_PAUSE_FACTOR: u64 = 20;

#[derive(Default)]
pub struct CodeMap {
    /// By their start. New code that takes the place of freed code differs in the rest.
    sent: FxHashMap<u64, MappedCode>,
    /// The ids that a search has not found. Those of PyPy's built-in modules are in no list.
    missing: FxHashSet<u64>,
    next_search_ns: u64,
}

impl CodeMap {
    /// Sends what the recorder lacks to name the frames of a sample. `stack_word` reads that sample's stack.
    pub fn send_news(
        context: &mut Context,
        image: &mut Image,
        pc: u64,
        entries: &[PythonEntry],
        stack_word: impl Fn(u64) -> Option<u64>,
    ) -> Option<()> {
        let runtime = image.pypy.filter(|_| !image.has_agent)?;
        let memory = image.memory.snapshot();
        let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
        let returns = of_kind(entry::COMPILED_CALL)
            .filter_map(|call| stack_word(call.address.checked_sub(arch::RETURN_ADDRESS_BELOW_SP)?));
        let addresses: FxHashSet<_> = returns.map(|address| address.wrapping_sub(1)).chain([pc]).collect();

        let map = &mut image.code_map;
        let mut new = FxHashMap::default();
        for code in addresses.into_iter().filter_map(|address| runtime.mapped_code(&memory, address)) {
            if map.sent.get(&code.start) != Some(&code) && !new.contains_key(&code.start) {
                let mut frames = vec![MappedFrame::new_zeroed(); code.frame_count as usize];
                new.extend(memory.read(code.frames, frames.as_mut_bytes()).map(|()| (code.start, (code, frames))));
            }
        }
        let inlined = new.values().flat_map(|(_, frames)| frames).map(|frame| frame.code);
        let ids = inlined.chain(of_kind(entry::INTERPRETED_CALL).map(|call| call.code));
        let is_wanted = |id: &u64| *id != 0 && !image.described_code.contains(id) && !map.missing.contains(id);
        let wanted: FxHashSet<_> = ids.filter(is_wanted).collect();
        let found = if wanted.is_empty() { Some(Vec::new()) } else { map.search(&runtime, &memory, wanted) };
        // If the search has to wait, the traces are sent once more after it.
        map.sent.extend(new.values().filter(|_| found.is_some()).map(|&(code, _)| (code.start, code)));

        for (id, record) in found.unwrap_or_default() {
            image.described_code.insert(id);
            image.send(context, kind::CODE, record);
        }
        for (code, frames) in new.into_values() {
            let machine_code = image.memory.read_up_to(code.start, code.len as usize);
            let header = LogHeader::default();
            let parts = [header.as_bytes(), code.as_bytes(), frames.as_bytes(), &machine_code];
            image.send(context, kind::PYPY_LOG, parts.concat());
        }
        Some(())
    }

    /// The record of each wanted code object that exists; or nothing, if it is too soon after the last search.
    fn search(
        &mut self,
        runtime: &Runtime,
        memory: &impl Memory,
        mut wanted: FxHashSet<u64>,
    ) -> Option<Vec<(u64, Vec<u8>)>> {
        let start_ns = Some(sys::now_ns()).filter(|&now_ns| now_ns >= self.next_search_ns)?;
        let found = runtime.code_objects(memory).filter(|(id, _)| wanted.remove(id));
        let records = found.filter_map(|(id, code)| Some((id, code_record(memory, id, &runtime.code(memory, code)?)?)));
        let records = records.collect();
        self.missing.extend(wanted);
        self.next_search_ns = start_ns + (sys::now_ns() - start_ns) * SEARCH_PAUSE_FACTOR;
        Some(records)
    }
}
