//! Code that a program generates while it runs, as its compiler describes it: by GDB's JIT interface, a perf map or a
//! jitdump file.

mod jitdump;
mod listings;
mod object;
mod perf_map;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use ::object::{Object, ObjectSection, ObjectSymbol};
use profile::{Frame, FrameFlags, FrameId, Function, FunctionFlags, Layer, Module, ModuleId};
use rustc_hash::FxHashMap;
use walk::elf::Image;

pub(crate) use listings::Listings;

use crate::address_space::Region;
use crate::binary::{Binary, Memo};
use crate::catalog::Catalog;
use crate::native::NativeModule;
use crate::numba;

const DESCRIPTOR: &str = "__jit_debug_descriptor";
/// Names what CPython's own JIT has compiled, until that is merged with the Python frame which it runs.
pub(crate) const PYTHON_JIT: &str = "[python jit]";

/// The address of a module's list of registered objects. LLVM keeps the symbol local, among 175,000 others.
pub fn find_list(module: Image) -> Option<u64> {
    let file = ::object::File::parse(module.bytes).ok()?;
    let mentions = |table| {
        file.section_by_name(table)?.data().ok().and_then(|names| memchr::memmem::find(names, DESCRIPTOR.as_bytes()))
    };
    let exported = mentions(".dynstr").map(|_| file.dynamic_symbols()).into_iter().flatten();
    let local = std::iter::once_with(|| mentions(".strtab").map(|_| file.symbols())).flatten().flatten();
    let mut data =
        exported.chain(local).filter(|symbol| symbol.kind() == ::object::SymbolKind::Data && symbol.is_definition());
    data.find(|symbol| symbol.name() == Ok(DESCRIPTOR)).map(|symbol| symbol.address().wrapping_add(module.bias))
}

/// One function of generated code, before it is interned.
pub(crate) struct GeneratedFrame {
    pub function: Function,
    pub defined_in: Option<PathBuf>,
    pub file: Option<PathBuf>,
    pub line: u32,
    pub flags: FrameFlags,
}

impl GeneratedFrame {
    pub fn named(name: impl Into<String>, layer: Layer) -> Self {
        Self { function: Function::new(name, layer), defined_in: None, file: None, line: 0, flags: FrameFlags::empty() }
    }

    pub fn intern(self, catalog: &mut Catalog, module: ModuleId) -> FrameId {
        let mut file = |path: Option<PathBuf>| path.map(|path| catalog.file(&path).id);
        let (defined_in, file) = (file(self.defined_in), file(self.file.filter(|_| self.line > 0)));
        let function = catalog.builder.function(Function { module: Some(module), file: defined_in, ..self.function });
        catalog.builder.frame(Frame { function, file, line: self.line, flags: self.flags })
    }
}

pub(crate) fn module_named(catalog: &mut Catalog, name: &str) -> ModuleId {
    catalog.builder.module(Module { path: name.into(), ..Module::default() })
}

/// How the frames of one registered object are named.
pub(crate) struct Naming {
    numba: Option<numba::Parents>,
    frames: Memo<Rc<[FrameId]>>,
}

impl Naming {
    pub fn frames(&self, catalog: &mut Catalog, module: &NativeModule, address: u64) -> Rc<[FrameId]> {
        let Some(parents) = &self.numba else {
            return self.frames.get(address, || plain_frames(catalog, module, address));
        };
        self.frames.get(address, || {
            let (frames, id) = (numba::frames(catalog, &module.binary.symbols, parents, address), module.id(catalog));
            if frames.is_empty() {
                return module.frames(catalog, address);
            }
            frames.into_iter().map(|frame| frame.intern(catalog, id)).collect()
        })
    }
}

fn plain_frames(catalog: &mut Catalog, module: &NativeModule, address: u64) -> Rc<[FrameId]> {
    let as_generated = |catalog: &mut Catalog, frame: FrameId| {
        let frame = catalog.builder.profile.frames[frame];
        let native = catalog.builder.profile.functions[frame.function].clone();
        let Function { name, layer, flags, .. } = listed_function(&native.name);
        let function = catalog.builder.function(Function { name, layer, flags: flags | native.flags, ..native });
        catalog.builder.frame(Frame { function, ..frame })
    };
    module.frames(catalog, address).iter().map(|&frame| as_generated(catalog, frame)).collect()
}

/// The objects of all processes. A forked child has its parent's, at the same addresses.
#[derive(Default)]
pub(crate) struct Objects {
    by_contents: FxHashMap<u64, Vec<Region>>,
    parents: numba::Parents,
}

impl Objects {
    /// The code of one image. A malformed one has none.
    pub fn regions(&mut self, catalog: &Catalog, image: Vec<u8>, is_numba: bool) -> &[Region] {
        self.by_contents.entry(walk::hash::bytes(0, &image)).or_insert_with(|| {
            let Some(object::Linked { file, code }) = object::link(image) else { return Vec::new() };
            let path = Path::new(if is_numba { "[numba]" } else { "[jit]" });
            let module = Rc::new(NativeModule::new(Binary::new(path, file.leak(), catalog.options.map_file)));
            let numba = is_numba.then(|| self.parents.learn(&module.binary.symbols));
            let naming = Some(Rc::new(Naming { numba, frames: Memo::default() }));
            code.into_iter()
                .map(|extent| Region { extent, bias: 0, module: module.clone(), naming: naming.clone() })
                .collect()
        })
    }
}

/// A function for a perf map.
pub struct MapEntry {
    pub pid: u32,
    pub extent: std::ops::Range<u64>,
    pub name: String,
}

pub(crate) fn map_entries(pid: u32, region: &Region) -> impl Iterator<Item = MapEntry> + '_ {
    let parents = region.naming.as_ref().and_then(|naming| naming.numba.as_ref());
    let symbols = region.module.binary.symbols.symbols().filter(|symbol| region.extent.contains(&symbol.extent.start));
    symbols.map(move |symbol| {
        let plain = || crate::symbols::Name::of_symbol(symbol.raw_name).short;
        MapEntry {
            pid,
            name: parents.map_or_else(plain, |parents| numba::function(symbol.raw_name, parents).name),
            extent: symbol.extent,
        }
    })
}

/// Trampolines that `python -X perf` puts around each Python frame say nothing that the frame does not.
pub(crate) fn listed_function(name: &str) -> Function {
    match name.strip_prefix("py::") {
        Some(rest) if rest.starts_with("jit") && !rest.contains('/') => Function::new(PYTHON_JIT, Layer::Jit),
        Some(_) => Function { flags: FunctionFlags::GLUE, ..Function::new("perf trampoline", Layer::Interpreter) },
        None => Function::new(name, Layer::Jit),
    }
}
