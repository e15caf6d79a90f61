//! One sentence on what would help. `docs/causes.md` has an example for each cause.

use profile::{Cause, Layer};

use crate::Operation;
use crate::names::Names;

/// The C library's functions, under any of their internal names.
const MEMORY_CALLS: Names = Names("*munmap* *mmap* *brk *madvise *mremap *mprotect");
const TRANSFERS: Names = Names("*read *read64 *readv *write *write64 *writev *send* *recv*");
const HAND_OVERS: Names = Names("*futex* *sched_yield *pthread_cond* *lll_lock* *sem_*");

/// Where a cause was met, which decides what the user can do about it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Of the user's innermost line.
    pub layer: Layer,
    /// None in the user's own code.
    pub operation: Option<&'a Operation>,
    /// The name of the function that was running.
    pub leaf: &'a str,
    /// Whether an import was compiling a module, for lack of its `.pyc` file.
    pub compiles_module: bool,
    /// Whether Numba is the compiler that the program uses.
    pub has_numba: bool,
}

/// Nothing where the user's code has no part in the cause, or where a note gives the cure already.
pub fn cure(cause: Cause, setting: Setting) -> Option<&'static str> {
    let Setting { layer, operation, leaf, compiles_module, has_numba } = setting;
    let (name, library) = operation.map_or(("", ""), |operation| (&operation.name, &operation.library));
    let (is_python, is_own) = (layer.is_python(), library.is_empty());
    let has_arrays = ["numpy", "torch", "scipy", "pandas"].contains(&library);
    Some(match cause {
        Cause::Compiling if has_numba => "If the function lacks cache=True, add it, so that later runs load its code.",
        Cause::Compiling => "The compiler is still warming up: run longer, or give the hot loops fewer branches.",
        Cause::Importing if compiles_module => {
            "Modules are compiled from source: if that happens in every run, make their .pyc files with compileall."
        }
        Cause::Importing => {
            "Import what only some runs need where it is used, and keep work out of the top of modules."
        }
        Cause::GarbageCollection => {
            "The collector keeps visiting live objects: call gc.disable() while building them, or gc.freeze() after."
        }
        Cause::Spinning => return None,
        Cause::PageFaults if library == "torch" => {
            "Large tensors are made anew each time: work in place, and give an optimiser fused=True."
        }
        Cause::PageFaults if has_arrays => {
            "New arrays touch fresh memory: reuse them with out= or +=, or work on smaller blocks."
        }
        Cause::PageFaults => "Fresh memory is touched for the first time: keep less data, or reuse a buffer.",
        Cause::SystemCalls if MEMORY_CALLS.has(leaf) => {
            "Large blocks are taken from the kernel and handed back: reuse them, or work in place."
        }
        Cause::SystemCalls if TRANSFERS.has(leaf) => "Read and write in fewer, larger pieces, or move less data.",
        Cause::SystemCalls if HAND_OVERS.has(leaf) => {
            "Threads keep handing over to each other: use fewer, with larger tasks."
        }
        Cause::SystemCalls => "Ask the kernel less often, and keep what it has told you.",
        Cause::CallOverhead => match library {
            "numpy" => "Each call into NumPy has a fixed cost: use larger arrays in fewer calls, or compile the loop.",
            "numba" => "Each call into Numba has a fixed cost: move the loop into the function, and pass it arrays.",
            "torch" => "Each PyTorch operator has a fixed cost: use larger batches, or torch.compile.",
            "" => "Each call into compiled code has a fixed cost: move the loop into it.",
            _ => "The library makes many calls on small arrays: call it less often, with more data at once.",
        },
        Cause::PythonObjects => match (layer, library) {
            (Layer::Cython, _) => "Give the variables C types, and index arrays as typed memoryviews.",
            (Layer::Numba, _) => "The function runs in object mode: compile it with njit.",
            _ if !is_python => "Keep the values in C types, and make Python objects only for the result.",
            _ if has_arrays => {
                "Values are handled as Python objects: keep them in arrays of a numeric type, and work on whole arrays."
            }
            _ => return None,
        },
        Cause::LinearSearch if is_own => "Each search reads the items one by one: use a set or a dict.",
        Cause::LinearSearch => "The library searches a list or tuple: if that is yours, pass a set or a shorter one.",
        Cause::Exceptions if is_own => "Raising is slow: test for the common case first.",
        Cause::Allocation if !is_python => "Move the allocation out of the loop, and reuse its memory.",
        Cause::Allocation if is_own => {
            "Make fewer objects: keep numbers in an array, and build once what does not change."
        }
        Cause::ReferenceCounting if !is_python => {
            "Each slice of an array, and each call that takes one, is counted: index the whole array instead."
        }
        Cause::Copying if ["list.insert", "list.pop"].contains(&name) => {
            "Every later item of the list is moved: use collections.deque."
        }
        Cause::Copying if ["ndarray.__getitem__", "ndarray.__setitem__"].contains(&name) => {
            "Indexing with a mask or a list, and assigning to an array, both copy: use slices, out= and where=."
        }
        Cause::Copying if has_arrays => "Use views, and fill or join the result once, not again in each round.",
        Cause::Copying if is_own => "Pass views rather than copies, and join the pieces once at the end.",
        Cause::Casting if library == "numpy" => "Give the arrays the same dtype from the start.",
        Cause::MathLibrary if is_own || library == "numpy" => {
            "Call such functions less often: move them out of loops, keep their results, and multiply for small powers."
        }
        Cause::BoundsChecks if layer == Layer::Cython && is_own => {
            "Once the indices are known to be right, set boundscheck=False and wraparound=False."
        }
        Cause::ScalarMath if is_python || !is_own => return None,
        Cause::ScalarMath if layer == Layer::Numba => {
            "The loop is not vectorised: if its steps are independent, try fastmath=True and contiguous arrays."
        }
        Cause::ScalarMath => {
            "The loop is not vectorised: if its steps are independent, try -O3 -march=native, and -ffast-math for sums."
        }
        Cause::Bytecode if library == "pandas" => {
            "Each call into pandas runs much Python code: work on whole columns, not on rows or cells."
        }
        Cause::Bytecode if is_own => "The interpreter runs each step: do fewer, use whole arrays, or compile the loop.",
        Cause::Bytecode => {
            "The library does this in Python: call it less often, keep its results, or use a compiled one."
        }
        _ => return None,
    })
}
