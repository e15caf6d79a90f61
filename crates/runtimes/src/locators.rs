//! Finding the interpreter of any runtime.

use std::path::Path;
use std::sync::Arc;

use crate::list;
use crate::locate::{Host, LoadedModule, Locator};
use crate::runtime::Runtime;

/// Asks every runtime.
pub struct Locators(Vec<Box<dyn Runtime>>);

impl Default for Locators {
    fn default() -> Self {
        Self(list::all())
    }
}

impl Locators {
    pub fn locate(&self, module: &LoadedModule, host: &Arc<dyn Host>) -> Option<Box<dyn Locator>> {
        self.0.iter().find_map(|runtime| runtime.locate(module, host))
    }

    /// Call it before `executable` starts, so that even its first samples have the interpreter's frames.
    pub fn prepare(&self, executable: &Path, host: &dyn Host) {
        self.0.iter().for_each(|runtime| runtime.prepare(executable, host));
    }

    /// Whether a file's name alone shows it to be the library of an interpreter.
    pub fn is_library(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.0.iter().any(|runtime| runtime.is_library(&name))
    }
}
