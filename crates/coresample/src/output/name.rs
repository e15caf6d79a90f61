//! The names of recordings. Every rank of a parallel job gets its own, whatever it was asked for.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use profile::recording::EXTENSION;

use crate::format::Format;

/// A name with `%r`, `%h` and `%p` in it.
pub struct Template(pub Vec<Piece>);

#[derive(Clone, Copy, PartialEq)]
pub enum Piece {
    Byte(u8),
    Rank,
    Host,
    Pid,
}

/// Who is writing.
pub struct Author {
    pub rank: u32,
    /// Other ranks were given the same name.
    pub has_peers: bool,
    host: String,
    pid: u32,
}

impl Template {
    /// `%%` is a percent sign, and so is one before any other letter.
    pub fn parse(path: &Path) -> Self {
        let (mut rest, mut pieces) = (path.as_os_str().as_bytes(), Vec::new());
        loop {
            let (piece, after) = match rest {
                [] => return Self(pieces),
                [b'%', b'r', after @ ..] => (Piece::Rank, after),
                [b'%', b'h', after @ ..] => (Piece::Host, after),
                [b'%', b'p', after @ ..] => (Piece::Pid, after),
                [b'%', b'%', after @ ..] => (Piece::Byte(b'%'), after),
                [byte, after @ ..] => (Piece::Byte(*byte), after),
            };
            pieces.push(piece);
            rest = after;
        }
    }

    /// `sim.csprof` becomes `sim.rank%r.csprof`, unless the name tells ranks apart already.
    pub fn for_ranks(path: &Path) -> Self {
        let Self(mut pieces) = Self::parse(path);
        let has = |piece| pieces.contains(&piece);
        if !(has(Piece::Rank) || has(Piece::Host) && has(Piece::Pid)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let ending = Format::ending_of(path).map(str::to_owned).or_else(|| {
                let (_, extension) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?;
                extension.bytes().all(|byte| byte.is_ascii_alphabetic()).then(|| format!(".{extension}"))
            });
            let ending_len = ending.filter(|_| name != "callgrind.out").map_or(0, |ending| ending.len());
            let place = pieces.len().saturating_sub(ending_len);
            pieces.splice(place..place, b".rank".map(Piece::Byte).into_iter().chain([Piece::Rank]));
        }
        Self(pieces)
    }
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
        let is_descriptor = asked.starts_with("/dev/fd") || asked.parent() == Some(Path::new("/dev"));
        let is_file = !is_descriptor && asked.metadata().map_or(true, |existing| existing.is_file());
        let template = if self.has_peers && is_file { Template::for_ranks(asked) } else { Template::parse(asked) };
        let bytes = template.0.into_iter().flat_map(|piece| match piece {
            Piece::Byte(byte) => vec![byte],
            Piece::Rank => self.rank.to_string().into_bytes(),
            Piece::Host => self.host.clone().into_bytes(),
            Piece::Pid => self.pid.to_string().into_bytes(),
        });
        OsString::from_vec(bytes.collect()).into()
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
