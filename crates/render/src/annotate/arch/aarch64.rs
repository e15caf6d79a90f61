//! aarch64, in Arm's own syntax.

use fARM64::format::FmtFormatter;
use fARM64::{Decoder, DecoderOptions, FormatterOptions, format_to_string};

use super::Instruction;

pub fn disassemble(address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let formatter = FmtFormatter::with_options(FormatterOptions { first_operand_char_index: 9, ..Default::default() });
    let decoded = Decoder::new(bytes, address, DecoderOptions::default()).into_iter().map(|instruction| {
        let text = match instruction.is_invalid() {
            true => format!(".inst    {:#010x}", instruction.word()),
            false => format_to_string(&formatter, &instruction),
        };
        let target = Some(instruction.near_branch_target()).filter(|&target| target != 0);
        Instruction { bytes: instruction.ip()..instruction.next_ip(), text, target }
    });
    decoded.collect()
}
