//! Where one build keeps what the walker reads.

use protocol::plain_data;

use crate::cpython::Version;
use crate::cpython::lines::{self, LineRange};

macro_rules! layout {
    ($($(#[$meaning:meta])* $name:ident,)*) => {
        plain_data! {
            /// Offsets within objects, unless a field says otherwise.
            pub struct Layout { $($(#[$meaning])* pub $name: u64,)* }
        }

        impl Layout {
            /// From lines of `name value`, if none is missing.
            pub fn parse(text: &str) -> Option<Self> {
                let value = |name| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
                Some(Self { $($name: value(stringify!($name))?,)* })
            }
        }
    };
}

layout! {
    /// Of the language, as 100 times the major version plus the minor.
    version,
    /// Not 0 if line tables have PyPy's own format, and not that of the same version of CPython.
    own_line_tables,
    /// The head of the list of threads, from the library's start.
    thread_list,
    thread_ident,
    thread_context,
    thread_calls,
    context_top_frame,
    /// The type id in a frame's header.
    frame_type,
    frame_back,
    frame_position,
    frame_code,
    code_id,
    code_name,
    code_file,
    code_first_line,
    code_line_table,
    string_length,
    string_data,
    /// The collector's stack of roots, from the library's start.
    root_base,
    root_top,
    /// The thread that it belongs to: the last to have taken the GIL.
    root_owner,
    /// A dictionary with the root stacks of all other threads.
    root_others,
    dict_items,
    item_size,
    item_key,
    item_value,
    saved_base,
    saved_top,
    /// The first link of the JIT's map of its code, from the library's start; or 0.
    code_map,
    /// Not 0 if that map tells which functions are inlined.
    map_has_inlining,
    /// The array of weak references to all code objects, from the library's start; or 0.
    code_list,
}

impl Layout {
    /// Decodes a line table of this build.
    pub fn line_ranges(&self, table: &[u8], first_line: u32) -> impl Iterator<Item = LineRange> {
        let is_own = self.own_line_tables != 0;
        let own = is_own.then(|| super::lines::ranges(table, first_line));
        let like_cpython = (!is_own).then(|| lines::ranges(Version(self.version as _), table, first_line));
        own.into_iter().flatten().chain(like_cpython.into_iter().flatten())
    }
}

plain_data! {
    /// PyPy as one process has loaded it.
    pub struct Runtime {
        pub layout: Layout,
        /// The library's first address.
        pub start: u64,
    }
}
