//! PyPy as a runtime: the JIT's log as a map from machine code to lines, and the merge with the native stack.

mod code;
mod code_map;
mod log;
mod merge;
mod pairing;
mod roles;
mod traces;
mod unwind;

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use walk::pypy::{Layout, LogHeader};
use walk::record::{PythonEntry, RawCode, SampleHeader};

pub use roles::is_plumbing;

use crate::address_space::{AddressSpace, Region};
use crate::catalog::Catalog;
use crate::stack_image::StackView;
use crate::step::Step;
use crate::unwind::NativeFrame;
use code::Codes;
use log::Parser;
use roles::Roles;
use traces::Traces;

/// The traces of this many processes that have ended are kept, for children that announce themselves late.
const ENDED_LOGS: usize = 16;

/// `pypy3`, `pypy3.9`, `libpypy3.9-c.so`
pub fn is_stock_name(name: &str) -> bool {
    let is_version = |rest: &str| rest.trim_end_matches("-c").chars().all(|c| c.is_ascii_digit() || c == '.');
    name.starts_with("libpypy") || name.strip_prefix("pypy").is_some_and(is_version)
}

/// The compiled code of each process, by the name of its log, oldest first.
#[derive(Default)]
pub struct Logs(Vec<(u64, Rc<RefCell<Traces>>)>);

/// What is known about PyPy in one process. In most there is none, and then it stays empty.
#[derive(Default)]
pub struct PyPy {
    library: Option<(Range<u64>, PathBuf)>,
    /// Missing while the build is being measured.
    layout: Option<Result<Layout, ()>>,
    log: u64,
    parser: Parser,
    traces: Rc<RefCell<Traces>>,
    codes: Codes,
    roles: Roles,
    compiled: Vec<Option<unwind::Compiled>>,
    steps: Vec<Step>,
}

/// One sample, and what is needed to name its frames.
pub struct Sample<'a> {
    pub header: &'a SampleHeader,
    pub entries: &'a [PythonEntry],
    pub stack: &'a StackView<'a>,
    pub space: &'a AddressSpace,
    pub directory: &'a Path,
}

impl PyPy {
    pub fn load(&mut self, region: &Region) {
        if region.module.binary.name().starts_with("libpypy") {
            self.library.get_or_insert_with(|| (region.extent.clone(), region.module.binary.path.clone()));
        }
    }

    pub fn calibrate(&mut self, catalog: &mut Catalog, layout: Result<Layout, String>) {
        self.layout = Some(layout.map_err(|reason| {
            let path = self.library.as_ref().map(|(_, path)| path.display().to_string()).unwrap_or_default();
            catalog.note(format!(
                "The layout of {path} could not be measured ({reason}), so its stacks have compiled and native frames \
                 but no interpreted ones. This coresample knows PyPy 7.3 for Python 3.9 and later."
            ));
        }));
    }

    pub fn add_code(&mut self, code: &RawCode) {
        if let Some(Ok(layout)) = &self.layout {
            self.codes.add(layout, code);
            // Without a log, the map of compiled code is read from outside.
            if self.log == 0 {
                self.pin_code(code.header.key);
            }
        }
    }

    pub fn pin_code(&mut self, key: u64) {
        self.codes.pin(key);
    }

    pub fn forget_frames(&mut self) {
        self.codes.forget_frames();
    }

    pub fn add_log(&mut self, catalog: &mut Catalog, logs: &mut Logs, header: &LogHeader, bytes: &[u8]) {
        if header.log == 0 {
            let trace = code_map::trace(bytes, |id| self.codes.routine(id));
            return trace.into_iter().for_each(|trace| self.traces.borrow_mut().add(Rc::new(trace)));
        }
        if std::mem::replace(&mut self.log, header.log) != header.log {
            let parent = logs.0.iter().find(|(log, _)| *log == header.parent);
            self.traces = Rc::new(parent.map(|(_, traces)| RefCell::clone(traces)).unwrap_or_default());
            let has_ended = |traces: &Rc<_>| Rc::strong_count(traces) == 1;
            if logs.0.iter().filter(|(_, traces)| has_ended(traces)).count() > ENDED_LOGS {
                logs.0.extract_if(.., |(_, traces)| has_ended(traces)).next();
            }
            logs.0.push((header.log, self.traces.clone()));
        }
        if header.follows_loss != 0 {
            self.parser.resume();
            catalog.note(
                "The recorder fell behind and missed part of PyPy's JIT log, so some compiled code has no lines."
                    .into(),
            );
        }
        match header.code_address {
            0 => self.parser.add_text(bytes, &mut self.traces.borrow_mut()),
            _ => self.parser.add_code(bytes),
        }
    }

    /// Unwinds into `native`, and returns the merged stack; or nothing if the process has no PyPy.
    pub fn steps(&mut self, catalog: &mut Catalog, sample: &Sample, native: &mut Vec<NativeFrame>) -> Option<&[Step]> {
        let (library, _) = self.library.as_ref()?;
        let traces = self.traces.borrow();
        let mut role_of = |frame: &NativeFrame| self.roles.of(catalog, sample.space, library, frame);
        let roles = unwind::unwind(sample, &traces, &mut role_of, native, &mut self.compiled);
        let has_agent = sample.header.flags & SampleHeader::FROM_OUTSIDE == 0;
        if self.log == 0 && has_agent && self.compiled.iter().any(Option::is_some) {
            catalog.note(
                "PyPy's compiled code has no lines, since its JIT log could not be read. If PYPYLOG is set, give it \
                 the form SECTIONS:FILE."
                    .into(),
            );
        }
        let stack = merge::Stack { native, roles: &roles, compiled: &self.compiled };
        let is_early = sample.header.flags & SampleHeader::PYTHON_UNKNOWN != 0 && self.layout != Some(Err(()));
        merge::merge(catalog, sample, &stack, &traces, &mut self.codes, is_early, &mut self.steps);
        Some(&self.steps)
    }
}
