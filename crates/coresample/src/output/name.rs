//! The names of recordings. Every rank of a parallel job gets its own, whatever it was asked for.

use std::path::{Path, PathBuf};

use profile::recording::EXTENSION;

use crate::export::Format;
use crate::paths::is_descriptor;
use crate::template::Template;

/// Who is writing.
pub struct Author {
    pub rank: u32,
    /// Other ranks were given the same name.
    pub has_peers: bool,
    host: String,
    pid: u32,
}

impl Author {
    pub fn this_process() -> Self {
        let place = capture::rank::own_place();
        Self {
            rank: place.map_or(0, |place| place.rank),
            has_peers: place.is_some_and(|place| place.size != Some(1)),
            host: capture::machine::host_name().replace('/', "_"),
            pid: std::process::id(),
        }
    }

    pub fn default_name(&self) -> PathBuf {
        let Self { rank, host, pid, .. } = self;
        match self.has_peers {
            true => format!("coresample-rank{rank}-{host}-{pid}.{EXTENSION}").into(),
            false => format!("coresample-{pid}.{EXTENSION}").into(),
        }
    }

    pub fn name(&self, asked: &Path) -> PathBuf {
        let is_file = !is_descriptor(asked) && asked.metadata().map_or(true, |existing| existing.is_file());
        let template = match self.has_peers && is_file {
            true => Template::for_ranks(asked, Format::ending_of(asked)),
            false => Template::parse(asked),
        };
        template.filled(self.rank, &self.host, self.pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(has_peers: bool, asked: &str) -> String {
        Author { rank: 3, has_peers, host: "n1".into(), pid: 77 }.name(Path::new(asked)).display().to_string()
    }

    #[test]
    fn ranks_never_share_a_file() {
        for (asked, given) in [
            ("sim.csprof", "sim.rank3.csprof"),
            ("out.d/sim", "out.d/sim.rank3"),
            ("%h.csprof", "n1.rank3.csprof"),
            ("sim.%p", "sim.77.rank3"),
            ("%h-%p.csprof", "n1-77.csprof"),
            ("%r/sim.csprof", "3/sim.csprof"),
            ("sim.speedscope.json", "sim.rank3.speedscope.json"),
            ("callgrind.out", "callgrind.out.rank3"),
            ("/dev/null", "/dev/null"),
        ] {
            assert_eq!(name(true, asked), given);
        }
    }

    #[test]
    fn other_percent_signs_stay() {
        assert_eq!(name(false, "50%-%%r-%p%"), "50%-%r-77%");
    }
}
