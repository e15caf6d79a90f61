//! The one list of runtimes.

use crate::pools::{self, Pool};
use crate::runtime::Runtime;
use crate::{bindings, cpython, cython, extension, indirect, mypyc, nuitka, numba, pyo3, pypy};

/// Where two would name the same address, the earlier one does.
pub fn all() -> Vec<Box<dyn Runtime>> {
    vec![
        Box::new(pypy::PyPy::default()),
        Box::new(numba::Numba::default()),
        Box::new(cython::Cython),
        Box::new(nuitka::Nuitka),
        Box::new(mypyc::Mypyc),
        Box::new(cpython::CPython),
        Box::new(pyo3::PyO3),
        Box::new(bindings::Bindings),
        Box::new(extension::Extensions),
        Box::new(indirect::IndirectFunctions),
    ]
}

/// The pool that a module is, if all its code belongs to one.
pub fn pool_of(module_name: &str) -> Option<Pool> {
    let mut known = [pools::COMMON, numba::POOLS].into_iter().flatten();
    known.find(|(start, _)| module_name.starts_with(start)).map(|&(_, pool)| pool)
}
