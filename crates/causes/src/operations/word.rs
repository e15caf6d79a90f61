//! The operation that a function would name, if the user's code called it.

use profile::{Frame, FrameFlags, Function, FunctionFlags, Layer, Profile, origin, state};

use super::{Operation, builtins, numpy, torch};
use crate::names::plain;

const NUMBA_CALL: &str = "Dispatcher.__call__";

/// How good a name is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Code that many operations share, such as a dispatcher.
    Shared,
    /// A decorator's wrapper, or another function that the user does not call by its name.
    Private,
    Public,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Entry(Rank),
    /// A function of the interpreter. It names no more than what the user's code calls directly.
    Builtin,
    /// It counts wherever it is called from.
    Nested,
    /// The dispatch of any ufunc.
    Ufunc,
    /// The loop of one ufunc.
    Loop,
}

impl Role {
    pub fn rank(self) -> Rank {
        match self {
            Self::Entry(rank) => rank,
            Self::Ufunc => Rank::Private,
            Self::Builtin | Self::Nested | Self::Loop => Rank::Public,
        }
    }

    pub fn replaces(self, rank: Rank) -> bool {
        self != Self::Builtin && self.rank() > rank
    }
}

pub fn primitive(name: impl Into<String>, library: &str) -> Operation {
    Operation { name: name.into(), library: library.into(), is_primitive: true }
}

pub fn of(profile: &Profile, function: &Function) -> Option<(Role, Operation)> {
    let name = plain(&function.name);
    if function.is_state() {
        return [state::JIT_COMPILE, state::GC]
            .contains(&name)
            .then(|| (Role::Entry(Rank::Public), primitive(name, "")));
    }
    if function.layer.is_python() {
        return of_python(name, &profile.files[function.file?].path);
    }
    if name == "Py_FinalizeEx" {
        return Some((Role::Nested, primitive("[interpreter exit]", "")));
    }
    let module = &profile.modules[function.module?];
    let package = origin::import_path(&module.path).and_then(|path| path.split(['/', '.']).next());
    if function.layer == Layer::Interpreter || package == Some("lib-dynload") {
        return builtins::operation(name).map(|operation| (Role::Builtin, operation));
    }
    if numpy::is_core(module) {
        return Some(numpy::operation(name));
    }
    if torch::is_part(module) {
        return Some(torch::operation(name));
    }
    if package == Some("numba") || function.layer == Layer::Numba {
        let is_call = module.name().starts_with("_dispatcher") || function.flags.contains(FunctionFlags::GLUE);
        let (rank, shown) = if is_call { (Rank::Private, NUMBA_CALL) } else { (Rank::Shared, "[runtime]") };
        // A library may have compiled functions of its own.
        if is_call || package.is_some() || name.starts_with("numba.") || name.starts_with("NRT_") {
            return Some((Role::Entry(rank), primitive(shown, "numba")));
        }
    }
    let is_helper = function.flags.intersects(FunctionFlags::UNNAMED | FunctionFlags::GLUE)
        || name.starts_with("__Pyx")
        || name.starts_with("__pyx");
    // Cython and Numba put the whole path of the module before a name.
    let name = if matches!(function.layer, Layer::Cython | Layer::Numba) { without_module(name) } else { name };
    let of_file = || origin::import_path(&profile.files[function.file?].path)?.split(['/', '.']).next();
    let library = package.or_else(|| of_file().filter(|_| function.layer == Layer::Numba)).unwrap_or(module.name());
    let rank = match function.layer {
        _ if profile.system_module(function).is_some() || library.starts_with("libffi") => return None,
        _ if is_helper => Rank::Shared,
        _ => Rank::Public,
    };
    let name = match library {
        "numpy" if module.path.contains("/random/") && !is_helper => format!("np.random.{name}"),
        _ => name.into(),
    };
    Some((Role::Entry(rank), Operation { name, library: library.into(), is_primitive: false }))
}

fn of_python(name: &str, path: &str) -> Option<(Role, Operation)> {
    if path.starts_with("<frozen importlib._bootstrap") {
        return Some((Role::Entry(Rank::Public), primitive("import", "")));
    }
    let frozen = path.strip_prefix("<frozen ").and_then(|rest| rest.strip_suffix('>'));
    let module = frozen.or_else(|| origin::import_path(path))?.trim_end_matches(".py").trim_end_matches("/__init__");
    if module == "numba/core/typing/typeof" {
        return Some((Role::Entry(Rank::Public), primitive(NUMBA_CALL, "numba")));
    }
    let library = module.split('/').next()?;
    let (owner, own_name) = name.rsplit_once('.').unwrap_or(("", name));
    let is_special = own_name.starts_with("__") && own_name.ends_with("__");
    let is_private = name.contains('<')
        || own_name.starts_with('_') && !is_special
        || owner.starts_with('_') && own_name == "__call__"
        || ["wrapper", "wrapped", "inner"].contains(&name);
    let name = match library {
        _ if !owner.is_empty() || is_private => name.into(),
        "numpy" => numpy::function(module, name),
        // Deeper in a package, the file that defines a function is seldom the module that exports it.
        _ if module == library => format!("{library}.{name}"),
        _ => name.into(),
    };
    let operation = Operation { name, library: library.into(), is_primitive: false };
    Some((Role::Entry(if is_private { Rank::Private } else { Rank::Public }), operation))
}

/// `RandomState.rand` for `numpy.random.mtrand.RandomState.rand`.
fn without_module(name: &str) -> &str {
    let mut starts = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
    let class = starts.clone().find(|rest| rest.trim_start_matches('_').starts_with(char::is_uppercase));
    class.or_else(|| starts.next_back()).unwrap_or(name)
}

/// An accessor from a library's header is part of the line that uses it.
pub fn is_inlined_native(profile: &Profile, frame: &Frame) -> bool {
    frame.flags.contains(FrameFlags::INLINED) && profile.functions[frame.function].layer == Layer::Native
}

/// Whether a function is one of those inside NumPy or PyTorch, whose names mean nothing to their users.
pub fn is_internal(profile: &Profile, function: &Function) -> bool {
    function
        .module
        .map(|module| &profile.modules[module])
        .is_some_and(|module| torch::is_part(module) || numpy::is_core(module))
}

/// Whether a function only leads from one operation to the next.
pub fn is_machinery(profile: &Profile, function: &Function) -> bool {
    function
        .module
        .map(|module| &profile.modules[module])
        .is_some_and(|module| torch::is_part(module) || numpy::is_core(module) && numpy::is_dispatcher(&function.name))
}
