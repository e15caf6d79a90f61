use coresample_profile::recording::{self, Detail, MAGIC, ReadError, VERSION, Writer};
use coresample_profile::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::profiles::*;

const HEADER_BYTES: usize = 12;

/// As the recorder writes it: a chunk for each batch of samples.
pub fn recorded(profile: &Profile, batch: usize) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    let mut growing = Profile { samples: Vec::new(), ..profile.clone() };
    for samples in profile.samples.chunks(batch).chain([&[][..]]) {
        growing.samples.extend(samples);
        writer.append(&mut growing).unwrap();
    }
    writer.into_inner()
}

fn read(files: &[&[u8]], detail: Detail) -> Result<Profile, ReadError> {
    let mut merger = Merger::new(detail);
    for file in files {
        merger.add(&recording::read(*file, detail)?).unwrap();
    }
    Ok(merger.finish())
}

/// A file of one chunk whose checksum is right, whatever the records are.
fn sealed(records: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(records, 1).unwrap();
    let fields = [VERSION, packed.len() as u32, records.len() as u32, crc32fast::hash(&packed)];
    MAGIC.into_iter().chain(fields.into_iter().flat_map(u32::to_le_bytes)).chain(packed).collect()
}

/// Follows every id, as the outputs do.
fn use_every_row(profile: Profile) {
    let whole_value = profile.total();
    for sample in &profile.samples {
        assert!(profile.runs.get(profile.processes[profile.tracks[sample.track].process].run).is_some());
    }
    let view = filter::fold_libraries(fold_plumbing(profile));
    assert_eq!(CallTree::new(&view).functions().iter().map(|(_, cost)| cost.own.value).sum::<u64>(), whole_value);
}

fn with_every_kind_of_row(mut profile: Profile) -> Profile {
    let kind = MarkKind::RegionBegin("warm \"up\"\n𝔵".into());
    profile.marks.push(Mark { run: RunId(0), time_ns: 5, track: Some(TrackId(1)), kind });
    if let Some((function, module)) = profile.functions.iter().find_map(|(id, function)| Some((id, function.module?))) {
        let lines = vec![CodeLine { offset: 0, file: profile.functions[function].file, line: 3 }];
        profile.machine_code.push(MachineCode { function, module, address: 0x1000, bytes: vec![0xc3], lines });
    }
    profile
}

#[test]
fn other_files_are_refused_with_their_reason() {
    let refusal = |bytes: &[u8]| read(&[bytes], Detail::Totals).unwrap_err();
    assert!(matches!(refusal(b""), ReadError::Empty));
    assert!(matches!(refusal(b"import numpy as np\n"), ReadError::OtherKind));
    assert!(matches!(refusal(&MAGIC), ReadError::NothingIntact));
    let next_version = [&MAGIC[..], &(VERSION + 1).to_le_bytes()].concat();
    assert!(matches!(refusal(&next_version), ReadError::Newer(version) if version == VERSION + 1));
}

#[test]
fn a_record_of_a_later_release_is_skipped() {
    let profile = profile_of(&[("py_a;c_a", 3)]);
    let unknown = sealed(&[100, 3, 1, 2, 3]);
    let file = [&unknown[..], &recorded(&profile, 9)[HEADER_BYTES..]].concat();
    assert_eq!(read(&[&file], Detail::Samples).unwrap(), profile);
}

#[test]
fn notes_come_back_as_values_and_unknown_ones_as_their_sentences() {
    let mut profile = profile_of(&[("py_a", 1)]);
    profile.runs[RunId(0)].notes = vec![Note::DiskFull, Note::ProcessesDenied { count: 2 }];
    let file = recorded(&profile, usize::MAX);
    assert_eq!(read(&[&file], Detail::Totals).unwrap().runs, profile.runs);

    let mut records = zstd::decode_all(&file[HEADER_BYTES + 12..]).unwrap();
    let name = records.windows(8).position(|bytes| bytes == b"DiskFull").unwrap();
    records[name..name + 8].copy_from_slice(b"NewerOne");
    let later = read(&[&sealed(&records)], Detail::Samples).unwrap();
    assert_eq!(
        later.runs[RunId(0)].notes,
        [Note::Text(Note::DiskFull.to_string()), Note::ProcessesDenied { count: 2 }]
    );
    assert_eq!(read(&[&recorded(&later, 9)], Detail::Samples).unwrap().runs, later.runs);
}

#[test]
fn absurd_sizes_count_as_damage() {
    let profile = profile_of(&[("py_a;c_a", 3)]);
    let is_damage = |kind: u8, len: u32, chunks: usize| {
        let length = [len as u8 | 128, (len >> 7) as u8 | 128, (len >> 14) as u8 | 128, (len >> 21) as u8];
        let chunk = sealed(&[&[kind], &length[..], &vec![0; len as usize]].concat());
        let file = [recorded(&profile, 9), chunk[HEADER_BYTES..].repeat(chunks)].concat();
        let part = read(&[&file], Detail::Samples).unwrap();
        assert_eq!(part.samples, profile.samples);
        part.runs[RunId(0)].notes.contains(&Note::RecordingDamaged)
    };
    let (samples, unknown) = (9, 100);
    assert!(!is_damage(samples, 8 << 20, 2) && is_damage(samples, 9 << 20, 1));
    assert!(!is_damage(unknown, 32 << 20, 1) && is_damage(unknown, 32 << 20, 1000) && is_damage(unknown, 65 << 20, 1));
}

#[test]
fn later_runs_keep_their_distance_in_time() {
    let first = profile_of(&[("py_a", 1)]);
    let mut second = first.clone();
    second.runs[RunId(0)].started_unix_ns = 7 * MS;
    let merged = read(&[&recorded(&second, 9), &recorded(&first, 9)], Detail::Samples).unwrap();
    assert_eq!(merged.samples.iter().map(|sample| sample.time_ns).collect::<Vec<_>>(), [7 * MS, 0]);
}

#[test]
fn a_stack_of_100_000_frames_comes_back() {
    let profile = deep_profile(100_000);
    assert!(read(&[&recorded(&profile, 9)], Detail::Samples).unwrap() == profile);
}

#[test]
fn a_recording_that_has_forgotten_can_be_resumed() {
    let add = |builder: &mut Builder, names: [&str; 2]| {
        let frames = names.map(|name| frame(builder, name, 1));
        let stack = builder.stack_of(frames).unwrap();
        builder.profile.samples.push(sample(stack, 1));
    };
    let (mut first, mut writer) = (builder(), Writer::new(Vec::new()).unwrap());
    for _ in 0..3 {
        add(&mut first, ["py_a", "c_a"]);
        writer.append(&mut first.profile).unwrap();
        let mut remapper = Remapper::new(&mut first, Compaction::Code);
        remapper.track(TrackId(0));
        writer.remap(&remapper.finish());
        assert!(first.profile.stacks.is_empty() && first.profile.files.is_empty());
    }
    let file = writer.into_inner();
    let (mut writer, mut profile) = Writer::resume(&file[..], file.clone()).unwrap();
    assert_eq!(profile.stacks.len(), 2);
    let function = profile.functions.push(Function::new("new", Layer::Native));
    let frame = profile.frames.push(Frame::of(function));
    let stack = profile.stacks.push(Stack { parent: Some(StackId(1)), frame });
    profile.samples.push(sample(stack, 1));
    writer.append(&mut profile).unwrap();

    let whole = read(&[&writer.into_inner()], Detail::Samples).unwrap();
    let names = |sample: &Sample| -> Vec<_> {
        whole.frames_down(sample.stack).into_iter().map(|frame| whole.function_of(frame).name.as_str()).collect()
    };
    let found: Vec<_> = whole.samples.iter().map(|sample| names(sample).join(";")).collect();
    assert_eq!(found, ["py_a;c_a", "py_a;c_a", "py_a;c_a", "py_a;c_a;new"]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn what_is_written_is_read(profile in any_profile().prop_map(with_every_kind_of_row), batch in 1..40usize) {
        let file = recorded(&profile, batch);
        prop_assert_eq!(&read(&[&file], Detail::Samples).unwrap(), &profile);
        let totals = read(&[&file], Detail::Totals).unwrap();
        prop_assert_eq!(weights_by_stack(&totals), weights_by_stack(&profile));
        prop_assert_eq!(CallTree::new(&totals).whole.samples, profile.samples.len() as u64);
    }

    #[test]
    fn merged_files_add_up(profiles in vec(any_profile(), 1..4)) {
        let files: Vec<_> = profiles.iter().map(|profile| recorded(profile, 7)).collect();
        let merged = read(&files.iter().map(Vec::as_slice).collect::<Vec<_>>(), Detail::Samples).unwrap();
        prop_assert_eq!(stacks(&merged), profiles.iter().flat_map(stacks).collect::<Vec<_>>());
        prop_assert_eq!(merged.total(), profiles.iter().map(Profile::total).sum::<u64>());
        prop_assert_eq!((merged.runs.len(), merged.tracks.len()), (profiles.len(), 2 * profiles.len()));
        let names: std::collections::BTreeSet<_> = merged.functions.rows().iter().map(|function| &function.name).collect();
        prop_assert_eq!(names.len(), merged.functions.len());
    }

    #[test]
    fn a_cut_file_gives_its_first_samples(profile in any_profile(), cut: Index) {
        let file = recorded(&profile, 3);
        let Ok(part) = read(&[&file[..cut.index(file.len())]], Detail::Samples) else { return Ok(()) };
        prop_assert!(profile.samples.starts_with(&part.samples));
        // A cut between chunks leaves a valid file.
        let is_noted = part.runs[RunId(0)].notes.contains(&Note::RecordingCut);
        let rest = [&file[..HEADER_BYTES], &file[cut.index(file.len())..]].concat();
        prop_assert!(is_noted || rest[HEADER_BYTES + 12..].starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()));
    }

    #[test]
    fn damage_is_noticed_and_invents_nothing(profile in any_profile(), place: Index, flip in 1..=255u8) {
        let mut file = recorded(&profile, 3);
        let place = HEADER_BYTES + place.index(file.len() - HEADER_BYTES);
        file[place] ^= flip;
        let Ok(part) = read(&[&file], Detail::Samples) else { return Ok(()) };
        prop_assert!(profile.samples.starts_with(&part.samples));
        prop_assert!(part == profile || !part.runs[RunId(0)].notes.is_empty());
    }

    #[test]
    fn garbage_is_refused(bytes in vec(any::<u8>(), 0..200)) {
        prop_assert!(read(&[&bytes], Detail::Totals).is_err());
        prop_assert!(read(&[&[&MAGIC[..], &VERSION.to_le_bytes(), &bytes].concat()], Detail::Totals).is_err());
    }

    #[test]
    fn wrong_records_under_a_right_checksum_give_a_sound_profile(
        profile in any_profile().prop_map(with_every_kind_of_row),
        changes in vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let file = recorded(&profile, usize::MAX);
        let mut records = zstd::decode_all(&file[HEADER_BYTES + 12..]).unwrap();
        for (place, byte) in changes {
            *place.get_mut(&mut records) = byte;
        }
        if let Ok(profile) = read(&[&sealed(&records), &file], Detail::Totals) {
            use_every_row(profile);
        }
    }
}
