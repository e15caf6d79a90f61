# Functions without sizes, as handwritten assembly has them.
    .text
    .globl with_table, without_table, last
with_table:
    .cfi_startproc
    nop
inner_loop:
    nop
    ret
    .cfi_endproc
    .type without_table, @function
without_table:
    nop
    ret
    # This one has no symbol.
    .cfi_startproc
    nop
    ret
    .cfi_endproc
last:
    ret
