//! The interpreter as one process has loaded it.

use std::cell::OnceCell;
use std::rc::Rc;

use walk::cpython::Version;
use walk::record::PythonEntry;

use super::eval::EvalFunction;
use crate::address_space::{AddressSpace, Region};
use crate::native::NativeModule;
use crate::stack_image::StackView;
use crate::unwind::{NativeFrame, Restart};

pub struct Instance {
    pub version: Version,
    module: Rc<NativeModule>,
    bias: u64,
    eval: Rc<EvalFunction>,
    has_jit: OnceCell<bool>,
}

impl Instance {
    /// The interpreter in a region, if it has one; or a sentence for the user, if we do not know its version.
    pub fn in_region(region: &Region) -> Option<Result<Self, String>> {
        let (module, interpreter) = (region.module.clone(), region.module.interpreter.as_ref()?);
        let version = interpreter.version(&module.binary);
        Some(version.map(|version| Self {
            version,
            module,
            bias: region.bias,
            eval: interpreter.eval.clone(),
            has_jit: OnceCell::new(),
        }))
    }

    /// Whether it was built with CPython's own JIT compiler, which reads this variable.
    pub fn has_jit(&self) -> bool {
        let mentions_switch = || memchr::memmem::find(self.module.binary.contents.bytes, b"PYTHON_JIT\0").is_some();
        self.version.at_least(3, 13) && *self.has_jit.get_or_init(mentions_switch)
    }

    pub fn is_eval(&self, frame: &NativeFrame) -> bool {
        self.stated(frame).is_none_or(|address| self.eval.contains(&self.module.binary, address))
    }

    /// Gives the eval frames above a stack pointer, one after the other, for a walk that has failed.
    pub fn restarts<'a>(
        &'a self,
        space: &'a AddressSpace,
        stack: &'a StackView,
        entries: &'a [PythonEntry],
    ) -> impl FnMut(u64) -> Option<Restart> + 'a {
        let mut anchors = anchors(entries).rev();
        move |sp| {
            anchors.by_ref().filter(|&anchor| anchor >= sp || !stack.is_own(sp)).find_map(|anchor| {
                let caller = self.eval.caller(anchor, stack).filter(|caller| space.is_return_address(caller.pc()))?;
                Some(Restart { anchor, caller })
            })
        }
    }

    /// Learns from a stack that was walked what a restart needs to know.
    pub fn learn(&self, native: &[NativeFrame], entries: &[PythonEntry]) {
        if !self.eval.knows_shape()
            && let Some(anchor) = anchors(entries).next()
            && let Some(frame) = native.iter().find(|frame| (frame.sp..frame.end).contains(&anchor))
            && let Some(address) = self.stated(frame)
        {
            self.eval.learn(&self.module.binary, address, frame.end - anchor);
        }
    }

    fn stated(&self, frame: &NativeFrame) -> Option<u64> {
        frame.address.map(|address| address.inside().wrapping_sub(self.bias))
    }
}

fn anchors(entries: &[PythonEntry]) -> impl DoubleEndedIterator<Item = u64> {
    entries.iter().filter(|entry| entry.kind == PythonEntry::ANCHOR).map(|entry| entry.address)
}
