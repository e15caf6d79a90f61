//! The layout of each version on 64-bit Linux, as its changes from the one before.
//!
//! `tests/runtimes/test_layouts.py` checks every table against real headers. To add a version, add its table here.

use super::{Layout, Version};

const V2_7: Layout = Layout {
    version: Version(207),
    runtime_interpreters: 0,
    interpreter_next: 0,
    interpreter_threads: 8,
    thread_next: 0,
    thread_interpreter: 8,
    thread_id: 144,
    thread_frame: 16,
    thread_cframe: 0,
    thread_base_frame: 0,
    cframe_frame: 0,
    cframe_previous: 0,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 120,
    frame_owner: 0,
    frame_is_entry: 0,
    frame_bytecode_copy: 0,
    object_type: 8,
    object_size: 16,
    code_name: 88,
    code_file: 80,
    code_first_line: 96,
    code_line_table: 104,
    code_version: 0,
    code_first_traceable: 0,
    code_bytecode: 0,
    code_bytecode_copies: 0,
    bytes_data: 36,
    string_state: 0,
    string_kind_shift: 0,
    string_ascii_data: 0,
    string_other_data: 0,
    padding: [0; 3],
};

const V3_6: Layout = Layout {
    version: Version(306),
    thread_next: 8,
    thread_interpreter: 16,
    thread_id: 152,
    thread_frame: 24,
    code_name: 104,
    code_file: 96,
    code_first_line: 36,
    code_line_table: 112,
    bytes_data: 32,
    string_state: 32,
    string_kind_shift: 2,
    string_ascii_data: 48,
    string_other_data: 72,
    ..V2_7
};

const V3_7: Layout =
    Layout { version: Version(307), runtime_interpreters: 24, thread_id: 176, frame_instruction: 104, ..V3_6 };

const V3_8: Layout = Layout {
    version: Version(308),
    runtime_interpreters: 32,
    code_name: 112,
    code_file: 104,
    code_first_line: 40,
    code_line_table: 120,
    ..V3_7
};

const V3_9: Layout = Layout { version: Version(309), ..V3_8 };

const V3_10: Layout =
    Layout { version: Version(310), thread_cframe: 48, cframe_previous: 8, frame_instruction: 96, ..V3_9 };

const V3_11: Layout = Layout {
    version: Version(311),
    runtime_interpreters: 40,
    interpreter_threads: 16,
    thread_id: 152,
    thread_frame: 0,
    thread_cframe: 56,
    cframe_frame: 8,
    cframe_previous: 16,
    frame_previous: 48,
    frame_instruction: 56,
    frame_owner: 69,
    frame_is_entry: 68,
    code_name: 128,
    code_file: 112,
    code_first_line: 72,
    code_line_table: 136,
    code_first_traceable: 168,
    code_bytecode: 184,
    ..V3_10
};

const V3_12: Layout = Layout {
    version: Version(312),
    interpreter_threads: 72,
    thread_id: 136,
    cframe_frame: 0,
    cframe_previous: 8,
    frame_previous: 8,
    frame_code: 0,
    frame_owner: 70,
    frame_is_entry: 0,
    code_first_line: 68,
    code_version: 92,
    code_first_traceable: 176,
    code_bytecode: 192,
    string_ascii_data: 40,
    string_other_data: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    version: Version(313),
    runtime_interpreters: 632,
    interpreter_next: 7264,
    interpreter_threads: 7344,
    thread_id: 152,
    thread_frame: 72,
    thread_cframe: 0,
    cframe_previous: 0,
    code_first_traceable: 184,
    code_bytecode: 200,
    ..V3_12
};

const V3_14: Layout = Layout {
    version: Version(314),
    runtime_interpreters: 808,
    interpreter_next: 7272,
    frame_owner: 74,
    code_first_traceable: 192,
    code_bytecode: 208,
    ..V3_13
};

const V3_15: Layout = Layout {
    version: Version(315),
    runtime_interpreters: 936,
    interpreter_next: 7264,
    interpreter_threads: 7336,
    thread_id: 176,
    thread_base_frame: 80,
    ..V3_14
};

const TABLES: [Layout; 11] = [V2_7, V3_6, V3_7, V3_8, V3_9, V3_10, V3_11, V3_12, V3_13, V3_14, V3_15];

/// The build options that move fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Build {
    pub free_threaded: bool,
    /// `Py_TRACE_REFS`, which debug builds up to 3.7 imply.
    pub traces_references: bool,
}

/// Where `_Py_DebugOffsets`, at the start of `_PyRuntime` from 3.13 on, states the offsets that patch releases move.
pub struct DebugOffsets;

impl DebugOffsets {
    pub const COOKIE: [u8; 8] = *b"xdebugpy";
    pub const FREE_THREADED: u64 = 16;
    pub const RUNTIME_INTERPRETERS: u64 = 40;
    pub const INTERPRETER_NEXT: u64 = 64;
    pub const INTERPRETER_THREADS: u64 = 72;
}

impl Layout {
    pub const NEWEST: Version = TABLES[TABLES.len() - 1].version;

    pub fn of(version: Version, build: Build) -> Option<Self> {
        let mut layout = *TABLES.iter().find(|table| table.version == version)?;
        if build.free_threaded {
            layout.grow_object_header();
            if version.at_least(3, 14) {
                layout.frame_bytecode_copy = 72;
                layout.frame_owner += 4;
                layout.code_bytecode_copies = layout.code_bytecode;
                layout.code_bytecode += 8;
                layout.string_state += 1;
                layout.string_kind_shift = 0;
            }
        } else if build.traces_references && !version.at_least(3, 13) {
            layout.grow_object_header();
        }
        Some(layout)
    }

    /// Both options add two words in front of the type pointer.
    fn grow_object_header(&mut self) {
        let frames_are_objects = !self.version.at_least(3, 11);
        let frame_fields = [&mut self.frame_previous, &mut self.frame_code, &mut self.frame_instruction];
        let object_fields = [
            &mut self.object_type,
            &mut self.object_size,
            &mut self.code_name,
            &mut self.code_file,
            &mut self.code_first_line,
            &mut self.code_line_table,
            &mut self.code_version,
            &mut self.code_first_traceable,
            &mut self.code_bytecode,
            &mut self.bytes_data,
            &mut self.string_state,
            &mut self.string_ascii_data,
            &mut self.string_other_data,
        ];
        let fields = object_fields.into_iter().chain(frame_fields.into_iter().filter(|_| frames_are_objects));
        fields.filter(|offset| **offset != 0).for_each(|offset| *offset += 16);
    }
}
