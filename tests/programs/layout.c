/* Prints the offsets that crates/walk needs, as the interpreter's own headers have them. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define V (PY_MAJOR_VERSION * 100 + PY_MINOR_VERSION)
#if V == 307
#include <internal/pystate.h>
#elif V >= 308
#include <internal/pycore_pystate.h>
#endif
#if V >= 309
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if V >= 311
#include <internal/pycore_frame.h>
#endif
#if V >= 314
#include <internal/pycore_interpframe_structs.h>
#endif

#define SHOW(name, value) printf(#name " %zu\n", (size_t)(value))
#define FIELD(name, type, field) SHOW(name, offsetof(type, field))

int main(void) {
    FIELD(interpreter_next, PyInterpreterState, next);
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_id, PyThreadState, thread_id);
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(bytes_data, PyBytesObject, ob_sval);
#if V >= 307
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
#endif
#if V >= 310
    FIELD(code_line_table, PyCodeObject, co_linetable);
#else
    FIELD(code_line_table, PyCodeObject, co_lnotab);
#endif

#if V < 311
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
    FIELD(code_name, PyCodeObject, co_name);
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
    _Static_assert(FRAME_OWNED_BY_GENERATOR == 1 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "owners");
#endif

#if V == 310
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_previous, CFrame, previous);
#elif V == 311 || V == 312
    FIELD(thread_cframe, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(cframe_previous, _PyCFrame, previous);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif V >= 313
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
    FIELD(debug_free_threaded, _Py_DebugOffsets, free_threaded);
    FIELD(debug_runtime_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
    FIELD(debug_interpreter_next, _Py_DebugOffsets, interpreter_state.next);
    FIELD(debug_interpreter_threads, _Py_DebugOffsets, interpreter_state.threads_head);
#endif
#if V >= 310 && V <= 312
    _Static_assert(offsetof(PyThreadState, root_cframe) < 512, "the root cframe lies near the start of its state");
#endif
#if V == 311
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#elif V >= 312
    FIELD(code_version, PyCodeObject, co_version);
#endif
#if V >= 314 && defined(Py_GIL_DISABLED)
    FIELD(frame_bytecode_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_bytecode_copies, PyCodeObject, co_tlbc);
    _Static_assert(offsetof(_PyCodeArray, entries) == 8, "copies follow their count");
#endif
#if V >= 315
    FIELD(thread_base_frame, PyThreadState, base_frame);
#endif

#if V >= 300
    PyASCIIObject text = {0};
    unsigned state;
    text.state.kind = text.state.compact = text.state.ascii = 1;
    memcpy(&state, &text.state, sizeof state);
    int kind = __builtin_ctz(state);
    _Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "a string's length");
    SHOW(string_state, offsetof(PyASCIIObject, state) + kind / 8);
    SHOW(string_kind_shift, state >> kind == 0x19 ? kind % 8 : -1);
    SHOW(string_ascii_data, sizeof(PyASCIIObject));
    SHOW(string_other_data, sizeof(PyCompactUnicodeObject));
#endif
}
