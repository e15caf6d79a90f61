//! What CPython's own functions are for. Names with a dot are those that are inferred for a stripped interpreter.

use profile::Cause;

use super::sign::Sign;
use crate::names::Names;

const SEARCHES: Names = Names(
    "list_contains list_index* list_count* list_remove* listindex listcount listremove tuplecontains tuple_contains \
     tuple_index* tuple_count* tupleindex tuplecount deque_contains* deque_index* deque_count* deque_remove* \
     list.__contains__ list.index list.count list.remove tuple.__contains__ tuple.index tuple.count",
);
const ALLOCATORS: Names = Names(
    "PyObject_Malloc PyObject_Calloc PyObject_Realloc PyObject_Free _PyObject_Malloc _PyObject_Calloc \
     _PyObject_Realloc _PyObject_Free PyMem_* _PyMem_* pymalloc_* _PyObject_Mi*",
);
/// Inserting into a list moves every later item.
const COPIES: Names = Names("ins1 list_insert* list.insert");
const EXCEPTIONS: Names = Names(
    "PyErr_Format* _PyErr_Format* PyErr_Set* _PyErr_Set* _PyErr_CreateException PyErr_Normalize* _PyErr_Normalize* \
     PyTraceBack_Here _PyTraceBack_FromFrame BaseException_* do_raise get_exception_handler tb_dealloc",
);
const THREADING: Names = Names(
    "PyEval_SaveThread PyEval_RestoreThread PyEval_AcquireThread PyEval_ReleaseThread PyGILState_* take_gil drop_gil \
     PyThread_* PyMutex_* _PyMutex_* _PyThreadState_Attach _PyThreadState_Detach PyErr_CheckSignals",
);
/// What they call tells a small step from long work, as in `x * y` for floats and for huge integers.
const PASSING: Names = Names(
    "_PyEval_Vector _PyEval_EvalFrame* _PyEval_EvalCode* PyEval_Eval* PyObject_Call* _PyObject_Call* \
     PyObject_Vectorcall* _PyObject_Vectorcall* _PyObject_MakeTpCall _PyObject_FastCall* _PyVectorcall_* \
     PyVectorcall_* _PyFunction_* function_code_fastcall _PyMethodDef_* _PyMethodDescr_* _PyCFunction_* \
     PyCFunction_Call cfunction_* method_vectorcall* object_vacall vectorcall_* call_function type_call slot_* \
     _Py_VectorCall* _Py_BuiltinCall* PyNumber_* _PyNumber_* binary_op* binary_iop* ternary_op PyObject_GetItem \
     PyObject_SetItem PyObject_RichCompare* do_richcompare PySequence_Contains PySequence_GetItem PyObject_IsTrue \
     PyObject_GetIter PyIter_Next PyObject_Size _Py_Dealloc Py_DECREF Py_XDECREF Py_DecRef subtype_dealloc gen_* \
     _PyGen_* property_descr_* enum_next zip_next builtin_next long_mul _PyLong_Multiply",
);
/// Their cost does not grow with the data.
const STEPS: Names = Names(
    "_PyEvalFrame* _PyFrame_* PyFrame_* frame_dealloc initialize_locals clear_thread_frame _PyThreadState_P* \
     _Py_CheckFunctionResult _Py_NewReference float_* float.* PyFloat_* _PyFloat_* complex_* _Py_c_* long_add* \
     long_sub* long_dealloc long_richcompare long_and long_or long_xor long_neg long_bool long_hash long_mod long_div \
     long_true_divide long_rshift* long_lshift* long_bitwise _PyLong_Add _PyLong_Subtract _PyLong_New _PyLong_From* \
     _PyCompactLong_* PyLong_FromLong* PyLong_FromSsize_t PyLong_As* PyBool_* PyObject_GetAttr* PyObject_SetAttr* \
     PyObject_Generic* _PyObject_Generic* _PyObject_GetMethod* _PyObject_LookupAttr* PyObject_GetOptionalAttr* \
     _PyType_Lookup* PyType_IsSubtype PyType_GenericAlloc _PyType_Alloc* object_new object_init _PyObject_New \
     _PyObject_GC_New* PyObject_GC_* _PyObject_FreeInstanceAttributes PyObject_IsInstance object_isinstance \
     builtin_isinstance builtin_len builtin_abs builtin_getattr builtin_hasattr PyDict_GetItem* PyDict_SetItem* \
     PyDict_Contains _PyDict_GetItem* _PyDict_SetItem* _PyDict_LoadGlobal* _Py_dict_lookup* lookdict* insertdict \
     dict_subscript dict_ass_sub dict_get dictiter_* set_contains* set_add set_add_entry set_lookkey _PySet_Contains \
     list_subscript list_ass_subscript list_item list_append PyList_Append _PyList_Append* PyList_New listiter_* \
     list_iter tuplesubscript tuple_subscript tupleiter_* tupledealloc tuple_dealloc tuple_alloc PyTuple_New \
     _PyTuple_From* unpack_iterable _PyEval_UnpackIterable* range_* rangeiter_* make_range_object PySlice_* \
     _PyBuildSlice_* slice_dealloc PyMethod_New method_dealloc PyCMethod_New meth_dealloc method_get func_* \
     PyFunction_New* PyCell_* cell_dealloc super_* _PySuper_* _Py_MakeCoro make_gen _Py_Specialize_*",
);

pub fn sign(name: &str) -> Sign {
    let kinds = [
        (SEARCHES, Sign::Search),
        (ALLOCATORS, Sign::Settled(Cause::Allocation)),
        (COPIES, Sign::Settled(Cause::Copying)),
        (EXCEPTIONS, Sign::Settled(Cause::Exceptions)),
        (THREADING, Sign::Threading),
        (PASSING, Sign::Passing),
        (STEPS, Sign::Step),
    ];
    kinds.into_iter().find(|(names, _)| names.has(name)).map_or(Sign::Builtin, |(_, sign)| sign)
}
