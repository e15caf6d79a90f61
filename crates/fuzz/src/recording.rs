//! The recording file.

use profile::recording::{Detail, MAGIC, Reader, VERSION};
use profile::{CallTree, filter, fold_plumbing};

const STORED: &[u8] = include_bytes!("../../../tests/recordings/version-1.csprof");
const HEADER_BYTES: usize = 12;

pub fn files() -> Vec<Vec<u8>> {
    vec![STORED.to_vec()]
}

pub fn records() -> Vec<Vec<u8>> {
    let (mut chunks, mut records) = (&STORED[HEADER_BYTES..], Vec::new());
    while let Some(&packed_len) = chunks.first_chunk() {
        let chunk = chunks.split_off(..HEADER_BYTES + u32::from_le_bytes(packed_len) as usize).unwrap();
        records.extend(zstd::decode_all(&chunk[HEADER_BYTES..]).unwrap());
    }
    vec![records]
}

/// Whatever is read must be a profile in which every id can be followed, also when merged with another.
pub fn recording_file(bytes: &[u8]) -> bool {
    let mut reader = Reader::new(Detail::Samples);
    if reader.add(bytes).is_err() {
        return false;
    }
    reader.add(STORED).unwrap();
    let profile = reader.finish();
    let whole_ns = profile.total_ns();
    for sample in &profile.samples {
        assert!(profile.runs.get(profile.processes[profile.threads[sample.thread].process].run).is_some());
    }
    let view = filter::fold_libraries(fold_plumbing(profile));
    assert_eq!(CallTree::new(&view).functions().iter().map(|(_, cost)| cost.own.ns).sum::<u64>(), whole_ns);
    true
}

/// Gets past the checksum.
pub fn recording_records(records: &[u8]) -> bool {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let fields = [VERSION, packed.len() as u32, records.len() as u32, crc32fast::hash(&packed)];
    recording_file(&[&MAGIC, fields.map(u32::to_le_bytes).as_flattened(), &packed].concat())
}
