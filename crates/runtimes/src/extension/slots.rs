//! The slots of a Python type: what each is called in C and in Python, and where it lies.

pub struct Slot {
    pub c_name: &'static str,
    /// Slots that Python has no name for have one in the same style, such as `__dealloc__`.
    pub method: &'static str,
    /// Its number in a `PyType_Spec`, fixed by the stable ABI.
    pub id: u32,
}

pub const METHODS_ID: u32 = 64;
pub const PROPERTIES_ID: u32 = 73;

/// The fields of `PyTypeObject` from `tp_name` on, as far as all versions agree. `-` is a number, `*` other data.
pub const TYPE: &str = "* - - tp_dealloc - tp_getattr tp_setattr * tp_repr tp_as_number tp_as_sequence tp_as_mapping \
    tp_hash tp_call tp_str tp_getattro tp_setattro * tp_flags * tp_traverse tp_clear tp_richcompare - tp_iter tp_iternext \
    tp_methods * tp_getset * * tp_descr_get tp_descr_set - tp_init tp_alloc tp_new";
pub const SEQUENCE: &str =
    "sq_length sq_concat sq_repeat sq_item * sq_ass_item * sq_contains sq_inplace_concat sq_inplace_repeat";
pub const MAPPING: &str = "mp_length mp_subscript mp_ass_subscript";
pub const NUMBER: &str = "nb_add nb_subtract nb_multiply nb_remainder nb_divmod nb_power nb_negative nb_positive \
    nb_absolute nb_bool nb_invert nb_lshift nb_rshift nb_and nb_xor nb_or nb_int * nb_float nb_inplace_add \
    nb_inplace_subtract nb_inplace_multiply nb_inplace_remainder nb_inplace_power nb_inplace_lshift nb_inplace_rshift \
    nb_inplace_and nb_inplace_xor nb_inplace_or nb_floor_divide nb_true_divide nb_inplace_floor_divide \
    nb_inplace_true_divide nb_index nb_matrix_multiply nb_inplace_matrix_multiply";
pub const NUMBER_IN_PYTHON_2: &str = "nb_add nb_subtract nb_multiply * nb_remainder nb_divmod nb_power nb_negative \
    nb_positive nb_absolute nb_bool nb_invert nb_lshift nb_rshift nb_and nb_xor nb_or * nb_int * nb_float * * \
    nb_inplace_add nb_inplace_subtract nb_inplace_multiply * nb_inplace_remainder nb_inplace_power nb_inplace_lshift \
    nb_inplace_rshift nb_inplace_and nb_inplace_xor nb_inplace_or nb_floor_divide nb_true_divide \
    nb_inplace_floor_divide nb_inplace_true_divide nb_index";

const fn slot(c_name: &'static str, method: &'static str, id: u32) -> Slot {
    Slot { c_name, method, id }
}

pub const SLOTS: &[Slot] = &[
    slot("mp_ass_subscript", "__setitem__", 3),
    slot("mp_length", "__len__", 4),
    slot("mp_subscript", "__getitem__", 5),
    slot("nb_absolute", "__abs__", 6),
    slot("nb_add", "__add__", 7),
    slot("nb_and", "__and__", 8),
    slot("nb_bool", "__bool__", 9),
    slot("nb_divmod", "__divmod__", 10),
    slot("nb_float", "__float__", 11),
    slot("nb_floor_divide", "__floordiv__", 12),
    slot("nb_index", "__index__", 13),
    slot("nb_inplace_add", "__iadd__", 14),
    slot("nb_inplace_and", "__iand__", 15),
    slot("nb_inplace_floor_divide", "__ifloordiv__", 16),
    slot("nb_inplace_lshift", "__ilshift__", 17),
    slot("nb_inplace_multiply", "__imul__", 18),
    slot("nb_inplace_or", "__ior__", 19),
    slot("nb_inplace_power", "__ipow__", 20),
    slot("nb_inplace_remainder", "__imod__", 21),
    slot("nb_inplace_rshift", "__irshift__", 22),
    slot("nb_inplace_subtract", "__isub__", 23),
    slot("nb_inplace_true_divide", "__itruediv__", 24),
    slot("nb_inplace_xor", "__ixor__", 25),
    slot("nb_int", "__int__", 26),
    slot("nb_invert", "__invert__", 27),
    slot("nb_lshift", "__lshift__", 28),
    slot("nb_multiply", "__mul__", 29),
    slot("nb_negative", "__neg__", 30),
    slot("nb_or", "__or__", 31),
    slot("nb_positive", "__pos__", 32),
    slot("nb_power", "__pow__", 33),
    slot("nb_remainder", "__mod__", 34),
    slot("nb_rshift", "__rshift__", 35),
    slot("nb_subtract", "__sub__", 36),
    slot("nb_true_divide", "__truediv__", 37),
    slot("nb_xor", "__xor__", 38),
    slot("sq_ass_item", "__setitem__", 39),
    slot("sq_concat", "__add__", 40),
    slot("sq_contains", "__contains__", 41),
    slot("sq_inplace_concat", "__iadd__", 42),
    slot("sq_inplace_repeat", "__imul__", 43),
    slot("sq_item", "__getitem__", 44),
    slot("sq_length", "__len__", 45),
    slot("sq_repeat", "__mul__", 46),
    slot("tp_alloc", "__alloc__", 47),
    slot("tp_call", "__call__", 50),
    slot("tp_clear", "__clear__", 51),
    slot("tp_dealloc", "__dealloc__", 52),
    slot("tp_descr_get", "__get__", 54),
    slot("tp_descr_set", "__set__", 55),
    slot("tp_getattr", "__getattr__", 57),
    slot("tp_getattro", "__getattribute__", 58),
    slot("tp_hash", "__hash__", 59),
    slot("tp_init", "__init__", 60),
    slot("tp_iter", "__iter__", 62),
    slot("tp_iternext", "__next__", 63),
    slot("tp_new", "__new__", 65),
    slot("tp_repr", "__repr__", 66),
    slot("tp_richcompare", "__richcmp__", 67),
    slot("tp_setattr", "__setattr__", 68),
    slot("tp_setattro", "__setattr__", 69),
    slot("tp_str", "__str__", 70),
    slot("tp_traverse", "__traverse__", 71),
    slot("nb_matrix_multiply", "__matmul__", 75),
    slot("nb_inplace_matrix_multiply", "__imatmul__", 76),
    slot("am_await", "__await__", 77),
    slot("am_aiter", "__aiter__", 78),
    slot("am_anext", "__anext__", 79),
    slot("tp_finalize", "__del__", 80),
];
