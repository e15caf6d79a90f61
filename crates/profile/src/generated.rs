//! The files of functions that were compiled at run time.
//!
//! Numba emits bare line tables, which give the file of each instruction but not that of its function. Such code has
//! no real module either, so without this it would have no place at all in a view by function.

use rustc_hash::FxHashMap;

use crate::*;

/// A generated function whose lines are all in one file gets that file. Its first line stays unknown.
pub fn place_generated(mut profile: Profile) -> Profile {
    let mut files = FxHashMap::<FunctionId, Option<FileId>>::default();
    for frame in profile.frames.rows().iter().filter(|frame| frame.file.is_some()) {
        let function = &profile.functions[frame.function];
        if function.file.is_none() && matches!(function.layer, Layer::Numba | Layer::Jit) {
            files.entry(frame.function).or_insert(frame.file).take_if(|&mut file| Some(file) != frame.file);
        }
    }
    files.into_iter().for_each(|(function, file)| profile.functions[function].file = file);
    profile
}
