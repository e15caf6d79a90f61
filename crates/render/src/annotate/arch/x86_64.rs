//! x86-64, in Intel syntax.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

use super::Instruction;

pub fn disassemble(address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_first_operand_char_index(9);
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().map(|instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let target = Some(instruction.near_branch_target()).filter(|&target| target != 0);
        Instruction { bytes: instruction.ip()..instruction.next_ip(), text, target }
    });
    decoded.collect()
}
