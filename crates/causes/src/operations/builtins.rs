//! CPython's C functions under the names that they have in Python.

use super::Operation;
use super::word::primitive;
use crate::names::Names;

/// How the C names start, the Python name that stands for that, and the functions. Those whose work is always small
/// are left out, since they are steps like any other.
const FAMILIES: [(&str, &str, Names); 18] = [
    ("builtin_", "", Names("sorted sum min max any all print compile round pow format repr")),
    ("list_", "list.", Names("sort index count remove insert pop extend reverse copy contains")),
    ("tuple_", "tuple.", Names("index count contains")),
    ("dict_", "dict.", Names("copy update")),
    (
        "set_",
        "set.",
        Names("update union intersection difference symmetric_difference issubset issuperset isdisjoint copy"),
    ),
    (
        "unicode_",
        "str.",
        Names("join split rsplit splitlines replace find count encode lower upper strip translate startswith endswith"),
    ),
    ("bytes_", "bytes.", Names("join decode replace split find hex")),
    ("_sre_SRE_Pattern_", "re.Pattern.", Names("match fullmatch search findall sub subn split")),
    ("_io_TextIOWrapper_", "TextIOWrapper.", Names("read readline write flush")),
    ("_io__Buffered_", "BufferedIOBase.", Names("read readline readinto flush")),
    ("_io_BufferedWriter_", "BufferedWriter.", Names("write")),
    ("_io_FileIO_", "FileIO.", Names("read readall readinto write")),
    ("_io_", "", Names("open")),
    ("os_", "os.", Names("stat lstat read write open close listdir scandir urandom fsync unlink system waitpid")),
    ("_pickle_", "pickle.", Names("dump dumps load loads")),
    ("zlib_", "zlib.", Names("compress decompress crc32")),
    ("_heapq_", "heapq.", Names("heappush heappop heapify heapreplace heappushpop")),
    ("time_", "time.", Names("sleep")),
];
const RENAMED: [(&str, &str); 5] = [
    ("min_max", "min or max"),
    ("tuplecontains", "tuple.__contains__"),
    ("PyUnicode_Join", "str.join"),
    ("PyCFuncPtr_call", "ctypes call"),
    ("pysqlite_cursor_execute", "sqlite3.Cursor.execute"),
];

pub fn operation(name: &str) -> Option<Operation> {
    let name = name.strip_suffix("_impl").unwrap_or(name);
    let in_family = FAMILIES.iter().find_map(|(start, owner, functions)| {
        // A stripped interpreter's methods have their Python names already.
        let function = name.strip_prefix(start).or(name.strip_prefix(owner).filter(|_| !owner.is_empty()))?;
        match function.trim_matches('_') {
            "contains" if functions.has("contains") => Some(format!("{owner}__contains__")),
            _ => functions.has(function).then(|| format!("{owner}{function}")),
        }
    });
    let renamed = || RENAMED.iter().find(|(known, _)| *known == name).map(|&(_, renamed)| renamed.into());
    in_family.or_else(renamed).map(|name| primitive(name, ""))
}
