//! Where addresses in native code become frames.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;

use profile::{
    Carrier, FileId, Frame, FrameFlags, FrameId, Function, FunctionFlags, Layer, Module, ModuleFlags, ModuleId,
};
use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::catalog::Catalog;
use crate::cpython::{self, Interpreter};
use crate::memo::Memo;
use crate::module_names::{ModuleNames, NamedFrame};
use crate::sources::path_text;

/// What comes with the C library and the compiler, by the start of the file's name.
const SYSTEM: [&str; 12] = [
    "libc.so",
    "libc-2.",
    "ld-linux",
    "ld-2.",
    "libm.so",
    "libm-2.",
    "libpthread",
    "libdl",
    "librt",
    "libgcc_s",
    "[vdso]",
    walk::session::AGENT_NAME,
];

/// A binary as a source of frames.
pub struct NativeModule {
    pub binary: Binary,
    pub interpreter: Option<Interpreter>,
    id: Cell<Option<ModuleId>>,
    names: OnceCell<ModuleNames>,
    frames: Memo<Rc<[FrameId]>>,
    files: RefCell<FxHashMap<OsString, FileId>>,
    blamed_bytes: Memo<u64>,
}

impl NativeModule {
    pub fn new(binary: Binary) -> Self {
        let interpreter = Interpreter::in_binary(&binary);
        Self {
            binary,
            interpreter,
            id: Cell::new(None),
            names: OnceCell::new(),
            frames: Memo::default(),
            files: RefCell::default(),
            blamed_bytes: Memo::default(),
        }
    }

    pub fn blamed_byte(&self, pc: u64) -> u64 {
        self.blamed_bytes.get(pc, || self.binary.blamed_byte(pc))
    }

    /// The function at an address that the file states, then the callees inlined there. Never empty.
    pub fn frames(&self, catalog: &mut Catalog, address: u64) -> Rc<[FrameId]> {
        self.frames.get(address, || {
            let names = self.names(catalog);
            let mut sources = names.frames_at(&self.binary.symbols, address);
            names.take_notes().into_iter().for_each(|note| catalog.note(note));
            if sources.is_empty() {
                sources.push(NamedFrame::default());
            }
            let layer = cpython::layer_of(self, address, &sources[0].source);
            let frames = sources.iter().enumerate().map(|(depth, source)| {
                let flags = if depth > 0 { FrameFlags::INLINED } else { FrameFlags::empty() };
                self.frame(catalog, address, source, layer, flags)
            });
            frames.collect()
        })
    }

    pub fn names(&self, catalog: &Catalog) -> &ModuleNames {
        self.names.get_or_init(|| ModuleNames::new(&self.binary.path, &catalog.options.source_paths))
    }

    /// A source file of this binary. Later changes to it are not the code that runs, so the disk is asked once.
    pub fn file(&self, catalog: &mut Catalog, path: &Path) -> FileId {
        let known = self.files.borrow().get(path.as_os_str()).copied();
        known.unwrap_or_else(|| *self.files.borrow_mut().entry(path.into()).or_insert(catalog.file(path)))
    }

    pub fn id(&self, catalog: &mut Catalog) -> ModuleId {
        self.id.get().unwrap_or_else(|| {
            let (binary, mut flags) = (&self.binary, ModuleFlags::empty());
            flags.set(ModuleFlags::SYMBOLS, binary.symbols.has_symbol_table());
            flags.set(ModuleFlags::LINES, binary.symbols.has_lines());
            flags.set(ModuleFlags::UNWIND_TABLES, binary.tables().is_some());
            flags.set(ModuleFlags::SYSTEM, SYSTEM.iter().any(|start| binary.name().starts_with(start)));
            let build_id = binary.contents.build_id().unwrap_or_default().to_vec();
            let id = catalog.builder.module(Module { path: path_text(&binary.path), build_id, flags });
            self.id.set(Some(id));
            id
        })
    }

    pub fn forget_frames(&self, carrier: &mut Carrier) {
        self.frames.clear();
        self.id.set(self.id.get().map(|id| carrier.module(id)));
        self.files.borrow_mut().values_mut().for_each(|id| *id = carrier.file(*id));
    }

    fn frame(
        &self,
        catalog: &mut Catalog,
        address: u64,
        named: &NamedFrame,
        layer: Layer,
        flags: FrameFlags,
    ) -> FrameId {
        let (source, layer) = (&named.source, if named.cython.is_some() { Layer::Cython } else { layer });
        let mut function = match &source.name {
            Some(name) => Function {
                full_name: name.full.clone(),
                flags: named.flags,
                ..Function::new(name.short.clone(), layer)
            },
            None => Function { flags: FunctionFlags::UNNAMED, ..Function::new(self.place_name(address), layer) },
        };
        if crate::numba::is_dispatcher(&self.binary.path, &function.name) {
            function.flags |= FunctionFlags::GLUE;
        }
        let mut file = |path: Option<&Path>| path.map(|path| self.file(catalog, path));
        (function.file, function.line) = (file(source.defined_in.as_deref()), source.first_line);
        let file = file(source.file.as_deref().filter(|_| source.line > 0));
        function.module = Some(self.id(catalog));
        let function = catalog.builder.function(function);
        catalog.builder.frame(Frame { function, file, line: source.line, flags })
    }

    /// `module+0xSTART`. Code between the functions that the unwind table knows counts as one.
    fn place_name(&self, address: u64) -> String {
        let before = self.binary.tables().and_then(|tables| tables.function_before(address));
        let start = before.map_or(address, |extent| if extent.contains(&address) { extent.start } else { extent.end });
        format!("{}+{start:#x}", self.binary.name())
    }
}

/// The frame of code that belongs to no module that we know.
pub fn unknown_frame(catalog: &mut Catalog) -> FrameId {
    let function = Function { flags: FunctionFlags::UNNAMED, ..Function::new("[unknown code]", Layer::Other) };
    let function = catalog.builder.function(function);
    catalog.builder.frame(Frame::of(function))
}
