//! The Python functions of one process, as frames: interpreted ones from their code objects, compiled ones from the log.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use profile::{FileId, Frame, FrameFlags, FrameId, Function, FunctionFlags, FunctionId, Layer};
use rustc_hash::FxHashMap;
use walk::cpython::Version;
use walk::cpython::lines::{self, LineRange};
use walk::pypy::Layout;
use walk::record::RawCode;

use super::traces::{Location, Routine};
use crate::catalog::Catalog;
use crate::memo::with_room;
use crate::python::{Definition, Described};
use crate::sources;

/// Parts of the interpreter that are written in Python have file names that start so.
const BUILT_IN: &[u8] = b"<builtin>/";

#[derive(Default)]
pub struct Codes {
    by_id: Described<Code>,
    /// The true names of files that have a comma, by the log's spelling.
    files: FxHashMap<Box<[u8]>, Box<[u8]>>,
    functions: FxHashMap<(Routine, Layer), (FunctionId, Option<FileId>)>,
    interpreted: FxHashMap<(u64, Option<i32>), FrameId>,
    /// It holds each location, so that no other can get its address.
    compiled: FxHashMap<(*const Location, bool), (Rc<Location>, FrameId)>,
}

struct Code {
    routine: Routine,
    lines: Vec<LineRange>,
}

impl Codes {
    pub fn add(&mut self, layout: &Layout, raw: &RawCode) {
        let first_line = raw.header.first_line;
        let as_logged = |text: &[u8]| text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
        let routine = Routine { name: raw.name.into(), file: as_logged(raw.file), first_line };
        if *routine.file != *raw.file {
            self.files.insert(routine.file.clone(), raw.file.into());
        }
        let lines = match layout.own_line_tables {
            0 => lines::ranges(Version(layout.version as _), raw.line_table, first_line).collect(),
            _ => walk::pypy::lines::ranges(raw.line_table, first_line).collect(),
        };
        if self.by_id.add(raw.header.key, || Code { routine, lines }) {
            self.interpreted.clear();
        }
    }

    pub fn pin(&mut self, id: u64) {
        self.by_id.pin(id);
    }

    pub fn forget_frames(&mut self) {
        (self.functions, self.interpreted, self.compiled) = Default::default();
    }

    pub fn routine(&self, id: u64) -> Option<&Routine> {
        self.by_id.get(id).map(|code| &code.routine)
    }

    /// Without a position, the frame has no line.
    pub fn interpreted(&mut self, catalog: &mut Catalog, directory: &Path, id: u64, position: Option<i32>) -> FrameId {
        if let Some(&frame) = self.interpreted.get(&(id, position)) {
            return frame;
        }
        let Some(Code { routine, lines }) = self.by_id.get(id) else {
            return self.without_line(catalog, directory, None);
        };
        let line = position.and_then(|position| match u32::try_from(position) {
            Ok(position) => lines.get(lines.partition_point(|range| range.end <= position))?.line,
            Err(_) => Some(routine.first_line),
        });
        let (function, file) = self.function(catalog, directory, routine.clone(), Layer::Python);
        let frame = Frame { function, file, line: line.unwrap_or(0), flags: FrameFlags::empty() };
        *self.interpreted.entry((id, position)).or_insert(catalog.builder.frame(frame))
    }

    /// An interpreted function of which no frame was found.
    pub fn without_line(&mut self, catalog: &mut Catalog, directory: &Path, routine: Option<&Routine>) -> FrameId {
        let Some(routine) = routine else {
            return unnamed(catalog, "[unknown Python function]", Layer::Python, FrameFlags::empty());
        };
        let (function, file) = self.function(catalog, directory, routine.clone(), Layer::Python);
        catalog.builder.frame(Frame { file, ..Frame::of(function) })
    }

    pub fn compiled(
        &mut self,
        catalog: &mut Catalog,
        directory: &Path,
        location: &Rc<Location>,
        inlined: bool,
    ) -> FrameId {
        let key = (Rc::as_ptr(location), inlined);
        if let Some(&(_, frame)) = self.compiled.get(&key) {
            return frame;
        }
        let flags = if inlined { FrameFlags::COMPILED | FrameFlags::INLINED } else { FrameFlags::COMPILED };
        let frame = match &**location {
            Location::Python { routine, line } => {
                let (function, file) = self.function(catalog, directory, routine.clone(), Layer::PyPyJit);
                catalog.builder.frame(Frame { function, file, line: *line, flags })
            }
            Location::Builtin(name) => {
                let function = Function::new(format!("{} loop", sources::text(name)), Layer::Interpreter);
                let function = catalog.builder.function(function);
                catalog.builder.frame(Frame { flags, ..Frame::of(function) })
            }
            Location::Callee(_) | Location::Unknown => unknown_compiled(catalog),
        };
        with_room(&mut self.compiled).insert(key, (location.clone(), frame));
        frame
    }

    fn function(
        &mut self,
        catalog: &mut Catalog,
        directory: &Path,
        routine: Routine,
        layer: Layer,
    ) -> (FunctionId, Option<FileId>) {
        *self.functions.entry((routine, layer)).or_insert_with_key(|(routine, _)| {
            let path = Path::new(OsStr::from_bytes(self.files.get(&routine.file).unwrap_or(&routine.file)));
            let (name, first_line) = (sources::text(&routine.name), routine.first_line);
            let function = Definition { path, first_line, name, is_qualified: false }.function(catalog, directory);
            let (layer, file) =
                (if routine.file.starts_with(BUILT_IN) { Layer::Interpreter } else { layer }, function.file);
            (catalog.builder.function(Function { layer, ..function }), file)
        })
    }
}

/// Compiled code that the log has not described.
pub fn unknown_compiled(catalog: &mut Catalog) -> FrameId {
    unnamed(catalog, "[PyPy JIT code]", Layer::PyPyJit, FrameFlags::COMPILED)
}

fn unnamed(catalog: &mut Catalog, name: &str, layer: Layer, flags: FrameFlags) -> FrameId {
    let function = catalog.builder.function(Function { flags: FunctionFlags::UNNAMED, ..Function::new(name, layer) });
    catalog.builder.frame(Frame { flags, ..Frame::of(function) })
}
