//! Running `hook.py` in a program that imports Numba.
//!
//! Python loads an extension with `dlopen`, holding the GIL, at a point where any Python code may run. Hooking that
//! needs no environment variable and no file on `sys.path`, works under `-I` and `-S` and in every child, and costs
//! other programs nothing.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use protocol::record::kind;

use crate::gate;
use crate::process::{self, Process};

type Object = *mut c_void;

const HOOK: &str = concat!(include_str!("hook.py"), "\0");
const FILE_INPUT: c_int = 257;

static DLOPEN: AtomicUsize = AtomicUsize::new(0);
/// The hook's `install`, which is called until it succeeds.
static INSTALL: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
/// Also while the hook runs, since what it imports may load extensions.
static DONE: AtomicBool = AtomicBool::new(false);

/// Calls a function of the interpreter, or returns `None` if it has none of that name.
macro_rules! python {
    ($name:literal($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let function: Option<unsafe extern "C" fn($($type),*) -> $result> = core::mem::transmute(symbol($name));
        function?($($argument),*)
    }};
}

/// Called by our `dlopen`, which then jumps to the address that this returns.
pub unsafe extern "C" fn before_dlopen(path: *const c_char) -> usize {
    // SAFETY: the program's own argument, null or a C string.
    let path = unsafe { path.as_ref().map_or(c"", |start| CStr::from_ptr(start)) }.to_bytes();
    let mentions = |part: &[u8]| path.windows(part.len()).any(|window| window == part);
    if mentions(b"/numba/")
        && mentions(b".cpython-")
        && let Some(process) = process::current().filter(|process| process.is_recording() && wants_lines())
        && !DONE.swap(true, Relaxed)
    {
        // SAFETY: only a running interpreter loads such a file.
        DONE.store(unsafe { install(process) }.unwrap_or(true), Relaxed);
    }
    if DLOPEN.load(Relaxed) == 0 {
        // SAFETY: the name is a C string.
        DLOPEN.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr()) } as usize, Relaxed);
    }
    DLOPEN.load(Relaxed)
}

fn wants_lines() -> bool {
    // SAFETY: `getenv` returns null or a C string.
    unsafe { libc::getenv(c"CORESAMPLE_NUMBA_LINES".as_ptr()).as_ref() }.is_none_or(|&first| first as u8 != b'0')
}

fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Tells whether there is nothing more to try.
///
/// # Safety
/// Any interpreter in this process must be initialised.
unsafe fn install(process: &Process) -> Option<bool> {
    // SAFETY: these are the documented types. After the first call, we know that we hold the GIL.
    unsafe {
        if python!(c"PyGILState_Check"() -> c_int) == 0 {
            return Some(false);
        }
        let result = load(process).and_then(|install| {
            present(python!(c"PyObject_CallObject"(install => Object, ptr::null_mut() => Object) -> Object))
        });
        let Some(result) = result else {
            // The hook lets nothing out but Ctrl-C, which the program must still get.
            let interrupt = symbol(c"PyExc_KeyboardInterrupt").cast::<Object>().as_ref()?;
            let is_interrupt = python!(c"PyErr_ExceptionMatches"(*interrupt => Object) -> c_int) != 0;
            python!(c"PyErr_Clear"() -> ());
            if is_interrupt {
                python!(c"PyErr_SetInterrupt"() -> ());
            }
            return None;
        };
        Some(python!(c"PyObject_IsTrue"(result => Object) -> c_int) != 0)
    }
}

/// The hook's few objects live as long as the process, so their references are never given back.
///
/// # Safety
/// The caller must hold the GIL.
unsafe fn load(process: &Process) -> Option<Object> {
    if let Some(install) = present(INSTALL.load(Relaxed)) {
        return Some(install);
    }
    type Text = *const c_char;
    // SAFETY: these are the documented types, and every object is checked before it is used.
    unsafe {
        let names = present(python!(c"PyDict_New"() -> Object))?;
        let path = python!(c"PyUnicode_DecodeFSDefault"(process.agent_path().as_ptr() => Text) -> Object);
        for (name, value) in [(c"AGENT_PATH", path), (c"__builtins__", python!(c"PyEval_GetBuiltins"() -> Object))] {
            python!(c"PyDict_SetItemString"(names => Object, name.as_ptr() => Text, present(value)? => Object) -> c_int);
        }
        let (source, file) = (HOOK.as_ptr().cast(), c"<coresample>".as_ptr());
        let code = present(python!(c"Py_CompileString"(source => Text, file => Text, FILE_INPUT => c_int) -> Object))?;
        present(python!(c"PyEval_EvalCode"(code => Object, names => Object, names => Object) -> Object))?;
        INSTALL
            .store(python!(c"PyDict_GetItemString"(names => Object, c"install".as_ptr() => Text) -> Object), Relaxed);
    }
    present(INSTALL.load(Relaxed))
}

fn present(object: Object) -> Option<Object> {
    (!object.is_null()).then_some(object)
}

/// Lets the hook add a note to the recording. See [`protocol::record::note`].
#[unsafe(no_mangle)]
unsafe extern "C" fn coresample_note(code: u32, details: *const c_char) {
    // SAFETY: the hook passes a C string.
    let details = unsafe { CStr::from_ptr(details) }.to_bytes();
    gate::with_channel(|channel| channel.send(kind::NOTE, &[&code.to_ne_bytes(), details]));
}

/// The hook's source. Where our `dlopen` is not reached, the Python package runs it.
#[unsafe(no_mangle)]
extern "C" fn coresample_numba_hook() -> *const c_char {
    HOOK.as_ptr().cast()
}
