//! `/tmp/perf-PID.map`, from which Linux perf names generated code.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use profile::Note;
use runtimes::Region;

/// Lists the functions of generated code.
pub fn append(pid: u32, regions: &[Region]) -> Result<(), Note> {
    let (path, lines) = (format!("/tmp/perf-{pid}.map"), regions.iter().flat_map(lines).collect::<String>());
    let written = open(&path).and_then(|mut file| file.write_all(lines.as_bytes()));
    written.map_err(|error| Note::PerfMapUnwritten { path, error: error.kind().to_string() })
}

fn lines(Region { extent, module, .. }: &Region) -> impl Iterator<Item = String> {
    let functions = module.binary.symbols.symbols().map(|symbol| symbol.extent);
    functions.filter(|function| extent.contains(&function.start)).map(|function| {
        let name = module.frames(function.start)[0].function.name.replace(char::is_control, " ");
        format!("{:x} {:x} {name}\n", function.start, function.end - function.start)
    })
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
