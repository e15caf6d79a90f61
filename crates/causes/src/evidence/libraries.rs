//! What the functions of NumPy, Numba, Cython, PyTorch and ctypes are for.
//!
//! Dispatch is listed by name, and all else counts as work. So a function that a new release adds is never blamed.

use profile::{Cause, Function, Layer};

use super::sign::Sign;
use crate::names::Names;

const NUMPY_DISPATCH: Names = Names(
    "ufunc_generic_* PyUFunc_GenericFunction* PyUFunc_GeneralizedFunction* PyUFunc_GenericReduction \
     PyUFunc_ReduceWrapper PyUFunc_Check* PyUFunc_Validate* PyUFunc_clearfperr *TypeResolver *LoopSelector \
     PyUFuncOverride_* dispatcher_vectorcall array_implement_* get_implementing_args* get_array_function \
     convert_ufunc_arguments try_trivial_single_output_loop execute_ufunc_loop _set_full_args_out *promote_and_* \
     *resolve_descriptors get_wrapped_legacy_ufunc_loop get_new_loop_data legacy_array_method_auxdata_free \
     *_floatstatus* _check_ufunc_fperr _get_bufsize_errmask fetch_curr_extobj_state extobj_* _npy_parse_arguments \
     npy_find_array_wrap npy_apply_wrap* _find_array_* npy_find_descr_for_scalar binop_should_defer can_elide_temp* \
     try_binary_elide PyArrayIdentityHash_* PyArray_NewFromDescr* PyArray_NewLikeArray* PyArray_New PyArray_View \
     PyArray_Newshape PyArray_Transpose PyArray_Ravel PyArray_Zeros* PyArray_Empty* PyArray_UpdateFlags \
     PyArray_SetBaseObject PyArray_FromAny* PyArray_CheckFromAny* PyArray_FromArray PyArray_FromScalar PyArray_Return \
     PyArray_DiscoverDTypeAndShape PyArray_DTypeFromObject PyArray_ObjectType PyArray_Descr* PyArray_CanCast* \
     PyArray_CheckCastSafety PyArray_GetCast* PyArray_GetDTypeTransferFunction PyArray_Equiv* PyArray_Promote* \
     PyArray_ResultType PyArray_CommonDType PyArray_CastDescrToDType PyArray_GetPriority PyArray_FailUnlessWriteable \
     PyArray_Prepare* PyArray_CreateSortedStridePerm PyArray_CreateMultiSortedStridePerm PyArray_CheckAxis \
     PyArray_MultiplyList PyArray_OverflowMultiplyList PyArray_CompareLists PyArray_IntpFrom* PyArray_PyIntAs* \
     PyArray_IntTupleFromIntp PyArray_GenericBinaryFunction PyArray_AssignArray PyArray_MatrixProduct2 \
     cblas_matrixproduct new_array_for_sum *Converter PyDataMem_* default_malloc default_calloc default_free \
     npy_alloc_cache* npy_free_cache* *_coercion_cache _array_fill_strides _buffer_info_free IsAligned \
     IsUintAligned raw_array_is_aligned arrays_overlap solve_may_share_memory offset_bounds_from_strides \
     NpyIter_AdvancedNew NpyIter_MultiNew NpyIter_New NpyIter_Deallocate NpyIter_Get* npyiter_allocate_* \
     npyiter_replace_axisdata npyiter_new_temp_array npyiter_fill_axisdata npyiter_prepare_* npyiter_coalesce_axes \
     npyiter_find_* define_cast_for_descrs get_view_from_index array_dealloc clear_array_attributes \
     array_array array_asarray array_asanyarray array_zeros array_empty array_empty_like array_reshape array_dot \
     array_matrixproduct array_add array_subtract array_multiply array_true_divide array_power array_negative \
     array_inplace_* array_richcompare array_shape_get array_ndim_get array_size_get array_length array_copyto \
     array_sum array_mean array_max array_min array_any array_all npy_forward_method",
);
const NUMPY_ELEMENTS: Names = Names(
    "array_subscript array_assign_subscript array_item array_item_asarray array_assign_item array_toscalar \
     PyArray_Scalar PyArray_Pack *_getitem *_setitem gentype_* *_arrtype_* convert_to_* is_anyscalar_exact",
);
/// The C names of scalar types and of their operators, as in `double_add`.
const SCALARS: Names = Names("half float double longdouble cfloat cdouble byte ubyte short ushort int uint long ulong");
const OPERATORS: Names = Names(
    "add subtract multiply true_divide floor_divide remainder power negative absolute richcompare bool float int and \
     or xor lshift rshift",
);
const NUMPY_CONVERSIONS: Names = Names(
    "PyArray_AssignFromCache* PyArray_ToList recursive_tolist PyArray_ClearArray clear_object_strided_loop \
     *_any_to_object *_object_to_any PyUFunc_O* OBJECT_*",
);
const NUMPY_COPIES: Names = Names(
    "_contig_to_contig _strided_to_strided _aligned_strided_to_* _aligned_contig_to_strided* _strided_to_strided_size* \
     _strided_to_contig* _contig_to_strided*",
);
const NUMPY_CASTS: Names = Names("_aligned_contig_cast_* _aligned_cast_* _contig_cast_* _cast_*");
/// NumPy's Python files whose functions check their arguments and call compiled code, without loops over elements.
const NUMPY_WRAPPERS: Names = Names(
    "fromnumeric.py _methods.py numeric.py multiarray.py shape_base.py _ufunc_config.py numerictypes.py \
     function_base.py _linalg.py linalg.py _stride_tricks_impl.py _type_check_impl.py",
);

const NUMBA_ENTRIES: Names = Names("Dispatcher_call Dispatcher.__call__");
const NUMBA_ALLOCATORS: Names =
    Names("NRT_MemInfo_alloc* NRT_MemInfo_new* NRT_MemInfo_call_dtor NRT_MemInfo_varsize_* NRT_Allocate* NRT_Free");
const COUNTERS: Names = Names("NRT_incref NRT_decref __Pyx_INC_MEMVIEW __Pyx_XCLEAR_MEMVIEW __Pyx_XDEC_MEMVIEW");

const CYTHON_DISPATCH: Names = Names(
    "__Pyx_PyObject_to_MemoryviewSlice* __Pyx_ValidateAndInit_memviewslice __Pyx__GetBufferAndValidate \
     __Pyx_BufFmt_*",
);
const CYTHON_EXCEPTIONS: Names = Names("__Pyx_AddTraceback __Pyx_Raise");
const CYTHON_HELPERS: Names = Names(
    "__Pyx_Py* __Pyx__Py* __Pyx_GetItem* __Pyx_SetItem* __Pyx_List* __Pyx_dict_* __Pyx_set_iter* __Pyx_Unpacked* \
     __Pyx__GetModuleGlobalName __Pyx_GetBuiltinName __Pyx_CyFunction_* __Pyx_Parse* __Pyx_TypeTest __Pyx_Iter*",
);

const TORCH_DISPATCH: Names = Names(
    "THPVariable_* torch::autograd::THPVariable_* torch::autograd::TypeError_to_NotImplemented_* \
     torch::autograd::VariableType::* torch::ADInplaceOrView::* torch::autograd::impl::* torch::PythonArg* \
     torch::FunctionSignature::* torch::FunctionParameter::* at::_ops::* at::meta::* at::detail::empty_* \
     at::TensorIteratorBase::build* at::TensorIteratorBase::compute_* at::TensorIteratorBase::fast_set_up \
     at::TensorIteratorBase::populate_operands at::TensorIteratorConfig::* c10::Dispatcher::* c10::TensorImpl::* \
     c10::StorageImpl::* c10::intrusive_ptr<* c10::DefaultCPUAllocator::* c10::impl::OperatorEntry::*",
);

/// `ffi_call` and what it calls are not among them: the foreign function itself is below those.
const FOREIGN_CALLS: Names = Names("PyCFuncPtr_call _ctypes_callproc cdata_call");

pub fn is_wrapper(import_path: &str) -> bool {
    let (folder, file) = import_path.rsplit_once('/').unwrap_or_default();
    Names("numpy/_core numpy/core numpy/linalg numpy/lib").has(folder)
        && NUMPY_WRAPPERS.has(file)
        && !(folder == "numpy/lib" && file.ends_with("_base.py"))
}

pub fn sign(function: &Function, name: &str, module: &str) -> Option<Sign> {
    let first = |kinds: &[(Names, Sign)]| kinds.iter().find(|(names, _)| names.has(name)).map(|&(_, sign)| sign);
    if module.starts_with("_multiarray_umath") {
        let is_operator = name.split_once('_').is_some_and(|(kind, rest)| SCALARS.has(kind) && OPERATORS.has(rest));
        return is_operator.then_some(Sign::Element).or_else(|| {
            first(&[
                (Names("PyArray_DiscoverDTypeAndShape_Recursive"), Sign::Discovery),
                (NUMPY_CONVERSIONS, Sign::Conversion),
                (NUMPY_DISPATCH, Sign::Dispatch),
                (NUMPY_ELEMENTS, Sign::Element),
                (NUMPY_COPIES, Sign::Settled(Cause::Copying)),
                (NUMPY_CASTS, Sign::Settled(Cause::Casting)),
            ])
        });
    }
    if module.starts_with("libtorch") || module.starts_with("libc10") {
        return first(&[(TORCH_DISPATCH, Sign::Dispatch)]);
    }
    if module.starts_with("libffi") || name.starts_with("ffi_call") {
        return Some(Sign::Compiled(Some(Cause::CallOverhead)));
    }
    let of_cython = [
        (CYTHON_DISPATCH, Sign::Settled(Cause::CallOverhead)),
        (CYTHON_EXCEPTIONS, Sign::Settled(Cause::Exceptions)),
        (CYTHON_HELPERS, Sign::Helper),
    ];
    first(if function.layer == Layer::Cython { &of_cython } else { &[] }).or_else(|| {
        first(&[
            (NUMBA_ENTRIES, Sign::Entry),
            (NUMBA_ALLOCATORS, Sign::Settled(Cause::Allocation)),
            (COUNTERS, Sign::Compiled(Some(Cause::ReferenceCounting))),
            (FOREIGN_CALLS, Sign::Dispatch),
        ])
    })
}
