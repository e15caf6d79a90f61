//! PyTorch's operators and backward nodes, under the names that `torch.profiler` gives them.

use profile::Module;

use super::Operation;
use super::word::{Rank, Role, primitive};
use crate::names::Names;

const LIBRARY: &str = "torch";
/// The names of overloads that do not start with a capital. The C++ name of `to.dtype` is `to_dtype`.
const OVERLOADS: [&str; 26] = [
    "_dtype_layout",
    "_memory_format",
    "_grad_input",
    "_using_ints",
    "_start_step",
    "_output_mask",
    "_correction",
    "_generator",
    "_dimname",
    "_padding",
    "_default",
    "_output",
    "_stable",
    "_values",
    "_device",
    "_tensor",
    "_dtype",
    "_other",
    "_start",
    "_self",
    "_dims",
    "_dim",
    "_int",
    "_out",
    "_vec",
    "_low",
];

pub fn is_part(module: &Module) -> bool {
    Names("libtorch* libc10*").has(module.name())
}

pub fn is_node(operation: &Operation) -> bool {
    operation.library == LIBRARY && operation.is_primitive && Names("*Backward* AccumulateGrad").has(&operation.name)
}

pub fn operation(name: &str) -> (Role, Operation) {
    let parts: Vec<_> = name.split("::").collect();
    let (role, name) = match parts[..] {
        ["at", "_ops", operator, "call" | "redispatch"] => {
            (Role::Nested, format!("aten::{}", without_overload(operator)))
        }
        ["torch", "autograd", "generated", node, "apply"] | ["torch", "autograd", node @ "AccumulateGrad", "apply"] => {
            (Role::Nested, node.into())
        }
        [.., last] => match last.strip_prefix("THPVariable_") {
            Some("dealloc" | "subclass_dealloc") => (Role::Entry(Rank::Private), "Tensor.__del__".into()),
            Some(special @ ("getitem" | "setitem")) => (Role::Entry(Rank::Private), format!("Tensor.__{special}__")),
            _ => (Role::Entry(Rank::Shared), "[dispatch]".into()),
        },
        [] => (Role::Entry(Rank::Shared), "[dispatch]".into()),
    };
    (role, primitive(name, LIBRARY))
}

fn without_overload(operator: &str) -> &str {
    // The name of an operator that works in place ends in `_`, and its overload follows after another.
    if let Some(at) = operator.find("__").filter(|&at| at > 0) {
        return &operator[..=at];
    }
    let capital =
        operator.match_indices('_').find(|&(at, _)| at > 0 && operator[at + 1..].starts_with(char::is_uppercase));
    let mut name = capital.map_or(operator, |(at, _)| &operator[..at]);
    while let Some(rest) =
        OVERLOADS.iter().find_map(|overload| name.strip_suffix(overload)).filter(|rest| rest.len() > 1)
    {
        name = rest;
    }
    name
}
