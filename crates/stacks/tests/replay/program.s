# The code that the stored samples are about: the outline of an interpreter, and of what it calls.
.intel_syntax noprefix
.file 1 "program.c"

.macro function name
    .globl \name; .type \name, @function; \name:
.endm
.macro end name
    .size \name, . - \name
.endm
# A function with `words` words below its return address. A call from it returns to `\name\()_call`.
.macro caller name, words
    function \name
    .cfi_startproc
    sub rsp, 8 * \words
    .cfi_adjust_cfa_offset 8 * \words
    call rax
\name\()_call:
    add rsp, 8 * \words
    .cfi_adjust_cfa_offset -8 * \words
    ret
    .cfi_endproc
    end \name
.endm

function _start
    .cfi_startproc
    .cfi_undefined rip
    call rax
_start_call:
    hlt
    .cfi_endproc
    end _start

caller _PyEval_EvalFrameDefault, 2
.set eval_call, _PyEval_EvalFrameDefault_call
caller extension, 1

function with_frame_pointer
    .cfi_startproc
    push rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    call rax
with_frame_pointer_call:
    leave
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc
    end with_frame_pointer

function with_alloca
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    sub rsp, rdi
    call leaf
with_alloca_call:
    leave
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc
    end with_alloca

function realigned_kernel
    push rbx
    mov rbx, rsp
    push rbp
    and rsp, -64
in_kernel:
    dec rdi
    jnz in_kernel
    mov rbp, [rbx - 8]
    mov rsp, rbx
    pop rbx
    ret
    end realigned_kernel

function endless
    sub rsp, 8
in_endless:
    jmp in_endless
    end endless

function leaf
    .cfi_startproc
    .loc 1 1
    xor eax, eax
loop_head:
    .loc 1 2
    divsd xmm0, xmm1
after_division:
    .loc 1 3
    dec rdi
    jnz loop_head
    ret
    .cfi_endproc
    end leaf

.data
.globl Py_Version; .type Py_Version, @object
Py_Version: .byte 0xf0, 0, MINOR, 3, 0, 0, 0, 0
.section .note.GNU-stack, "", @progbits
