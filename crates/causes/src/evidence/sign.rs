//! What one frame says about the cause of a sample.

use profile::{Cause, FrameFlags, FrameId, Function, FunctionFlags, Layer, Profile, Table, origin, state};

use super::{cpython, libraries};
use crate::names::{Names, plain};

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    /// It leaves the finding as it is.
    Neutral,
    /// The cause holds for all that runs below.
    Lasting(Cause),
    /// The cause holds for all that this calls, short of Python code.
    Settled(Cause),
    Kernel(Option<Cause>),
    /// Frames are missing.
    Gap,
    Python(Option<Cause>),
    /// Python code of a library that only prepares a call of its compiled code.
    Wrapper,
    /// Native code, with the cause of its own instructions.
    Compiled(Option<Cause>),
    /// The output of a just-in-time compiler.
    Generated,
    /// The fixed cost of a call into a library.
    Dispatch,
    /// Dispatch that looks at an argument, and calls itself for each item of a list.
    Discovery,
    /// Dispatch that lasts until generated code runs.
    Entry,
    /// Reading, writing or computing with one element of an array, as an object.
    Element,
    /// A loop over the objects that an array holds, or is made of.
    Conversion,
    /// Code that a compiler adds to handle Python objects.
    Helper,
    Search,
    /// The interpreter only passes a call or an operator on.
    Passing,
    /// One small step of the interpreter.
    Step,
    /// Any other code of the interpreter.
    Builtin,
    /// Taking or dropping the GIL, or a lock.
    Threading,
    /// Any other code of the C library.
    System,
}

const ALLOCATORS: Names = Names(
    "malloc calloc realloc free cfree memalign posix_memalign aligned_alloc __libc_malloc __libc_calloc __libc_realloc \
     __libc_free _int_malloc _int_free* _int_realloc je_* mi_malloc* mi_free* mi_heap_* tc_malloc tc_free tc_new* \
     tc_delete* tcmalloc::* __rust_alloc* __rust_dealloc __rust_realloc __rdl_alloc* __rdl_dealloc __rdl_realloc \
     runtime.mallocgc c10::alloc_cpu c10::free_cpu",
);
const COPIES: Names = Names(
    "memcpy memmove memset mempcpy wmemcpy wmemset __memcpy* __memmove* __memset* __mempcpy* __wmemset* __bzero* \
     runtime.memmove",
);
const THROWS: Names = Names("__cxa_throw __cxa_rethrow _Unwind_RaiseException _Unwind_Resume");
const MATH_MODULES: Names = Names("libm.so* libm-2.* libmvec* libimf* libsvml* libopenlibm*");
/// These read and set the floating-point flags.
const NO_MATH: Names = Names("fe* __fe*");

pub fn of_frames(profile: &Profile) -> Table<FrameId, Sign> {
    let signs = profile.functions.map(|function| of_function(profile, function));
    profile.frames.map(|frame| {
        let (has, sign) = (|flag| frame.flags.contains(flag), signs[frame.function]);
        let is_in_header = || {
            let path = profile.file_of(frame).map_or("", |file| &profile.files[file].path);
            path.contains("/include/python") && !path.contains("/numpy/")
        };
        match sign {
            Sign::Kernel(_) if has(FrameFlags::SYSTEM_CALL) => Sign::Kernel(Some(Cause::SystemCalls)),
            Sign::Kernel(_) if has(FrameFlags::PAGE_FAULT) => Sign::Kernel(Some(Cause::PageFaults)),
            Sign::Python(_) if has(FrameFlags::COMPILED) => Sign::Python(None),
            Sign::Compiled(None) if has(FrameFlags::BOUNDS_CHECK) => Sign::Compiled(Some(Cause::BoundsChecks)),
            Sign::Compiled(None) if has(FrameFlags::INLINED) && is_in_header() => Sign::Helper,
            // The same code must get the same cause without the debug information that shows inlined calls.
            Sign::Compiled(None) | Sign::Builtin if has(FrameFlags::INLINED) => Sign::Neutral,
            sign => sign,
        }
    })
}

fn of_function(profile: &Profile, function: &Function) -> Sign {
    let name = plain(&function.name);
    let module = function.module.map(|module| &profile.modules[module]);
    let module_name = module.map_or("", |module| module.name());
    if function.is_state() {
        return of_state(function);
    }
    if function.layer.is_python() {
        let path = function.file.map_or("", |file| &profile.files[file].path);
        return match function.layer {
            _ if path.starts_with("<frozen importlib._bootstrap") => Sign::Lasting(Cause::Importing),
            _ if origin::import_path(path).is_some_and(libraries::is_wrapper) => Sign::Wrapper,
            layer => Sign::Python((layer == Layer::Python).then_some(Cause::Bytecode)),
        };
    }
    if ALLOCATORS.has(name) || name.starts_with("operator new") || name.starts_with("operator delete") {
        return Sign::Settled(Cause::Allocation);
    }
    // Some builds link the standard library's extensions into the interpreter, and others do not.
    let is_interpreters =
        function.layer == Layer::Interpreter || module.is_some_and(|module| module.path.contains("/lib-dynload/"));
    match libraries::sign(function, name, module_name) {
        Some(sign) => sign,
        None if COPIES.has(name) => Sign::Settled(Cause::Copying),
        None if THROWS.has(name) => Sign::Settled(Cause::Exceptions),
        None if MATH_MODULES.has(module_name) && !NO_MATH.has(name) || name.starts_with("__svml_") => {
            Sign::Settled(Cause::MathLibrary)
        }
        None if is_interpreters => cpython::sign(name),
        None if function.name.ends_with("@plt") && name.trim_start_matches('_').starts_with("Py") => {
            cpython::sign(name)
        }
        None if profile.system_module(function).is_some() => Sign::System,
        None if function.name.ends_with("@plt") => Sign::Neutral,
        None => match function.layer {
            Layer::Numba if function.flags.contains(FunctionFlags::GLUE) => Sign::Dispatch,
            Layer::Numba | Layer::Jit | Layer::Other => Sign::Generated,
            _ => Sign::Compiled(None),
        },
    }
}

fn of_state(function: &Function) -> Sign {
    match function.name.as_str() {
        state::JIT_COMPILE => Sign::Lasting(Cause::Compiling),
        state::GC => Sign::Lasting(Cause::GarbageCollection),
        state::SPIN_WAIT => Sign::Lasting(Cause::Spinning),
        state::KERNEL => Sign::Kernel(None),
        _ if state::is_gap(function) => Sign::Gap,
        _ => Sign::Neutral,
    }
}
