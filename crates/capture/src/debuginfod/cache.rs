//! The folder in which all debuginfod clients keep what they have fetched.

use std::path::PathBuf;
use std::{env, fs};

/// Where the debug file with this build id is, if it has been fetched. An empty one says that no server had it.
pub fn path(build_id: &[u8]) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let old = || Some(variable("HOME")?.join(".debuginfod_client_cache")).filter(|folder| folder.exists());
    let usual = || {
        Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("debuginfod_client"))
    };
    let digits: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(variable("DEBUGINFOD_CACHE_PATH").or_else(old).or_else(usual)?.join(digits).join("debuginfo"))
}

/// The library also leaves an empty file after a transfer that was cut short, and would then not ask again for ten minutes.
pub fn forget_miss(build_id: &[u8]) {
    if let Some(path) = path(build_id).filter(|path| fs::metadata(path).is_ok_and(|file| file.len() == 0)) {
        let _ = fs::remove_file(path);
    }
}
