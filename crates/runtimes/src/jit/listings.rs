//! The files in which a process lists its generated functions for Linux perf. They are read as they grow, whenever a
//! sample falls into code that nothing else names.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use binary::symbols::{Name, SourceFrame};
use profile::Layer;

use super::{jitdump, perf_map};
use crate::context::Context;
use crate::frame::{Frame, Function};
use crate::locate::Host;

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// That takes a read of the process's whole memory map.
const SEARCH_EVERY: Duration = Duration::from_millis(250);
const MAX_BYTES_AT_ONCE: u64 = 256 << 20;
/// File times come from a coarse clock.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub struct Listed {
    pub start: u64,
    pub len: u64,
    pub name: String,
    /// Addresses, ascending, with the file and line from each on.
    pub lines: Vec<(u64, PathBuf, u32)>,
}

pub struct Listings {
    pid: u32,
    started: SystemTime,
    host: Arc<dyn Host>,
    map_read: u64,
    dump: Option<(PathBuf, u64, jitdump::Parser)>,
    functions: BTreeMap<u64, Listed>,
    looked: Option<Instant>,
    searched: Option<Instant>,
}

impl Listings {
    pub fn new(pid: u32, started: SystemTime, host: Arc<dyn Host>) -> Self {
        Self { pid, started, host, map_read: 0, dump: None, functions: BTreeMap::new(), looked: None, searched: None }
    }

    pub fn frame(&mut self, context: &Context, address: u64) -> Option<Rc<Frame>> {
        if self.looked.is_none_or(|looked| looked.elapsed() >= LOOK_EVERY) {
            self.looked = Some(Instant::now());
            self.read_on();
        }
        let (_, listed) = self.functions.range(..=address).next_back().filter(|(_, f)| address - f.start < f.len)?;
        let row = listed.lines[..listed.lines.partition_point(|&(from, ..)| from <= address)].last();
        let source = SourceFrame {
            name: Some(Name { short: listed.name.clone(), full: None }),
            file: row.map(|(_, file, _)| file.clone()),
            line: row.map_or(0, |&(.., line)| line),
            ..SourceFrame::default()
        };
        let module = Some(Rc::new(profile::Module { path: super::MODULE.into(), ..Default::default() }));
        let unnamed = Function { module, ..Function::unnamed(super::MODULE, Layer::Jit) };
        Some(super::recognise_python(source.into()).into_frame(unnamed, |path| context.file(path)).into())
    }

    fn read_on(&mut self) {
        let mut found = Vec::new();
        if let Some(bytes) =
            read_from(&*self.host, Path::new(&format!("/tmp/perf-{}.map", self.pid)), self.map_read, self.started)
        {
            self.map_read += perf_map::parse(&bytes, &mut found) as u64;
        }
        if self.dump.is_none() && self.searched.is_none_or(|searched| searched.elapsed() >= SEARCH_EVERY) {
            self.searched = Some(Instant::now());
            self.dump = self.find_dump().map(|path| (path, 0, jitdump::Parser::default()));
        }
        if let Some((path, read, parser)) = &mut self.dump
            && let Some(bytes) = read_from(&*self.host, path, *read, self.started)
        {
            *read += parser.parse(&bytes, &mut found) as u64;
        }
        for listed in found.into_iter().filter(|listed| listed.len > 0) {
            // New code takes the place of whatever was there.
            let before_end = self.functions.range(..listed.start.saturating_add(listed.len)).rev();
            let overlapping = before_end.take_while(|(_, old)| old.start.saturating_add(old.len) > listed.start);
            for start in overlapping.map(|(&start, _)| start).collect::<Vec<_>>() {
                self.functions.remove(&start);
            }
            self.functions.insert(listed.start, listed);
        }
    }

    /// A process points perf to its jitdump by mapping it.
    fn find_dump(&self) -> Option<PathBuf> {
        let name = format!("jit-{}.dump", self.pid);
        let mapped = self.host.mapped_paths().into_iter().find(|path| path.ends_with(&name));
        Some(mapped.unwrap_or_else(|| Path::new("/tmp").join(name))).filter(|path| self.host.is_file(path))
    }
}

/// Anyone can put a file or a link into `/tmp`, and an earlier process with this pid may have left one.
fn read_from(host: &dyn Host, path: &Path, offset: u64, started: SystemTime) -> Option<Vec<u8>> {
    let metadata = host.metadata(path).ok().filter(|file| file.len() > offset)?;
    let is_link = host.canonicalize(path).ok()? != host.canonicalize(path.parent()?).ok()?.join(path.file_name()?);
    if is_link || !host.is_own(&metadata) || metadata.modified().ok()? + CLOCK_SLACK < started {
        return None;
    }
    let (mut file, mut bytes) = (host.open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(offset)).ok()?;
    file.take(MAX_BYTES_AT_ONCE).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
