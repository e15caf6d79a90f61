//! What all Python interpreters have in common: code objects, and the texts that they come from.

mod bytecode_file;
mod described;
mod shape;
mod source;

use std::path::Path;
use std::rc::Rc;

use profile::Layer;

pub(crate) use described::Described;
pub use shape::{Fit, Shape};

use crate::context::Context;
use crate::frame::Function;
use crate::sources::{SourceFile, Span};

/// What a code object says of itself.
pub(crate) struct Definition<'a> {
    pub path: &'a Path,
    pub first_line: u32,
    pub name: String,
    /// Whether the name has its class. If not, the source is asked.
    pub is_qualified: bool,
    /// Those of its instructions, as far as they are known.
    pub spans: &'a [Span],
}

impl Definition<'_> {
    pub fn function(self, context: &Context) -> Function {
        let Self { path, first_line, name, is_qualified, spans } = self;
        let found = source::find(context, path, &Shape { name: &name, first_line, spans });
        let qualified = (!is_qualified).then(|| found.names(context)?.get(first_line, &name)).flatten();
        let file = found.into_file();
        let line = if file.has_lines { first_line } else { 0 };
        Function { file: Some(file), line, ..Function::new(qualified.unwrap_or(name), Layer::Python) }
    }
}

/// The source of machine code that was compiled while the process ran, from code that it had imported.
pub(crate) fn imported_file(context: &Context, path: &Path) -> Rc<SourceFile> {
    source::find(context, path, &Shape::default()).into_file()
}
