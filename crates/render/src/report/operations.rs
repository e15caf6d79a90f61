//! The rows of `--by operation`.

use std::collections::BTreeMap;

use causes::{OperationId, Operations};
use profile::{CallTree, Cost, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doing {
    Operation(OperationId),
    /// The user's code, and the interpreter's steps for it.
    OwnCode,
    /// Stacks that have none of the user's code.
    Other,
}

impl Doing {
    pub fn of(operations: &Operations, stack: StackId) -> Self {
        let rest = if operations.is_users(stack) { Self::OwnCode } else { Self::Other };
        operations.innermost(stack).map_or(rest, Self::Operation)
    }

    /// Its name, and its library if it has one.
    pub fn words(self, operations: &Operations) -> (&str, Option<&str>) {
        match self {
            Self::Operation(id) => {
                let operation = operations.get(id);
                (&operation.name, Some(operation.library.as_str()).filter(|library| !library.is_empty()))
            }
            Self::OwnCode => ("[own code]", None),
            Self::Other => ("[other]", None),
        }
    }
}

pub fn costs(tree: &CallTree) -> BTreeMap<Doing, Cost> {
    let operations = Operations::new(tree.profile);
    let mut costs = BTreeMap::<Doing, Cost>::new();
    for (stack, weight) in tree.leaves() {
        let innermost = Doing::of(&operations, stack);
        costs.entry(innermost).or_default().own += weight;
        let mut all: Vec<_> = operations.enclosing(stack).map(Doing::Operation).chain([innermost]).collect();
        all.sort_unstable();
        all.dedup();
        all.into_iter().for_each(|doing| costs.entry(doing).or_default().total += weight);
    }
    costs
}
