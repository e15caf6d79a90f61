//! The interpreter as one process has loaded it.

use std::cell::OnceCell;
use std::rc::Rc;

use protocol::arch::PC;
use protocol::record::PythonEntry;
use unwind::{Hooks, NativeFrame, Restart};
use walk::cpython::Version;

use super::code::Codes;
use super::compiled::Stubs;
use super::{Build, pairing};
use crate::context::Context;
use crate::frame::Frame;
use crate::merge::{self, Step};
use crate::module::Region;
use crate::raw::{Code, Walk};
use crate::runtime::{Interpreter, Sample, Unwinder};

pub struct Instance {
    context: Context,
    build: Rc<Build>,
    region: Region,
    version: Version,
    codes: Codes,
    has_jit: OnceCell<bool>,
}

impl Instance {
    pub(super) fn new(context: &Context, build: Rc<Build>, region: &Region, version: Version) -> Self {
        context.python.set(Some(version));
        let (context, region) = (context.clone(), region.clone());
        Self { context, build, region, version, codes: Codes::default(), has_jit: OnceCell::new() }
    }

    fn is_eval(&self, frame: &NativeFrame) -> bool {
        self.svma(frame).is_none_or(|svma| self.build.eval.contains(&self.region.module.binary, svma))
    }

    /// Learns from a stack that was unwound what a restart needs to know.
    fn learn(&self, native: &[NativeFrame], entries: &[PythonEntry]) {
        if !self.build.eval.knows_shape()
            && let Some(anchor) = entries.iter().find(|entry| entry.kind == PythonEntry::ANCHOR)
            && let Some(frame) = native.iter().find(|frame| (frame.sp..frame.end).contains(&anchor.address))
            && let Some(svma) = self.svma(frame)
        {
            self.build.eval.learn(&self.region.module.binary, svma, frame.end - anchor.address);
        }
    }

    /// Lets a tail-calling build's handlers count as the eval function, so that their time is the Python frame's own.
    fn hide_handlers(&self, steps: &mut [Step], native: &[NativeFrame]) {
        let is_handler = |svma| self.build.eval.is_handler(&self.region.module.binary, svma);
        for step in steps {
            if let Step::Native(index) = *step
                && self.svma(&native[index]).is_some_and(is_handler)
            {
                *step = Step::Eval(index);
            }
        }
    }

    fn svma(&self, frame: &NativeFrame) -> Option<u64> {
        frame.address.map(|address| self.region.svma(address.inside()))
    }
}

impl Interpreter for Instance {
    fn merge(&mut self, sample: &Sample, unwinder: &mut Unwinder, steps: &mut Vec<Step>) {
        let Sample { mut entries, stack, .. } = *sample;
        let native = unwinder.unwind(sample, &mut Anchors { build: &self.build, sample, entries });
        self.learn(native, entries);
        let is_eval = |frame: &NativeFrame| self.is_eval(frame);
        if sample.raw.walk == Walk::NoInterpreter && native.iter().any(is_eval) {
            steps.push(Step::Gap(merge::PYTHON_UNKNOWN));
        }
        let is_linked = |frame: &NativeFrame| {
            let region = frame.address.and_then(|address| sample.space.find(address.inside()));
            region.is_some_and(|region| region.module.has_lost_lines())
        };
        let stubs = self.codes.may_have_stubs().then(|| Stubs::take(entries, |it| self.codes.stub(self.version, it)));
        let (stubs, others) = stubs.flatten().filter(|_| native.iter().any(is_linked)).unzip();
        entries = others.as_deref().unwrap_or(entries);
        let mut paired = Vec::new();
        if !self.version.at_least(3, 11) {
            let holds = |frame: &NativeFrame, address| stack.holds(frame.sp, frame.end, address);
            pairing::add_anchors(native, entries, is_eval, holds, &mut paired);
            entries = &paired;
        }
        merge::interleave(native, entries, |address| stack.is_own(address), steps);
        stubs.into_iter().for_each(|stubs| stubs.put_back(steps, native, sample.space));
        if self.version.at_least(3, 14) {
            self.hide_handlers(steps, native);
        }
    }

    fn frame(&self, code: u64, position: i32) -> Option<Rc<Frame>> {
        self.codes.frame(code, position)
    }

    fn add_code(&mut self, code: &Code) {
        self.codes.add(&self.context, self.version, code);
    }

    fn pin_code(&mut self, key: u64) {
        self.codes.pin(key);
    }

    /// A build with CPython's own JIT compiler reads this variable.
    fn has_jit(&self) -> bool {
        let bytes = self.region.module.binary.elf.bytes;
        self.version.at_least(3, 13)
            && *self.has_jit.get_or_init(|| memchr::memmem::find(bytes, b"PYTHON_JIT\0").is_some())
    }
}

/// Where unwinding has failed, it goes on from the next eval frame, which an anchor points into.
struct Anchors<'a> {
    build: &'a Build,
    sample: &'a Sample<'a>,
    /// Those that have not been tried, root first.
    entries: &'a [PythonEntry],
}

impl Hooks for Anchors<'_> {
    fn restart(&mut self, sp: u64) -> Option<Restart> {
        let Sample { stack, space, .. } = *self.sample;
        let innermost_first = std::iter::from_fn(|| self.entries.split_off_last());
        let anchors = innermost_first.filter(|entry| entry.kind == PythonEntry::ANCHOR).map(|entry| entry.address);
        anchors.filter(|&anchor| anchor >= sp || !stack.is_own(sp)).find_map(|anchor| {
            let mut caller = self.build.eval.caller(anchor, stack)?;
            caller.set(PC, Some(space.without_signature(caller.pc())));
            space.is_return_address(caller.pc()).then_some(Restart { anchor: Some(anchor), caller })
        })
    }
}
