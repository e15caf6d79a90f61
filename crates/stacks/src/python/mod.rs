//! What CPython and PyPy have in common.

mod described;
mod qualified;

use std::path::Path;

use profile::{Function, Layer};

pub(crate) use described::Described;
pub use qualified::QualifiedNames;

use crate::catalog::Catalog;
use crate::sources;

/// What a code object says of itself.
pub(crate) struct Definition<'a> {
    pub path: &'a Path,
    pub first_line: u32,
    pub name: String,
    /// Whether the name has its class. If not, the source is asked.
    pub is_qualified: bool,
}

impl Definition<'_> {
    /// `directory` is where the process started, which is what older versions' relative file names count from.
    pub fn function(self, catalog: &mut Catalog, directory: &Path) -> Function {
        let Self { path, first_line, name, is_qualified } = self;
        let in_directory = (path.is_relative() && !sources::is_label(path)).then(|| directory.join(path));
        let found = in_directory.filter(|path| path.exists());
        let path = found.map_or_else(|| path.to_owned(), |path| path.components().collect());
        let file = catalog.file(&path);
        let scan = || QualifiedNames::scan(&catalog.sources.text(&path).unwrap_or_default());
        let names = (!is_qualified).then(|| catalog.qualified_names.entry(file).or_insert_with(scan));
        let name = names.and_then(|names| names.get(first_line, &name)).unwrap_or(name);
        Function { file: Some(file), line: first_line, ..Function::new(name, Layer::Python) }
    }
}
