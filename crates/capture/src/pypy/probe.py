"""Runs in a PyPy of its own, and prints where that build keeps what the walker reads.

Each field is found by looking for a known value in an object at a known address. Memory is read through `/proc`, so a
wrong guess is an error and never a crash. Only built-in modules are used, since the standard library may be missing.
"""

import _thread
import gc
import posix
import sys

import __pypy__

MYPY = False  # `typing` is part of the standard library.
if MYPY:
    from collections.abc import Callable, Iterable
    from types import CodeType

MEMORY = posix.open("/proc/self/mem", posix.O_RDONLY)
THREAD_READY = 42
INTERPRETED = 1
ROOT_STACK_BYTES = 1 << 20
OFFSETS = range(8, 512, 8)
PIECE_BYTES, BLOCK_BYTES = 1 << 16, 1 << 9
CODE_COPIES = 4200  # The list of code objects starts with room for fewer.
found = {"code_map": 0, "code_list": 0}


def read(address: int, length: int) -> bytes:
    try:
        return posix.pread(MEMORY, length, address)
    except (OSError, OverflowError):
        return b""


def word(address: int) -> int:
    return int.from_bytes(read(address, 8), "little")


def words(start: int, end: int) -> memoryview:
    data = read(start, end - start)
    return memoryview(data[: len(data) // 8 * 8]).cast("Q")


def address_of(thing: object) -> int:
    """Asking reserves the place to which the next collection moves the object for good."""
    text = __pypy__.internal_repr(thing)
    gc.collect_step()  # type: ignore[attr-defined]
    return int(text.rpartition("0x")[2].rstrip(">"), 16)


def find(name: str, candidates: "Iterable[int]", fits: "Callable[[int], bool]") -> int:
    for candidate in candidates:
        if fits(candidate):
            found[name] = candidate
            return candidate
    raise SystemExit("found no " + name.replace("_", " "))


def library() -> "tuple[bytes, int, list[list[int]]]":
    """The interpreter's path, its first address, and its writable ranges."""
    with open("/proc/self/maps", "rb") as maps:
        rows = [[*line.split(None, 5), b""] for line in maps.read().splitlines()]
    path = next((row[5] for row in rows if b"/libpypy" in row[5]), posix.readlink(b"/proc/self/exe"))
    own = [index for index, row in enumerate(rows) if row[5] == path]
    own += [own[-1] + 1] if rows[own[-1] + 1][5] == b"" else []
    extents = {index: [int(end, 16) for end in rows[index][0].split(b"-")] for index in own}
    return path, extents[own[0]][0], [extents[index] for index in own if b"w" in rows[index][1]]


PATH, START, DATA = library()


def string_field(name: str, code: int, text: bytes) -> None:
    def fits(offset: int) -> bool:
        string = word(code + offset)
        length = word(string + found["string_length"])
        return length == len(text) and read(string + found["string_data"], length) == text

    find(name, OFFSETS, fits)


def has_own_line_table(code: "CodeType") -> bool:
    """PyPy's format has one entry for each instruction: a varint and, unless that is 0, one byte or three."""
    table, at, entries = getattr(code, "co_linetable", b"") + bytes(4), 0, 0
    while at < len(table) - 4:
        start = at
        while table[at] & 0x80:
            at += 1
        at += 1 if table[start] == 0 else 4 if table[at + 1] else 2
        entries += 1
    return at == len(table) - 4 and entries == len(code.co_code) // 2


def describe_code(code: "CodeType", at: int) -> None:
    name = code.co_name.encode()
    string = word(at + find("code_name", OFFSETS, lambda offset: name in read(word(at + offset), 32 + len(name))))
    found["string_data"] = read(string, 32 + len(name)).index(name)
    find("string_length", (8, 16), lambda offset: word(string + offset) == len(name))
    string_field("code_file", at, code.co_filename.encode())
    string_field("code_line_table", at, getattr(code, "co_linetable", None) or code.co_lnotab)
    found["own_line_tables"] = int(has_own_line_table(code))
    find("code_first_line", OFFSETS, lambda offset: word(at + offset) == code.co_firstlineno)


def describe_thread(code: int, caller_code: int) -> None:
    ident = _thread.get_ident()

    def is_state(at: int) -> bool:
        return word(at) & 0xFFFFFFFF == THREAD_READY and word(word(at + 24) + 16) == at

    state = find("thread", range(ident, ident - (1 << 16), -8), is_state)
    del found["thread"]
    found["thread_list"] = word(state + 24) - START
    fields = range(32, 256, 8)
    find("thread_ident", fields, lambda offset: word(state + offset) == ident)

    def chain(link: int) -> "list[int]":
        links = [link]
        while len(links) < 16 and links[-1]:
            links.append(word(links[-1]))
        return links

    def is_call_stack(offset: int) -> bool:
        ids = [word(entry + 8) for entry in chain(word(state + offset)) if word(entry + 16) == INTERPRETED]
        pairs = set(zip(ids, ids[1:]))
        places = [place for place in OFFSETS if (word(code + place), word(caller_code + place)) in pairs]
        found["code_id"] = places[0] if places else 0
        return bool(places)

    find("thread_calls", fields, is_call_stack)
    # A helper's frame would be on top while it reads, so this function reads for itself.
    context_fields = ((offset, top) for offset in fields for top in OFFSETS)
    here = address_of(sys._getframe())
    for offset, top in context_fields:
        try:
            context = int.from_bytes(posix.pread(MEMORY, 8, state + offset), "little")
            if int.from_bytes(posix.pread(MEMORY, 8, context + top), "little") == here:
                found.update(thread_context=offset, context_top_frame=top)
                return
        except (OSError, OverflowError):
            pass
    raise SystemExit("found no execution context")


def describe_roots(frame: int) -> None:
    """The collector's record holds the running thread's root stack, its id, and a dictionary of the others' stacks."""
    ident = _thread.get_ident()
    needle = ident.to_bytes(8, "little")
    near: list[int] = []
    for start, end in DATA:
        data, at = read(start, end - start), -1
        while (at := data.find(needle, at + 1)) >= 0:
            near += range(start + at - 256, start + at + 256, 8)

    def is_root_stack(at: int) -> bool:
        base, top = word(at), word(at + 8)
        return 0 < top - base < ROOT_STACK_BYTES and frame in words(base, top).tolist()

    record = find("root_base", near, is_root_stack)
    found["root_top"] = record + 8
    base, done = word(record), _thread.allocate_lock()
    errors: list[BaseException] = []

    def holds_saved_stack(at: int) -> bool:
        for field in range(8, 64, 8):
            items = word(word(at) + field) + 16
            for key, value in (0, 8), (8, 0):
                saved = [word(word(items + value) + n) for n in range(0, 40, 8)] if word(items + key) == ident else []
                if base in saved:
                    size = next(n for n in (16, 24, 32) if word(items + n + key) == _thread.get_ident())
                    tops = [n for n, top in enumerate(saved) if 0 < top - base < ROOT_STACK_BYTES]
                    found.update(dict_items=field, item_size=size, item_key=key, item_value=value)
                    found.update(saved_base=8 * saved.index(base), saved_top=8 * tops[0])
                    return True
        return False

    def in_other_thread() -> None:
        try:
            turns[0].release()
            turns[1].acquire()
            gc.collect_step()  # type: ignore[attr-defined]
            around = range(record - 256, record + 256, 8)
            find("root_owner", around, lambda at: word(at) == _thread.get_ident())
            find("root_others", around, holds_saved_stack)
        except BaseException as error:
            errors.append(error)
        done.release()

    # Each thread gets its item when it first gives way to the other.
    turns = [_thread.allocate_lock(), _thread.allocate_lock()]
    for lock in done, *turns:
        lock.acquire()
    _thread.start_new_thread(in_other_thread, ())
    turns[0].acquire()
    turns[1].release()
    done.acquire()
    if errors:
        raise errors[0]
    for name in "root_base", "root_top", "root_owner", "root_others":
        found[name] -= START


def a_function_with_a_telling_name() -> None:
    frame, caller = sys._getframe(), sys._getframe(1)
    at, caller_at = address_of(frame), address_of(caller)
    code, caller_code = address_of(frame.f_code), address_of(caller.f_code)
    found["frame_type"] = word(at) & 0xFFFFFFFF
    find("frame_code", OFFSETS, lambda offset: word(at + offset) == code)
    find("frame_back", OFFSETS, lambda offset: word(at + offset) == caller_at)
    find("frame_position", OFFSETS, lambda offset: word(at + offset) == frame.f_lasti)
    describe_code(frame.f_code, code)
    describe_thread(code, caller_code)
    describe_roots(at)


def changed_by(action: "Callable[[], None]") -> "list[int]":
    """The addresses of the library's variables that an action changes."""
    pieces = [(at, min(PIECE_BYTES, end - at)) for start, end in DATA for at in range(start, end, PIECE_BYTES)]
    before = [read(*piece) for piece in pieces]
    action()
    gc.collect_step()  # type: ignore[attr-defined]
    changed = []
    for index, (start, length) in enumerate(pieces):
        old, new = before[index], read(start, length)
        for block in range(0, length if new != old else 0, BLOCK_BYTES):
            if new[block : block + BLOCK_BYTES] != old[block : block + BLOCK_BYTES]:
                places = range(block, block + BLOCK_BYTES, 8)
                changed += [start + at for at in places if new[at : at + 8] != old[at : at + 8]]
    return changed


def a_loop() -> None:
    for _ in range(100):
        pass


def describe_code_map() -> None:
    """The JIT's map of its code names functions by their ids, and a list of weak references has their code objects.

    Only a process without a log needs them, so a build in which they are not found is still of use.
    """
    copies: list[CodeType] = []

    def compile_and_copy() -> None:
        jit = __import__("pypyjit")
        jit.set_param(threshold=10)
        a_loop()
        jit.set_param("off")
        copies.extend(a_loop.__code__.replace() for _ in range(CODE_COPIES))

    def lists_code(at: int) -> bool:
        array = word(at)
        length = word(array + 8)
        references = words(array + 16, array + 16 + 8 * length if CODE_COPIES < length < 1 << 16 else array + 16)
        if len({word(reference) & 0xFFFFFFFF for reference in references[:64]}) != 1 or not word(references[0]):
            return False
        return any(word(reference + 8) == code for reference in references)

    changed = changed_by(compile_and_copy)
    code = address_of(a_loop.__code__)
    code_id = word(code + found["code_id"])
    maps = (at for at in changed if word(at - 8) == 0 and word(word(word(word(at) + 8) + 8)) == code_id)
    found["code_map"] = next(maps, START) - START
    found["code_list"] = next(filter(lists_code, changed), START) - START


a_function_with_a_telling_name()
if "pypyjit" in sys.builtin_module_names:
    describe_code_map()
found["version"] = sys.version_info[0] * 100 + sys.version_info[1]
posix.write(1, "".join(f"{name} {value}\n" for name, value in found.items()).encode() + b"library " + PATH + b"\n")
