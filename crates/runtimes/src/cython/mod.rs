//! Shows the code of a Cython module as it was written: `geo.Vector.norm` at a line of `geo.pyx`.
//!
//! A function whose line in the Cython source cannot be established has no line. Lines of the generated C never show.

mod frames;
pub mod generated;
mod inferred;
mod lines;
mod names;
mod tracebacks;

use std::path::Path;
use std::rc::Rc;

use binary::Binary;
use memchr::memmem;

use crate::context::Context;
use crate::extension::inferred::{InferredName, InferredNames};
use crate::runtime::{BinaryData, Runtime};
use binary::symbols::{Name, SourceFrame, Symbols};
use lines::Lines;
use names::Names;

pub struct Cython;

impl Runtime for Cython {
    fn load(&self, context: &Context, _: &Binary) -> Option<Rc<dyn BinaryData>> {
        Some(Rc::new(frames::Candidate::new(context)))
    }
}

/// Cython makes up to four C functions of one that the author wrote. Each calls only those after it in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Fills a slot of a type.
    Slot,
    /// Converts the arguments.
    Wrapper,
    /// The body of a `def`.
    Body,
    /// A `cdef` or `cpdef` function.
    CFunction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Of a function in the Cython source.
    Function(Role),
    /// One of Cython's helpers that only passes a call on.
    Shim,
    /// Any other helper.
    Helper,
}

/// The helpers between a caller and the function that it calls or resumes have one of these in their name.
const SHIMS: [&str; 12] = [
    "Call",
    "_call",
    "Vectorcall",
    "GetAttr",
    "SetAttr",
    "GetItem",
    "SetItem",
    "Coroutine_Send",
    "_AmSend",
    "_Next",
    "Delegat",
    "async_gen_",
];

const OWN_TYPES: [&str; 5] =
    ["cython_function_or_method", "fused_cython_function", "generator", "coroutine", "coroutine_wrapper"];

pub struct CythonModule {
    names: Names,
    lines: Lines,
}

impl CythonModule {
    /// `None` if Cython made no part of the file.
    pub fn detect(symbols: &Symbols, path: &Path, context: &Context) -> Option<CythonModule> {
        let constants = constants(symbols)?;
        let names =
            Names::new(module_names(symbols, constants), constants, symbols.symbols().map(|symbol| symbol.raw_name));
        Some(CythonModule { names, lines: Lines::new(path, context) })
    }

    /// The full names of the modules in the file. There are several if they were linked together.
    pub fn module_names(&self) -> &[&'static str] {
        self.names.modules()
    }

    /// The name as written of a function in a stripped module, and what it is.
    pub fn describe_inferred(&self, inferred: &InferredName) -> (String, Part) {
        // Cython's own types for functions and generators live in a module named after its version.
        let own_type = inferred.name.strip_prefix("_cython_").and_then(|rest| rest.split_once('.'));
        let name = own_type.map_or(&*inferred.name, |(_version, name)| name);
        let part = match name.split_once('.') {
            Some((owner, method)) if OWN_TYPES.contains(&owner) => {
                if ["__call__", "__next__", "send"].contains(&method) { Part::Shim } else { Part::Helper }
            }
            _ if inferred.is_entry_point => Part::Function(Role::Wrapper),
            _ => Part::Function(Role::Body),
        };
        (self.names.as_written(name), part)
    }

    /// Gives a frame of generated code its name and place in the Cython source. Plain C is left as it is.
    pub fn translate(&self, symbols: &Symbols, frame: &mut SourceFrame) -> Option<Part> {
        let raw_name = frame.raw_name.clone()?;
        let identifier = names::identifier(&raw_name);
        let is_internal = ["__pyx_", "__Pyx_", "PyInit_"].iter().any(|prefix| identifier.starts_with(prefix));
        let (name, role) = match self.names.of(identifier) {
            Some(function) => function,
            // A `cdef public` function keeps its name in C.
            None if !is_internal && self.lines.is_from_source(symbols, frame) => {
                let module = self.module_names().first().filter(|_| self.module_names().len() == 1);
                (module.map_or(identifier.to_owned(), |module| format!("{module}.{identifier}")), Role::CFunction)
            }
            None if (is_internal && !raw_name.ends_with("@plt")) || self.lines.is_generated(symbols, frame) => {
                lines::forget(frame);
                return Some(if SHIMS.iter().any(|shim| identifier.contains(shim)) {
                    Part::Shim
                } else {
                    Part::Helper
                });
            }
            None => return None,
        };
        let is_region = raw_name.contains("._omp_fn.") || raw_name.contains(".omp_outlined");
        let label = if is_region {
            " (prange body)"
        } else if raw_name.ends_with("@plt") {
            "@plt"
        } else {
            ""
        };
        frame.name = Some(Name { short: name + label, full: None });
        match role {
            // With `#line`, the C of a slot is counted on from wherever the last directive was.
            Role::Slot => lines::forget(frame),
            _ => self.lines.translate(symbols, identifier, frame),
        }
        Some(Part::Function(role))
    }
}

/// Nothing if Cython made no part of the file.
fn constants(symbols: &Symbols) -> Option<&'static [u8]> {
    let constants = symbols.links_with("PyImport_AddModule").then(|| symbols.constants())?;
    memmem::find(constants, b"cython_runtime\0").map(|_| constants)
}

/// The names that an extension module gives away, whether Cython made it or not.
pub fn inferred_names(symbols: &Symbols) -> InferredNames {
    inferred::read(symbols, &constants(symbols).map(|found| module_names(symbols, found)).unwrap_or_default())
}

/// Each module reports a failed import as `init <its full name>`.
fn module_names(symbols: &Symbols, constants: &'static [u8]) -> Vec<&'static str> {
    let names = memmem::find_iter(constants, b"init ").filter_map(|at| {
        let rest = &constants[at + "init ".len()..];
        let name = std::str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()?;
        let last = name.rsplit('.').next().filter(|last| !last.is_empty())?;
        let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.');
        let is_whole_string = at == 0 || constants[at - 1] == 0;
        (is_name && (is_whole_string || symbols.links_with(&format!("Init_{last}\0")))).then_some(name)
    });
    let mut names: Vec<&str> = names.collect();
    // Longest first, so that `a.b` is tried before `a`.
    names.sort_by_key(|name| (std::cmp::Reverse(name.len()), *name));
    names.dedup();
    names
}
