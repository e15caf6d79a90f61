//! What the functions of PyPy's runtime mean for the stack around them. They are known by their RPython names.

use rustc_hash::FxHashMap;

use crate::module::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Makes one interpreted call, and announces it.
    Call,
    /// Leads to the interpreter's loop, for a frame that nothing has announced if compiled code called it.
    Interpreter,
    /// The loop itself. Its Python frame takes its place.
    Dispatch,
    /// Takes over when a function that compiled code called has left its own compiled code.
    CallHelper,
    Tracer,
    /// Optimises a trace and turns it into machine code.
    Backend,
    /// Finishes an instruction after a guard has failed, and rebuilds the frames for the interpreter.
    Blackhole,
    Collector,
    /// The stack above it belongs to whatever created the greenlet, and has long been overwritten.
    GreenletStart,
    Other,
}

/// By a part of the name. The first that fits decides.
const ROLES: [(&str, Role); 19] = [
    ("__vmprof_eval_", Role::Call),
    ("ll_portal_runner__Unsigned_Bool_pypy", Role::Interpreter),
    ("handle_bytecode", Role::Interpreter),
    ("dispatch_bytecode", Role::Dispatch),
    ("assembler_call_helper", Role::CallHelper),
    ("compile_and_run_once", Role::Tracer),
    ("handle_guard_failure", Role::Tracer),
    ("MetaInterp_compile_", Role::Backend),
    ("optimize_trace", Role::Backend),
    ("_to_backend", Role::Backend),
    ("resume_in_blackhole", Role::Blackhole),
    ("blackhole_from_resumedata", Role::Blackhole),
    ("convert_and_run_from_pyjitpl", Role::Blackhole),
    ("_run_forever", Role::Blackhole),
    ("GC__minor_collection", Role::Collector),
    ("GC_minor_collection", Role::Collector),
    ("GC_major_collection", Role::Collector),
    ("GC_collect", Role::Collector),
    ("new_stacklet_callback", Role::GreenletStart),
];

/// Whether a function of the runtime only leads from a call to the interpreter's loop, or to compiled code.
pub fn is_plumbing(name: &str) -> bool {
    const STARTS: [&str; 8] = [
        "__vmprof_eval_",
        "execute_frame",
        "PyFrame_execute_frame",
        "ll_portal_runner",
        "portal",
        "handle_bytecode",
        "maybe_compile_and_run",
        "execute_token",
    ];
    STARTS.iter().any(|start| name.starts_with(start))
}

pub struct Roles {
    library: Region,
    by_address: FxHashMap<u64, Role>,
}

impl Roles {
    pub fn new(library: &Region) -> Self {
        Self { library: library.clone(), by_address: FxHashMap::default() }
    }

    pub fn at(&mut self, address: u64) -> Role {
        if !self.library.extent.contains(&address) {
            return Role::Other;
        }
        *self.by_address.entry(address).or_insert_with(|| {
            let frames = self.library.module.frames(self.library.svma(address));
            ROLES.iter().find(|(part, _)| frames[0].function.name.contains(part)).map_or(Role::Other, |&(_, role)| role)
        })
    }
}
