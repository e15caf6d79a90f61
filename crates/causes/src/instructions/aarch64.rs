//! The kinds of aarch64's instructions.

use fARM64::{Decoder, DecoderOptions, FlowControl, Operand, RegClass};

use super::{Instruction, Kind};
use crate::names::Names;

const ARITHMETIC: Names = Names(
    "fadd* fsub* fmul* fnmul fdiv* fsqrt fmadd fmsub fnmadd fnmsub fmla* fmls* fnmla fnmls fmad fmsb fnmad fnmsb fmin* \
     fmax* frint* frecp* frsqrt* fabd fcmla fcadd",
);
const HANDLING: Names = Names("ldr ldur ldp str stur stp fmov fcmp* fccmp* fcsel fcvt* scvtf ucvtf fneg fabs");
/// The three steps of a copy or a fill that is one instruction each.
const BLOCK_COPIES: Names = Names("cpyp* cpym* cpye* cpyf* setp* setm* sete*");
/// `dc zva`, with any register, which fills a cache line with zeros.
const ZERO_LINE: u32 = 0xd50b_7420;

pub fn decode(address: u64, bytes: &[u8]) -> Vec<Instruction> {
    let decoded = Decoder::new(bytes, address, DecoderOptions::default()).into_iter().map(|instruction| {
        let flow = instruction.flow_control();
        let leaves =
            matches!(flow, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return);
        Instruction {
            address: instruction.ip(),
            kind: kind(&instruction),
            target: Some(instruction.near_branch_target()).filter(|&target| target != 0 && flow != FlowControl::Call),
            falls_through: !leaves && !["brk", "udf"].contains(&instruction.mnemonic().name()),
        }
    });
    decoded.collect()
}

fn kind(instruction: &fARM64::Instruction) -> Kind {
    let name = instruction.mnemonic().name();
    // Whether each operand in the registers of floating point is a whole vector.
    let mut operands = (0..instruction.op_count()).filter_map(|index| match instruction.op(index) {
        Operand::Reg { reg, lane, .. } => match reg.class() {
            RegClass::ScalarFp => Some(reg.width_bits() > 64),
            RegClass::Vector | RegClass::Sve => Some(lane.is_none()),
            _ => None,
        },
        Operand::MultiReg { .. } => Some(true),
        _ => None,
    });
    match operands.next().map(|first| first || operands.any(|is_vector| is_vector)) {
        None if BLOCK_COPIES.has(name) => Kind::BlockCopy,
        None if instruction.word() & !0x1f == ZERO_LINE => Kind::VectorStore,
        None => Kind::Other,
        Some(false) if ARITHMETIC.has(name) => Kind::ScalarArithmetic,
        Some(false) if HANDLING.has(name) => Kind::ScalarHandling,
        Some(true) if ARITHMETIC.has(name) => Kind::VectorArithmetic,
        Some(true) if name.starts_with("st") => Kind::VectorStore,
        Some(true) if name.starts_with("ld") => Kind::VectorLoad,
        Some(_) => Kind::VectorOther,
    }
}

#[cfg(test)]
mod tests {
    use profile::Cause;

    use super::super::Decoded;
    use super::*;

    const ADD_SCALAR: u32 = 0x1e61_2800;
    const ADD_NEON: u32 = 0x4e61_d400;
    const ADD_SVE: u32 = 0x65c1_0000;
    const LOAD_SCALAR: u32 = 0xfd40_0001;
    const STORE_PAIR: u32 = 0xad00_0400;
    const COMPARE_BYTES: u32 = 0x4e20_9801;
    const COUNT: u32 = 0xf100_0442;
    const RET: u32 = 0xd65f_03c0;

    /// The instructions, and a conditional jump back to their start.
    fn repeated(body: &[u32]) -> Vec<u32> {
        [body, &[0x5400_0001 | ((body.len() as u32).wrapping_neg() & 0x7ffff) << 5]].concat()
    }

    fn cause(code: &[u32], index: u64, is_c_library: bool) -> Option<Cause> {
        let bytes: Vec<_> = code.iter().flat_map(|word| word.to_le_bytes()).collect();
        Decoded::new(decode(0x1000, &bytes)).cause(0x1000 + 4 * index, is_c_library)
    }

    #[test]
    fn scalar_arithmetic_counts_only_in_a_loop_without_vectors() {
        assert_eq!(cause(&repeated(&[LOAD_SCALAR, ADD_SCALAR, COUNT]), 0, false), Some(Cause::ScalarMath));
        assert_eq!(cause(&repeated(&[ADD_SCALAR, COUNT]), 1, false), None);
        assert_eq!(cause(&repeated(&[ADD_SCALAR, ADD_NEON, COUNT]), 0, false), None);
        assert_eq!(cause(&repeated(&[ADD_SCALAR, ADD_SVE, COUNT]), 0, false), None);
        assert_eq!(cause(&repeated(&[ADD_SCALAR, RET, COUNT]), 0, false), None);
    }

    #[test]
    fn the_c_librarys_copies_are_told_from_its_searches() {
        assert_eq!(cause(&repeated(&[STORE_PAIR, COUNT]), 1, true), Some(Cause::Copying));
        assert_eq!(cause(&repeated(&[ZERO_LINE | 3, COUNT]), 0, true), Some(Cause::Copying));
        assert_eq!(cause(&repeated(&[STORE_PAIR, COMPARE_BYTES, COUNT]), 0, true), None);
        // cpyfm [x0]!, [x1]!, x2!
        assert_eq!(cause(&[0x1941_0440], 0, true), Some(Cause::Copying));
    }
}
