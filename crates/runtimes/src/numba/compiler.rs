//! Numba in one process, and the time that it spends compiling there.

use std::rc::Rc;

use binary::Binary;
use profile::{Layer, state};

use super::object::{Object, Parents};
use crate::context::Context;
use crate::frame::{Frame, Function};
use crate::rc_map::RcMap;
use crate::runtime::{self, BinaryData};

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

pub struct Compiler {
    context: Context,
    parents: Parents,
    roles: RcMap<Function, Role>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Compiling,
    InNumba,
    /// Any other Python function.
    Caller,
}

impl Compiler {
    pub fn new(context: &Context, parents: &Parents) -> Self {
        Self { context: context.clone(), parents: parents.clone(), roles: RcMap::default() }
    }
}

impl runtime::Compiler for Compiler {
    fn module_name(&self) -> &'static str {
        "[numba]"
    }

    fn load_object(&self, object: &Binary) -> Rc<dyn BinaryData> {
        Rc::new(Object::new(&self.context, &self.parents, &object.symbols))
    }

    /// Puts `[jit compile]` under the last line outside Numba before the compiler.
    fn mark_compiling(&mut self, frames: &mut Vec<Rc<Frame>>) {
        let mut after_caller = None;
        for (index, function) in frames.iter().map(|frame| &frame.function).enumerate() {
            if function.layer == Layer::Python && function.file.is_some() {
                match self.roles.get_or_insert_with(function, || role(function)) {
                    Role::Caller => after_caller = Some(index + 1),
                    Role::Compiling => {
                        return frames.insert(after_caller.unwrap_or(index), Frame::state(state::JIT_COMPILE));
                    }
                    Role::InNumba => {}
                }
            }
        }
    }
}

fn role(function: &Function) -> Role {
    let path = function.file.as_ref().map_or("", |file| &file.path);
    let is_numbas =
        ["core", "np", "experimental", "typed"].iter().any(|part| path.contains(&format!("/numba/{part}/")));
    match function.name.rsplit('.').next() {
        Some(name) if is_numbas && COMPILING.contains(&name) => Role::Compiling,
        _ if is_numbas => Role::InNumba,
        _ => Role::Caller,
    }
}
