//! The object files that a compiler registers through GDB's JIT interface.

use std::rc::Rc;

use binary::Binary;
use binary::elf::{Dynamic, Elf, RawSymbols};
use binary::symbols::SourceFrame;
use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, SHT_SYMTAB, STT_OBJECT};
use profile::Layer;
use walk::elf::Image;

use crate::frame::{Frame, NamedFrame};
use crate::runtime::{BinaryData, Compiler};

const DESCRIPTOR: &str = "__jit_debug_descriptor";

/// The address of a module's list of registered objects. LLVM keeps the symbol local, among 175,000 others.
pub fn find_list(module: Image) -> Option<u64> {
    let find = |symbols: RawSymbols| {
        memchr::memmem::find(symbols.strings, DESCRIPTOR.as_bytes())?;
        let data = symbols.entries.iter().filter(|symbol| symbol.st_type() == STT_OBJECT);
        let mut defined = data.filter(|symbol| symbol.st_shndx.get(LE) != SHN_UNDEF);
        Some(defined.find(|symbol| symbols.name(symbol) == Some(DESCRIPTOR))?.st_value.get(LE))
    };
    let elf = Elf::parse(module.bytes);
    let address = Dynamic::read(&elf).symbols().and_then(find).or_else(|| find(elf.symbols(SHT_SYMTAB)?))?;
    Some(address.wrapping_add(module.bias))
}

/// A compiler of which nothing is known but the objects that it registers.
pub struct AnyCompiler;

impl Compiler for AnyCompiler {
    fn module_name(&self) -> &'static str {
        super::MODULE
    }

    fn load_object(&self, _: &Binary) -> Rc<dyn BinaryData> {
        Rc::new(AnyObject)
    }

    fn mark_compiling(&mut self, _: &mut Vec<Rc<Frame>>) {}
}

struct AnyObject;

impl BinaryData for AnyObject {
    fn frames(&self, _: &Binary, _: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        Some(symbolized.iter().map(|frame| super::recognise_python(frame.clone().into())).collect())
    }

    fn layer(&self, _: &Binary, _: u64, _: &SourceFrame) -> Option<Layer> {
        Some(Layer::Jit)
    }
}
