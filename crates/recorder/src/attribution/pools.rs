//! Recognising thread pools in a stack.

use std::rc::Rc;

use profile::FunctionFlags;
use runtimes::Function;
use runtimes::pools::Pool;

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
    module_name.contains("openblas") || runtimes::pool_of(module_name).is_some()
}

/// Whether a caller's first frame in a pool has taken the place of the one that started the region. libgomp ends a
/// region with tail calls, which lead to `gomp_team_end`, or to a function without a name.
pub fn ends_region(function: &Function) -> bool {
    function.module_name().starts_with("libgomp")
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

pub fn kind_of(function: &Function) -> Kind {
    let (name, module_name) = (function.name.as_str(), function.module_name());
    let waits = name.contains("wait")
        || name.starts_with("GOMP_loop_end")
        || !BOOKKEEPING.iter().any(|start| name.starts_with(start));
    match runtimes::pool_of(module_name) {
        _ if function.layer.is_python() => Kind::Python,
        Some(pool) => Kind::Pool { pool, waits: waits && !name.ends_with("@plt") },
        None if module_name.contains("openblas") && OPENBLAS_POOL.contains(&name) => {
            Kind::Pool { pool: Pool::OpenBlas, waits }
        }
        None if module_name.contains("openblas") => Kind::Blas,
        None if function.flags.contains(FunctionFlags::STATE) => Kind::Support,
        None if function.is_system() => Kind::Support,
        None => Kind::Work,
    }
}

/// What one stack has to do with a pool. Depths count frames from the root.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub pool: Pool,
    /// The pool started this thread. Otherwise the thread has called the pool.
    pub is_worker: bool,
    /// The pool's first frame.
    pub entry: usize,
    /// The first function that the pool runs for its caller.
    pub work: Option<(usize, Rc<Function>)>,
    pub is_waiting: bool,
}

/// `frames` has the kind and the function of each frame, root first.
pub fn membership(frames: &[(Kind, &Rc<Function>)]) -> Option<Membership> {
    let first = frames.iter().position(|&(kind, _)| kind != Kind::Support)?;
    let pool_at = |depth: usize| match frames[depth].0 {
        Kind::Pool { pool, waits } => Some((pool, waits)),
        // A stripped OpenBLAS does not name the function that its threads start in.
        Kind::Blas if depth == first && first > 0 => Some((Pool::OpenBlas, true)),
        _ => None,
    };
    let entry = (first..frames.len()).find(|&depth| pool_at(depth).is_some())?;
    // An OpenBLAS that is built with OpenMP has no threads of its own.
    let is_openmp = |&depth: &usize| pool_at(depth).is_some_and(|(pool, _)| pool == Pool::OpenMp);
    let entry = (entry..frames.len())
        .find(is_openmp)
        .filter(|_| pool_at(entry).is_some_and(|(pool, _)| pool == Pool::OpenBlas))
        .unwrap_or(entry);
    let is_work = |&depth: &usize| pool_at(depth).is_none() && frames[depth].0 != Kind::Support;
    let work = (entry..frames.len()).find(is_work);
    // It waits if the innermost call from work into the pool is one that waits, and so is all that runs below that.
    let last_call = (entry..frames.len()).rev().take_while(|depth| !is_work(depth)).filter_map(pool_at);
    let is_waiting = last_call.map(|(_, waits)| waits).reduce(|all, one| all && one).unwrap_or(false);
    let work = work.map(|depth| (depth, frames[depth].1.clone()));
    let is_worker = entry == first;
    let is_query = !is_worker && work.is_none() && !pool_at(entry)?.1;
    (!is_query).then_some(Membership { pool: pool_at(entry)?.0, is_worker, entry, work, is_waiting })
}
