//! The debug log that `CORESAMPLE_LOG` turns on.
//!
//! Standard error is the profiled program's too, so a command that has one logs to a file, unless the user says otherwise.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, panic, process};

use env_logger::Target;

static FILE: OnceLock<PathBuf> = OnceLock::new();

pub fn start(shares_standard_streams: bool) {
    let Ok(filter) = env::var("CORESAMPLE_LOG") else { return };
    let usual = || shares_standard_streams.then(|| format!("coresample-{}.log", process::id()).into());
    let path = env::var_os("CORESAMPLE_LOG_FILE").or_else(usual).filter(|path| path != "-");
    let target = match path.and_then(|path| std::path::absolute(path).ok()) {
        Some(path) => Target::Pipe(Box::new(Appender(FILE.get_or_init(|| path)))),
        None => Target::Stderr,
    };
    let start_ns = capture::now_ns();
    let format = move |line: &mut env_logger::fmt::Formatter, record: &log::Record| {
        let seconds = (capture::now_ns() - start_ns) as f64 / 1e9;
        writeln!(line, "{seconds:.6} {} {} {}: {}", process::id(), record.level(), record.target(), record.args())
    };
    env_logger::Builder::new().parse_filters(&filter).target(target).format(format).init();

    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        log::error!("{panic}\n{}", std::backtrace::Backtrace::force_capture());
        print(panic);
    }));
    log::info!("coresample {}: {:?}", env!("CARGO_PKG_VERSION"), env::args_os().collect::<Vec<_>>());
}

/// Tells the user where the log is, if it has gone to a file.
pub fn name_file() {
    if let Some(path) = FILE.get() {
        let _ = match Appender(path).write(&[]) {
            Ok(_) => writeln!(io::stderr(), "The log is in {}.", path.display()),
            Err(error) => writeln!(
                io::stderr(),
                "The log could not be written to {}: {error}. Set CORESAMPLE_LOG_FILE.",
                path.display()
            ),
        };
    }
}

/// Opens the file for each line, since the descriptors of this process are the program's until that has started.
struct Appender(&'static PathBuf);

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(self.0)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
