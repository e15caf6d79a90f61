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

.if TAIL_CALLS
# A nameless part of a function whose frame has `words` words below its return address.
.macro part words
    .cfi_startproc
    .cfi_adjust_cfa_offset 8 * \words
.endm

function _PyEval_EvalFrameDefault
    .cfi_startproc
    sub rsp, 16
    .cfi_adjust_cfa_offset 16
    call leaf
eval_helper_call:
    call .Lstart_frame
eval_call:
    add rsp, 16
    .cfi_adjust_cfa_offset -16
    ret
    .cfi_endproc
    end _PyEval_EvalFrameDefault

# The handlers have no names. This one is no opcode's.
.Lstart_frame:
    .cfi_startproc
    lea r8, [rip + .Lopcodes]
in_start_frame:
    jmp [r8 + 8 * rax]
    .cfi_endproc

    .cfi_startproc
handler_entry:
    push rbp
    .cfi_adjust_cfa_offset 8
    call rax
handler_call:
    test rax, rax
    jz .Lwarm
    pop rbp
    .cfi_adjust_cfa_offset -8
    jmp [r8 + 8 * rax]
    .cfi_endproc

    part 1
.Lwarm:
    jmp in_handlers_cold_part
    .cfi_endproc
    part 1
in_handlers_cold_part:
    pop rbp
    .cfi_adjust_cfa_offset -8
    jmp .Lstart_frame
    .cfi_endproc

# The optimiser has inlined the eval function here.
caller PyEval_EvalCode, 2

.pushsection .data.rel.ro
.Lopcodes: .rept 256; .quad handler_entry; .endr
.popsection
.else
caller _PyEval_EvalFrameDefault, 2
.set eval_call, _PyEval_EvalFrameDefault_call
.endif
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
# From 3.13 on, this starts with a table of offsets.
.globl _PyRuntime; .type _PyRuntime, @object
_PyRuntime: .ascii "xdebugpy"; .zero 1024
.section .note.GNU-stack, "", @progbits
