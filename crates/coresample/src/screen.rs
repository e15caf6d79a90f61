//! The whole terminal, for a view that is redrawn and takes single keys.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";

/// The terminal is as before once this is dropped.
pub struct Screen {
    modes: Option<Termios>,
    keys: Receiver<u8>,
}

impl Screen {
    /// Nothing if the output is not a terminal that can do this.
    pub fn take() -> Option<Self> {
        (io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")).then_some(())?;
        let (modes, (sender, keys)) = (termios::tcgetattr(io::stdin()).ok(), mpsc::channel());
        if let Some(mut raw) = modes.clone() {
            raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            raw.special_codes[SpecialCodeIndex::VMIN] = 1;
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok()?;
            let read = move || io::stdin().lock().bytes().map_while(Result::ok).try_for_each(|key| sender.send(key));
            let _ = thread::Builder::new().name("keys".into()).spawn(read);
        }
        let _ = write(&format!("{ENTER}\x1b[HSampling..."));
        Some(Self { modes, keys })
    }

    pub fn keys(&self) -> impl Iterator<Item = u8> {
        self.keys.try_iter()
    }

    pub fn height(&self) -> usize {
        terminal_size::terminal_size_of(io::stdout()).map_or(24, |(_, height)| height.0.into())
    }

    pub fn show(&self, text: &str, last_line: &str) -> io::Result<()> {
        let height = self.height();
        let lines: String =
            text.lines().take(height.saturating_sub(1)).flat_map(|line| ["\x1b[2K", line, "\n"]).collect();
        write(&format!("\x1b[H{lines}\x1b[J\x1b[{height}H{last_line}"))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = write(LEAVE);
        self.modes.iter().for_each(|modes| _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes));
    }
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
