//! Writing a recording as it grows, and answering `ctl` meanwhile.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use capture::control::{Command, Listener};
use capture::now_ns;
use profile::recording::Writer;

use crate::{Limits, Pipeline};

/// A recorder that is killed loses at most about this much.
const WRITE_EVERY: Duration = Duration::from_millis(500);

impl Pipeline {
    /// Returns when the recording has ended, and a program of ours has too, also if `output` fails. `ctl dump` gets its
    /// copy from `written`, which reads what has gone to `output`.
    pub fn record(
        mut self,
        listener: Option<Listener>,
        output: io::Result<impl Write>,
        written: Option<File>,
    ) -> io::Result<()> {
        listener.into_iter().for_each(|listener| listener.serve(self.collector.requests()));
        let writer = output.and_then(Writer::new).and_then(|mut writer| {
            self.write_until_end(&mut writer, written.as_ref())?;
            Ok(writer)
        });
        let mut assembler = self.finish();
        let result = writer.and_then(|mut writer| writer.append(assembler.profile()));
        // Freeing every parsed binary would only delay the summary.
        std::mem::forget(assembler);
        result
    }

    fn write_until_end(&mut self, writer: &mut Writer<impl Write>, written: Option<&File>) -> io::Result<()> {
        let mut written_ns = 0;
        while let Some(requests) = self.receive(WRITE_EVERY) {
            if !requests.is_empty() || now_ns() - written_ns >= WRITE_EVERY.as_nanos() as u64 {
                self.assembler.append_to(writer, Limits::USUAL)?;
                written_ns = now_ns();
            }
            for (request, is_paused) in requests {
                let file = written.filter(|_| request.command == Command::Dump);
                request.answer(is_paused, file.map(|file| self.whole_so_far(writer, file)).transpose()?);
            }
        }
        Ok(())
    }

    /// Gives the file an ending and takes it back. Up to the length that is returned, it is a whole recording.
    fn whole_so_far(&mut self, writer: &mut Writer<impl Write>, file: &File) -> io::Result<(File, u64)> {
        self.assembler.finish();
        self.assembler.run().ending = Some(self.ending());
        writer.append(self.assembler.profile())?;
        let len = file.metadata()?.len();
        self.assembler.run().ending = None;
        writer.append(self.assembler.profile())?;
        Ok((file.try_clone()?, len))
    }
}
