#define PY_SSIZE_T_CLEAN
#include <Python.h>

static void pair_up(const char *strand, char *other) {
    for (size_t i = 0; i < strlen(strand); i++) {
        char base = strand[i];
        other[i] = base == 'A' ? 'T' : base == 'T' ? 'A' : base == 'C' ? 'G' : 'C';
    }
}

static PyObject *complement(PyObject *module, PyObject *arguments) {
    const char *strand;
    if (!PyArg_ParseTuple(arguments, "y", &strand))
        return NULL;
    PyObject *other = PyBytes_FromStringAndSize(NULL, strlen(strand));
    if (other)
        pair_up(strand, PyBytes_AS_STRING(other));
    return other;
}

static PyMethodDef methods[] = {{"complement", complement, METH_VARARGS, "The other strand."}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "dna", NULL, 0, methods};

PyMODINIT_FUNC PyInit_dna(void) { return PyModule_Create(&definition); }
