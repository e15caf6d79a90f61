//! Where decompressed sections live.
//!
//! Inflating the C library's debug file would take longer than all else in a short run, so the system's sections are kept
//! on disk. Nothing of the user's own files is. A huge section goes through a file too, of which only the pages that are
//! read take memory.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

/// Gives the bytes of a file, which stay in memory for good.
pub type MapFile = fn(&Path) -> Option<&'static [u8]>;

/// Smaller sections are decompressed about as fast as a file is opened.
const SMALLEST_KEPT_BYTES: u64 = 32 << 10;
const ALL_KEPT_BYTES: u64 = 256 << 20;
const LARGEST_IN_MEMORY_BYTES: u64 = 32 << 20;

static STORE: OnceLock<SectionStore> = OnceLock::new();

pub struct SectionStore {
    /// No other user may be able to write here. It is made when first needed.
    pub folder: PathBuf,
    pub map_file: MapFile,
    /// Whether a file of this size can be written into the folder without taking room that the program may need.
    pub has_room: fn(&Path, u64) -> bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    System,
    User,
}

/// `open` decompresses `stream`, which claims to hold `size` bytes.
pub fn unpack<R: Read>(stream: &[u8], size: u64, owner: Owner, open: impl Fn() -> Option<R>) -> Option<&'static [u8]> {
    let is_kept = owner == Owner::System && (SMALLEST_KEPT_BYTES..ALL_KEPT_BYTES / 2).contains(&size);
    let store = STORE.get().filter(|_| is_kept || size > LARGEST_IN_MEMORY_BYTES);
    store.and_then(|store| store.section(stream, size, is_kept, &open)).or_else(|| {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).ok()?;
        open()?.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes.leak())
    })
}

impl SectionStore {
    /// Until this is called, all sections are decompressed into memory.
    pub fn install(self) {
        let _ = STORE.set(self);
    }

    fn section<R: Read>(
        &self,
        stream: &[u8],
        size: u64,
        is_kept: bool,
        open: impl Fn() -> Option<R>,
    ) -> Option<&'static [u8]> {
        // By contents, since dwz and `strip` leave the build id as it was.
        let name = is_kept.then(|| format!("{:016x}-{size}", walk::hash::bytes(0, stream)));
        let kept = name.map(|name| self.folder.join(name));
        let map = |path: &Path| (self.map_file)(path).filter(|bytes| bytes.len() as u64 == size);
        if let Some(bytes) = kept.as_deref().and_then(map) {
            return Some(bytes);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).ok()?;
        (self.has_room)(&self.folder, size).then_some(())?;
        // Ranks of a parallel job race to do this, on several hosts.
        let draft = self.folder.join(format!(
            "draft-{}-{}",
            std::process::id(),
            SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos()
        ));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&draft).ok()?;
        let copied = open().and_then(|reader| {
            io::copy(&mut reader.take(size), &mut io::BufWriter::with_capacity(1 << 18, &file)).ok()
        });
        let bytes = copied.and_then(|_| map(&draft));
        // After a crash, a file that was renamed before it was written could read as zeros for good.
        match kept.filter(|kept| bytes.is_some() && file.sync_data().is_ok() && fs::rename(&draft, kept).is_ok()) {
            Some(_) => self.trim(),
            None => _ = fs::remove_file(&draft),
        }
        bytes
    }

    /// Removes the oldest files that exceed the allowance.
    fn trim(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let described = entries.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        });
        let (mut files, mut total): (Vec<_>, u64) = (described.collect(), 0);
        files.sort_unstable();
        for (_, len, path) in files.into_iter().rev() {
            total += len;
            if total > ALL_KEPT_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}
