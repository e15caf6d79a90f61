use fARM64::{Decoder, DecoderOptions, FlowControl, OpAccess, RegClass, Register, instruction_info};

use super::*;

/// Holds this decoder against a full one, on words from all over the space of encodings.
#[test]
fn no_write_to_a_general_register_and_no_transfer_of_control_is_missed() {
    // Tagged memory, 128-bit atomics and 64-byte loads, which compilers do not write by themselves.
    let is_exotic = |word: u32, name: &str| {
        word & 0x3f00_0000 == 0x1900_0000 && word & 0x0020_0c00 != 0x0000_0400
            || [
                "casp", "ld64", "st64", "ldra", "addg", "subg", "irg", "mrrs", "rcw", "addpt", "subpt", "movt", "auti",
                "rprfm", "sttnp", "sttp", "setgo", "tcancel",
            ]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let (mut seed, mut checked, mut wrong) = (1u64, 0, std::collections::BTreeMap::new());
    for _ in 0..400_000 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let word = (seed >> 32) as u32;
        let full = Decoder::new(&word.to_le_bytes(), 1 << 32, DecoderOptions::default()).decode();
        if full.is_invalid() || is_exotic(word, full.mnemonic().name()) {
            continue;
        }
        let own = Instruction::new(word, 1 << 32);
        let info = instruction_info(&full);
        let written = info.used_registers().iter().filter(|used| {
            let is_zero = matches!(used.register, Register::Xzr | Register::Wzr);
            used.register.class() == RegClass::Gp
                && !is_zero
                && !matches!(used.access, OpAccess::Read | OpAccess::CondRead)
        });
        let has_same_flow = match (full.flow_control(), own.operation) {
            (FlowControl::Call, Operation::Call(target))
            | (FlowControl::UnconditionalBranch, Operation::Jump(target))
            | (FlowControl::ConditionalBranch, Operation::Branch(target)) => target == full.near_branch_target(),
            (FlowControl::Next, Operation::Trap) => word >> 16 == 0,
            (FlowControl::Next, _) => own.falls_through() && own.jump_target().is_none() && !own.is_call(),
            (FlowControl::IndirectCall, Operation::IndirectCall)
            | (FlowControl::IndirectBranch, Operation::IndirectJump(_))
            | (FlowControl::Return, Operation::Return(_))
            | (FlowControl::Exception, Operation::Trap | Operation::SystemCall) => true,
            _ => false,
        };
        let is_signing = |register: u8| register == LINK && !own.falls_through();
        // A base that moves on by nothing has not changed, and the register that tells how far is only read.
        let is_kept = |register: u8| match own.operation {
            Operation::Access(access) => register == access.base && full.memory_displacement64() == 0,
            _ => word & 0xbe80_0000 == 0x0c80_0000 && u32::from(register) == word >> 16 & 31,
        };
        let mut numbers = written.map(|used| used.register.number());
        if !has_same_flow || !numbers.all(|register| own.writes(register) || is_signing(register) || is_kept(register))
        {
            wrong.insert(full.mnemonic().name(), format!("{word:08x}"));
        }
        checked += 1;
    }
    assert!(wrong.is_empty() && checked > 100_000, "{checked} {wrong:?}");
}

#[test]
fn frames_are_made_and_left_in_known_amounts() {
    let operation = |word| Instruction::new(word, 0).operation;
    let record = Access { is_load: false, base: SP, offset: -32, step: -32, words: [Some(29), Some(30)], loaded: 0 };
    assert_eq!(operation(0xa9be_7bfd), Operation::Access(record));
    let popped = Access { is_load: true, offset: 0, step: 32, loaded: 3 << 29, ..record };
    assert_eq!(operation(0xa8c2_7bfd), Operation::Access(popped));
    assert_eq!(operation(0xd140_07ff), Operation::Add { to: SP, from: SP, amount: -4096 });
    assert_eq!(operation(0xcb2c_63ff), Operation::AddRegister { to: SP, from: SP, other: 12, subtracts: true });
    assert_eq!(operation(0xf100_041f), Operation::Other(0), "cmp x0, #1 does not write sp");
}
