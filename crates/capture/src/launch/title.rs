//! The recorder's command line, as `ps` and `pkill -f` see it.
//!
//! A signal that the recorder gets is taken to have reached the program too. So a pattern must match both or neither.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

const NAME: &[u8] = b"csprof-recorder";
/// Where `/proc/PID/stat` has the start and end of the arguments, counted from the field after the name.
const ARGUMENTS_FIELD: usize = 45;

/// Nothing may read this process's own arguments afterwards.
pub fn imitate(command: &[OsString]) -> Option<()> {
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let mut bounds = status.rsplit_once(") ")?.1.split(' ').skip(ARGUMENTS_FIELD).map(str::parse::<u64>);
    let (start, end) = (bounds.next()?.ok()?, bounds.next()?.ok()?);
    let room = end.checked_sub(start + 1)? as usize;

    let words: Vec<_> = [NAME].into_iter().chain(command.iter().map(|word| word.as_bytes())).collect();
    let mut title = words.join(&b' ');
    // The script and its arguments come last, and are what people search for.
    title.drain(..title.len().saturating_sub(room));
    title.resize(room + 1, 0);
    File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&title, start).ok()
}
