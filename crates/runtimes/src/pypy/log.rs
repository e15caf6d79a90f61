//! Reading the JIT's log. Each compilation gives a section with its addresses, and later one with its operations.

use std::rc::Rc;

use memchr::memmem;
use rustc_hash::FxHashMap;
use walk::pypy::{Marker, labelled_address};

use super::traces::{InlinedStack, Location, Routine, Trace, Traces, split_callee};
use binary::arch::Cpu;
use binary::memo::with_room;

const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 1024;
/// A compile hook runs between the two sections, and may itself be compiled.
const MAX_WAITING: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Loop(i64),
    /// By the guard that it leaves from.
    Bridge(u64),
}

enum Event {
    Operation {
        offset: u32,
    },
    Guard(u64),
    /// An instruction starts, in a frame that has this many above it.
    Instruction {
        depth: usize,
        location: Rc<Location>,
        starts_function: bool,
    },
    CompiledCall,
    Return,
}

#[derive(Default)]
enum Section {
    #[default]
    None,
    Addresses(Option<Name>, Box<Trace>),
    Operations(Option<Name>, Vec<Event>),
}

#[derive(Default)]
pub struct Parser {
    cpu: Cpu,
    unfinished_line: Vec<u8>,
    section: Section,
    /// Traces whose operations are still to come.
    waiting: Vec<(Name, Rc<Trace>)>,
    locations: FxHashMap<Box<[u8]>, Rc<Location>>,
}

impl Parser {
    pub fn new(cpu: Cpu) -> Self {
        Self { cpu, ..Self::default() }
    }

    pub fn add_text(&mut self, text: &[u8], traces: &mut Traces) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            let mut line = std::mem::take(&mut self.unfinished_line);
            if line.is_empty() {
                self.add_line(&text[start..end], traces);
            } else {
                line.extend(&text[start..end]);
                self.add_line(&line, traces);
            }
            start = end + 1;
        }
        self.unfinished_line.extend(&text[start..]);
        self.unfinished_line.truncate(MAX_LINE_BYTES);
    }

    /// The machine code of the trace whose addresses are being given.
    pub fn add_code(&mut self, code: &[u8]) {
        if let Section::Addresses(_, trace) = &mut self.section {
            trace.code = code.to_vec();
        }
    }

    /// Goes on after missing text, from the next section.
    pub fn resume(&mut self) {
        (self.unfinished_line, self.section, self.waiting) = Default::default();
    }

    fn add_line(&mut self, line: &[u8], traces: &mut Traces) {
        match (Marker::parse(line), &mut self.section) {
            (Some(Marker::Start(b"jit-backend-addr")), section) => *section = Section::Addresses(None, Box::default()),
            (Some(Marker::Start(_)), section) => *section = Section::Operations(None, Vec::new()),
            (Some(Marker::End), _) => self.end_section(traces),
            (None, Section::Addresses(name @ None, _) | Section::Operations(name @ None, _)) => *name = name_in(line),
            (None, Section::Addresses(_, trace)) => add_address(line, trace),
            (None, Section::Operations(_, events)) => add_events(line, &mut self.locations, events),
            (None, Section::None) => {}
        }
    }

    fn end_section(&mut self, traces: &mut Traces) {
        match std::mem::take(&mut self.section) {
            Section::Addresses(Some(name), mut trace) => {
                if ![1, trace.extent.start, trace.body.start, trace.body.end, trace.extent.end].is_sorted() {
                    return;
                }
                (trace.cpu, trace.is_trampoline) = (self.cpu, name == Name::Loop(-1));
                let trace = Rc::<Trace>::from(trace);
                traces.add(trace.clone());
                self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
                self.waiting.push((name, trace));
            }
            Section::Operations(Some(name), events) => {
                if let Some(index) = self.waiting.iter().rposition(|(waiting, _)| *waiting == name) {
                    let guard = if let Name::Bridge(guard) = name { traces.guards.remove(&guard) } else { None };
                    let stacks = follow(first_stack(guard.as_deref().unwrap_or_default(), &events), &events, traces);
                    self.waiting.remove(index).1.stacks.get_or_init(|| stacks);
                }
            }
            _ => {}
        }
    }
}

/// `Loop 5 (...` or `bridge out of Guard 0x7f00 ...`, with or without `# ` before it.
fn name_in(line: &[u8]) -> Option<Name> {
    let line = line.strip_prefix(b"# ").unwrap_or(line);
    match line.strip_prefix(b"Loop ") {
        Some(rest) => str::from_utf8(rest.split(|&byte| byte == b' ').next()?).ok()?.parse().ok().map(Name::Loop),
        None => leading_number(line.strip_prefix(b"bridge out of Guard 0x")?, 16).map(Name::Bridge),
    }
}

fn leading_number(text: &[u8], radix: u32) -> Option<u64> {
    let len = text.iter().position(|&byte| !char::from(byte).is_digit(radix)).unwrap_or(text.len());
    u64::from_str_radix(str::from_utf8(&text[..len]).ok()?, radix).ok()
}

fn add_address(line: &[u8], trace: &mut Trace) {
    let Trace { extent, body, entry, .. } = trace;
    *entry = entry.or(labelled_address(line, b"function"));
    let labels = ["gc table", "resops", "failures", "end"];
    for (label, field) in labels.into_iter().zip([&mut extent.start, &mut body.start, &mut body.end, &mut extent.end]) {
        *field = labelled_address(line, label.as_bytes()).unwrap_or(*field);
    }
}

fn add_events(line: &[u8], locations: &mut FxHashMap<Box<[u8]>, Rc<Location>>, events: &mut Vec<Event>) {
    if let Some(rest) = line.strip_prefix(b"debug_merge_point(") {
        return events.extend(instruction(rest, locations));
    }
    let mut operation = line;
    if let Some(rest) = line.strip_prefix(b"+") {
        operation = memchr::memchr(b' ', rest).map_or(rest, |space| &rest[space + 1..]);
        let name =
            operation.split(|&byte| byte == b'(').next().and_then(|head| head.rsplit(|&byte| byte == b' ').next());
        events.extend(name.filter(|name| name.starts_with(b"call_assembler")).map(|_| Event::CompiledCall));
        events.extend(leading_number(rest, 10).map(|offset| Event::Operation { offset: offset as u32 }));
    }
    if operation.starts_with(b"leave_portal_frame(") {
        events.push(Event::Return);
    } else if operation.starts_with(b"guard_") {
        let id = memchr::memchr(b'<', operation).and_then(|at| operation[at..].strip_prefix(b"<Guard0x"));
        events.extend(id.and_then(|id| leading_number(id, 16)).map(Event::Guard));
    }
}

/// `DEPTH, CALL, 'name;file:FIRST-LINE~#POSITION OPCODE')`
fn instruction(text: &[u8], locations: &mut FxHashMap<Box<[u8]>, Rc<Location>>) -> Option<Event> {
    let depth = leading_number(text, 10).map(|depth| depth as usize).filter(|&depth| depth < MAX_DEPTH)?;
    let text = &text[memchr::memchr(b'\'', text)? + 1..];
    let (place, position) = text.split_at(memmem::rfind(text, b"~#").unwrap_or(text.len()));
    let location = locations.get(place).cloned().unwrap_or_else(|| {
        let python = python_location(place).filter(|_| !position.is_empty());
        // A line break in a file's name cuts the text short.
        let other = || if text.ends_with(b"')") { builtin_location(place) } else { Location::Unknown };
        with_room(locations).entry(place.into()).or_insert(Rc::new(python.unwrap_or_else(other))).clone()
    });
    Some(Event::Instruction { depth, location, starts_function: position.starts_with(b"~#0 ") })
}

/// Nothing is escaped, so a file's name is whatever the two ends leave.
fn python_location(text: &[u8]) -> Option<Location> {
    let (names, numbers) = text.split_at(memchr::memrchr(b':', text)?);
    let (name, file) = names.split_at(memchr::memchr(b';', names)?);
    let (first_line, line) = str::from_utf8(&numbers[1..]).ok()?.split_once('-')?;
    let routine = Routine { name: name.into(), file: file[1..].into(), first_line: first_line.parse().ok()? };
    Some(Location::Python { routine, line: line.parse().unwrap_or(0) })
}

/// The first word names the loop. The rest is about the types or the pattern that it was compiled for.
fn builtin_location(text: &[u8]) -> Location {
    let text = if text.starts_with(b"<code object") { b"generator" } else { text };
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_.".contains(byte));
    words.find(|word| !word.is_empty()).map_or(Location::Unknown, |word| Location::Builtin(word.into()))
}

/// The stack at a trace's first instruction.
///
/// A bridge resumes where its guard was, or at an earlier guard in another call. Then the callers are known only from
/// where the bridge returns to.
fn first_stack(guard: &[Rc<Location>], events: &[Event]) -> Vec<Rc<Location>> {
    let mut instructions = events.iter().filter_map(|event| match event {
        Event::Instruction { depth, location, starts_function } => Some((*depth, location, *starts_function)),
        _ => None,
    });
    let Some((depth, first, starts_function)) = instructions.next() else { return guard.to_vec() };
    let is_at_guard = match guard.get(depth) {
        _ if starts_function && depth > 0 => guard.len() == depth,
        Some(location) => location.is_in_same_function(first),
        None => false,
    };
    let mut returns = vec![None; depth];
    let mut lowest = depth;
    for (depth, location, _) in instructions {
        if depth < lowest {
            (lowest, returns[depth]) = (depth, Some(location));
        }
    }
    let callers = returns.into_iter().enumerate().map(|(depth, later)| match (guard.get(depth), later) {
        (Some(known), Some(later)) if is_at_guard && known.is_in_same_function(later) => known.clone(),
        (_, Some(later)) => later.clone(),
        (Some(known), None) => known.clone(),
        (None, None) => Rc::new(Location::Unknown),
    });
    callers.chain([first.clone()]).collect()
}

/// Gives each operation the stack of its instruction, and remembers that of each guard.
fn follow(mut stack: Vec<Rc<Location>>, events: &[Event], traces: &mut Traces) -> Vec<(u32, InlinedStack)> {
    let mut stacks: Vec<(u32, InlinedStack)> = Vec::new();
    let mut shared = InlinedStack::default();
    let mut is_running = false;
    for (index, event) in events.iter().enumerate() {
        let mut share = |stack: &[Rc<Location>]| {
            if stack.len() != shared.len() || !stack.iter().zip(&*shared).all(|(a, b)| Rc::ptr_eq(a, b)) {
                shared = stack.into();
            }
            shared.clone()
        };
        match *event {
            Event::Operation { offset } if !stack.is_empty() => {
                let stack = share(&stack);
                stacks.pop_if(|(last, _)| *last == offset);
                if stacks.last().is_none_or(|(last, before)| *last < offset && !Rc::ptr_eq(before, &stack)) {
                    stacks.push((offset, stack));
                }
            }
            Event::Guard(id) => _ = traces.guards.insert(id, share(split_callee(&stack).0)),
            Event::Instruction { depth, ref location, .. } => {
                stack.resize_with(depth, || Rc::new(Location::Unknown));
                stack.push(location.clone());
                is_running = true;
            }
            Event::CompiledCall if stack.len() > 1 && returns_at_once(&events[index..]) => {
                let callee = stack.pop().map(|location| Rc::new(Location::Callee(location)));
                stack.extend(callee);
            }
            Event::Return if is_running && stack.len() > 1 => _ = stack.pop(),
            _ => {}
        }
    }
    stacks
}

/// An inlined function that comes to a loop is handed over to that loop's own trace, which then has its frame. Unlike
/// after a true call, the function runs no further instruction here.
fn returns_at_once(events: &[Event]) -> bool {
    let next = events.iter().find(|event| matches!(event, Event::Instruction { .. } | Event::Return));
    matches!(next, Some(Event::Return))
}

#[cfg(test)]
#[path = "log_tests.rs"]
mod tests;
