//! Which of its arguments a function uses.

use super::decode;

const MAX_INSTRUCTIONS: usize = 256;

pub fn reads_first_argument(code: &[u8], address: u64) -> bool {
    for instruction in decode(code, address).take(MAX_INSTRUCTIONS) {
        if instruction.is_call() || !instruction.falls_through() || instruction.may_read(0) {
            break;
        } else if instruction.writes(0) {
            return false;
        }
    }
    true
}
