//! The call graph, as input for Graphviz and as pictures that need no Graphviz.

pub mod dot;
mod drawing;
mod graph;
mod helvetica;
mod layout;
pub mod pdf;
pub mod svg;
