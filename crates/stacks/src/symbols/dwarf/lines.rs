//! A unit's line table.

use gimli::IncompleteLineProgram;

use super::Reader;
use super::range_map::RangeMap;

/// Holds from the end of the row before it.
#[derive(Clone, Copy)]
pub struct Row {
    pub end: u64,
    pub file: u32,
    pub line: u32,
}

pub struct Lines {
    sequences: RangeMap<Box<[Row]>>,
}

impl Lines {
    pub fn read(program: Option<IncompleteLineProgram<Reader>>) -> Lines {
        let mut sequences = Vec::new();
        let mut rows: Vec<Row> = Vec::new();
        let mut start = 0;
        // Several rows can share an address. The last one describes the instruction there.
        let mut open: Option<(u64, u32, u32)> = None;
        let mut program = program.map(IncompleteLineProgram::rows);
        while let Some(Ok(Some((_, row)))) = program.as_mut().map(|program| program.next_row()) {
            let end = row.address();
            match open {
                None => start = end,
                Some((from, file, line)) if from < end => match rows.last_mut() {
                    Some(last) if (last.file, last.line) == (file, line) => last.end = end,
                    _ => rows.push(Row { end, file, line }),
                },
                Some(_) => {}
            }
            open = Some((end, row.file_index() as u32, row.line().map_or(0, |line| line.get() as u32)));
            if row.end_sequence() {
                sequences.push((start..end, rows.drain(..).collect()));
                open = None;
            }
        }
        Lines { sequences: RangeMap::new(sequences) }
    }

    pub fn find(&self, address: u64) -> Option<Row> {
        let rows = self.sequences.find(address).next()?;
        rows.get(rows.partition_point(|row| row.end <= address)).copied().filter(|row| row.end > address)
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        self.sequences.next_start(address)
    }
}
