//! The log that PyPy would have written without us. It still gets exactly its own sections.

use libc::FILE;

use crate::sys::{self, PATH_BYTES};
use crate::text::{decimal, join};

pub const MAX_SECTIONS_BYTES: usize = 1024;

unsafe extern "C" {
    static stderr: *mut FILE;
}

/// The user's own `PYPYLOG`, which may be empty.
pub struct Setting<'a> {
    sections: Option<&'a [u8]>,
    path: &'a [u8],
}

impl<'a> Setting<'a> {
    /// Nothing for the form that only times sections: PyPy then prints no section's text, whatever else is asked.
    pub fn parse(value: &'a [u8]) -> Option<Self> {
        if value.is_empty() {
            return Some(Self { sections: None, path: b"-" });
        }
        let colon = value.iter().position(|&byte| byte == b':')?;
        let is_usable = colon < MAX_SECTIONS_BYTES && !value.starts_with(b"+");
        is_usable.then(|| Self { sections: Some(&value[..colon]), path: &value[colon + 1..] })
    }

    /// A path with `%d` is for child processes too.
    pub fn is_inherited(&self) -> bool {
        self.pid_position().is_some()
    }

    fn pid_position(&self) -> Option<usize> {
        self.path.windows(2).position(|pair| pair == b"%d")
    }

    fn open(&self) -> Option<*mut FILE> {
        let (mut path, mut digits) = ([0; PATH_BYTES], [0; 10]);
        let path = match self.pid_position() {
            Some(at) => join(&mut path, &[&self.path[..at], decimal(sys::pid(), &mut digits), &self.path[at + 2..]]),
            None => join(&mut path, &[self.path]).filter(|&path| path != c"-"),
        };
        // SAFETY: both are C strings.
        Some(unsafe { libc::fopen(path?.as_ptr(), c"w".as_ptr()) }).filter(|file| !file.is_null())
    }
}

pub struct UsersLog {
    /// Without one, the text goes to standard error.
    file: Option<*mut FILE>,
    sections: [u8; MAX_SECTIONS_BYTES],
    sections_len: Option<usize>,
}

impl UsersLog {
    pub const NONE: Self = Self { file: None, sections: [0; MAX_SECTIONS_BYTES], sections_len: None };

    /// Like PyPy, a forked child that finds no setting keeps its parent's sections.
    pub fn open(&mut self, setting: &Setting) {
        if let Some(sections) = setting.sections {
            self.sections[..sections.len()].copy_from_slice(sections);
            self.sections_len = Some(sections.len());
        }
        self.file = setting.open();
    }

    /// Prefixes of names, separated by commas.
    pub fn sections(&self) -> Option<&[u8]> {
        self.sections.get(..self.sections_len?)
    }

    pub fn write(&self, text: &[u8], flush: bool) {
        // SAFETY: the stream is open, and the text is this long.
        unsafe {
            let file = self.file.unwrap_or(stderr);
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), file);
            if flush {
                libc::fflush(file);
            }
        }
    }

    pub fn close(&mut self) {
        if let Some(file) = self.file.take() {
            // SAFETY: we opened it, and no longer refer to it.
            unsafe { libc::fclose(file) };
        }
    }
}
