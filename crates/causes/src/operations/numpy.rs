//! NumPy's C functions under the names that they have in Python.

use profile::Module;

use super::Operation;
use super::word::{Rank, Role, primitive};
use crate::names::Names;

/// After `array_` or `arr_`.
const FUNCTIONS: Names = Names(
    "add subtract multiply floor_divide remainder divmod power negative positive absolute invert left_shift \
     right_shift bitwise_and bitwise_or bitwise_xor array asarray asanyarray ascontiguousarray asfortranarray zeros \
     empty empty_like arange concatenate copyto where einsum frombuffer fromfile fromiter fromstring lexsort putmask \
     vdot count_nonzero correlate result_type bincount interp place ravel_multi_index unravel_index",
);
const METHODS: Names = Names(
    "all any argmax argmin argpartition argsort astype byteswap choose clip compress conjugate copy cumprod cumsum \
     diagonal dot fill flatten max mean min nonzero partition prod put ravel repeat reshape resize round searchsorted \
     sort squeeze sum swapaxes take tobytes tofile tolist trace transpose view",
);
/// Those with `PyArray_` stand in for entries that end in a tail call, and so leave no frame.
const RENAMED: [(&str, &str); 24] = [
    ("array_true_divide", "np.divide"),
    ("array_matrix_multiply", "np.matmul"),
    ("array_matrixproduct", "np.dot"),
    ("array_innerproduct", "np.inner"),
    ("array_correlate2", "np.correlate"),
    ("array_subscript", "ndarray.__getitem__"),
    ("array_item", "ndarray.__getitem__"),
    ("array_assign_subscript", "ndarray.__setitem__"),
    ("array_assign_item", "ndarray.__setitem__"),
    ("array_contains", "ndarray.__contains__"),
    ("array_dealloc", "ndarray.__del__"),
    ("array_toscalar", "ndarray.item"),
    ("array_stddev", "ndarray.std"),
    ("array_variance", "ndarray.var"),
    ("PyUFunc_GenericReduction", "ufunc.reduce"),
    ("ufunc_at", "ufunc.at"),
    ("PyArray_ToList", "ndarray.tolist"),
    ("PyArray_NewCopy", "ndarray.copy"),
    ("PyArray_Nonzero", "ndarray.nonzero"),
    ("PyArray_Flatten", "ndarray.flatten"),
    ("PyArray_Ravel", "ndarray.ravel"),
    ("PyArray_ToString", "ndarray.tobytes"),
    ("PyArray_CumSum", "ndarray.cumsum"),
    ("PyArray_Where", "np.where"),
];
const LOOP_TYPES: Names = Names(
    "BOOL BYTE UBYTE SHORT USHORT INT UINT LONG ULONG LONGLONG ULONGLONG HALF FLOAT DOUBLE LONGDOUBLE CFLOAT CDOUBLE \
     CLONGDOUBLE",
);
/// Functions that are named after a type like loops, and are none.
const NO_LOOPS: Names =
    Names("getitem setitem copyswap* to* fill* compare nonzero dot argm* pairwise_sum matmul_* from*");
const SCALARS: Names = Names("double_* float_* long_* int_* cdouble_* gentype_*");
const DISPATCHERS: Names = Names(
    "dispatcher_vectorcall array_implement_* generic_wrapped_legacy_loop execute_ufunc_loop \
     try_trivial_single_output_loop PyUFunc_GeneralizedFunctionInternal array_richcompare",
);

pub fn is_core(module: &Module) -> bool {
    module.name().starts_with("_multiarray_umath")
}

pub fn is_dispatcher(name: &str) -> bool {
    DISPATCHERS.has(name)
}

/// The name of a Python function in this module of NumPy.
pub fn function(module: &str, name: &str) -> String {
    match module.split('/').nth(1).filter(|&part| Names("linalg fft random ma polynomial testing").has(part)) {
        Some(part) => format!("np.{part}.{name}"),
        None => format!("np.{name}"),
    }
}

pub fn operation(name: &str) -> (Role, Operation) {
    let named = |role, name: String| (role, primitive(name, "numpy"));
    let public = Role::Entry(Rank::Public);
    let plain = name.replace("array_inplace_", "array_");
    if let Some((_, renamed)) = RENAMED.iter().find(|(known, _)| *known == plain) {
        return named(public, (*renamed).into());
    }
    match (plain.strip_prefix("array_").or(plain.strip_prefix("arr_")), ufunc_of_loop(name)) {
        (Some(function), _) if FUNCTIONS.has(function) => named(public, format!("np.{function}")),
        (Some(method), _) if METHODS.has(method) => named(public, format!("ndarray.{method}")),
        (_, Some(ufunc)) => named(Role::Loop, format!("np.{ufunc}")),
        _ if name.starts_with("ufunc_generic_") => named(Role::Ufunc, "ufunc.__call__".into()),
        _ if SCALARS.has(name) => named(Role::Entry(Rank::Private), "scalar arithmetic".into()),
        _ if is_dispatcher(name) => named(Role::Entry(Rank::Shared), "[dispatch]".into()),
        _ => (Role::Entry(Rank::Shared), Operation { is_primitive: false, ..primitive(name, "numpy") }),
    }
}

/// `add` for `DOUBLE_add_X86_V3`.
fn ufunc_of_loop(name: &str) -> Option<String> {
    let (kind, rest) = name.split_once('_')?;
    let is_word =
        |part: &&str| part.starts_with(char::is_lowercase) && !Names("avx* fma neon* asimd* sve* indexed").has(part);
    let words: Vec<_> = rest.split('_').take_while(is_word).collect();
    Some(words.join("_")).filter(|ufunc| LOOP_TYPES.has(kind) && !ufunc.is_empty() && !NO_LOOPS.has(ufunc))
}
