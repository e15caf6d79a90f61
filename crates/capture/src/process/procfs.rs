//! What `/proc` says of processes and threads.

use std::cell::LazyCell;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The unit of the times in `stat`, which is the same on every kernel.
const STAT_UNIT_NS: u64 = 10_000_000;

/// The `status` file of a process or a thread.
pub struct Status(String);

impl Status {
    pub fn of(id: u32) -> Option<Self> {
        fs::read(format!("/proc/{id}/status")).ok().map(|bytes| Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn field(&self, name: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
    }

    pub fn numbers(&self, name: &str) -> impl Iterator<Item = u32> {
        self.field(name).split_whitespace().map_while(|word| word.parse().ok())
    }

    pub fn number(&self, name: &str) -> u32 {
        self.numbers(name).next().unwrap_or(0)
    }

    pub fn mask(&self, name: &str) -> u64 {
        u64::from_str_radix(self.field(name), 16).unwrap_or(0)
    }

    pub fn has_bit(&self, name: &str, bit: u32) -> bool {
        self.mask(name).checked_shr(bit).unwrap_or(0) & 1 == 1
    }

    pub fn has_signal(&self, name: &str, signal: i32) -> bool {
        self.has_bit(name, (signal as u32).wrapping_sub(1))
    }

    pub fn has_ended(&self) -> bool {
        self.field("State").starts_with(['Z', 'X'])
    }
}

pub struct Stat {
    pub name: Vec<u8>,
    pub state: u8,
    pub user_ns: u64,
    pub kernel_ns: u64,
}

impl Stat {
    pub fn of_process(pid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    pub fn of_thread(pid: u32, tid: u32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?)
    }

    fn parse(line: &[u8]) -> Option<Self> {
        const FIELDS_TO_USER_TIME: usize = 10;
        // The name may hold brackets itself.
        let (open, close) = (line.iter().position(|&byte| byte == b'(')?, line.iter().rposition(|&byte| byte == b')')?);
        let mut fields = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace();
        Some(Self {
            name: line.get(open + 1..close)?.to_vec(),
            state: *fields.next()?.as_bytes().first()?,
            user_ns: fields.nth(FIELDS_TO_USER_TIME)?.parse::<u64>().ok()?.checked_mul(STAT_UNIT_NS)?,
            kernel_ns: fields.next()?.parse::<u64>().ok()?.checked_mul(STAT_UNIT_NS)?,
        })
    }
}

pub struct Mapping {
    pub addresses: Range<u64>,
    pub is_code: bool,
    pub offset: u64,
    pub inode: u64,
    /// A file, a name in brackets, or empty.
    pub path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = |skipped| str::from_utf8(fields.nth(skipped)?).ok();
        let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = text(0)?.split_once('-')?;
        let is_code = text(0)?.contains('x');
        let (offset, inode) = (hexadecimal(text(0)?)?, text(1)?.parse().ok()?);
        let path = without_deleted(fields.next().unwrap_or_default().trim_ascii_start());
        Some(Self { addresses: hexadecimal(start)?..hexadecimal(end)?, is_code, offset, inode, path })
    }
}

/// In the order of their addresses.
#[derive(Default)]
pub struct Mappings(pub Vec<Mapping>);

impl Mappings {
    pub fn of(pid: u32) -> Self {
        let text = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        Self(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.addresses.end <= address);
        self.0.get(index).filter(|mapping| mapping.addresses.contains(&address))
    }
}

pub fn without_deleted(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

pub fn executable(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok().map(|path| without_deleted(path.as_os_str().as_bytes()))
}

pub fn command(pid: u32) -> Vec<OsString> {
    let mut list = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    // A process that sets its title pads that with zeros, which are no empty arguments.
    if list.ends_with(&[0; 3]) {
        list.truncate(list.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    }
    arguments(&list)
}

pub fn arguments(list: &[u8]) -> Vec<OsString> {
    let words = list.strip_suffix(b"\0").unwrap_or(list).split(|&byte| byte == 0);
    words.map(|word| OsStr::from_bytes(word).into()).collect()
}

pub fn processes() -> Vec<u32> {
    numbered("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// Parents come before their children.
pub fn descendants(pid: u32) -> Vec<u32> {
    // Not every kernel lists a thread's children.
    let listed = |pid: u32| -> Option<Vec<u32>> {
        let list = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).ok();
        let lists: Vec<_> = threads(pid).into_iter().filter_map(list).collect();
        (!lists.is_empty()).then(|| lists.join(" ").split_whitespace().filter_map(|id| id.parse().ok()).collect())
    };
    let parents = LazyCell::new(|| {
        processes().into_iter().filter_map(|id| Some((id, Status::of(id)?.number("PPid")))).collect::<Vec<_>>()
    });
    let searched = |pid| parents.iter().filter(|&&(_, parent)| parent == pid).map(|&(id, _)| id).collect();
    let (mut found, mut next) = (vec![pid], 0);
    while let Some(&parent) = found.get(next) {
        let mut children = listed(parent).unwrap_or_else(|| searched(parent));
        children.retain(|child| !found.contains(child));
        found.append(&mut children);
        next += 1;
    }
    found.split_off(1)
}

fn numbered(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The id of the newest process or thread.
pub fn newest_id() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_fields() {
        let stat = Stat::parse(b"7 (a) R (b) S 1 7 7 0 -1 4194560 90 0 0 0 12 34 0 0 20 0 1 0").unwrap();
        assert_eq!((&stat.name[..], stat.state, stat.kernel_ns), (&b"a) R (b"[..], b'S', 340_000_000));
    }

    #[test]
    fn a_mapped_path_keeps_its_spaces() {
        let mapping = Mapping::parse(b"1000-3000 r-xp 00002000 fe:01 42        /my libs/a.so (deleted)").unwrap();
        assert!(mapping.is_code);
        assert_eq!((mapping.addresses, mapping.offset, mapping.inode), (0x1000..0x3000, 0x2000, 42));
        assert_eq!(mapping.path, PathBuf::from("/my libs/a.so"));
        assert_eq!(Mapping::parse(b"1000-3000 rw-p 00000000 00:00 0").unwrap().path, PathBuf::new());
    }
}
