//! The objects that one process has registered. It may register them without end, so only the latest to be registered
//! or met are kept parsed.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::Path;
use std::rc::{Rc, Weak};

use binary::Binary;

use crate::context::Context;
use crate::module::{AddressSpace, Module, Region};
use crate::runtime::Compiler;

const MAX_PARSED: usize = 256;

/// A [linked](super::link) object. Forked processes share it.
pub struct Object {
    file: &'static [u8],
    code: Box<[Range<u64>]>,
    module: RefCell<Weak<Module>>,
}

impl Object {
    pub fn new(file: &'static [u8], code: Vec<Range<u64>>) -> Self {
        Self { file, code: code.into(), module: RefCell::default() }
    }

    pub fn regions(&self, context: &Context, compiler: &dyn Compiler) -> Vec<Region> {
        let known = self.module.borrow().upgrade();
        let module = known.unwrap_or_else(|| {
            let binary = Binary::new(Path::new(compiler.module_name()), self.file, context.files.clone());
            let data = compiler.load_object(&binary);
            Rc::new(Module::new(context, binary, vec![data], true))
        });
        self.module.replace(Rc::downgrade(&module));
        self.code.iter().map(|extent| Region { extent: extent.clone(), bias: 0, module: module.clone() }).collect()
    }
}

#[derive(Default)]
pub struct Objects {
    /// With the end of each piece of code, by its start.
    by_start: BTreeMap<u64, (u64, Rc<Object>)>,
    /// Those that are in the address space, oldest first.
    parsed: VecDeque<Rc<Object>>,
}

impl Objects {
    pub fn register(&mut self, object: &Rc<Object>) {
        for extent in &object.code {
            self.forget(extent);
            self.by_start.insert(extent.start, (extent.end, object.clone()));
        }
    }

    /// Other code has taken these addresses.
    pub fn forget(&mut self, extent: &Range<u64>) {
        while let Some((&start, _)) =
            self.by_start.range(..extent.end).next_back().filter(|(_, (end, _))| *end > extent.start)
        {
            self.by_start.remove(&start);
        }
    }

    pub fn at(&self, address: u64) -> Option<Rc<Object>> {
        let (end, object) = self.by_start.range(..=address).next_back()?.1;
        (address < *end).then(|| object.clone())
    }

    /// Puts as much of a registered object into the address space as no later code has replaced.
    pub fn parse(&mut self, object: &Rc<Object>, regions: &[Region], space: &mut AddressSpace) {
        let current = regions.iter().filter(|region| self.has(object, &region.extent));
        current.for_each(|region| space.add(region.clone()));
        self.parsed.push_back(object.clone());
    }

    /// Takes the oldest out of the address space. Call it only between samples.
    pub fn trim(&mut self, space: &mut AddressSpace) {
        while self.parsed.len() > MAX_PARSED
            && let Some(object) = self.parsed.pop_front()
        {
            object.code.iter().filter(|extent| self.has(&object, extent)).for_each(|extent| space.remove(extent.start));
            // Even a weak reference would keep the module's own memory.
            if object.module.borrow().strong_count() == 0 {
                object.module.take();
            }
        }
    }

    fn has(&self, object: &Rc<Object>, extent: &Range<u64>) -> bool {
        self.by_start.get(&extent.start).is_some_and(|(_, current)| Rc::ptr_eq(current, object))
    }
}
