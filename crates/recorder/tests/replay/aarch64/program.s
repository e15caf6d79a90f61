// The code that the stored samples are about: the outline of an interpreter, and of what it calls.
.arch armv8.3-a+sve
.file 1 "program.c"

.macro function name
    .globl \name; .hidden \name; .type \name, %function; \name:
.endm
.macro end name
    .size \name, . - \name
.endm
// A frame of `words` words, as GCC makes it: the frame pointer and the return address come first.
.macro enter words
    stp x29, x30, [sp, #-8 * \words]!
    .cfi_def_cfa_offset 8 * \words
    .cfi_offset x29, -8 * \words
    .cfi_offset x30, -8 * \words + 8
    mov x29, sp
.endm
.macro leave words
    ldp x29, x30, [sp], #8 * \words
    .cfi_restore x29
    .cfi_restore x30
    .cfi_def_cfa_offset 0
.endm
// A call from it returns to `\name\()_call`. It is through a pointer, unless a callee is named.
.macro caller name, words, callee
    .type \name, %function; \name:
    .cfi_startproc
    enter \words
    .ifb \callee
    blr x0
    .else
    bl \callee
    .endif
\name\()_call:
    leave \words
    ret
    .cfi_endproc
    end \name
.endm

function _start
    .cfi_startproc
    .cfi_undefined x30
    blr x0
_start_call:
    brk #1
    .cfi_endproc
    end _start

.globl _PyEval_EvalFrameDefault
.if TAIL_CALLS
// A nameless part of a function whose frame has `words` words.
.macro part words
    .cfi_startproc
    .cfi_def_cfa_offset 8 * \words
    .cfi_offset x29, -8 * \words
    .cfi_offset x30, -8 * \words + 8
.endm

.type _PyEval_EvalFrameDefault, %function
_PyEval_EvalFrameDefault:
    .cfi_startproc
    enter 4
    bl leaf
eval_helper_call:
    bl .Lstart_frame
eval_call:
    leave 4
    ret
    .cfi_endproc
    end _PyEval_EvalFrameDefault

// The handlers have no names. This one is no opcode's.
.Lstart_frame:
    .cfi_startproc
    adrp x8, .Lopcodes
    add x8, x8, :lo12:.Lopcodes
in_start_frame:
    ldr x1, [x8, x0, lsl #3]
    br x1
    .cfi_endproc

    .cfi_startproc
handler_entry:
    enter 2
    blr x0
handler_call:
    cbz x0, .Lwarm
    leave 2
    br x1
    .cfi_endproc

    part 2
.Lwarm:
    b in_handlers_cold_part
    .cfi_endproc
    part 2
in_handlers_cold_part:
    leave 2
    b .Lstart_frame
    .cfi_endproc

// The optimiser has inlined the eval function here.
caller PyEval_EvalCode, 4

.pushsection .data.rel.ro
.balign 8
.Lopcodes: .rept 256; .quad handler_entry; .endr
.popsection
.else
caller _PyEval_EvalFrameDefault, 4
.set eval_call, _PyEval_EvalFrameDefault_call
.endif
caller extension, 2

function with_frame_pointer
    .cfi_startproc
    enter 2
    .cfi_def_cfa_register x29
    sub sp, sp, #16
    blr x0
with_frame_pointer_call:
    mov sp, x29
    .cfi_def_cfa_register sp
    leave 2
    ret
    .cfi_endproc
    end with_frame_pointer

function signs
    .cfi_startproc
    paciasp
    .cfi_negate_ra_state
after_signing:
    enter 2
    blr x0
signs_call:
    leave 2
    autiasp
    .cfi_negate_ra_state
    ret
    .cfi_endproc
    end signs

// Its frame holds one vector, and then the two saved registers.
function with_vector
    .cfi_startproc
    enter 2
    addvl sp, sp, #-1
    // The CFA is sp + 16 + 8 * vg.
    .cfi_escape 0x0f, 0x0b, 0x8f, 0x10, 0x92, 0x2e, 0x00, 0x38, 0x1e, 0x22, 0x96, 0x96, 0x96
    blr x0
with_vector_call:
    addvl sp, sp, #1
    .cfi_def_cfa sp, 16
    leave 2
    ret
    .cfi_endproc
    end with_vector

function realigned_kernel
    stp x19, x29, [sp, #-16]!
    mov x19, sp
    sub x9, sp, #16
    and sp, x9, #-64
in_kernel:
    subs x0, x0, #1
    b.ne in_kernel
    mov sp, x19
    ldp x19, x29, [sp], #16
    ret
    end realigned_kernel

function with_empty_table
    .cfi_startproc
    sub sp, sp, #16
under_empty_table:
    subs x0, x0, #1
    b.ne under_empty_table
    add sp, sp, #16
    ret
    .cfi_endproc
    end with_empty_table

// As LLVM 14 writes it: nothing is described before the prologue is over, or after.
function late_table
    .cfi_startproc
    stp x29, x30, [sp, #-16]!
in_prologue:
    mov x29, sp
    .cfi_def_cfa x29, 16
    .cfi_offset x30, -8
    .cfi_offset x29, -16
    blr x0
    ldp x29, x30, [sp], #16
in_epilogue:
    ret
    .cfi_endproc
    end late_table

function endless
    str x30, [sp, #-16]!
    blr x0
in_endless:
    b in_endless
    end endless

function with_jump_table
    str x30, [sp, #-16]!
    blr x0
before_jump_table:
    br x1
    end with_jump_table

// As in the vDSO, without a table.
function before_sigreturn
    nop
    end before_sigreturn
function sigreturn
    mov x8, #139
in_sigreturn:
    svc #0
    end sigreturn

// Wrappers of system calls, which have no frame.
.macro wrapper name
    .type \name, %function; \name:
    .cfi_startproc
    svc #0
in_\name:
    neg x0, x0
    ret
    .cfi_endproc
    end \name
.endm
wrapper inner_wait
caller sleeps, 2, inner_wait
caller polls, 2, inner_wait
caller selects, 4, inner_wait
caller calls_sleeps, 2, sleeps

.globl exported_wait
wrapper exported_wait
caller locks, 2, exported_wait
caller calls_locks, 2, locks

wrapper repeated_wait
function waits_twice
    .cfi_startproc
    enter 2
    .loc 1 11
    bl repeated_wait
    .loc 1 12
    bl repeated_wait
    leave 2
    ret
    .cfi_endproc
    end waits_twice

function leaf
    .cfi_startproc
    .loc 1 1
    mov x1, #0
loop_head:
    .loc 1 2
    fdiv d0, d0, d1
after_division:
    .loc 1 3
    subs x0, x0, #1
    b.ne loop_head
    ret
    .cfi_endproc
    end leaf

.data
.globl Py_Version; .type Py_Version, %object
Py_Version: .byte 0xf0, 0, MINOR, 3, 0, 0, 0, 0
// From 3.13 on, this starts with a table of offsets.
.globl _PyRuntime; .type _PyRuntime, %object
_PyRuntime: .ascii "xdebugpy"; .zero 1024
.section .note.GNU-stack, "", %progbits
