//! Recognising thread pools in a stack.

use profile::{FrameId, FunctionFlags, FunctionId, Layer, ModuleFlags, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    OpenMp,
    Tbb,
    /// Numba's own. Its caller sleeps while the workers work.
    Workqueue,
    OpenBlas,
}

/// By the start of a module's name. Wheels add a hash to the libraries that they bundle.
const RUNTIMES: [(&str, Pool); 7] = [
    ("libgomp", Pool::OpenMp),
    ("libomp", Pool::OpenMp),
    ("libiomp", Pool::OpenMp),
    ("omppool.", Pool::OpenMp),
    ("libtbb", Pool::Tbb),
    ("tbbpool.", Pool::Tbb),
    ("workqueue.", Pool::Workqueue),
];
const OPENBLAS_POOL: [&str; 5] =
    ["blas_thread_server", "exec_blas", "exec_blas_async", "exec_blas_async_wait", "exec_threads"];
/// Calls into a runtime that hand out work or answer a question. All else that runs there is waiting for other threads.
const BOOKKEEPING: [&str; 12] = [
    "omp_",
    "GOMP_loop_",
    "GOMP_task",
    "GOMP_atomic",
    "__kmpc_for_",
    "__kmpc_dispatch",
    "__kmpc_reduce",
    "get_",
    "set_",
    "exec_blas_async",
    "add_task",
    "ready",
];

pub fn is_runtime(module_name: &str) -> bool {
    module_name.contains("openblas") || RUNTIMES.iter().any(|(start, _)| module_name.starts_with(start))
}

/// Whether a caller's first frame in a pool has taken the place of the one that started the region. libgomp ends a
/// region with tail calls, which lead to `gomp_team_end`, or to a function without a name.
pub fn ends_region(profile: &Profile, frame: FrameId) -> bool {
    let function = profile.function_of(frame);
    function.module.is_some_and(|module| profile.modules[module].name().starts_with("libgomp"))
        && (!function.name.starts_with("GOMP_parallel") || function.name == "GOMP_parallel_end")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Python,
    Pool {
        pool: Pool,
        waits: bool,
    },
    /// The C library, and states.
    Support,
    /// In OpenBLAS, and not known to be its pool.
    Blas,
    Work,
}

pub fn kind_of(profile: &Profile, frame: FrameId) -> Kind {
    let function = profile.function_of(frame);
    let module = function.module.map(|module| &profile.modules[module]);
    let (name, module_name) = (function.name.as_str(), module.map_or("", |module| module.name()));
    let waits = name.contains("wait")
        || name.starts_with("GOMP_loop_end")
        || !BOOKKEEPING.iter().any(|start| name.starts_with(start));
    match RUNTIMES.iter().find(|(start, _)| module_name.starts_with(start)) {
        _ if matches!(function.layer, Layer::Python | Layer::PyPyJit) => Kind::Python,
        Some(&(_, pool)) => Kind::Pool { pool, waits: waits && !name.ends_with("@plt") },
        None if module_name.contains("openblas") && OPENBLAS_POOL.contains(&name) => {
            Kind::Pool { pool: Pool::OpenBlas, waits }
        }
        None if module_name.contains("openblas") => Kind::Blas,
        None if function.flags.contains(FunctionFlags::STATE) => Kind::Support,
        None if module.is_some_and(|module| module.flags.contains(ModuleFlags::SYSTEM)) => Kind::Support,
        None => Kind::Work,
    }
}

/// What one stack has to do with a pool. Depths count frames from the root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Membership {
    pub pool: Pool,
    /// The pool started this thread. Otherwise the thread has called the pool.
    pub is_worker: bool,
    /// The pool's first frame.
    pub entry: usize,
    /// The first function that the pool runs for its caller.
    pub work: Option<(usize, FunctionId)>,
    pub is_waiting: bool,
}

/// `frames` has the kind and the function of each frame, root first.
pub fn membership(frames: &[(Kind, FunctionId)]) -> Option<Membership> {
    let first = frames.iter().position(|&(kind, _)| kind != Kind::Support)?;
    let pool_at = |depth: usize| match frames[depth].0 {
        Kind::Pool { pool, waits } => Some((pool, waits)),
        // A stripped OpenBLAS does not name the function that its threads start in.
        Kind::Blas if depth == first && first > 0 => Some((Pool::OpenBlas, true)),
        _ => None,
    };
    let entry = (first..frames.len()).find(|&depth| pool_at(depth).is_some())?;
    let is_work = |&depth: &usize| pool_at(depth).is_none() && frames[depth].0 != Kind::Support;
    let work = (entry..frames.len()).find(is_work);
    // It waits if the innermost call from work into the pool is one that waits, and so is all that runs below that.
    let last_call = (entry..frames.len()).rev().take_while(|depth| !is_work(depth)).filter_map(pool_at);
    let is_waiting = last_call.map(|(_, waits)| waits).reduce(|all, one| all && one).unwrap_or(false);
    let work = work.map(|depth| (depth, frames[depth].1));
    let is_worker = entry == first;
    let is_query = !is_worker && work.is_none() && !pool_at(entry)?.1;
    (!is_query).then_some(Membership { pool: pool_at(entry)?.0, is_worker, entry, work, is_waiting })
}
