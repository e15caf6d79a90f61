//! The time that Numba spends compiling.

use profile::{Frame, FrameId, Function, Layer, state};
use rustc_hash::FxHashMap;

use crate::catalog::Catalog;

/// Below these functions, Numba is compiling or loading from its cache.
const COMPILING: [&str; 7] = [
    "_acquire_compile_lock",
    "_compile_for_args",
    "_compile_for_argtys",
    "_compile_element_wise_function",
    "_build_element_wise_ufunc_wrapper",
    "compile",
    "build_ufunc",
];

/// Finds where a stack enters the compiler.
#[derive(Default)]
pub struct Compiler {
    roles: FxHashMap<FrameId, Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Compiling,
    InNumba,
    Python,
    Other,
}

impl Compiler {
    /// Puts `[jit compile]` under the last line outside Numba before the compiler.
    pub fn mark(&mut self, catalog: &mut Catalog, frames: &mut Vec<FrameId>) {
        let mut caller = None;
        for (index, &frame) in frames.iter().enumerate() {
            match *self.roles.entry(frame).or_insert_with(|| role(&catalog.builder.profile, frame)) {
                Role::Python => caller = Some(index),
                Role::Compiling => {
                    let function = catalog
                        .builder
                        .function(Function { layer: Layer::Numba, ..state::function(state::JIT_COMPILE) });
                    return frames
                        .insert(caller.map_or(index, |caller| caller + 1), catalog.builder.frame(Frame::of(function)));
                }
                Role::InNumba | Role::Other => {}
            }
        }
    }
}

fn role(profile: &profile::Profile, frame: FrameId) -> Role {
    let function = profile.function_of(frame);
    let Some(file) = function.file.filter(|_| function.layer == Layer::Python) else { return Role::Other };
    let path = &profile.files[file].path;
    let is_numbas =
        ["core", "np", "experimental", "typed"].iter().any(|part| path.contains(&format!("/numba/{part}/")));
    match function.name.rsplit('.').next() {
        Some(name) if is_numbas && COMPILING.contains(&name) => Role::Compiling,
        _ if is_numbas => Role::InNumba,
        _ => Role::Python,
    }
}
