//! A unit's line table. One pass notes where the program can be resumed, and rows are made only where they are asked for.

use std::cell::OnceCell;

use gimli::LineProgramHeader;

use super::Reader;
use super::line_program::{Event, LineProgram, State};
use super::range_map::RangeMap;

const ROWS_PER_STRETCH: usize = 256;

/// Holds from the end of the row before it.
#[derive(Clone, Copy)]
pub struct Row {
    pub end: u64,
    pub file: u32,
    pub line: u32,
}

struct Stretch {
    first_row: State,
    rows: OnceCell<Box<[Row]>>,
}

pub struct Lines {
    program: LineProgram,
    sequences: RangeMap<Box<[Stretch]>>,
}

impl Lines {
    pub fn read(header: &LineProgramHeader<Reader>) -> Lines {
        let program = LineProgram::new(header);
        let (mut sequences, mut stretches, mut rows) = (Vec::new(), Vec::<Stretch>::new(), 0usize);
        program.run(State::START, |event, state| {
            match event {
                Event::Row if rows.is_multiple_of(ROWS_PER_STRETCH) => {
                    stretches.push(Stretch { first_row: state, rows: OnceCell::new() });
                    rows += 1;
                }
                Event::Row => rows += 1,
                Event::EndOfSequence => {
                    let start = stretches.first().map_or(0, |first| first.first_row.address);
                    sequences.push((start..state.address, stretches.drain(..).collect()));
                    rows = 0;
                }
            }
            true
        });
        Lines { program, sequences: RangeMap::new(sequences) }
    }

    pub fn find(&self, address: u64) -> Option<Row> {
        let stretches = self.sequences.find(address).next()?;
        let stretch = stretches[..stretches.partition_point(|stretch| stretch.first_row.address <= address)].last()?;
        let rows = stretch.rows.get_or_init(|| self.rows_from(stretch.first_row));
        rows.get(rows.partition_point(|row| row.end <= address)).copied().filter(|row| row.end > address)
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.sequences.next_start(address)
    }

    fn rows_from(&self, mut open: State) -> Box<[Row]> {
        let (mut rows, mut count) = (Vec::<Row>::new(), 0);
        self.program.run(open, |event, next| {
            // Several rows can share an address. The last one describes the instruction there.
            if open.address < next.address {
                match rows.last_mut() {
                    Some(last) if (last.file, last.line) == (open.file, open.line) => last.end = next.address,
                    _ => rows.push(Row { end: next.address, file: open.file, line: open.line }),
                }
            }
            (open, count) = (next, count + 1);
            matches!(event, Event::Row) && count < ROWS_PER_STRETCH
        });
        rows.into()
    }
}
