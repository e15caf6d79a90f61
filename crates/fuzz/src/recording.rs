//! The recording file.

use profile::recording::{Detail, MAGIC, VERSION, read};
use profile::{CallTree, Merger, filter, fold_plumbing};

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
    let Ok(part) = read(bytes, Detail::Samples) else { return false };
    let regions = filter::regions(part.clone(), &["*".parse().unwrap()]);
    assert!(regions.total() <= part.total());
    part.runs.iter().for_each(|(run, _)| _ = part.recorded_ns(run));
    let mut merger = Merger::new(Detail::Totals);
    if merger.add(&part).and_then(|()| merger.add(&read(STORED, Detail::Samples).unwrap())).is_err() {
        return false;
    }
    let profile = merger.finish();
    let whole_ns = profile.total();
    for sample in &profile.samples {
        assert!(profile.runs.get(profile.processes[profile.tracks[sample.track].process].run).is_some());
    }
    let view = filter::fold_libraries(fold_plumbing(profile));
    assert_eq!(CallTree::new(&view).functions().iter().map(|(_, cost)| cost.own.value).sum::<u64>(), whole_ns);
    true
}

/// Gets past the checksum.
pub fn recording_records(records: &[u8]) -> bool {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let fields = [VERSION, packed.len() as u32, records.len() as u32, crc32fast::hash(&packed)];
    recording_file(&[&MAGIC, fields.map(u32::to_le_bytes).as_flattened(), &packed].concat())
}
