//! What a module's file in `__pycache__` proves. The first import after a change writes it anew, before the module runs.

use std::io::Read;
use std::path::Path;
use std::time::UNIX_EPOCH;

use binary::Files;
use walk::cpython::Version;

use crate::sources::Stamp;

/// Whether the source has been imported since it got this stamp. Nothing if there is no file to tell.
pub fn is_imported(files: &dyn Files, version: Version, source: &Path, stamp: &Stamp) -> Option<bool> {
    let (major, minor) = (version.0 / 100, version.0 % 100);
    let path = match major {
        2 => source.with_extension("pyc"),
        _ => {
            let name = Path::new(source.file_name()?).with_extension(format!("cpython-{major}{minor}.pyc"));
            source.with_file_name("__pycache__").join(name)
        }
    };
    let (mut file, mut header) = (files.open(&path).ok()?, [0; 16]);
    file.read_exact(&mut header).ok()?;
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let (seconds, len) = match version.at_least(3, 7) {
        // With a flag, it has a hash of the source instead.
        true => (word(1) == 0).then(|| (word(2), word(3)))?,
        false => (word(1), if major == 2 { stamp.len as u32 } else { word(2) }),
    };
    let modified = stamp.modified.duration_since(UNIX_EPOCH).ok()?.as_secs();
    // The header counts only whole seconds.
    let is_later = file.metadata().ok()?.modified().ok()? >= stamp.modified;
    Some(is_later && (seconds, len) == (modified as u32, stamp.len as u32))
}
