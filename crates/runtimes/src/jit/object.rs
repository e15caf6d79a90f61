//! Turning a registered object into an ordinary ELF file.
//!
//! LLVM's are relocatable files whose sections state where they were loaded, but whose contents are not relocated.

use std::ops::Range;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind};
use walk::elf::{self, Header, Segment};
use zerocopy::IntoBytes;

use binary::arch::{self, Cpu};

const SYMBOL_BYTES: usize = 24;
const SYMBOL_VALUE: usize = 8;

pub struct Linked {
    pub file: Vec<u8>,
    pub code: Vec<Range<u64>>,
}

pub fn link(image: Vec<u8>) -> Option<Linked> {
    let object = object::File::parse(&*image).ok()?;
    let mut header = Header::read(&&*image, 0)?;
    let mut file = image.clone();
    if object.kind() == ObjectKind::Relocatable {
        relocate(&object, &mut file);
    }

    let (mut segments, mut code) = (Vec::new(), Vec::new());
    for section in object.sections().filter(|section| is_code(section) && section.address() > 0 && section.size() > 0) {
        code.push(section.address()..section.address().checked_add(section.size())?);
        let (offset, len) = section.file_range().unwrap_or_default();
        segments.push(Segment::loaded(elf::EXECUTABLE, offset, section.address(), len));
    }
    file.resize(file.len().next_multiple_of(8), 0);
    header.set_segments(file.len() as u64, segments.len().try_into().ok()?);
    header.write_to_prefix(&mut file).ok()?;
    file.extend(segments.as_bytes());
    Some(Linked { file, code })
}

fn is_code(section: &object::Section) -> bool {
    section.kind() == SectionKind::Text || section.name() == Ok(".text")
}

/// A place that cannot be relocated stays as it is, and costs only what depends on it.
fn relocate(object: &object::File, file: &mut [u8]) {
    // What refers to debug information wants an offset, wherever that section was loaded.
    let base = |index: SectionIndex| {
        let section = object.section_by_index(index).ok()?;
        Some(if section.name().is_ok_and(|name| name.starts_with(".debug")) { 0 } else { section.address() })
    };
    let address_of = |symbol: &object::Symbol| Some(base(symbol.section_index()?)?.wrapping_add(symbol.address()));

    for section in object.sections() {
        let Some((start, len)) = section.file_range() else { continue };
        for (offset, relocation) in section.relocations().filter(|&(offset, _)| offset < len) {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let Some(target) = object.symbol_by_index(index).ok().as_ref().and_then(address_of) else { continue };
            let place = file.get_mut(start.saturating_add(offset) as usize..).unwrap_or_default();
            let (address, target) =
                (section.address().wrapping_add(offset), target.wrapping_add_signed(relocation.addend()));
            arch::relocate(Cpu::default(), &relocation, place, address, target);
        }
    }
    let Some((table, _)) = object.section_by_name(".symtab").and_then(|section| section.file_range()) else { return };
    for (symbol, address) in object.symbols().filter_map(|symbol| Some((symbol.index(), address_of(&symbol)?))) {
        let offset = (table as usize).saturating_add(symbol.0 * SYMBOL_BYTES + SYMBOL_VALUE);
        file.get_mut(offset..)
            .and_then(|rest| rest.first_chunk_mut())
            .into_iter()
            .for_each(|place| *place = address.to_le_bytes());
    }
}
