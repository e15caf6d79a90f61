//! Turning the steps of one merged stack into frames.

use std::rc::Rc;

use profile::{FrameFlags, Layer, Note, state};
use unwind::{Address, NativeFrame};

use super::named_path::{NamedPath, Place};
use crate::context::Context;
use crate::frame::{Frame, Function};
use crate::jit::{self, Listings};
use crate::merge::{self, Step};
use crate::module::Module;
use crate::runtime::{Interpreter, Sample, Sighting};

pub struct Namer<'a> {
    context: &'a Context,
    sample: &'a Sample<'a>,
    interpreter: Option<&'a dyn Interpreter>,
    listings: &'a mut Listings,
    frames: &'a mut Vec<Rc<Frame>>,
    /// The last native frame runs Python frames.
    under_eval: bool,
    /// The steps so far would get the same frames in a later sample.
    is_cacheable: bool,
    leaf: Option<(Rc<Module>, u64)>,
}

impl<'a> Namer<'a> {
    pub fn new(
        context: &'a Context,
        sample: &'a Sample<'a>,
        interpreter: Option<&'a dyn Interpreter>,
        listings: &'a mut Listings,
        frames: &'a mut Vec<Rc<Frame>>,
    ) -> Self {
        Self { context, sample, interpreter, listings, frames, under_eval: false, is_cacheable: true, leaf: None }
    }

    /// Fills the frames, and returns the leaf's module and SVMA.
    pub fn name(mut self, steps: &[Step], native: &[NativeFrame], named: &mut NamedPath) -> Option<(Rc<Module>, u64)> {
        let steps = &steps[named.keep_shared(steps, native, self.sample.space.generation())..];
        let kept = self.frames.iter().zip(named.frames()).take_while(|(old, new)| Rc::ptr_eq(old, new)).count();
        self.frames.truncate(kept);
        self.frames.extend_from_slice(&named.frames()[kept..]);
        self.under_eval = named.is_under_eval();
        for step in steps {
            self.step(step, native);
            match Place::of(step, native).filter(|_| self.is_cacheable) {
                Some(place) => named.push(place, self.frames),
                None => self.is_cacheable = false,
            }
        }
        self.leaf
    }

    fn step(&mut self, step: &Step, native: &[NativeFrame]) {
        match *step {
            Step::Native(index) => self.native(native, index, false),
            Step::Eval(index) => self.native(native, index, true),
            Step::Python { code, position } => match self.interpreter.and_then(|python| python.frame(code, position)) {
                Some(frame) => self.frames.push(frame),
                None => self.gap(merge::PYTHON_UNREADABLE),
            },
            Step::Frame(ref frame) => self.frames.push(frame.clone()),
            Step::Gap(merge::STACK_NOT_COPIED) if self.sample.raw.is_cut => {
                self.frames.push(Frame::state(state::TRUNCATED))
            }
            Step::Gap(reason) => self.gap(reason),
            Step::Cut => self.frames.push(Frame::state(state::TRUNCATED)),
        }
    }

    fn native(&mut self, native: &[NativeFrame], index: usize, runs_python: bool) {
        let (address, is_leaf) = (native[index].address, index == 0);
        let under_eval = std::mem::replace(&mut self.under_eval, runs_python);
        let Some(address) = address else { return };
        let Some(region) = self.sample.space.find(address.inside()) else {
            self.is_cacheable = false;
            return match self.listings.frame(self.context, address.inside()) {
                Some(frame) => self.generated(&[frame]),
                None if under_eval && self.interpreter.is_some_and(Interpreter::has_jit) => self.python_jit(),
                None => self.frames.push(Frame::of(Function::unnamed("[unknown code]", Layer::Other)).into()),
            };
        };
        let (module, mut svma) = (&region.module, region.svma(address.inside()));
        if is_leaf && self.sample.raw.has_skid {
            svma = module.blamed_byte(svma);
        } else if is_signal_frame(native, index) {
            // A handler returns to the start of a trampoline, so the byte before that is other code.
            let pc = region.svma(address.pc());
            svma = module.binary.symbols.symbol_at(pc).filter(|it| it.extent.start == pc).map_or(svma, |_| pc);
        }
        let is_replaced = runs_python && module.has_interpreter();
        self.frames.extend(module.state(svma).map(Frame::state));
        let frames = module.sighted_frames(svma, &Sighting { sample: self.sample, native, region });
        match module.is_generated {
            true => self.generated(&frames),
            false => self.frames.extend_from_slice(&frames[usize::from(is_replaced)..]),
        }
        if is_leaf && !is_replaced {
            self.leaf = Some((module.clone(), svma));
        }
    }

    fn generated(&mut self, frames: &[Rc<Frame>]) {
        match frames {
            [frame] if frame.function.name == jit::PYTHON_JIT => self.python_jit(),
            _ => self.frames.extend_from_slice(frames),
        }
    }

    /// An interpreter's compiled code stands for the Python frame above it, as the eval function does. It does not keep
    /// that frame's position current.
    fn python_jit(&mut self) {
        (self.under_eval, self.is_cacheable) = (true, false);
        self.context.note(Note::PythonJitLines);
        if let Some(last) = self.frames.iter_mut().rfind(|frame| frame.function.layer == Layer::Python) {
            *last = Rc::new(Frame { flags: FrameFlags::COMPILED | FrameFlags::APPROXIMATE_LINE, ..Frame::clone(last) });
        }
    }

    fn gap(&mut self, reason: &'static str) {
        (self.under_eval, self.is_cacheable) = (false, false);
        self.frames.extend([state::UNWIND_FAILED, reason].map(Frame::state));
    }
}

fn is_signal_frame(native: &[NativeFrame], index: usize) -> bool {
    matches!(native.get(index + 1).and_then(|caller| caller.address), Some(Address::Interrupted(_)))
}
