//! The [notes](crate::Run::notes) that one part of coresample writes and another must recognise.

pub const NUMBA_WITHOUT_LINES: &str = "Some Numba functions have names but no lines: this version of Numba is too \
                                       different to add them, or CORESAMPLE_NUMBA_LINES is 0.";
pub const PYPY_WITHOUT_LOG: &str = "PyPy's compiled code has no lines, since its JIT log could not be read. If \
                                    PYPYLOG is set, give it the form SECTIONS:FILE.";
