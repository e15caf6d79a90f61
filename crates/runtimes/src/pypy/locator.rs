//! PyPy in a running process.
//!
//! Without an agent there is no log of the JIT. The map that PyPy keeps of its compiled code stands in for it, with the
//! code objects that it names. Only the traces that samples meet are read, and after the thread has gone on.

use std::time::Instant;

use profile::Note;
use protocol::arch::Cpu;
use protocol::record::LogHeader;
use rustc_hash::{FxHashMap, FxHashSet};
use walk::pypy::{MappedCode, MappedFrame, Runtime, entry};
use walk::{Interpreter, Memory};
use zerocopy::{FromZeros, IntoBytes};

use super::arch;
use super::calibration::Calibration;
use crate::locate::{self, LoadedModule};
use crate::raw::{Code, JitLog, RawStack};

/// Searches for code objects take at most one part in this many of the collector's time.
const SEARCH_PAUSE_FACTOR: u32 = 20;

pub struct Locator {
    calibration: Calibration,
    path: String,
    /// The library's first address.
    start: u64,
    /// By their start. New code that takes the place of freed code differs in the rest.
    sent: FxHashMap<u64, MappedCode>,
    /// The ids that a search has not found. Those of PyPy's built-in modules are in no list.
    missing: FxHashSet<u64>,
    next_search: Instant,
}

impl Locator {
    pub fn new(library: &LoadedModule, calibration: Calibration) -> Self {
        let ((sent, missing), path) = (Default::default(), library.path.display().to_string());
        Self { calibration, path, start: library.start, sent, missing, next_search: Instant::now() }
    }

    /// Each wanted code object that exists; or nothing, if it is too soon after the last search.
    fn search(&mut self, runtime: &Runtime, memory: &impl Memory, mut wanted: FxHashSet<u64>) -> Option<Vec<Code>> {
        let start = Some(Instant::now()).filter(|&now| now >= self.next_search)?;
        let found = runtime.code_objects(memory).filter(|(id, _)| wanted.remove(id));
        let codes = found.filter_map(|(id, code)| Code::read(memory, id, &runtime.code(memory, code)?)).collect();
        self.missing.extend(wanted);
        self.next_search = start + start.elapsed() * SEARCH_PAUSE_FACTOR;
        Some(codes)
    }
}

impl locate::Locator for Locator {
    fn poll(&self) -> Option<Result<Interpreter, Note>> {
        Some(match self.calibration.get()? {
            &Ok(layout) => Ok(Interpreter::PyPy(Runtime { layout, start: self.start })),
            Err(reason) => Err(Note::PyPyLayoutUnknown { path: self.path.clone(), reason: reason.clone() }),
        })
    }

    fn wait(&self) {
        self.calibration.wait();
    }

    fn read_compiled(
        &mut self,
        memory: &dyn Memory,
        stack: &RawStack,
        described: &FxHashSet<u64>,
    ) -> (Vec<Code>, Vec<JitLog>) {
        let Some(&Ok(layout)) = self.calibration.get() else { return Default::default() };
        let (runtime, memory) = (Runtime { layout, start: self.start }, &memory);
        let of_kind = |kind| stack.entries.iter().filter(move |entry| entry.kind == kind);
        let shape = arch::shape(Cpu::default());
        let returns = of_kind(entry::COMPILED_CALL)
            .flat_map(|call| shape.possible_returns(&stack.native, &stack.registers, call.address, memory));
        let addresses: FxHashSet<_> = returns.map(|pc| pc.wrapping_sub(1)).chain([stack.registers.pc()]).collect();

        let mut new = FxHashMap::default();
        for code in addresses.into_iter().filter_map(|address| runtime.mapped_code(memory, address)) {
            if self.sent.get(&code.start) != Some(&code) && !new.contains_key(&code.start) {
                let mut frames = vec![MappedFrame::new_zeroed(); code.frame_count as usize];
                new.extend(memory.read(code.frames, frames.as_mut_bytes()).map(|()| (code.start, (code, frames))));
            }
        }
        let inlined = new.values().flat_map(|(_, frames)| frames).map(|frame| frame.code);
        let ids = inlined.chain(of_kind(entry::INTERPRETED_CALL).map(|call| call.code));
        let wanted: FxHashSet<_> =
            ids.filter(|id| *id != 0 && !described.contains(id) && !self.missing.contains(id)).collect();
        let found = if wanted.is_empty() { Some(Vec::new()) } else { self.search(&runtime, memory, wanted) };
        // If the search has to wait, the traces are sent once more after it.
        self.sent.extend(new.values().filter(|_| found.is_some()).map(|&(code, _)| (code.start, code)));

        let traces = new.into_values().filter_map(|(code, frames)| {
            let mut machine_code = vec![0; code.len as usize];
            memory.read(code.start, &mut machine_code)?;
            let bytes = [code.as_bytes(), frames.as_bytes(), &machine_code].concat();
            Some(JitLog { header: LogHeader::default(), bytes })
        });
        (found.unwrap_or_default(), traces.collect())
    }
}
