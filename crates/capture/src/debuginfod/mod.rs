//! Debug files from the servers in `DEBUGINFOD_URLS`.
//!
//! Only the thread that names frames waits for one. The program runs on and the collector keeps its samples meanwhile. The
//! wait ends early if they become too many, or if someone needs an answer from the recorder. The transfer then goes on for
//! as long as the recording does, so that the next one finds the file in the cache.

mod cache;
mod library;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use profile::Note;

use crate::mapped;
use library::{LIBRARY, Progress};

/// For all files together, unless `DEBUGINFOD_MAXTIME` gives another.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// The library looks once a second whether it is to stop.
const CANCELLING: Duration = Duration::from_millis(1500);

static DOWNLOADS: Mutex<Option<Downloads>> = Mutex::new(None);
static HURRIES: AtomicUsize = AtomicUsize::new(0);
static HAS_SAMPLING_ENDED: AtomicBool = AtomicBool::new(false);

/// While there is one, nothing waits for a server.
#[derive(Debug)]
pub(crate) struct Hurry(());

impl Hurry {
    pub fn new() -> Self {
        HURRIES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Hurry {
    fn drop(&mut self) {
        HURRIES.fetch_sub(1, Relaxed);
    }
}

/// How far the file for a module has come.
pub struct Transfer {
    pub module: String,
    pub bytes: u64,
    /// Zero until a server has answered.
    pub total_bytes: u64,
}

struct Downloads {
    show: fn(&Transfer),
    limit: Duration,
    waited: Duration,
    fetched: Vec<Transfer>,
    /// The modules that lack their file, by the reason.
    missed: BTreeMap<String, Vec<String>>,
    unfinished: Vec<(Arc<Progress>, Receiver<io::Result<File>>)>,
}

/// Until this is called, only the cache is read. `show` is called during a wait, once sampling has ended: before that,
/// the terminal is the program's.
pub fn allow_downloads(show: fn(&Transfer)) {
    let seconds = env::var("DEBUGINFOD_MAXTIME").ok().and_then(|text| text.trim().parse().ok());
    let limit = seconds.filter(|&seconds| seconds > 0).map_or(TIME_LIMIT, Duration::from_secs);
    let (waited, fetched, missed, unfinished) = Default::default();
    if let Ok(mut downloads) = DOWNLOADS.lock() {
        *downloads = Some(Downloads { show, limit, waited, fetched, missed, unfinished });
    }
}

pub(crate) fn sampling_has_ended() {
    HAS_SAMPLING_ENDED.store(true, Relaxed);
}

/// The caller must check that the file is the one that it has asked for.
pub(crate) fn debug_file(build_id: &[u8], module: &str) -> Option<&'static [u8]> {
    env::var("DEBUGINFOD_URLS").ok().filter(|urls| !urls.trim().is_empty())?;
    let cached = cache::path(build_id).and_then(|path| mapped::map_file(&path)).filter(|bytes| !bytes.is_empty());
    cached.or_else(|| {
        let file = with_downloads(|downloads| downloads.fetch(build_id, module))?;
        mapped::map(&file).map(mapped::keep)
    })
}

fn with_downloads<T: Default>(action: impl FnOnce(&mut Downloads) -> T) -> T {
    DOWNLOADS.lock().ok().and_then(|mut downloads| downloads.as_mut().map(action)).unwrap_or_default()
}

/// Ends the transfers that still go on, and tells what has not come.
pub fn finish() -> Vec<Note> {
    with_downloads(|downloads| {
        downloads.unfinished.iter().for_each(|(progress, _)| progress.is_cancelled.store(true, Relaxed));
        let deadline = Instant::now() + CANCELLING;
        for (_, result) in downloads.unfinished.drain(..) {
            let _ = result.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        let missed = std::mem::take(&mut downloads.missed).into_iter();
        missed.map(|(reason, modules)| Note::DebugFilesUnfetched { modules, reason }).collect()
    })
}

pub fn take_fetched() -> Vec<Transfer> {
    with_downloads(|downloads| std::mem::take(&mut downloads.fetched))
}

impl Downloads {
    fn fetch(&mut self, build_id: &[u8], module: &str) -> Option<File> {
        let started = Instant::now();
        let result = self.await_file(build_id, module, started);
        self.waited += started.elapsed();
        log::debug!("debuginfod for {module}, after {:?}: {result:?}", started.elapsed());
        result.map_err(|reason| self.missed.entry(reason).or_default().push(module.into())).ok()?
    }

    /// Nothing if the servers do not have it. An error is a phrase.
    fn await_file(&mut self, build_id: &[u8], module: &str, started: Instant) -> Result<Option<File>, String> {
        let absent = || format!("{} is not installed", library::NAME.to_string_lossy());
        let library = LIBRARY.as_ref().ok_or_else(absent)?;
        let late = format!("the limit of {} s was reached; DEBUGINFOD_MAXTIME raises it", self.limit.as_secs());
        let left = self.limit.checked_sub(self.waited).ok_or(&late)?;

        let (progress, (sender, result)) = (Arc::new(Progress::default()), mpsc::channel());
        let (build_id, shared) = (build_id.to_vec(), progress.clone());
        let find = move || {
            let found = library.find(&build_id, &shared);
            if shared.is_cancelled.load(Relaxed) || found.as_ref().is_err_and(|it| it.kind() != ErrorKind::NotFound) {
                cache::forget_miss(&build_id);
            }
            let _ = sender.send(found);
        };
        thread::Builder::new().name("debuginfod".into()).spawn(find).map_err(|error| error.kind().to_string())?;
        let transfer = |bytes, total_bytes| Transfer { module: module.into(), bytes, total_bytes };
        let reason = loop {
            match result.recv_timeout(LOOK_EVERY) {
                Ok(Ok(file)) => {
                    let bytes = file.metadata().map_or(0, |file| file.len());
                    self.fetched.push(transfer(bytes, bytes));
                    return Ok(Some(file));
                }
                Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(RecvTimeoutError::Timeout) if started.elapsed() >= left => break late,
                Ok(Err(_)) if started.elapsed() >= left => return Err(late),
                Ok(Err(error)) => {
                    return Err(error.to_string().split(" (os").next().unwrap_or_default().to_lowercase());
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(_) if HURRIES.load(Relaxed) > 0 => break "the recorder could not wait; record again".into(),
                Err(_) if HAS_SAMPLING_ENDED.load(Relaxed) => {
                    (self.show)(&transfer(progress.bytes.load(Relaxed), progress.total_bytes.load(Relaxed)))
                }
                Err(_) => {}
            }
        };
        self.unfinished.push((progress, result));
        Err(reason)
    }
}
