// Passes for an interpreter and for a Cython module, and has several kinds of unwind rule.
#include <alloca.h>

const unsigned long Py_Version = VERSION;
char PyCode_Type[8], _PyRuntime[1024];
const char *constants[] = {"cython_runtime", "geo", "geo.Vector.norm"};
void PyImport_AddModule(void *);

void PyErr_Clear(void);

void PyInit_geo(void) { PyImport_AddModule(constants), PyErr_Clear(); }
struct { char *name; void *function; long flags, doc; } methods[] = {{"norm", PyInit_geo, 4}, {}};

static int leaf(int value) { return value * value; }

int _PyEval_EvalFrameDefault(int size) {
    __attribute__((aligned(64))) char aligned[64];
    PyImport_AddModule(alloca(size));
    PyImport_AddModule(aligned);
    return leaf(size);
}

void PLACEHOLDER(void) { PyImport_AddModule(0), PyImport_AddModule(0); }

#ifdef __aarch64__
#define BODY "stp x19, x30, [sp, #-16]!; sub sp, sp, #48; nop; add sp, sp, #48; ldp x19, x30, [sp], #16; ret"
#else
#define BODY "push %rbx; sub $40, %rsp; nop; add $40, %rsp; pop %rbx; ret"
#endif
__asm__(".text\n.globl without_tables\nwithout_tables: " BODY);
