//! Telling what an object is, by the names of its classes.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use walk::Memory;
use walk::cpython::Text;

use super::Asyncio;
use super::links::Links;
use crate::cpython::code::decode;

/// The fields of a type, in words after its header.
const TYPE_NAME: u64 = 1;
pub(super) const TYPE_SIZE: u64 = 2;
pub(super) const TYPE_FLAGS: u64 = 19;
pub(super) const TYPE_DICT_OFFSET: u64 = 34;
const TYPE_MRO: u64 = 41;

const LONGEST_TYPE_NAME: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// With the offset of the future that it awaits.
    Task(u64),
    Future,
    Loop,
    /// Up to 3.11, a running loop and the pid in which it runs.
    LoopHolder,
    /// Or a generator of either kind.
    Coroutine,
    /// An awaitable that only drives the coroutine or generator in its first field.
    Wrapper,
    Function,
    CythonFunction,
    Method,
    Partial,
    /// An instance whose attributes lead from work that ends to the future of whoever waits for that.
    Relay,
    /// Of `concurrent.futures`.
    ThreadsFuture,
    Dict,
    Set,
    List,
    Deque,
    Str,
    Int,
    Other,
}

/// The objects of a process, during one round of reading.
pub struct Objects<'a, M> {
    pub(super) asyncio: &'a Asyncio,
    pub(super) memory: &'a M,
    /// By the address of a callback. All the tasks of one `gather` have the same.
    pub(super) links: RefCell<FxHashMap<u64, Links>>,
}

impl<'a, M: Memory> Objects<'a, M> {
    pub(super) fn new(asyncio: &'a Asyncio, memory: &'a M) -> Self {
        Self { asyncio, memory, links: RefCell::default() }
    }

    pub(super) fn since(&self, minor: u16) -> bool {
        self.asyncio.runtime.layout.version.at_least(3, minor)
    }

    pub(super) fn word(&self, address: u64, offset: impl Into<u64>) -> Option<u64> {
        self.memory.word(address.wrapping_add(offset.into()))
    }

    pub(super) fn byte(&self, address: u64, offset: impl Into<u64>) -> Option<u8> {
        self.memory.value(address.wrapping_add(offset.into()))
    }

    /// Counted in words after the object's header.
    pub(super) fn field(&self, object: u64, index: u64) -> Option<u64> {
        self.word(object, u64::from(self.asyncio.layout.header) + 8 * index)
    }

    pub(super) fn type_of(&self, object: u64) -> Option<u64> {
        (object != 0 && object.is_multiple_of(8)).then(|| self.word(object, self.asyncio.runtime.layout.object_type))?
    }

    pub(super) fn kind(&self, object: u64) -> Kind {
        let Some(class) = self.type_of(object) else { return Kind::Other };
        let known = self.asyncio.kinds.borrow().get(&class).copied();
        known.unwrap_or_else(|| {
            // What is no type at all may become one later.
            let kind = self.kind_of_class(class);
            self.asyncio.kinds.borrow_mut().extend(kind.map(|kind| (class, kind)));
            kind.unwrap_or(Kind::Other)
        })
    }

    pub(super) fn string(&self, object: u64) -> Option<String> {
        (self.kind(object) == Kind::Str)
            .then(|| self.text(Text::read(self.memory, &self.asyncio.runtime.layout, object)?))?
    }

    pub(super) fn text(&self, text: Text) -> Option<String> {
        let mut bytes = vec![0; text.bytes.len as usize];
        self.memory.read(text.bytes.address, &mut bytes)?;
        Some(binary::text::text(&decode(&bytes, text.width)))
    }

    pub(super) fn c_string(&self, address: u64) -> Option<String> {
        Some(String::from_utf8_lossy(self.memory.c_string(address, &mut [0; LONGEST_TYPE_NAME])?).into_owned())
    }

    fn kind_of_class(&self, class: u64) -> Option<Kind> {
        let order = self.field(class, TYPE_MRO)?;
        // 3.9 uses some of its own types without ever completing them.
        if order == 0 {
            return self.kind_by_name(class);
        }
        let classes = self.tuple(order).filter(|classes| classes.first() == Some(&class))?;
        Some(classes.into_iter().find_map(|class| self.kind_by_name(class)).unwrap_or(Kind::Other))
    }

    /// The name of a class that is written in Python lacks its module.
    fn kind_by_name(&self, class: u64) -> Option<Kind> {
        Some(match self.c_string(self.field(class, TYPE_NAME)?)?.as_str() {
            "_asyncio.Task" => {
                Kind::Task(self.field(class, TYPE_SIZE)?.checked_sub(self.asyncio.layout.task_waiter_from_end.into())?)
            }
            "_asyncio.Future" => Kind::Future,
            "AbstractEventLoop" => Kind::Loop,
            "_RunningLoopHolder" => Kind::LoopHolder,
            "coroutine" | "generator" | "async_generator" => Kind::Coroutine,
            "coroutine_wrapper" | "async_generator_asend" | "async_generator_athrow" | "anext_awaitable" => {
                Kind::Wrapper
            }
            "function" => Kind::Function,
            name if name.ends_with("cython_function_or_method") => Kind::CythonFunction,
            "method" => Kind::Method,
            "functools.partial" => Kind::Partial,
            "TaskGroup" | "_AsCompletedIterator" | "Queue" | "_WorkItem" => Kind::Relay,
            "Future" => Kind::ThreadsFuture,
            "dict" => Kind::Dict,
            "set" => Kind::Set,
            "list" => Kind::List,
            "collections.deque" => Kind::Deque,
            "str" => Kind::Str,
            "int" => Kind::Int,
            _ => return None,
        })
    }
}
