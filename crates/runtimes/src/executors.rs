//! The Python libraries that hand functions to worker threads and processes.
//!
//! Files are named by the path from which Python imports them, and functions without their class.

use bitflags::bitflags;
use profile::origin::import_path;

use crate::Function;
use crate::raw::Code;

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Executors: u8 {
        /// `multiprocessing.Pool` and its `ThreadPool`.
        const POOL = 1;
        const THREADS = 1 << 1;
        const PROCESSES = 1 << 2;
        const LOKY = 1 << 3;
        const DASK = 1 << 4;
        const DATA_LOADER = 1 << 5;
    }
}

const FUTURES: Executors = Executors::THREADS.union(Executors::PROCESSES).union(Executors::LOKY);

/// The function in which a worker takes one task after another.
const LOOPS: [(&str, &str, Executors); 7] = [
    ("multiprocessing/pool.py", "worker", Executors::POOL),
    ("multiprocess/pool.py", "worker", Executors::POOL),
    ("concurrent/futures/thread.py", "_worker", Executors::THREADS),
    ("concurrent/futures/process.py", "_process_worker", Executors::PROCESSES),
    ("loky/process_executor.py", "_process_worker", Executors::LOKY),
    ("distributed/threadpoolexecutor.py", "_worker", Executors::DASK),
    ("torch/utils/data/_utils/worker.py", "_worker_loop", Executors::DATA_LOADER),
];

/// The functions in which a caller waits, and the workers that it may be waiting for.
const WAITS: [(&str, &[&str], Executors); 11] = [
    ("multiprocessing/pool.py", &["get", "wait", "next", "join"], Executors::POOL),
    ("multiprocess/pool.py", &["get", "wait", "next", "join"], Executors::POOL),
    ("concurrent/futures/_base.py", &["result", "exception", "wait", "as_completed", "result_iterator"], FUTURES),
    ("concurrent/futures/thread.py", &["shutdown"], Executors::THREADS),
    (
        "concurrent/futures/process.py",
        &["shutdown", "_chain_from_iterable_of_lists"],
        FUTURES.difference(Executors::THREADS),
    ),
    ("loky/process_executor.py", &["shutdown", "_chain_from_iterable_of_lists"], Executors::LOKY),
    ("joblib/parallel.py", &["retrieve", "_retrieve"], Executors::LOKY.union(Executors::POOL).union(Executors::DASK)),
    ("dask/local.py", &["queue_get"], FUTURES.union(Executors::POOL)),
    ("distributed/utils.py", &["sync"], Executors::DASK),
    ("distributed/client.py", &["__next__"], Executors::DASK),
    ("torch/utils/data/dataloader.py", &["_get_data"], Executors::DATA_LOADER),
];

/// Where a new process is handed its function. A forked one has its parent's frames above that.
const PROCESS_STARTS: [&str; 3] = ["multiprocessing/process.py", "multiprocess/process.py", "billiard/process.py"];

/// How the paths start of the code that only carries tasks and results.
const PLUMBING: [&str; 22] = [
    "threading.py",
    "queue.py",
    "Queue.py",
    "selectors.py",
    "contextlib.py",
    "multiprocessing/",
    "multiprocess/",
    "billiard/",
    "concurrent/futures/",
    "loky/",
    "joblib/externals/loky/",
    "joblib/parallel.py",
    "joblib/_parallel_backends.py",
    "joblib/_utils.py",
    "distributed/",
    "dask/_task_spec.py",
    "dask/base.py",
    "dask/core.py",
    "dask/local.py",
    "dask/threaded.py",
    "dask/multiprocessing.py",
    "torch/utils/data/",
];

fn path(function: &Function) -> Option<&str> {
    import_path(&function.file.as_ref().filter(|_| function.layer.is_python())?.path)
}

/// A Python function's name without its class.
pub fn bare_name(function: &Function) -> &str {
    function.name.rsplit('.').next().unwrap_or_default()
}

/// Libraries carry copies of one another, so only the end of the path counts.
fn is_in(function: &Function, file: &str) -> bool {
    path(function).is_some_and(|path| path.ends_with(file))
}

/// The executor whose workers run this function as their loop.
pub fn served_by(function: &Function) -> Option<Executors> {
    LOOPS.iter().find(|(file, name, _)| function.name == *name && is_in(function, file)).map(|&(.., served)| served)
}

/// Those whose workers a thread may be waiting for in this function.
pub fn awaited_in(function: &Function) -> Option<Executors> {
    let name = bare_name(function);
    WAITS.iter().find(|(file, names, _)| names.contains(&name) && is_in(function, file)).map(|&(.., awaited)| awaited)
}

pub fn starts_process(function: &Function) -> bool {
    function.name.ends_with("_bootstrap") && PROCESS_STARTS.iter().any(|file| is_in(function, file))
}

pub fn is_plumbing(function: &Function) -> bool {
    path(function).is_some_and(|path| PLUMBING.iter().any(|start| path.starts_with(start)))
}

/// As [`served_by`], for code that has not been named yet.
pub fn is_loop(code: &Code) -> bool {
    // A wide string pads each ASCII character with zeros.
    let file = || code.file.iter().copied().filter(|&byte| byte != 0).collect::<Vec<_>>();
    LOOPS.iter().any(|(end, name, _)| code.name == name.as_bytes() && file().ends_with(end.as_bytes()))
}
