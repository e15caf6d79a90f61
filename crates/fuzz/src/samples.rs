//! What an agent sends, through the assembler and into a recording.

use capture::{Event, Started};
use profile::Run;
use profile::recording::{Detail, Writer, read};
use protocol::arch::{REGISTER_COUNT, Registers};
use protocol::record::{CodeHeader, LoadHeader, PythonEntry, Record, SampleHeader, Span, kind};
use recorder::{Assembler, Options};
use zerocopy::IntoBytes;

use crate::choices::{self, Choices};
use crate::library::{LIBRARIES, Library, PATH};

pub const KEY: u32 = 0;
pub const BIAS: u64 = 0x4000_0000;
pub const STACK: u64 = 0x7000_0000;
const STACK_WORDS: usize = 32;

pub struct Recorder {
    pub assembler: Assembler,
    library: &'static Library,
    has_weight: bool,
}

impl Recorder {
    pub fn new(library: &'static Library) -> Self {
        let mut recorder = Self::without_modules(library);
        recorder.load(LoadHeader { bias: BIAS, start: BIAS, end: BIAS + 0x4000, ..LoadHeader::default() });
        recorder
    }

    pub fn without_modules(library: &'static Library) -> Self {
        let options =
            Options { naming: runtimes::Options { keep_source: true, ..Default::default() }, ..Options::default() };
        let mut assembler = Assembler::new(Run::default(), 0, options);
        let process = Started {
            pid: u32::MAX,
            parent_pid: 0,
            time_ns: 0,
            executable: PATH.into(),
            command: Vec::new(),
            directory: Some("/nonexistent".into()),
            rank: None,
            processor: Default::default(),
            memory: Box::new(library.bytes),
            host: std::sync::Arc::new(binary::OwnFiles),
        };
        assembler.add(KEY, Event::Started(process.into()));
        Self { assembler, library, has_weight: false }
    }

    fn load(&mut self, header: LoadHeader) {
        self.assembler.add(KEY, Event::Loaded { header, path: PATH.into(), bytes: Some(self.library.bytes) });
    }

    pub fn feed(&mut self, kind: u32, bytes: &[u8]) {
        match Record::parse(kind, bytes) {
            Some(Record::Load { header, .. }) => self.load(header),
            Some(record) => {
                let is_timed =
                    |header: &SampleHeader| header.user_ns > 0 && header.flags & SampleHeader::ALLOCATING == 0;
                self.has_weight |= matches!(&record, Record::Sample(sample) if is_timed(&sample.header));
                Event::from_record(&record).into_iter().for_each(|event| self.assembler.add(KEY, event));
            }
            None => {}
        }
    }

    /// No sample may vanish, and the recording must read back whole.
    pub fn finish(mut self) -> bool {
        self.assembler.finish();
        let total_ns = self.assembler.profile().total();
        assert!(total_ns > 0 || !self.has_weight);
        let mut writer = Writer::new(Vec::new()).unwrap();
        writer.append(self.assembler.profile()).unwrap();
        assert_eq!(read(&writer.into_inner()[..], Detail::Samples).unwrap().total(), total_ns);
        total_ns > 0
    }
}

pub fn records() -> Vec<Vec<u8>> {
    let record =
        |noise: Vec<u8>| [vec![kind::SAMPLE as u8], sample(&mut Choices(&noise), &LIBRARIES[0], false)].concat();
    choices::noise().into_iter().map(record).collect()
}

/// A kind, then the record's bytes.
pub fn ring_record(bytes: &[u8]) -> bool {
    let Some((&kind, bytes)) = bytes.split_first() else { return false };
    let mut recorder = Recorder::new(&LIBRARIES[0]);
    recorder.feed(kind.into(), bytes);
    recorder.finish()
}

/// Records that are well formed but wrong, with addresses that lead into the library and the stack.
pub fn raw_samples(bytes: &[u8]) -> bool {
    let choices = &mut Choices(bytes);
    let mut recorder = Recorder::new(&LIBRARIES[choices.count(2)]);
    while !choices.0.is_empty() {
        match choices.count(15) {
            0..3 => recorder.feed(kind::CODE, &code(choices)),
            3 => {
                let [bias, start, end] = [BIAS, BIAS, BIAS + 0x4000].map(|usual| choices.or_wild(usual));
                recorder.load(LoadHeader { bias, start, end, ..LoadHeader::default() });
            }
            4 => recorder.feed(choices.count(6) as u32, &[choices.or_wild(1).as_bytes(), choices.bytes(20)].concat()),
            _ => recorder.feed(kind::SAMPLE, &sample(choices, recorder.library, true)),
        }
    }
    recorder.finish()
}

fn code(choices: &mut Choices) -> Vec<u8> {
    let (name, file) = (choices.bytes(12), [b"nonexistent", choices.bytes(12)].concat());
    let header = CodeHeader {
        key: choices.count(3) as u64,
        first_line: choices.number() as u32,
        name_len: name.len() as u32,
        file_len: file.len() as u32,
        name_width: choices.count(4) as u16,
        file_width: choices.count(4) as u16,
    };
    [header.as_bytes(), name, &file, choices.bytes(30)].concat()
}

fn word(choices: &mut Choices, library: &Library) -> u64 {
    match choices.count(7) {
        0..4 => BIAS + library.code.start + 2 * u64::from(choices.byte()),
        4..7 => STACK + 8 * choices.count(STACK_WORDS) as u64,
        _ => choices.number(),
    }
}

fn sample(choices: &mut Choices, library: &Library, is_wild: bool) -> Vec<u8> {
    let stack: [u64; STACK_WORDS] = std::array::from_fn(|_| word(choices, library));
    let entry = |_| PythonEntry {
        code: choices.count(3) as u64,
        address: word(choices, library),
        position: choices.number() as i32,
        kind: choices.count(3) as u32,
    };
    let entries: Vec<_> = (0..stack[0] % 7).map(entry).collect();
    let mut registers =
        Registers::from_iter((0..REGISTER_COUNT as u8).map(|register| (register, word(choices, library))));
    registers.set(protocol::arch::SP, Some(choices.or_wild(STACK)));
    registers.set(choices.count(40) as u8, None);
    let mut or_wild = |usual| if is_wild { choices.or_wild(usual) } else { usual };
    let [user_ns, kernel_ns, flags] = [1000, 1, 0].map(&mut or_wild);
    let mut span = |len| Span { address: or_wild(STACK), len: or_wild(len) };
    let [whole, changed, top] = [size_of_val(&stack) as u64, size_of_val(&stack) as u64, 0].map(&mut span);
    let header = SampleHeader {
        clock_ns: choices.number(),
        page_faults: 0,
        time_ns: choices.number(),
        user_ns,
        kernel_ns,
        registers,
        stack: whole,
        top,
        tid: choices.count(2) as u32,
        flags: flags as u32,
        entries_kept: choices.number() as u32,
        entries_new: entries.len() as u32,
        span_count: 1,
    };
    [header.as_bytes(), entries.as_bytes(), changed.as_bytes(), stack.as_bytes()].concat()
}
