//! Source files as lines of text that are safe to show.

use std::borrow::Cow;
use std::cell::OnceCell;

use encoding_rs::{Encoding, UTF_8};
use profile::{FileId, Profile, Source, SourceFile, Table};
use unicode_width::UnicodeWidthChar;

use crate::escape::printable;
use crate::labels::Place;

const TAB_STOP: usize = 8;

/// The sources of a profile, each decoded when it is first needed.
pub(crate) struct Sources<'a> {
    profile: &'a Profile,
    decoded: Table<FileId, OnceCell<Result<Vec<String>, &'a str>>>,
}

impl<'a> Sources<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, decoded: profile.files.map(|_| OnceCell::new()) }
    }

    /// As [`lines`].
    pub fn lines(&self, file: FileId) -> Result<&[String], &'a str> {
        self.decoded[file].get_or_init(|| lines(&self.profile.files[file])).as_deref().map_err(|&reason| reason)
    }

    pub fn text(&self, place: Place) -> Option<&str> {
        match place {
            Place::Line(file, line) => self.line(file, line),
            Place::Function(_) => None,
        }
    }

    /// One line, counted from 1.
    pub fn line(&self, file: FileId, line: u32) -> Option<&str> {
        self.lines(file).ok()?.get(line.checked_sub(1)? as usize).map(String::as_str)
    }
}

/// The lines of a file, or a phrase that says why there are none.
pub(crate) fn lines(file: &SourceFile) -> Result<Vec<String>, &str> {
    match &file.source {
        Source::Bytes(bytes) => Ok(decode(bytes)),
        Source::Unavailable(reason) => Err(reason),
    }
}

/// Splits where compilers and Python do: at LF, CRLF and CR. The encoding is that of a byte order mark or a coding
/// cookie, or else UTF-8. Tabs become spaces; stray bytes and control characters become escapes such as `\xff`.
pub fn decode(bytes: &[u8]) -> Vec<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (declared_encoding(bytes).unwrap_or(UTF_8), 0));
    let bytes = &bytes[mark..];
    let text =
        if encoding == UTF_8 { escape_stray_bytes(bytes) } else { encoding.decode_without_bom_handling(bytes).0 };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.lines().map(|line| printable(&expand_tabs(&line.replace('\x0c', ""))).into_owned()).collect()
}

fn escape_stray_bytes(bytes: &[u8]) -> Cow<'_, str> {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn expand_tabs(line: &str) -> String {
    let (mut expanded, mut column) = (String::new(), 0);
    for character in line.chars() {
        if character == '\t' {
            let spaces = TAB_STOP - column % TAB_STOP;
            expanded.extend(std::iter::repeat_n(' ', spaces));
            column += spaces;
        } else {
            expanded.push(character);
            column += character.width().unwrap_or(0);
        }
    }
    expanded
}

/// PEP 263: a comment on one of the first two lines, with no code before it, that has `coding:` or `coding=`.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let lines = bytes.split(|&byte| byte == b'\n').take(2).map(<[u8]>::trim_ascii);
    lines.take_while(|line| line.is_empty() || line.starts_with(b"#")).find_map(|line| {
        let line = String::from_utf8_lossy(line);
        let rest = line.split("coding").skip(1).find_map(|rest| rest.strip_prefix([':', '=']))?;
        encoding_named(rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next()?)
    })
}

/// Python's names for encodings differ from the web's mostly in their punctuation.
fn encoding_named(name: &str) -> Option<&'static Encoding> {
    let name = name.to_ascii_lowercase().replace('_', "-");
    let name = ["-unix", "-dos", "-mac"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let name = match name {
        "cp932" => "shift-jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "cp874" => "windows-874",
        "mac-roman" => "macintosh",
        "iso-latin-1" | "latin" => "latin1",
        other => other,
    };
    let spellings = [name.to_owned(), name.replace('-', "")];
    // A file that could declare its encoding in ASCII is not in UTF-16.
    spellings.iter().find_map(|label| Encoding::for_label(label.as_bytes())).map(Encoding::output_encoding)
}
