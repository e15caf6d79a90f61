//! Numba as a runtime: the Python names of its functions, and the time that it spends compiling them.

mod compiler;
mod object;
pub mod symbol;

use std::rc::Rc;

use binary::Binary;
use binary::symbols::SourceFrame;
use binary::text::text;
use profile::Note;
use protocol::record::note;

use crate::context::Context;
use crate::frame::NamedFrame;
use crate::module::Region;
use crate::pools::Pool;
use crate::runtime::{BinaryData, Instance, Runtime};
use compiler::Compiler;
use object::Parents;

/// The modules of its threading layers, by the start of their names.
pub const POOLS: &[(&str, Pool)] =
    &[("omppool.", Pool::OpenMp), ("tbbpool.", Pool::Tbb), ("workqueue.", Pool::Workqueue)];

/// These native functions lie between a Python line and the compiled function that it calls.
const DISPATCHERS: [&str; 3] = ["Dispatcher_call", "call_cfunc", "compile_and_invoke"];

#[derive(Default)]
pub struct Numba {
    parents: Parents,
}

impl Runtime for Numba {
    fn load(&self, _: &Context, binary: &Binary) -> Option<Rc<dyn BinaryData>> {
        let is_own = binary.path.parent().is_some_and(|folder| folder.ends_with("numba"));
        is_own.then(|| Rc::new(Extension { parents: self.parents.clone() }) as _)
    }

    fn agent_note(&self, code: u32, details: &[u8]) -> Option<Note> {
        let mut details = details.splitn(2, |&byte| byte == b'\n').map(text);
        match code {
            note::NUMBA_HOOK_FAILED => Some(Note::NumbaHookFailed { version: details.next()?, error: details.next()? }),
            note::NUMBA_CACHE_RECOMPILED => Some(Note::NumbaCacheRecompiled),
            _ => None,
        }
    }
}

/// One of Numba's own extension modules.
struct Extension {
    parents: Parents,
}

impl BinaryData for Extension {
    fn attach(self: Rc<Self>, context: &Context, _: &Region) -> Option<Instance> {
        Some(Instance::Compiler(Box::new(Compiler::new(context, &self.parents))))
    }

    fn frames(&self, _: &Binary, _: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let dispatches =
            |frame: &SourceFrame| frame.name.as_ref().is_some_and(|name| DISPATCHERS.contains(&&*name.short));
        let named = symbolized.iter().map(|frame| NamedFrame::from(frame.clone()).glue_if(dispatches(frame)));
        symbolized.iter().any(dispatches).then(|| named.collect())
    }
}
