//! Recognising the interpreter by its symbols, whatever its file is called and however it was linked.

use object::LittleEndian as LE;
use object::elf::{SHN_UNDEF, SHT_SYMTAB};
use walk::Memory;
use walk::cpython::{Build, DebugOffsets, Layout, Runtime, Version};
use walk::elf::Image;

use binary::arch;
use binary::elf::{Dynamic, Elf, RawSymbols};

const BETA: u8 = 0xb;

/// The interpreter in a module, if it has one whose layout we know.
pub fn find_runtime(module: Image, executable: Option<Image>) -> Option<Runtime> {
    let elf = Elf::parse(module.bytes);
    let identity = Identity::of(&elf)?;
    let layout = identity.layout(&elf)?;
    // An executable that refers to a library's variable may hold the copy that everyone uses.
    let address_of = |name: &str| {
        let in_image =
            |image: Image| Some(Definitions::of(&Elf::parse(image.bytes)).find(name)?.wrapping_add(image.bias));
        executable.and_then(in_image).or_else(|| in_image(module))
    };
    let interpreters = match layout.version.at_least(3, 7) {
        true => address_of("_PyRuntime")?.wrapping_add(layout.runtime_interpreters.into()),
        false => mentioned_in(&elf, identity.interpreter_getter?).next()?.wrapping_add(module.bias),
    };
    let current_state = (!layout.version.at_least(3, 7)).then(|| address_of("_PyThreadState_Current")).flatten();
    Some(Runtime {
        interpreters,
        code_type: address_of("PyCode_Type")?,
        current_state: current_state.unwrap_or(0),
        layout,
    })
}

#[derive(Clone, Copy)]
pub struct Release {
    version: Version,
    /// Layouts still change in alpha releases.
    is_alpha: bool,
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.version, if self.is_alpha { " alpha" } else { "" })
    }
}

pub struct Identity {
    pub release: Option<Release>,
    pub eval_function: u64,
    runtime: Option<u64>,
    /// Before 3.7 the list of interpreters has no symbol, but this function does nothing else than read it.
    interpreter_getter: Option<u64>,
    traces_references: bool,
}

impl Identity {
    pub fn of(elf: &Elf) -> Option<Self> {
        let symbols = Definitions::of(elf);
        let eval_function = symbols.find("_PyEval_EvalFrameDefault").or_else(|| symbols.find("PyEval_EvalFrameEx"))?;
        let stated = symbols.find("Py_Version").and_then(|address| release_from_number(elf, address));
        Some(Self {
            release: stated.or_else(|| release_from_text(elf, symbols.find("Py_GetVersion")?)),
            eval_function,
            runtime: symbols.find("_PyRuntime"),
            interpreter_getter: symbols.find("PyInterpreterState_Head"),
            traces_references: symbols.find("_Py_ForgetReference").is_some(),
        })
    }

    pub fn layout(&self, elf: &Elf) -> Option<Layout> {
        let version = self.release.filter(|release| !release.is_alpha)?.version;
        if !version.at_least(3, 13) {
            return Layout::of(version, Build { free_threaded: false, traces_references: self.traces_references });
        }
        let stated = elf.bytes_at(self.runtime?).filter(|bytes| bytes.starts_with(&DebugOffsets::COOKIE))?;
        let offset = |field| stated.word(field)?.try_into().ok();
        let build = Build { free_threaded: stated.word(DebugOffsets::FREE_THREADED)? != 0, traces_references: false };
        Some(Layout {
            runtime_interpreters: offset(DebugOffsets::RUNTIME_INTERPRETERS)?,
            interpreter_next: offset(DebugOffsets::INTERPRETER_NEXT)?,
            interpreter_threads: offset(DebugOffsets::INTERPRETER_THREADS)?,
            ..Layout::of(version, build)?
        })
    }
}

/// From 3.11 on.
fn release_from_number(elf: &Elf, address: u64) -> Option<Release> {
    let &[level, _micro, minor, major] = elf.bytes_at(address)?.first_chunk()?;
    Some(Release { version: Version(u16::from(major) * 100 + u16::from(minor)), is_alpha: level >> 4 < BETA })
}

/// `Py_GetVersion` formats a string such as `3.9.18`.
fn release_from_text(elf: &Elf, function: u64) -> Option<Release> {
    mentioned_in(elf, function).find_map(|address| {
        let text = elf.bytes_at(address)?.split(|&byte| byte == 0).next()?;
        let mut numbers = str::from_utf8(text).ok()?.splitn(3, '.').map(|number| number.parse::<u8>().ok());
        let (major, minor) = (numbers.next()??, numbers.next()??);
        Some(Release { version: Version(u16::from(major) * 100 + u16::from(minor)), is_alpha: false })
    })
}

fn mentioned_in(elf: &Elf, function: u64) -> impl Iterator<Item = u64> {
    const MAX_BYTES: usize = 256;
    let code = elf.code_at(function).unwrap_or_default();
    arch::mentioned_addresses(elf.cpu, &code[..code.len().min(MAX_BYTES)], function, elf.extent()).into_iter()
}

/// The interpreter's symbols in one file. An executable need not export them.
struct Definitions(Vec<(&'static str, u64)>);

impl Definitions {
    fn of(elf: &Elf) -> Self {
        let exported = Self::among(Dynamic::read(elf).symbols().unwrap_or_default());
        let is_hidden = elf.is_executable() && exported.find("PyCode_Type").is_none();
        if is_hidden { Self::among(elf.symbols(SHT_SYMTAB).unwrap_or_default()) } else { exported }
    }

    fn among(symbols: RawSymbols) -> Self {
        let defined = symbols.entries.iter().filter(|symbol| symbol.st_shndx.get(LE) != SHN_UNDEF);
        let pythons = defined.filter(|symbol| {
            let rest = symbols.strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            rest.starts_with(b"Py") || rest.starts_with(b"_Py")
        });
        Self(pythons.filter_map(|symbol| Some((symbols.name(symbol)?, symbol.st_value.get(LE)))).collect())
    }

    fn find(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|(known, _)| *known == name).map(|&(_, address)| address)
    }
}
