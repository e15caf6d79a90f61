//! Choosing the cure for a cause, by the code in which it was found.

use causes::Setting;
use profile::{Cause, FrameId, Profile, StackId, Table};

use super::sites::Sites;

pub struct Advisor<'a> {
    profile: &'a Profile,
    sites: &'a Sites<'a>,
    has_numba: bool,
    compiling: Table<StackId, Option<FrameId>>,
}

impl<'a> Advisor<'a> {
    pub fn new(profile: &'a Profile, sites: &'a Sites<'a>) -> Self {
        let has_numba = profile.files.rows().iter().any(|file| file.path.contains("/numba/"));
        // Views fold the import system's frames, except at the leaf.
        let compiling = profile.innermost(|frame| profile.functions[frame.function].name.ends_with("source_to_code"));
        Self { profile, sites, has_numba, compiling }
    }

    /// Nothing for a stack without a line of the user's.
    pub fn cure(&self, stack: StackId, cause: Cause) -> Option<&'static str> {
        let Self { profile, sites, has_numba, .. } = *self;
        let setting = Setting {
            layer: profile.function_of(sites.users(stack)?).layer,
            operation: sites.operations.innermost(stack).map(|id| sites.operations.get(id)),
            leaf: &profile.function_of(sites.leaf(stack)).name,
            compiles_module: self.compiling[stack].is_some(),
            has_numba,
        };
        causes::cure(cause, setting)
    }
}
