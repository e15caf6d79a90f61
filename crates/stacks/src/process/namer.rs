//! Turning the steps of one merged stack into frames.

use profile::{Frame, FrameFlags, FrameId, Layer, state};
use walk::record::SampleHeader;

use super::named_path::{NamedPath, Place};
use crate::address_space::{AddressSpace, Region};
use crate::catalog::Catalog;
use crate::cpython::{Codes, Instance};
use crate::jit::{self, Listings};
use crate::native;
use crate::step::Step;
use crate::unwind::{Address, Gap, NativeFrame};

pub struct Namer<'a> {
    pub catalog: &'a mut Catalog,
    pub space: &'a AddressSpace,
    pub python: Option<&'a Instance>,
    pub codes: &'a Codes,
    pub listings: &'a mut Listings,
    pub header: &'a SampleHeader,
    pub frames: &'a mut Vec<FrameId>,
    /// The last frame runs Python frames.
    pub under_eval: bool,
    /// The same steps would get the same frames in a later sample.
    pub is_lasting: bool,
    pub leaf: Option<(Region, u64)>,
}

impl Namer<'_> {
    pub fn steps(&mut self, mut steps: &[Step], native: &[NativeFrame], named: &mut NamedPath) {
        if self.is_lasting {
            steps = &steps[named.keep_shared(steps, native, self.space.generation())..];
            self.frames.extend(named.frames());
            self.under_eval = named.is_under_eval();
        }
        let mut repeatable = None;
        for step in steps {
            let before = self.frames.len();
            // A recursion is the same step again and again.
            match repeatable.filter(|(previous, _)| previous == step) {
                Some((_, frame)) => self.frames.push(frame),
                None => self.step(*step, native),
            }
            repeatable = match (step, &self.frames[before..]) {
                (Step::Python { .. }, &[frame]) => Some((*step, frame)),
                _ => None,
            };
            match Place::of(step, native).filter(|_| self.is_lasting) {
                Some(place) => named.push(place, self.frames),
                None => self.is_lasting = false,
            }
        }
    }

    fn step(&mut self, step: Step, native: &[NativeFrame]) {
        match step {
            Step::Native(index) => self.native(native[index].address, index == 0, false),
            Step::Eval(index) => self.native(native[index].address, index == 0, true),
            Step::Python { code, position } => match self.codes.frame(self.catalog, code, position) {
                Some(frame) => self.frames.push(frame),
                None => self.gap(Gap::PythonUnreadable),
            },
            Step::Gap(Gap::StackNotCopied) if self.header.flags & SampleHeader::STACK_CUT != 0 => {
                self.state(state::TRUNCATED)
            }
            Step::Frame(frame) => self.frames.push(frame),
            Step::Gap(gap) => self.gap(gap),
            Step::Cut => self.state(state::TRUNCATED),
        }
    }

    fn native(&mut self, address: Option<Address>, is_leaf: bool, runs_python: bool) {
        let under_eval = std::mem::replace(&mut self.under_eval, runs_python);
        let Some(address) = address else { return };
        let Some(region) = self.space.find(address.inside()) else {
            self.is_lasting = false;
            return match self.listings.frame(self.catalog, address.inside()) {
                Some(frame) => self.generated(&[frame]),
                None if under_eval && self.python.is_some_and(Instance::has_jit) => self.python_jit(),
                None => self.frames.push(native::unknown_frame(self.catalog)),
            };
        };
        let mut stated = region.stated(address.inside());
        // Kernel time ends at the very instruction that faulted, or just after the call, with no delay.
        if is_leaf && self.header.user_ns > 0 {
            stated = region.module.blamed_byte(stated);
        }
        let is_replaced = runs_python && region.module.interpreter.is_some();
        if region.module.interpreter.as_ref().is_some_and(|python| python.is_collector(&region.module.binary, stated)) {
            self.state(state::GC);
        }
        let frames = region.frames(self.catalog, stated);
        match region.naming {
            Some(_) => self.generated(&frames),
            None => self.frames.extend(&frames[usize::from(is_replaced)..]),
        }
        if is_leaf && !is_replaced {
            self.leaf = Some((region.clone(), stated));
        }
    }

    fn generated(&mut self, frames: &[FrameId]) {
        match frames {
            &[frame] if self.catalog.builder.profile.function_of(frame).name == jit::PYTHON_JIT => self.python_jit(),
            _ => self.frames.extend(frames),
        }
    }

    /// CPython's compiled code stands for the Python frame above it, as the eval function does. It does not keep that
    /// frame's position current.
    fn python_jit(&mut self) {
        (self.under_eval, self.is_lasting) = (true, false);
        self.catalog.note("Lines are approximate where CPython's JIT ran; PYTHON_JIT=0 gives exact ones.".into());
        let builder = &mut self.catalog.builder;
        if let Some(last) =
            self.frames.iter_mut().rfind(|frame| builder.profile.function_of(**frame).layer == Layer::Python)
        {
            let flags = FrameFlags::COMPILED | FrameFlags::APPROXIMATE_LINE;
            *last = builder.frame(Frame { flags, ..builder.profile.frames[*last] });
        }
    }

    pub fn gap(&mut self, gap: Gap) {
        (self.under_eval, self.is_lasting) = (false, false);
        self.state(state::UNWIND_FAILED);
        self.state(gap.reason());
    }

    fn state(&mut self, name: &str) {
        self.frames.push(self.catalog.builder.state(name));
    }
}
