//! The libraries that are thread pools.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    OpenMp,
    Tbb,
    /// Its caller sleeps while the workers work.
    Workqueue,
    OpenBlas,
}

/// By the start of a module's name. Wheels add a hash to the libraries that they bundle.
pub(crate) const COMMON: &[(&str, Pool)] =
    &[("libgomp", Pool::OpenMp), ("libomp", Pool::OpenMp), ("libiomp", Pool::OpenMp), ("libtbb", Pool::Tbb)];
