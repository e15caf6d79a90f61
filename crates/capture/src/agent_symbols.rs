//! The agent's dynamic symbols: what it needs of glibc, and which of its allocation hooks a program is bound to. The
//! other hooks are made local in the file that is installed.

use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

use object::elf::Sym64;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use protocol::heap::{C_HOOKS, REPLACEMENT_HOOKS};
use protocol::session::other_preloads;

use crate::process::procfs::Mappings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exports {
    /// Allocations go past the agent, and cost nothing more.
    NoAllocator,
    Malloc,
    /// C++'s operators too. That would take them from a library which has its own, so it is done only where a
    /// preloaded allocator has taken them already.
    MallocAndNew,
}

impl Exports {
    /// For a program that inherits our environment.
    pub fn for_sampling_allocations() -> Self {
        let preloads = env::var_os("LD_PRELOAD").unwrap_or_default();
        let has_preloads = other_preloads(preloads.as_bytes()).next().is_some();
        // The loader has found them for us too, wherever they are.
        let mappings = if has_preloads { Mappings::of(std::process::id()) } else { Mappings::default() };
        let mut libraries = mappings.0.iter().filter(|mapping| mapping.is_code);
        match libraries.any(|library| fs::read(&library.path).is_ok_and(|bytes| is_allocator_with_new(&bytes))) {
            true => Self::MallocAndNew,
            false => Self::Malloc,
        }
    }

    pub(crate) fn apply(self, agent: &[u8]) -> Option<Vec<u8>> {
        let hidden: &[&str] = match self {
            Self::NoAllocator => &[C_HOOKS, REPLACEMENT_HOOKS],
            Self::Malloc => &[REPLACEMENT_HOOKS],
            Self::MallocAndNew => &[],
        };
        let (file, mut bytes) = (ElfFile64::<LittleEndian>::parse(agent).ok()?, agent.to_vec());
        let (table, _) = file.section_by_name(".dynsym")?.file_range()?;
        for name in hidden {
            let section = file.section_by_name(name)?.index();
            for symbol in file.dynamic_symbols().filter(|symbol| symbol.section_index() == Some(section)) {
                type Symbol = Sym64<LittleEndian>;
                // The upper half of that byte is the binding, and 0 is local.
                *bytes.get_mut(
                    table as usize + symbol.index().0 * size_of::<Symbol>() + offset_of!(Symbol, st_info),
                )? &= 0xf;
            }
        }
        Some(bytes)
    }
}

/// The highest N of the versions `GLIBC_2.N` that the agent imports. Those that it defines for its hooks are newer.
pub(crate) fn needed_glibc(agent: &[u8]) -> Option<u32> {
    let sections = *ElfFile64::<LittleEndian>::parse(agent).ok()?.elf_section_table();
    let (mut libraries, link) = sections.gnu_verneed(LittleEndian, agent).ok()??;
    let (strings, mut newest) = (sections.strings(LittleEndian, agent, link).ok()?, None);
    while let Some((_, mut versions)) = libraries.next().ok()? {
        while let Some(version) = versions.next().ok()? {
            let minor = str::from_utf8(version.name(LittleEndian, strings).ok()?).ok()?.strip_prefix("GLIBC_2.");
            newest = newest.max(minor.and_then(|rest| rest.split('.').next()?.parse().ok()));
        }
    }
    newest
}

fn is_allocator_with_new(library: &[u8]) -> bool {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(library) else { return false };
    let defines = |name| file.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok(name));
    defines("malloc") && defines("_Znwm")
}
