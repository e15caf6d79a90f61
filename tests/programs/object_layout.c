/* Prints the offsets in objects that reading asyncio's tasks needs, as the interpreter's own headers have them. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define V (PY_MAJOR_VERSION * 100 + PY_MINOR_VERSION)
#include <internal/pycore_pystate.h>
#if V >= 311
#include <internal/pycore_frame.h>
#endif
#if V >= 313
#include <internal/pycore_object.h>
#include <internal/pycore_tstate.h>
#endif
#if V >= 314
#include <internal/pycore_interpframe_structs.h>
#endif

#define SHOW(name, value) printf(#name " %zu\n", (size_t)(value))
#define FIELD(name, type, field) SHOW(name, offsetof(type, field))
#define RUNNING_LOOP offsetof(_PyThreadStateImpl, asyncio_running_loop)
#define TASKS offsetof(_PyThreadStateImpl, asyncio_tasks_head)
/* The field is this many words after the object's header, on every version. */
#define WORD(type, field, n) _Static_assert(offsetof(type, field) == sizeof(PyObject) + 8 * (n), #field)

WORD(PyTypeObject, tp_name, 1);
WORD(PyTypeObject, tp_basicsize, 2);
WORD(PyTypeObject, tp_flags, 19);
WORD(PyTypeObject, tp_dictoffset, 34);
WORD(PyTypeObject, tp_mro, 41);
WORD(PyDictObject, ma_keys, 2);
WORD(PyDictObject, ma_values, 3);
WORD(PySetObject, used, 1);
WORD(PySetObject, mask, 2);
WORD(PySetObject, table, 3);
WORD(PyListObject, ob_item, 1);
WORD(PyWeakReference, wr_object, 0);
WORD(PyCellObject, ob_ref, 0);
WORD(PyMethodObject, im_self, 1);
WORD(PyCFunctionObject, m_ml, 0);

int main(void) {
    SHOW(header, sizeof(PyObject));
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(function_name, PyFunctionObject, func_name);
    FIELD(function_closure, PyFunctionObject, func_closure);
#if V < 313
    FIELD(thread_dict, PyThreadState, dict);
#elif V == 313
    _Static_assert(RUNNING_LOOP >= 304 && RUNNING_LOOP <= 328, "the running loop is where it is looked for");
#else
    _Static_assert(TASKS >= 304 && TASKS < 2048, "the list of tasks is where it is looked for");
    SHOW(loop_before_tasks, TASKS - RUNNING_LOOP);
#endif

#if V < 311
    WORD(PyCoroObject, cr_frame, 0);
    FIELD(frame_locals, PyFrameObject, f_localsplus);
#else
    FIELD(coroutine_frame, PyCoroObject, cr_iframe);
    FIELD(coroutine_state, PyCoroObject, cr_frame_state);
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
#endif
#if V == 309
    FIELD(frame_stack_top, PyFrameObject, f_stacktop);
#elif V == 310
    FIELD(frame_stack, PyFrameObject, f_valuestack);
    FIELD(frame_stack_top, PyFrameObject, f_stackdepth);
    FIELD(frame_state, PyFrameObject, f_state);
#elif V < 314
    FIELD(frame_stack_top, _PyInterpreterFrame, stacktop);
#else
    FIELD(frame_stack_top, _PyInterpreterFrame, stackpointer);
#endif
#if V >= 310
    SHOW(state_created, (unsigned char)FRAME_CREATED);
    SHOW(state_executing, (unsigned char)FRAME_EXECUTING);
#endif
#if V >= 313
    SHOW(managed_dict, -MANAGED_DICT_OFFSET);
#elif V >= 311
    SHOW(managed_dict, 3 * sizeof(PyObject *));
#endif
}
