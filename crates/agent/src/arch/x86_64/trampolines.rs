//! Hooks that cannot be written in Rust, since they must leave no frame, or take variadic arguments.

/// Defines a thread's start routine. It calls `$begin` with its argument and the stack pointer, and jumps to the
/// function that this returns with an argument. So it leaves no frame of ours on the stack.
macro_rules! thread_entry {
    ($name:ident => $begin:path) => {
        #[unsafe(naked)]
        extern "C" fn $name(_argument: *mut core::ffi::c_void) -> *mut core::ffi::c_void {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "mov rsi, rsp",
                "push rax",
                ".cfi_adjust_cfa_offset 8",
                "call {begin}",
                "pop rdi",
                ".cfi_adjust_cfa_offset -8",
                "mov rdi, rdx",
                "jmp rax",
                ".cfi_endproc",
                begin = sym $begin,
            )
        }
    };
}

/// Defines a variadic `exec` function. Pushing the register arguments in place of the return address joins them to
/// those on the stack, as one array.
macro_rules! exec_with_list {
    ($($name:ident => $target:path),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_path: *const core::ffi::c_char) -> core::ffi::c_int {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "pop rax",
                ".cfi_adjust_cfa_offset -8",
                ".cfi_register rip, rax",
                ".irp register, r9, r8, rcx, rdx, rsi, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                ".cfi_offset rip, -48",
                "lea rsi, [rsp + 8]",
                "call {target}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_def_cfa_offset 8",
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
                ".irp register, rdi, rsi, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "call {before}",
                ".irp register, rsi, rsi, rdi",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp rax",
                ".cfi_endproc",
                before = sym $before,
            )
        }
    };
}

pub(crate) use {exec_with_list, jumping_hook, thread_entry};
