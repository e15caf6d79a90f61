//! Stored raw samples go through the assembler, and must give their stored stacks. No process runs.
//!
//! A case is a text file in a processor's folder, about the code in its `program.s`. All run on any machine that has the
//! assembler and the linker. Each line starts with a word:
//!
//!     python 3.12                  the interpreter's version; `tail-calling` may follow
//!     code 1 name 10 02010401      a code object: its key, name, first line and line table
//!     stack 0 outer_call @4        words from the stack pointer up: numbers, symbols, or addresses of such words;
//!                                  `0*8` is eight zeros, and `signed:f` has a signature in its upper bits
//!     entries @3 1:4               root first: an anchor, or a code's key and the position
//!     sample pc=leaf rbx=@2        takes the sample; `kernel`, `unreadable`, `changed=N`, `kept=N`, `tid=N` and
//!                                  `time=N` may follow
//!     expect main;f:11;leaf        its stack, with every frame

mod compaction;

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use capture::{Event, Started};
use coresample_recorder::{Assembler, Options};
use object::{Object, ObjectSymbol};
use profile::Run;
use protocol::arch::{Cpu, FRAME_POINTER, LINK, PC, Processor, SP, VECTOR_WORDS, x86_64};
use protocol::record::{CodeHeader, LoadHeader, PythonEntry, Record, SampleHeader, Span, kind};
use zerocopy::IntoBytes;

const BIAS: u64 = 0x5555_0000_0000;
const STACK_TOP: u64 = 0x7fff_0000_0000;
const SIGNATURE_BITS: u64 = 0x7f << 48;

struct Replay {
    cpu: Cpu,
    assembler: Assembler,
    program: &'static [u8],
    /// Of the process that the samples come from.
    key: u32,
    symbols: HashMap<String, u64>,
    stack: Vec<u64>,
    entries: Vec<PythonEntry>,
}

fn name(cpu: Cpu) -> String {
    format!("{cpu:?}").to_lowercase()
}

fn folder_of(cpu: Cpu) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replay").join(name(cpu))
}

fn tool(cpu: Cpu, program: &str) -> Command {
    Command::new(if cpu == Cpu::default() { program.to_owned() } else { format!("{}-linux-gnu-{program}", name(cpu)) })
}

/// False, if the test must be skipped.
fn can_assemble(cpu: Cpu) -> bool {
    let has_tools = ["as", "ld"].iter().all(|program| tool(cpu, program).arg("--version").output().is_ok());
    if !has_tools {
        assert!(
            std::env::var_os("CORESAMPLE_NO_SKIPS").is_none_or(|value| value.is_empty()),
            "skipping is forbidden here: needs binutils for {cpu:?}"
        );
        // This passes the test harness, which keeps what is printed.
        let _ = writeln!(
            std::io::stderr(),
            "\nskipped: replay, which needs binutils-{}-linux-gnu",
            name(cpu).replace('_', "-")
        );
    }
    has_tools
}

impl Replay {
    fn new(cpu: Cpu, build: &str) -> Self {
        let version = build.trim_end_matches(" tail-calling");
        let (folder, minor) = (tempfile::tempdir().unwrap(), version.strip_prefix("3.").unwrap());
        let [object, built] = ["program.o", "program"].map(|name| folder.path().join(name));
        let symbols =
            [format!("--defsym=MINOR={minor}"), format!("--defsym=TAIL_CALLS={}", u8::from(version != build))];
        let source = folder_of(cpu).join("program.s");
        assert!(tool(cpu, "as").args(symbols).arg("-o").args([&object, &source]).status().unwrap().success());
        assert!(
            tool(cpu, "ld")
                .args(["-shared", "--eh-frame-hdr", "-o"])
                .args([&built, &object])
                .status()
                .unwrap()
                .success()
        );
        let bytes: &[u8] = fs::read(built).unwrap().leak();
        let file = object::File::parse(bytes).unwrap();
        let symbols = file.symbols().map(|symbol| (symbol.name().unwrap().into(), BIAS + symbol.address())).collect();

        let assembler = Assembler::new(Run::default(), 0, Options::default());
        let mut replay =
            Self { cpu, assembler, program: bytes, key: 0, symbols, stack: Vec::new(), entries: Vec::new() };
        replay.start(0, 0);
        replay
    }

    /// A process's pid is one more than its key.
    fn start(&mut self, key: u32, parent_pid: u32) {
        let started = Started {
            pid: key + 1,
            parent_pid,
            time_ns: 0,
            executable: "program".into(),
            command: Vec::new(),
            directory: None,
            rank: None,
            processor: Processor {
                cpu: self.cpu,
                signature_bits: if self.cpu == Cpu::Aarch64 { SIGNATURE_BITS } else { 0 },
            },
            memory: Box::new(&[][..] as &[u8]),
            host: std::sync::Arc::new(binary::OwnFiles),
        };
        self.key = key;
        self.add(Event::Started(started.into()));
        self.load("/program", BIAS);
    }

    fn load(&mut self, path: &str, bias: u64) {
        let header = LoadHeader { bias, start: bias, end: bias + (1 << 20), ..LoadHeader::default() };
        self.add(Event::Loaded { header, path: path.into(), bytes: Some(self.program) });
    }

    fn add(&mut self, event: Event) {
        self.assembler.add(self.key, event);
    }

    fn value(&self, word: &str, stack_words: usize) -> u64 {
        if let Some(plain) = word.strip_prefix("signed:") {
            return self.value(plain, stack_words) | 0x55 << 48;
        }
        match word.strip_prefix('@') {
            Some(index) => STACK_TOP - 8 * (stack_words as u64 - index.parse::<u64>().unwrap()),
            None => word.parse().unwrap_or_else(|_| self.symbols[word]),
        }
    }

    fn send(&mut self, kind: u32, parts: &[&[u8]]) {
        self.add(Event::from_record(&Record::parse(kind, &parts.concat()).unwrap()).unwrap());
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
                "rbp" | "fp" => header.registers.set(FRAME_POINTER, Some(value)),
                "rbx" => header.registers.set(x86_64::RBX, Some(value)),
                "x19" => header.registers.set(19, Some(value)),
                "lr" => header.registers.set(LINK, Some(value)),
                "vg" => header.registers.set(VECTOR_WORDS, Some(value)),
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
        let counted = rest.split_whitespace().map(|word| word.split_once('*').unwrap_or((word, "1")));
        let words: Vec<_> =
            counted.flat_map(|(word, count)| std::iter::repeat_n(word, count.parse().unwrap())).collect();
        match verb {
            "code" => self.code(&words),
            "stack" => self.stack = words.iter().map(|word| self.value(word, words.len())).collect(),
            "entries" => self.entries = words.iter().map(|word| self.entry(word)).collect(),
            "sample" => self.sample(&words),
            _ => panic!("{verb} means nothing in: {line}"),
        }
    }

    fn last_stack(&mut self) -> String {
        // A stack that starts in a library is held back, in case it has a caller on another thread.
        self.assembler.finish();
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
fn stored_samples_of_x86_64_give_their_stored_stacks() {
    check_cases(Cpu::X86_64);
}

#[test]
fn stored_samples_of_aarch64_give_their_stored_stacks() {
    check_cases(Cpu::Aarch64);
}

fn check_cases(cpu: Cpu) {
    if !can_assemble(cpu) {
        return;
    }
    let (mut checked, mut wrong) = (0, Vec::new());
    let paths = fs::read_dir(folder_of(cpu)).unwrap().map(|case| case.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "txt")) {
        let text = fs::read_to_string(&path).unwrap();
        let mut lines = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let mut replay = Replay::new(cpu, lines.next().unwrap().1.strip_prefix("python ").unwrap());
        for (number, line) in lines {
            match line.strip_prefix("expect ") {
                Some(expected) => {
                    let found = replay.last_stack();
                    wrong.extend((found != expected).then(|| format!("{}:{number} gives {found}", path.display())));
                    checked += 1;
                }
                None => replay.obey(line),
            }
        }
    }
    assert!(wrong.is_empty() && checked >= 15, "{wrong:#?}");
}
