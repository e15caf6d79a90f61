//! The kinds of x86-64's instructions.

use iced_x86::{Decoder, DecoderOptions, OpKind};

use super::{Instruction, Kind};
use crate::names::Names;

/// Mnemonics without the `v` of AVX and the ending that gives the type.
const ARITHMETIC: Names =
    Names("add sub mul div sqrt rsqrt* rcp* min max fmadd* fmsub* fnmadd* fnmsub* addsub hadd dp round rndscale");
const HANDLING: Names = Names("mov comi ucomi cmp cvt*");

pub fn decode(address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().map(|instruction| {
        let mnemonic = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
        Instruction {
            address: instruction.ip(),
            kind: kind(&instruction, &mnemonic),
            target: Some(instruction.near_branch_target()).filter(|&target| target != 0 && mnemonic != "call"),
            falls_through: !["jmp", "ret", "ud2", "int3"].contains(&mnemonic.as_str()),
        }
    });
    decoded.collect()
}

fn kind(instruction: &iced_x86::Instruction, mnemonic: &str) -> Kind {
    let is_vector = |operand| {
        let register = instruction.op_register(operand);
        (iced_x86::Register::XMM0..=iced_x86::Register::ZMM31).contains(&register)
    };
    if instruction.has_rep_prefix() && Names("movs* stos*").has(mnemonic) {
        return Kind::BlockCopy;
    }
    if !(0..instruction.op_count()).any(is_vector) {
        return Kind::Other;
    }
    let name = mnemonic.strip_prefix('v').unwrap_or(mnemonic);
    match name.split_at(name.len().saturating_sub(2)) {
        (stem, "ss" | "sd") if ARITHMETIC.has(stem) => Kind::ScalarArithmetic,
        (stem, "ss" | "sd") if HANDLING.has(stem) => Kind::ScalarHandling,
        (stem, "ps" | "pd") if ARITHMETIC.has(stem) => Kind::VectorArithmetic,
        _ if !name.starts_with("mov") => Kind::VectorOther,
        _ if instruction.op0_kind() == OpKind::Memory => Kind::VectorStore,
        _ => Kind::VectorLoad,
    }
}

#[cfg(test)]
mod tests {
    use profile::Cause;

    use super::super::Decoded;
    use super::*;

    const ADDSD: &[u8] = &[0xf2, 0x0f, 0x58, 0xc1];
    const VADDPD: &[u8] = &[0xc5, 0xfd, 0x58, 0xc1];
    const XORPS: &[u8] = &[0x0f, 0x57, 0xc0];
    const STORE: &[u8] = &[0xc5, 0xfe, 0x7f, 0x07];
    const PCMPEQB: &[u8] = &[0xc5, 0xfd, 0x74, 0xc1];
    const DEC: &[u8] = &[0x48, 0xff, 0xc9];
    const RET: &[u8] = &[0xc3];

    /// The parts, and a conditional jump back to their start.
    fn repeated(parts: &[&[u8]]) -> Vec<u8> {
        let body = parts.concat();
        [&body[..], &[0x75, (body.len() as u8 + 2).wrapping_neg()]].concat()
    }

    fn cause(code: &[u8], offset: u64, is_c_library: bool) -> Option<Cause> {
        Decoded::new(decode(0x1000, code)).cause(0x1000 + offset, is_c_library)
    }

    #[test]
    fn scalar_arithmetic_counts_only_in_a_loop_without_vectors() {
        assert_eq!(cause(&repeated(&[ADDSD, XORPS, DEC]), 3, false), Some(Cause::ScalarMath));
        assert_eq!(cause(&repeated(&[ADDSD, DEC]), 4, false), None);
        assert_eq!(cause(&repeated(&[ADDSD, VADDPD, DEC]), 0, false), None);
        assert_eq!(cause(&[ADDSD, RET].concat(), 0, false), None);
    }

    #[test]
    fn the_innermost_loop_decides() {
        let nest = repeated(&[ADDSD, &repeated(&[VADDPD, DEC]), &repeated(&[ADDSD, DEC])]);
        assert_eq!(cause(&nest, 0, false), None);
        assert_eq!(cause(&nest, 13, false), Some(Cause::ScalarMath));
    }

    #[test]
    fn a_jump_back_from_a_cold_block_is_no_loop() {
        assert_eq!(cause(&repeated(&[ADDSD, RET, DEC]), 0, false), None);
    }

    #[test]
    fn the_c_librarys_copies_are_told_from_its_searches() {
        assert_eq!(cause(&repeated(&[STORE, DEC]), 4, true), Some(Cause::Copying));
        assert_eq!(cause(&repeated(&[STORE, PCMPEQB, DEC]), 0, true), None);
        assert_eq!(cause(&[0xf3, 0xa4], 1, true), Some(Cause::Copying));
    }
}
