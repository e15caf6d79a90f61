/* Every way in which an extension lists its functions. All of them end in `burn`. */
#include <Python.h>

static volatile double burnt;

static __attribute__((noinline)) void burn(void) {
    double x = burnt + 2;
    int i;
    for (i = 0; i < 50000; i++) x = 3 / (3 / x);
    burnt = x;
}

/* The result differs, or the compiler would merge them. */
#define DEFINE(name, result, ...) \
    static PyObject *name(__VA_ARGS__) { burn(); return PyFloat_FromDouble(result); }

DEFINE(step, 1, PyObject *self, PyObject *unused)
DEFINE(either, 2, PyObject *self, PyObject *unused)
DEFINE(relax, 3, PyObject *self, PyObject *unused)
DEFINE(get_size, 4, PyObject *self, void *closure)
DEFINE(subscript, 5, PyObject *self, PyObject *key)
DEFINE(negative, 6, PyObject *self)
DEFINE(call, 7, PyObject *self, PyObject *arguments, PyObject *keywords)

static PyMethodDef functions[] = {
    {"step", step, METH_NOARGS}, {"left", either, METH_NOARGS}, {"right", either, METH_NOARGS}, {NULL}};
static PyMethodDef methods[] = {{"relax", relax, METH_NOARGS, "Has a docstring."}, {NULL}};
static PyGetSetDef properties[] = {{"size", get_size}, {NULL}};

#ifdef FROM_SPEC
static PyType_Slot slots[] = {
    {Py_tp_methods, methods}, {Py_tp_getset, properties}, {Py_mp_subscript, subscript},
    {Py_nb_negative, negative}, {Py_tp_call, call}, {Py_tp_new, PyType_GenericNew}, {0}};
static PyType_Spec spec = {"ext.Grid", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
#define GRID PyType_FromSpec(&spec)
#else
static PyMappingMethods mapping = {.mp_subscript = subscript};
static PyNumberMethods number = {.nb_negative = negative};
static PyTypeObject grid = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ext.Grid", .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT, .tp_methods = methods, .tp_getset = properties, .tp_as_mapping = &mapping,
    .tp_as_number = &number, .tp_call = call, .tp_new = PyType_GenericNew};
#define GRID (PyType_Ready(&grid), Py_INCREF(&grid), (PyObject *)&grid)
#endif

#if PY_MAJOR_VERSION >= 3
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, functions};
PyMODINIT_FUNC PyInit_ext(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddObject(module, "Grid", GRID);
    return module;
}
#else
PyMODINIT_FUNC initext(void) { PyModule_AddObject(Py_InitModule("ext", functions), "Grid", GRID); }
#endif
