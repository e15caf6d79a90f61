//! The exceptions to telling by place: installed code that is the user's, and launchers, which are not.

use std::collections::BTreeSet;

use super::{import_path, package_of, program};
use crate::filter::Pattern;
use crate::*;

/// With less of the time than this under the user's other code, the installed program is what they came to profile.
/// With more, it only runs that code, as pytest and uvicorn do.
const RUNNER_SHARE: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ownership {
    /// From `--own`.
    patterns: Vec<Pattern>,
    packages: BTreeSet<String>,
    /// By their paths.
    launchers: BTreeSet<String>,
}

impl Ownership {
    /// Whether a source file or a module is the user's, wherever it lies.
    pub fn claims(&self, path: &str) -> bool {
        self.patterns.iter().any(|pattern| names(pattern, path))
            || !self.packages.is_empty() && package_of(path).is_some_and(|package| self.packages.contains(package))
    }

    pub(super) fn is_launcher(&self, path: &str) -> bool {
        self.launchers.contains(path)
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.add_patterns(other.patterns.iter().cloned());
        self.packages.extend(other.packages.iter().cloned());
        self.launchers.extend(other.launchers.iter().cloned());
    }

    fn add_patterns(&mut self, patterns: impl Iterator<Item = Pattern>) {
        for pattern in patterns {
            if !self.patterns.contains(&pattern) {
                self.patterns.push(pattern);
            }
        }
    }
}

/// Whether a pattern of `--own` names a file. With a slash it is a part of the path, and otherwise the start of the name
/// under which the file is imported.
fn names(pattern: &Pattern, path: &str) -> bool {
    match pattern.text() {
        text if text.contains('/') => Pattern::of(text.trim_start_matches("./")).matches(path),
        // The mark at the start keeps `core` from naming `numpy.core`.
        text => import_path(path)
            .is_some_and(|path| Pattern::of(format!("\0{text}")).matches(&format!("\0{}", path.replace('/', ".")))),
    }
}

/// Works out the exceptions for a whole recording, before any filter. `patterns` add to those that it was recorded with.
pub fn settle(mut profile: Profile, patterns: &[Pattern]) -> Profile {
    let mut own = Ownership::default();
    let recorded = profile.runs.rows().iter().flat_map(|run| &run.options.own).filter_map(|text| text.parse().ok());
    own.add_patterns(recorded.chain(patterns.iter().cloned()));
    let mut programs = BTreeSet::new();
    for file in profile.files.rows() {
        if let Some(package) = program::launched_by(file) {
            programs.insert(package);
            own.launchers.insert(file.path.clone());
        }
    }
    for process in profile.processes.rows() {
        programs.extend(program::run_by(process).map(str::to_owned));
        own.packages.extend(program::named_by(process).map(str::to_owned));
    }
    profile.ownership = own;
    if !programs.is_empty() && share_under(&profile, |frame| profile.is_users(frame)) < RUNNER_SHARE {
        programs.extend(compiled_part(&profile));
        profile.ownership.packages.append(&mut programs);
    }
    profile
}

/// The patterns that name no sampled file, and so are probably misspelt.
pub fn unmatched(profile: &Profile) -> Vec<String> {
    let files = profile.files.rows().iter().map(|file| &file.path);
    let paths = files.chain(profile.modules.rows().iter().map(|module| &module.path));
    let idle = profile.ownership.patterns.iter().filter(|pattern| !paths.clone().any(|path| names(pattern, path)));
    idle.map(Pattern::to_string).collect()
}

/// mypyc puts all of a package's code into a library beside it, whose name is a hash. One that is under most of the time
/// is taken for the program's.
fn compiled_part(profile: &Profile) -> Option<String> {
    profile.modules.iter().filter(|(_, module)| module.flags.contains(ModuleFlags::TRANSLATED)).find_map(
        |(id, module)| {
            let package = package_of(&module.path).filter(|_| import_path(&module.path) == Some(module.name()))?;
            (share_under(profile, |frame| profile.functions[frame.function].module == Some(id)) > 0.5)
                .then(|| package.into())
        },
    )
}

/// The share of the time under Python that has such a Python frame on its stack.
fn share_under(profile: &Profile, is_wanted: impl Fn(&Frame) -> bool) -> f64 {
    let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
    let wanted = profile.innermost(|frame| is_python(frame) && is_wanted(frame));
    let any = profile.innermost(is_python);
    // A server waits in its own loop for most of the time.
    let working = || profile.samples_of(Metric::Time).filter(|sample| sample.activity != Activity::OffCpu);
    let [wanted, any] =
        [wanted, any].map(|of| working().filter(|it| of[it.stack].is_some()).map(|it| it.value as f64).sum::<f64>());
    wanted / any.max(1.0)
}
