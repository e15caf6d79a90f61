//! Noticing new threads and processes, without stopping the one that makes them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use runtimes::Locators;
use runtimes::locate::{Host, LoadedModule};
use rustc_hash::{FxHashMap, FxHashSet};
use walk::elf;

use crate::process::procfs::{self, Mappings, Status};
use crate::{TargetFiles, host, sys};

const POLL_EVERY_NS: u64 = 10_000_000;
/// Ids wrap around, and some containers hide the newest.
const LIST_EVERY_NS: u64 = 1_000_000_000;
const MAX_IDS_PER_POLL: u32 = 256;
/// A child is left alone until it has used this much, or is `YOUNG_NS` old. By then it has called `exec` if it is going
/// to: a traced process would not get the rights of a set-user-ID program.
const SETTLED_CPU_NS: u64 = 5_000_000;
const YOUNG_NS: u64 = 500_000_000;

pub enum News {
    Thread {
        pid: u32,
        tid: u32,
    },
    Process {
        pid: u32,
        parent_pid: u32,
    },
    /// Any process may have threads that were missed.
    Unknown,
}

pub struct Newcomers {
    /// Every Python process is wanted, and not only the family.
    takes_all: bool,
    /// The processes whose children are wanted.
    family: FxHashSet<u32>,
    seen: FxHashSet<u32>,
    candidates: FxHashMap<u32, Candidate>,
    /// By device and inode.
    interpreters: FxHashMap<(u64, u64), bool>,
    newest_id: u32,
    poll_due_ns: u64,
    list_due_ns: u64,
}

struct Candidate {
    parent_pid: u32,
    seen_ns: u64,
    /// When it was last found not to be Python.
    judged_cpu_ns: u64,
}

impl Newcomers {
    /// Processes that exist already are passed over, unless `takes_all`.
    pub fn new(family: impl IntoIterator<Item = u32>, takes_all: bool) -> Self {
        let (family, newest_id): (FxHashSet<_>, _) = (family.into_iter().collect(), procfs::newest_id().unwrap_or(0));
        let seen = if takes_all { vec![std::process::id()] } else { procfs::processes() };
        let (seen, candidates, interpreters) = (seen.into_iter().collect(), Default::default(), Default::default());
        Self { takes_all, family, seen, candidates, interpreters, newest_id, poll_due_ns: 0, list_due_ns: 0 }
    }

    /// Children that it has already are new too.
    pub fn of_program(pid: u32) -> Self {
        // Orphans become our own children.
        let own = std::process::id();
        Self { seen: [pid, own].into_iter().collect(), ..Self::new([pid, own], false) }
    }

    pub fn is_expecting(&self) -> bool {
        self.takes_all || !self.candidates.is_empty()
    }

    pub fn poll_now(&mut self) {
        self.poll_due_ns = 0;
    }

    pub fn poll(&mut self, locators: &Locators) -> Vec<News> {
        let (now_ns, mut news) = (sys::now_ns(), Vec::new());
        if now_ns < self.poll_due_ns {
            return news;
        }
        self.poll_due_ns = now_ns + POLL_EVERY_NS;
        let newest_id = procfs::newest_id().unwrap_or(0);
        let before = std::mem::replace(&mut self.newest_id, newest_id);
        let lists = now_ns >= self.list_due_ns || newest_id.wrapping_sub(before) > MAX_IDS_PER_POLL;
        if lists {
            self.list_due_ns = now_ns + LIST_EVERY_NS;
            let alive = procfs::processes();
            let is_alive: FxHashSet<_> = alive.iter().copied().collect();
            self.seen.retain(|pid| is_alive.contains(pid));
            self.family.retain(|pid| is_alive.contains(pid));
            let unseen: Vec<_> = alive.into_iter().filter(|pid| !self.seen.contains(pid)).collect();
            unseen.into_iter().for_each(|pid| _ = self.examine(pid, now_ns));
            news.push(News::Unknown);
        } else {
            news.extend((before..newest_id).filter_map(|id| self.examine(id + 1, now_ns)));
        }
        self.take_settled(locators, now_ns, lists, &mut news);
        news
    }

    fn examine(&mut self, id: u32, now_ns: u64) -> Option<News> {
        let status = Status::of(id)?;
        let (pid, parent_pid) = (status.number("Tgid"), status.number("PPid"));
        if pid != id {
            return Some(News::Thread { pid, tid: id });
        }
        self.seen.insert(pid);
        let is_kin = self.family.contains(&parent_pid);
        if is_kin {
            self.family.insert(pid);
        }
        if is_kin || self.takes_all {
            self.candidates.insert(pid, Candidate { parent_pid, seen_ns: now_ns, judged_cpu_ns: u64::MAX });
        }
        None
    }

    fn take_settled(&mut self, locators: &Locators, now_ns: u64, judges_old: bool, news: &mut Vec<News>) {
        let mut settled = Vec::new();
        self.candidates.retain(|&pid, candidate| {
            let is_young = now_ns - candidate.seen_ns < YOUNG_NS;
            if self.takes_all && !is_young && !judges_old {
                return true;
            }
            let Some(cpu_ns) = sys::process_cpu_ns(pid) else { return false };
            if is_young && cpu_ns < SETTLED_CPU_NS || std::mem::replace(&mut candidate.judged_cpu_ns, cpu_ns) == cpu_ns
            {
                return true;
            }
            // A shell may yet become Python.
            let is_wanted = !self.takes_all || is_python(pid, locators, &mut self.interpreters);
            settled.extend((is_wanted && !host::is_probe(pid)).then_some((pid, candidate.parent_pid)));
            !is_wanted
        });
        // Parents first, mostly.
        settled.sort_unstable();
        news.extend(settled.into_iter().map(|(pid, parent_pid)| News::Process { pid, parent_pid }));
    }
}

/// False also if we may not read it.
pub fn is_python(pid: u32, locators: &Locators, interpreters: &mut FxHashMap<(u64, u64), bool>) -> bool {
    let path = format!("/proc/{pid}/exe");
    let Ok(executable) = fs::metadata(&path) else { return false };
    let inspect = || {
        let (host, path): (Arc<dyn Host>, _) = (Arc::new(TargetFiles::default()), Path::new(&path));
        let image = host.map(path).map(|bytes| elf::Image { bytes, bias: 0 });
        let module = LoadedModule { path, identity: 0, start: 0, image, executable_path: path, executable: None };
        locators.locate(&module, &host).is_some()
    };
    *interpreters.entry((executable.dev(), executable.ino())).or_insert_with(inspect)
        || Mappings::of(pid).0.iter().any(|mapping| locators.is_library(&mapping.path))
}
