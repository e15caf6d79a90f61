//! `/tmp/perf-PID.map`, from which Linux perf names generated code.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use stacks::Assembler;
use stacks::jit::MapEntry;

pub fn append(assembler: &mut Assembler) {
    for entries in assembler.take_map_entries().chunk_by(|one, next| one.pid == next.pid) {
        let path = format!("/tmp/perf-{}.map", entries[0].pid);
        let lines: String = entries.iter().map(line).collect();
        if let Err(error) = open(&path).and_then(|mut file| file.write_all(lines.as_bytes())) {
            let (note, notes) = (format!("{path} could not be written: {}.", error.kind()), &mut assembler.run().notes);
            notes.extend(Some(note).filter(|note| !notes.contains(note)));
        }
    }
}

fn line(MapEntry { extent, name, .. }: &MapEntry) -> String {
    format!("{:x} {:x} {}\n", extent.start, extent.end - extent.start, name.replace(char::is_control, " "))
}

/// The program may be writing there too, so this appends. The folder is shared, so it follows no link, and writes to
/// no one else's file.
fn open(path: &str) -> io::Result<File> {
    let file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    let (metadata, user) = (file.metadata()?, fs::metadata("/proc/self")?.uid());
    let is_ours = metadata.is_file() && metadata.uid() == user && metadata.nlink() == 1;
    if is_ours { Ok(file) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}
