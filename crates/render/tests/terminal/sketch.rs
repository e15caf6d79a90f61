//! Profiles written as text.

use std::io::{self, Write};

use coresample_render::terminal::Style;
use profile::*;

pub const MS: u64 = 1_000_000;
pub const MULTIARRAY: &str = "/venv/lib/python3.12/site-packages/numpy/_core/_multiarray.so";

pub struct Sketch {
    pub builder: Builder,
    pub thread: TrackId,
}

impl Sketch {
    pub fn new() -> Self {
        let mut builder = Builder::default();
        let profile = &mut builder.profile;
        let command = vec!["/usr/bin/python3".to_owned(), "app.py".to_owned()];
        let ending = Some(Ending { duration_ns: 2_100 * MS, exit: Some(Exit::Code(0)), steal_ns: 0, throttled_ns: 0 });
        let run = Run { command: command.clone(), directory: "/job".into(), rate: 1000, ending, ..Run::default() };
        let (run, executable) = (profile.runs.push(run), command[0].clone());
        let process =
            Process { run, pid: 70, parent: None, executable, command, rank: None, started_ns: 0, title: None };
        let process = profile.processes.push(process);
        let thread = profile.tracks.push(Track::thread(process, 70, "MainThread"));
        Self { builder, thread }
    }

    pub fn source(&mut self, path: &str, text: impl AsRef<[u8]>) -> &mut Self {
        self.builder.file(SourceFile { path: path.into(), source: Source::Bytes(text.as_ref().to_vec()) });
        self
    }

    /// Adds samples of 1 ms. Frames go root first, each `[state]`, `name@file:line` or `name@module.so`.
    pub fn add(&mut self, count: u32, frames: &[&str]) -> &mut Self {
        let ids: Vec<_> = frames.iter().map(|frame| self.frame(frame)).collect();
        let stack = self.builder.stack_of(ids).unwrap();
        let value = u64::from(count) * MS;
        let (activity, count) = match frames[frames.len() - 1] {
            state::KERNEL => (Activity::Kernel, count),
            state::LOST => (Activity::Lost, 0),
            _ => (Activity::User, count),
        };
        let sample = Sample { count, activity, ..Sample::new(Metric::Time, value, 0, self.thread, stack) };
        self.builder.profile.samples.push(sample);
        self
    }

    pub fn frame(&mut self, text: &str) -> FrameId {
        let builder = &mut self.builder;
        let Some((name, place)) = text.rsplit_once('@') else { return builder.state(text) };
        let mut function = Function::new(name, Layer::Native);
        function.flags.set(FunctionFlags::UNNAMED, name.contains("+0x"));
        let (path, line) = place.rsplit_once(':').map_or((place, 0), |(path, line)| (path, line.parse().unwrap()));
        if line > 0 {
            let known = builder.profile.files.iter().find(|(_, file)| file.path == path).map(|(id, _)| id);
            let source = Source::Unavailable(NO_SOURCE.into());
            function.file = known.or_else(|| Some(builder.file(SourceFile { path: path.into(), source })));
            function.line = 1;
        }
        if path.ends_with(".py") {
            function.layer = Layer::Python;
        } else {
            let path = if line > 0 { "/job/solver.so" } else { path };
            function.module = Some(builder.module(Module { path: path.into(), ..Module::default() }));
        }
        let frame = Frame { file: function.file, line, ..Frame::of(builder.function(function)) };
        builder.frame(frame)
    }

    pub fn profile(&self) -> Profile {
        self.builder.profile.clone()
    }
}

/// 2,000 samples over Python, C++, a stripped wheel and the kernel.
pub fn simulation() -> Sketch {
    let mut sketch = Sketch::new();
    let dot = format!("DOUBLE_dot@{MULTIARRAY}");
    let (top, main) = ("<module>@/job/app.py:10", "main@/job/app.py:7");
    sketch
        .source(
            "/job/app.py",
            "def step(grid):\n    solver.sweep(grid)\n    size = np.linalg.norm(grid)\n    return sum(x * x for x in grid)\n\n\
             def main():\n    step(grid)\n    save(grid)\n\nmain()\n",
        )
        .source("/job/solver.cpp", "void sweep(Grid &u) {\n  for (int i = 1; i < n; i++)\n    u[i] = relax(u, i);\n}\n")
        .add(900, &[top, main, "step@/job/app.py:2", "sweep@/job/solver.cpp:3"])
        .add(100, &[top, main, "step@/job/app.py:2", "sweep@/job/solver.cpp:2"])
        .add(500, &[top, main, "step@/job/app.py:3", "norm@/venv/lib/python3.12/site-packages/numpy/linalg.py:9", &dot])
        .add(300, &[top, main, "step@/job/app.py:4"])
        .add(200, &[top, "main@/job/app.py:8", "write@/usr/lib/libc.so.6", "[kernel]"]);
    sketch
}

pub fn notes(profile: &Profile) -> Vec<String> {
    coresample_render::trust::notes(&CallTree::new(profile))
}

pub fn plain(width: usize) -> Style {
    Style { width: Some(width), colour: false }
}

pub fn written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Each line with single spaces, for checks that do not concern the layout.
pub fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
pub fn assert_has_lines(text: &str, expected: &[&str]) {
    assert!(squeezed(text).windows(expected.len()).any(|lines| lines == expected), "no {expected:#?} in\n{text}");
}
