//! Names and paths as text. Bytes that are not UTF-8 become `\xNN`, as the recording format has them.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn path_text(path: &Path) -> String {
    text(path.as_os_str().as_bytes())
}

pub fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}
