//! A line on the terminal that shows how a long export is going. It is gone when the export is over.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that is over sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

pub struct Progress {
    bar: ProgressBar,
    /// The thread that draws. It ends when the sender is dropped.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Starts with the reading of the recording. Even if `wanted`, nothing is shown unless stderr is a terminal.
    pub fn start(wanted: bool) -> Self {
        let bar = ProgressBar::hidden().with_style(style("{spinner} Reading the recording ({elapsed})"));
        let (sender, receiver) = mpsc::channel();
        let drawn = bar.clone();
        let tick = move || {
            if wanted && receiver.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                drawn.set_draw_target(ProgressDrawTarget::stderr());
                drawn.tick();
                while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    drawn.tick();
                }
                drawn.finish_and_clear();
            }
        };
        Self { bar, ticker: thread::Builder::new().spawn(tick).ok().map(|thread| (sender, thread)) }
    }

    /// Counts the bytes that go to `out`.
    pub fn writing<W: Write>(&self, name: &str, out: W) -> impl Write + use<W> {
        self.bar.set_message(render::escape::printable(name).into_owned());
        self.bar.set_style(style("{spinner} Writing {msg}: {decimal_bytes} ({elapsed})"));
        self.bar.wrap_write(out)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.ticker.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
