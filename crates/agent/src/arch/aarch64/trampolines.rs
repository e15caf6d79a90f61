//! Hooks that cannot be written in Rust, since they must leave no frame, or take variadic arguments.
//!
//! They jump through `x16`, since a function that is built with branch protection accepts that like a call.

/// Defines a thread's start routine. It calls `$begin` with its argument and the stack pointer, and jumps to the
/// function that this returns with an argument. So it leaves no frame of ours on the stack.
macro_rules! thread_entry {
    ($name:ident => $begin:path) => {
        #[unsafe(naked)]
        extern "C" fn $name(_argument: *mut core::ffi::c_void) -> *mut core::ffi::c_void {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "mov x1, sp",
                "str x30, [sp, #-16]!",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset x30, -16",
                "bl {begin}",
                "ldr x30, [sp], #16",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x30",
                "mov x16, x0",
                "mov x0, x1",
                "br x16",
                ".cfi_endproc",
                begin = sym $begin,
            )
        }
    };
}

/// Defines a variadic `exec` function. Storing the register arguments at the very top of its frame joins them to those
/// on the stack, as one array.
macro_rules! exec_with_list {
    ($($name:ident => $target:path),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_path: *const core::ffi::c_char) -> core::ffi::c_int {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "stp x30, x1, [sp, #-64]!",
                ".cfi_def_cfa_offset 64",
                ".cfi_offset x30, -64",
                "stp x2, x3, [sp, #16]",
                "stp x4, x5, [sp, #32]",
                "stp x6, x7, [sp, #48]",
                "add x1, sp, #8",
                "bl {target}",
                "ldr x30, [sp], #64",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    )*};
}

/// Defines a hook for a function of two arguments. It calls `$before` with them, and jumps to the address that this
/// returns. So that function sees the program's return address, not ours.
macro_rules! jumping_hook {
    ($name:ident => $before:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "str x30, [sp, #-32]!",
                ".cfi_def_cfa_offset 32",
                ".cfi_offset x30, -32",
                "stp x0, x1, [sp, #16]",
                "bl {before}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]",
                "ldr x30, [sp], #32",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                before = sym $before,
            )
        }
    };
}

pub(crate) use {exec_with_list, jumping_hook, thread_entry};
