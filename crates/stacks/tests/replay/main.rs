//! Stored raw samples go through the assembler, and must give their stored stacks. No process runs.
//!
//! A case is a text file in `cases/`, about the code in `program.s`. Each line starts with a word:
//!
//!     python 3.12                  the interpreter's version
//!     code 1 name 10 02010401      a code object: its key, name, first line and line table
//!     stack 0 outer_call @4        words from the stack pointer up: numbers, symbols, or addresses of such words
//!     entries @3 1:4               root first: an anchor, or a code's key and the position
//!     sample pc=leaf rbx=@2        takes the sample; `kernel`, `unreadable`, `changed=N`, `kept=N`, `tid=N` and
//!                                  `time=N` may follow
//!     expect main;f:11;leaf        its stack, with every frame

mod forgetting;

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use coresample_stacks::{Assembler, NewProcess, Options};
use object::{Object, ObjectSymbol};
use profile::Run;
use walk::arch::{FRAME_POINTER, PC, SP};
use walk::record::{CodeHeader, LoadHeader, PythonEntry, Record, SampleHeader, Span, kind};
use zerocopy::IntoBytes;

const BIAS: u64 = 0x5555_0000_0000;
const STACK_TOP: u64 = 0x7fff_0000_0000;

struct Replay {
    assembler: Assembler,
    program: &'static [u8],
    /// Of the process that the samples come from.
    key: u32,
    symbols: HashMap<String, u64>,
    stack: Vec<u64>,
    entries: Vec<PythonEntry>,
}

impl Replay {
    fn new(version: &str) -> Self {
        let (folder, minor) = (tempfile::tempdir().unwrap(), version.strip_prefix("3.").unwrap());
        let (source, built) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replay/program.s"), folder.path().join("program"));
        let options = ["-shared", "-nostdlib", &format!("-Wa,--defsym,MINOR={minor}"), "-o"];
        assert!(Command::new("cc").args(options).arg(&built).arg(source).status().unwrap().success());
        let bytes: &[u8] = fs::read(built).unwrap().leak();
        let file = object::File::parse(bytes).unwrap();
        let symbols = file.symbols().map(|symbol| (symbol.name().unwrap().into(), BIAS + symbol.address())).collect();

        let options =
            Options { keep_source: false, source_paths: Default::default(), map_file: |_| None, list_generated: false };
        let assembler = Assembler::new(Run::default(), 0, options);
        let mut replay = Self { assembler, program: bytes, key: 0, symbols, stack: Vec::new(), entries: Vec::new() };
        replay.start(0, 0);
        replay
    }

    /// A process's pid is one more than its key.
    fn start(&mut self, key: u32, parent_pid: u32) {
        let (executable, memory) = ("program".into(), Box::new(&[][..] as &[u8]));
        let new =
            NewProcess { pid: key + 1, parent_pid, time_ns: 0, executable, command: vec![], directory: None, memory };
        self.key = key;
        self.assembler.start_process(key, new);
        self.load("/program", BIAS);
    }

    fn load(&mut self, path: &str, bias: u64) {
        let header = LoadHeader { bias, start: bias, end: bias + (1 << 20), ..LoadHeader::default() };
        self.assembler.load_module(self.key, &header, Path::new(path), Some(self.program));
    }

    fn value(&self, word: &str, stack_words: usize) -> u64 {
        match word.strip_prefix('@') {
            Some(index) => STACK_TOP - 8 * (stack_words as u64 - index.parse::<u64>().unwrap()),
            None => word.parse().unwrap_or_else(|_| self.symbols[word]),
        }
    }

    fn send(&mut self, kind: u32, parts: &[&[u8]]) {
        self.assembler.add_record(self.key, &Record::parse(kind, &parts.concat()).unwrap());
    }

    fn code(&mut self, words: &[&str]) {
        let &[key, name, first_line, hex] = words else { panic!("code takes four words") };
        let table: Vec<_> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let (key, first_line) = (key.parse().unwrap(), first_line.parse().unwrap());
        let header =
            CodeHeader { key, first_line, name_len: name.len() as u32, file_len: 6, name_width: 1, file_width: 1 };
        self.send(kind::CODE, &[header.as_bytes(), name.as_bytes(), b"<case>", &table]);
    }

    fn entry(&self, word: &str) -> PythonEntry {
        match word.split_once(':') {
            Some((key, position)) => {
                let code = key.parse().unwrap();
                PythonEntry { code, address: code, position: position.parse().unwrap(), kind: PythonEntry::FRAME }
            }
            None => PythonEntry::anchor(self.value(word, self.stack.len())),
        }
    }

    fn sample(&mut self, words: &[&str]) {
        let stack = Span { address: self.value("@0", self.stack.len()), len: 8 * self.stack.len() as u64 };
        let mut header = SampleHeader { user_ns: 1, stack, span_count: 1, ..SampleHeader::default() };
        header.registers.set(SP, Some(stack.address));
        let mut changed = stack;
        for (name, value) in words.iter().map(|word| word.split_once('=').unwrap_or((word, "0"))) {
            let value = self.value(value, self.stack.len());
            match name {
                "pc" => header.registers.set(PC, Some(value)),
                "rbp" => header.registers.set(FRAME_POINTER, Some(value)),
                "rbx" => header.registers.set(3, Some(value)),
                "kernel" => (header.user_ns, header.kernel_ns) = (0, 1),
                "unreadable" => header.flags |= SampleHeader::PYTHON_UNREADABLE,
                "changed" => changed.len = 8 * value,
                "tid" => header.tid = value as u32,
                "time" => header.time_ns = value,
                "kept" => header.entries_kept = value as u32,
                _ => panic!("{name} means nothing in a sample"),
            }
        }
        let (entries, words) = (std::mem::take(&mut self.entries), self.stack.clone());
        header.entries_new = entries.len() as u32;
        let copied = &words.as_bytes()[..changed.len as usize];
        self.send(kind::SAMPLE, &[header.as_bytes(), entries.as_bytes(), changed.as_bytes(), copied]);
    }

    fn obey(&mut self, line: &str) {
        let (verb, rest) = line.split_once(' ').unwrap();
        let words: Vec<_> = rest.split_whitespace().collect();
        match verb {
            "code" => self.code(&words),
            "stack" => self.stack = words.iter().map(|word| self.value(word, words.len())).collect(),
            "entries" => self.entries = words.iter().map(|word| self.entry(word)).collect(),
            "sample" => self.sample(&words),
            _ => panic!("{verb} means nothing in: {line}"),
        }
    }

    fn last_stack(&mut self) -> String {
        let profile = self.assembler.profile();
        let stack = profile.samples.pop().expect("a sample").stack;
        let labels = profile.frames_down(stack).into_iter().map(|frame| match profile.frames[frame].line {
            0 => profile.function_of(frame).name.clone(),
            line => format!("{}:{line}", profile.function_of(frame).name),
        });
        labels.collect::<Vec<_>>().join(";")
    }
}

#[test]
fn stored_samples_give_their_stored_stacks() {
    let mut checked = 0;
    for case in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replay/cases")).unwrap() {
        let path = case.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let mut replay = Replay::new(lines.next().unwrap().1.strip_prefix("python ").unwrap());
        for (number, line) in lines {
            match line.strip_prefix("expect ") {
                Some(expected) => {
                    assert_eq!(replay.last_stack(), expected, "{}:{number}", path.display());
                    checked += 1;
                }
                None => replay.obey(line),
            }
        }
    }
    assert!(checked >= 15);
}
