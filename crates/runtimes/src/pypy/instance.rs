//! PyPy as one process runs it.

use std::cell::RefCell;
use std::rc::Rc;

use profile::Note;
use protocol::arch::Cpu;
use walk::pypy::Layout;

use super::code::Codes;
use super::log::Parser;
use super::roles::Roles;
use super::traces::Traces;
use super::unwinding::Walker;
use super::{code_map, merge};
use crate::context::Context;
use crate::merge::Step;
use crate::module::Region;
use crate::raw::{Code, JitLog, Walk};
use crate::runtime::{Interpreter, Sample, Unwinder};

/// The traces of this many processes that have ended are kept, for children that announce themselves late.
const ENDED_LOGS: usize = 16;

/// The compiled code of each process, by the name of its log, oldest first.
#[derive(Default)]
pub struct Logs(Vec<(u64, Rc<RefCell<Traces>>)>);

impl Logs {
    /// The traces of a new log, which start as a copy of its parent's.
    fn begin(&mut self, log: u64, parent: u64) -> Rc<RefCell<Traces>> {
        let parent = self.0.iter().find(|(log, _)| *log == parent);
        let traces = Rc::new(parent.map(|(_, traces)| RefCell::clone(traces)).unwrap_or_default());
        let has_ended = |traces: &Rc<_>| Rc::strong_count(traces) == 1;
        if self.0.iter().filter(|(_, traces)| has_ended(traces)).count() > ENDED_LOGS {
            self.0.extract_if(.., |(_, traces)| has_ended(traces)).next();
        }
        self.0.push((log, traces.clone()));
        traces
    }
}

#[derive(PartialEq)]
enum Calibration {
    Running,
    Failed,
    Done(Box<Layout>),
}

pub struct Instance {
    context: Context,
    cpu: Cpu,
    calibration: Calibration,
    logs: Rc<RefCell<Logs>>,
    /// The name of its log, or 0 if it has none.
    log: u64,
    parser: Parser,
    traces: Rc<RefCell<Traces>>,
    codes: Codes,
    roles: Roles,
}

impl Instance {
    pub fn new(context: &Context, library: &Region, logs: &Rc<RefCell<Logs>>) -> Self {
        let cpu = library.module.binary.elf.cpu;
        Self {
            context: context.clone(),
            cpu,
            calibration: Calibration::Running,
            logs: logs.clone(),
            log: 0,
            parser: Parser::new(cpu),
            traces: Rc::default(),
            codes: Codes::new(context),
            roles: Roles::new(library),
        }
    }
}

impl Interpreter for Instance {
    fn merge(&mut self, sample: &Sample, unwinder: &mut Unwinder, steps: &mut Vec<Step>) {
        let traces = self.traces.borrow();
        let mut walker = Walker::new(sample, &traces, &mut self.roles);
        let native = unwinder.unwind(sample, &mut walker);
        if self.log == 0 && walker.compiled.iter().any(Option::is_some) {
            if !sample.raw.is_standalone {
                self.context.note(Note::PyPyWithoutLog);
            } else if matches!(&self.calibration, Calibration::Done(layout) if layout.map_has_inlining == 0) {
                self.context.note(Note::PyPyInliningUnknown);
            }
        }
        let stack = merge::Stack { native, roles: &walker.roles, compiled: &walker.compiled };
        let is_early = sample.raw.walk == Walk::NoInterpreter && self.calibration != Calibration::Failed;
        merge::merge(sample, &stack, &traces, &mut self.codes, is_early, steps);
    }

    fn add_code(&mut self, code: &Code) {
        if let Calibration::Done(layout) = &self.calibration {
            self.codes.add(layout, code);
            // Without a log, the map of compiled code is read from outside.
            if self.log == 0 {
                self.pin_code(code.header.key);
            }
        }
    }

    fn pin_code(&mut self, key: u64) {
        self.codes.pin(key);
    }

    fn add_jit_log(&mut self, JitLog { header, bytes }: &JitLog) {
        if header.log == 0 {
            let trace = code_map::trace(self.cpu, bytes, |id| self.codes.routine(id));
            return trace.into_iter().for_each(|trace| self.traces.borrow_mut().add(Rc::new(trace)));
        }
        if std::mem::replace(&mut self.log, header.log) != header.log {
            self.traces = self.logs.borrow_mut().begin(header.log, header.parent);
        }
        if header.follows_loss != 0 {
            self.parser.resume();
            self.context.note(Note::PyPyLogIncomplete);
        }
        match header.code_address {
            0 => self.parser.add_text(bytes, &mut self.traces.borrow_mut()),
            _ => self.parser.add_code(bytes),
        }
    }

    fn set_located(&mut self, found: Option<&walk::Interpreter>) {
        self.calibration = match found {
            Some(walk::Interpreter::PyPy(runtime)) => Calibration::Done(runtime.layout.into()),
            _ => Calibration::Failed,
        };
    }
}
