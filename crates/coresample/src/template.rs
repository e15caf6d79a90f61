//! Names with `%r`, `%h` and `%p` in them. Writers fill them in, and readers find the files that they became.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::paths::entries;

pub struct Template(Vec<Piece>);

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Byte(u8),
    Rank,
    Host,
    Pid,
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

    /// `sim.csprof` becomes `sim.rank%r.csprof`, unless the name tells ranks apart already. An ending of several
    /// parts, such as `.pb.gz`, stays whole only if it is known.
    pub fn for_ranks(path: &Path, known_ending: Option<&str>) -> Self {
        let Self(mut pieces) = Self::parse(path);
        let has = |piece| pieces.contains(&piece);
        if !(has(Piece::Rank) || has(Piece::Host) && has(Piece::Pid)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let ending = known_ending.map(str::to_owned).or_else(|| {
                let (_, extension) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?;
                extension.bytes().all(|byte| byte.is_ascii_alphabetic()).then(|| format!(".{extension}"))
            });
            let ending_len = ending.filter(|_| name != "callgrind.out").map_or(0, |ending| ending.len());
            let place = pieces.len().saturating_sub(ending_len);
            pieces.splice(place..place, b".rank".map(Piece::Byte).into_iter().chain([Piece::Rank]));
        }
        Self(pieces)
    }

    pub fn filled(&self, rank: u32, host: &str, pid: u32) -> PathBuf {
        let bytes = self.0.iter().flat_map(|piece| match piece {
            Piece::Byte(byte) => vec![*byte],
            Piece::Rank => rank.to_string().into_bytes(),
            Piece::Host => host.into(),
            Piece::Pid => pid.to_string().into_bytes(),
        });
        OsString::from_vec(bytes.collect()).into()
    }

    /// The files that some rank, host and pid would make of it.
    pub fn files(&self) -> Vec<PathBuf> {
        let slash = Piece::Byte(b'/');
        let mut paths = vec![PathBuf::from(if self.0.first() == Some(&slash) { "/" } else { "" })];
        for part in self.0.split(|&piece| piece == slash).filter(|part| !part.is_empty()) {
            let bytes = part.iter().map(|piece| if let Piece::Byte(byte) = piece { Some(*byte) } else { None });
            let is_match = |path: &PathBuf| fits(part, path.file_name().unwrap_or_default().as_bytes());
            paths = match bytes.collect::<Option<Vec<_>>>() {
                Some(name) => paths.iter().map(|path| path.join(OsStr::from_bytes(&name))).collect(),
                None => paths.iter().flat_map(|path| entries(path)).filter(is_match).collect(),
            };
        }
        paths.retain(|path| path.is_file());
        paths
    }
}

fn fits(pieces: &[Piece], name: &[u8]) -> bool {
    // Whether the pieces so far fit each start of the name.
    let mut reached: Vec<_> = (0..=name.len()).map(|len| len == 0).collect();
    for &piece in pieces {
        let before = std::mem::replace(&mut reached, vec![false; name.len() + 1]);
        for (index, &byte) in name.iter().enumerate() {
            reached[index + 1] = match piece {
                Piece::Byte(wanted) => before[index] && byte == wanted,
                Piece::Host => before[index] || reached[index],
                Piece::Rank | Piece::Pid => (before[index] || reached[index]) && byte.is_ascii_digit(),
            };
        }
    }
    reached[name.len()]
}
