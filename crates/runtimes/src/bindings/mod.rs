//! Extensions in C++ that pybind11 or nanobind has bound.
//!
//! Both make their functions at run time, so a stripped file does not say which code has which name. The process does, in
//! a record for each function, and the stack of a call points to that record.

mod records;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use binary::symbols::SourceFrame;
use binary::{Binary, arch};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::extension::mentions;
use crate::frame::NamedFrame;
use crate::runtime::{BinaryData, Runtime, Sighting};
use records::{Record, Tool};

/// A stack is searched at most this often for each function. A search reads the process some hundred times.
const MAX_SEARCHES: u8 = 3;
/// How the names of the functions start that only pass a call on.
const PLUMBING: [&str; 5] = [
    "pybind11::cpp_function::",
    "pybind11::detail::argument_loader<",
    "nanobind::detail::nb_func_vectorcall",
    "nanobind::detail::nb_bound_method_vectorcall",
    "nanobind::detail::func_create<",
];

pub struct Bindings;

impl Runtime for Bindings {
    fn load(&self, _: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(Candidate::default()))
    }
}

/// A file that may be such a module. Finding out means searching its constants, so that waits for its first frame.
#[derive(Default)]
struct Candidate {
    tool: OnceCell<Option<Tool>>,
    /// Both by the start of a function.
    roles: RefCell<FxHashMap<u64, Role>>,
    searches: RefCell<FxHashMap<u64, u8>>,
}

#[derive(Clone, PartialEq)]
enum Role {
    /// It is what Python calls by this name.
    Bound(String),
    /// It serves many functions.
    Shared,
}

impl Candidate {
    fn tool(&self, binary: &Binary) -> Option<Tool> {
        let marks = [("pybind11_builtins", Tool::Pybind11), ("nanobind", Tool::Nanobind)];
        *self.tool.get_or_init(|| marks.iter().find(|(mark, _)| mentions(&binary.symbols, mark)).map(|&(_, tool)| tool))
    }

    /// `running` are the module's functions on the stack, innermost first. Tells whether anything was new.
    fn learn(&self, binary: &Binary, tool: Tool, record: Record, running: &[u64]) -> bool {
        let Record { name, entry, capture, dispatcher } = record;
        // The entry of a lambda is its own. Any other calls what its record has captured, and is shared by all functions
        // of one signature. nanobind leaves garbage where a lambda captures nothing.
        let is_lambda = match tool {
            Tool::Pybind11 => capture.is_none(),
            Tool::Nanobind => {
                !arch::reads_first_argument(binary.elf.cpu, binary.elf.code_at(entry).unwrap_or_default(), entry)
            }
        };
        let below = running.iter().take_while(|&&function| function != entry);
        let facts = match (is_lambda, capture.filter(|capture| below.clone().any(|function| function == capture))) {
            (true, _) => [Some((entry, Role::Bound(name))), None],
            (false, function) => [Some((entry, Role::Shared)), function.map(|function| (function, Role::Bound(name)))],
        };
        let mut roles = self.roles.borrow_mut();
        let count = roles.len();
        for (function, role) in facts.into_iter().flatten().chain(dispatcher.map(|function| (function, Role::Shared))) {
            roles.entry(function).or_insert(role);
        }
        roles.len() > count
    }
}

impl BinaryData for Candidate {
    fn observe(&self, binary: &Binary, svma: u64, sighting: &Sighting) -> bool {
        let Some(tool) = self.tool(binary).filter(|_| !binary.symbols.has_lines()) else { return false };
        let Some(function) = binary.table_extent(svma).map(|extent| extent.start) else { return false };
        let mut searches = self.searches.borrow_mut();
        let searches = searches.entry(function).or_default();
        if *searches >= MAX_SEARCHES || self.roles.borrow().contains_key(&function) {
            return false;
        }
        *searches += 1;
        let region = sighting.region;
        let addresses = sighting.native.iter().filter_map(|frame| Some(frame.address?.inside()));
        let own = addresses.filter(|address| region.extent.contains(address));
        let running: Vec<_> =
            own.filter_map(|address| Some(binary.table_extent(region.svma(address))?.start)).collect();
        let found = records::find(tool, sighting, &running);
        found.into_iter().filter(|record| self.learn(binary, tool, record.clone(), &running)).count() > 0
    }

    fn frames(&self, binary: &Binary, svma: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let tool = self.tool(binary)?;
        let name = |frame: &SourceFrame| frame.name.as_ref().map_or(String::new(), |name| name.short.clone());
        let is_plumbing = |frame: &SourceFrame| PLUMBING.iter().any(|start| name(frame).starts_with(start));
        let role = binary.table_extent(svma).and_then(|extent| self.roles.borrow().get(&extent.start).cloned());
        Some(match (role, symbolized) {
            (Some(Role::Bound(name)), frames) if frames.iter().all(is_plumbing) => vec![NamedFrame::inferred(name)],
            (Some(Role::Shared), []) => {
                vec![NamedFrame::inferred(format!("{tool} (argument conversion)")).glue_if(true)]
            }
            (None, []) => return None,
            (_, frames) => frames.iter().map(|it| NamedFrame::from(it.clone()).glue_if(is_plumbing(it))).collect(),
        })
    }
}
