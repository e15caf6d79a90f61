//! The offsets that the walker needs.

use protocol::plain_data;

plain_data! {
    /// Major times 100, plus minor: 3.12 is 312.
    #[derive(PartialOrd, Ord)]
    pub struct Version(pub u16);

    /// Byte offsets of fields. Those that a version lacks are 0.
    pub struct Layout {
        pub version: Version,

        pub runtime_interpreters: u16,
        pub interpreter_next: u16,
        pub interpreter_threads: u16,

        pub thread_next: u16,
        pub thread_interpreter: u16,
        pub thread_id: u16,
        /// The innermost frame, unless that is reached through `cframe_frame`.
        pub thread_frame: u16,
        pub thread_cframe: u16,
        /// A frame that ends the chain and is not on the C stack.
        pub thread_base_frame: u16,

        pub cframe_frame: u16,
        pub cframe_previous: u16,

        pub frame_previous: u16,
        pub frame_code: u16,
        pub frame_instruction: u16,
        pub frame_owner: u16,
        pub frame_is_entry: u16,
        /// Which thread's copy of the bytecode the frame runs.
        pub frame_bytecode_copy: u16,

        pub object_type: u16,
        pub object_size: u16,

        /// The qualified name, where there is one.
        pub code_name: u16,
        pub code_file: u16,
        pub code_first_line: u16,
        pub code_line_table: u16,
        pub code_version: u16,
        pub code_first_traceable: u16,
        pub code_bytecode: u16,
        pub code_bytecode_copies: u16,

        pub bytes_data: u16,
        /// The byte of a string's state that begins with, or holds, its `kind` bits.
        pub string_state: u16,
        pub string_kind_shift: u16,
        pub string_ascii_data: u16,
        pub string_other_data: u16,

        pub padding: [u16; 3],
    }

    /// The interpreter that one process has loaded.
    pub struct Runtime {
        /// The address of the pointer to the first interpreter state.
        pub interpreters: u64,
        /// The address of `PyCode_Type`.
        pub code_type: u64,
        /// Before 3.7, the address of the pointer to the thread state that holds the GIL.
        pub current_state: u64,
        pub layout: Layout,
    }
}

impl Version {
    pub fn at_least(self, major: u16, minor: u16) -> bool {
        self.0 >= major * 100 + minor
    }
}

impl core::fmt::Display for Version {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "{}.{}", self.0 / 100, self.0 % 100)
    }
}
