//! The Python functions of one process, as frames: interpreted ones from their code objects, compiled ones from the log.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use binary::memo::with_room;
use binary::text::text;
use profile::{FrameFlags, Layer};
use rustc_hash::FxHashMap;
use walk::cpython::lines::LineRange;
use walk::pypy::Layout;

use super::traces::{Location, Routine};
use crate::context::Context;
use crate::frame::{Frame, Function};
use crate::python::{Definition, Described};
use crate::raw;

/// Parts of the interpreter that are written in Python have file names that start so.
const BUILT_IN: &[u8] = b"<builtin>/";

pub struct Codes {
    context: Context,
    by_id: Described<Code>,
    /// The true names of files that have a comma, by the log's spelling.
    files: FxHashMap<Box<[u8]>, Box<[u8]>>,
    functions: FxHashMap<(Routine, Layer), Rc<Function>>,
    interpreted: FxHashMap<(u64, Option<i32>), Rc<Frame>>,
    /// By a location and whether it is inlined.
    compiled: FxHashMap<(*const Location, bool), CompiledFrame>,
}

/// It holds its location, so that no other can get that address.
type CompiledFrame = (Rc<Location>, Rc<Frame>);

struct Code {
    routine: Routine,
    lines: Vec<LineRange>,
}

impl Codes {
    pub fn new(context: &Context) -> Self {
        let (by_id, files, functions, interpreted, compiled) = Default::default();
        Self { context: context.clone(), by_id, files, functions, interpreted, compiled }
    }

    pub fn add(&mut self, layout: &Layout, raw: &raw::Code) {
        let first_line = raw.header.first_line;
        let as_logged = |text: &[u8]| text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
        let routine = Routine { name: raw.name.clone().into(), file: as_logged(&raw.file), first_line };
        if *routine.file != *raw.file {
            self.files.insert(routine.file.clone(), raw.file.clone().into());
        }
        let lines = layout.line_ranges(&raw.line_table, first_line).collect();
        if self.by_id.add(raw.header.key, || Code { routine, lines }) {
            self.interpreted.clear();
        }
    }

    pub fn pin(&mut self, id: u64) {
        self.by_id.pin(id);
    }

    pub fn routine(&self, id: u64) -> Option<&Routine> {
        self.by_id.get(id).map(|code| &code.routine)
    }

    /// Without a position, the frame has no line.
    pub fn interpreted(&mut self, id: u64, position: Option<i32>) -> Rc<Frame> {
        if let Some(frame) = self.interpreted.get(&(id, position)) {
            return frame.clone();
        }
        let Some(Code { routine, lines }) = self.by_id.get(id) else { return self.without_line(None) };
        let line = position.and_then(|position| match u32::try_from(position) {
            Ok(position) => lines.get(lines.partition_point(|range| range.end <= position))?.line,
            Err(_) => Some(routine.first_line),
        });
        let frame = Frame::at_line(&self.function(routine.clone(), Layer::Python), line.unwrap_or(0));
        self.interpreted.entry((id, position)).or_insert(frame.into()).clone()
    }

    /// An interpreted function of which no frame was found.
    pub fn without_line(&mut self, routine: Option<&Routine>) -> Rc<Frame> {
        Rc::new(match routine {
            Some(routine) => Frame::at_line(&self.function(routine.clone(), Layer::Python), 0),
            None => Frame::of(Function::unnamed("[unknown Python function]", Layer::Python)),
        })
    }

    pub fn compiled(&mut self, location: &Rc<Location>, inlined: bool) -> Rc<Frame> {
        let key = (Rc::as_ptr(location), inlined);
        if let Some((_, frame)) = self.compiled.get(&key) {
            return frame.clone();
        }
        let flags = if inlined { FrameFlags::COMPILED | FrameFlags::INLINED } else { FrameFlags::COMPILED };
        let frame = match &**location {
            Location::Python { routine, line } => {
                Rc::new(Frame { flags, ..Frame::at_line(&self.function(routine.clone(), Layer::PyPyJit), *line) })
            }
            Location::Builtin(name) => {
                Rc::new(Frame { flags, ..Frame::of(Function::new(format!("{} loop", text(name)), Layer::Interpreter)) })
            }
            Location::Callee(_) | Location::Unknown => unknown_compiled(),
        };
        with_room(&mut self.compiled).insert(key, (location.clone(), frame.clone()));
        frame
    }

    fn function(&mut self, routine: Routine, layer: Layer) -> Rc<Function> {
        let function = with_room(&mut self.functions).entry((routine, layer)).or_insert_with_key(|(routine, _)| {
            let path = Path::new(OsStr::from_bytes(self.files.get(&routine.file).unwrap_or(&routine.file)));
            let (name, first_line) = (text(&routine.name), routine.first_line);
            let function =
                Definition { path, first_line, name, is_qualified: false, spans: &[] }.function(&self.context);
            let layer = if routine.file.starts_with(BUILT_IN) { Layer::Interpreter } else { layer };
            Rc::new(Function { layer, ..function })
        });
        function.clone()
    }
}

/// Compiled code that the log has not described.
pub fn unknown_compiled() -> Rc<Frame> {
    Rc::new(Frame { flags: FrameFlags::COMPILED, ..Frame::of(Function::unnamed("[PyPy JIT code]", Layer::PyPyJit)) })
}
