//! The object files that a compiler registers through GDB's JIT interface.

use std::path::Path;
use std::rc::Rc;

use object::{Object, ObjectSection, ObjectSymbol};
use profile::{Carrier, Frame, FrameId, Function};
use rustc_hash::FxHashMap;
use walk::elf::Image;

use super::frame::listed_function;
use super::object::{Linked, link};
use crate::address_space::Region;
use crate::binary::Binary;
use crate::catalog::Catalog;
use crate::memo::Memo;
use crate::native::NativeModule;
use crate::numba;

const DESCRIPTOR: &str = "__jit_debug_descriptor";

/// The address of a module's list of registered objects. LLVM keeps the symbol local, among 175,000 others.
pub fn find_list(module: Image) -> Option<u64> {
    let file = object::File::parse(module.bytes).ok()?;
    let mentions = |table| {
        file.section_by_name(table)?.data().ok().and_then(|names| memchr::memmem::find(names, DESCRIPTOR.as_bytes()))
    };
    let exported = mentions(".dynstr").map(|_| file.dynamic_symbols()).into_iter().flatten();
    let local = std::iter::once_with(|| mentions(".strtab").map(|_| file.symbols())).flatten().flatten();
    let mut data =
        exported.chain(local).filter(|symbol| symbol.kind() == object::SymbolKind::Data && symbol.is_definition());
    data.find(|symbol| symbol.name() == Ok(DESCRIPTOR)).map(|symbol| symbol.address().wrapping_add(module.bias))
}

/// How the frames of one registered object are named.
pub struct Naming {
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
pub struct Objects {
    by_contents: FxHashMap<u64, Vec<Region>>,
    parents: numba::Parents,
}

impl Objects {
    /// The code of one image. A malformed one has none.
    pub fn regions(&mut self, catalog: &Catalog, image: Vec<u8>, is_numba: bool) -> &[Region] {
        self.by_contents.entry(walk::hash::bytes(0, &image)).or_insert_with(|| {
            let Some(Linked { file, code }) = link(image) else { return Vec::new() };
            let path = Path::new(if is_numba { "[numba]" } else { "[jit]" });
            let module = Rc::new(NativeModule::new(Binary::new(path, file.leak(), catalog.options.map_file)));
            let numba = is_numba.then(|| self.parents.clone());
            numba.iter().for_each(|parents| parents.learn(&module.binary.symbols));
            let naming = Some(Rc::new(Naming { numba, frames: Memo::default() }));
            code.into_iter()
                .map(|extent| Region { extent, bias: 0, module: module.clone(), naming: naming.clone() })
                .collect()
        })
    }

    pub fn forget_frames(&self, carrier: &mut Carrier) {
        // The regions of one object share these.
        for Region { module, naming, .. } in self.by_contents.values().filter_map(|regions| regions.first()) {
            module.forget_frames(carrier);
            naming.iter().for_each(|naming| naming.frames.clear());
        }
    }
}

/// A function for a perf map.
pub struct MapEntry {
    pub pid: u32,
    pub extent: std::ops::Range<u64>,
    pub name: String,
}

pub fn map_entries(pid: u32, region: &Region) -> impl Iterator<Item = MapEntry> + '_ {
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
