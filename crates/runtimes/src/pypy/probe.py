"""Runs in a PyPy of its own, and prints where that build keeps what the walker reads.

Each field is found by looking for a known value in an object at a known address. Memory is read through `/proc`, so a
wrong guess is an error and never a crash. A value can be in the wrong place by chance, so the result must then prove
itself on a known chain of calls. Only built-in modules are used, since the standard library may be missing.
"""

import _thread
import gc
import posix
import sys

import __pypy__

MYPY = False  # `typing` is part of the standard library.
if MYPY:
    from collections.abc import Callable, Iterable
    from types import CodeType, FrameType

MEMORY = posix.open("/proc/self/mem", posix.O_RDONLY)
THREAD_READY = 42
INTERPRETED = 1
ROOT_STACK_BYTES = 1 << 20
MAX_THREADS = 8
DESCRIPTOR_BYTES = 2048
OFFSETS = range(8, 512, 8)
PIECE_BYTES, BLOCK_BYTES = 1 << 16, 1 << 9
CODE_COPIES = 4200  # The list of code objects starts with room for fewer.
MAPPED_FRAME_WORDS = 4
found = {"code_map": 0, "map_has_inlining": 0, "code_list": 0}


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


def is_string(string: int, text: bytes) -> bool:
    return word(string + found["string_length"]) == len(text) and read(string + found["string_data"], len(text)) == text


def string_field(name: str, code: int, text: bytes) -> None:
    find(name, OFFSETS, lambda offset: is_string(word(code + offset), text))


def line_table(code: "CodeType") -> bytes:
    return getattr(code, "co_linetable", None) or code.co_lnotab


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
    string_field("code_line_table", at, line_table(code))
    found["own_line_tables"] = int(has_own_line_table(code))
    find("code_first_line", OFFSETS, lambda offset: word(at + offset) == code.co_firstlineno)


def callers(frame: "FrameType") -> "list[FrameType]":
    """A frame and those above it in this script."""
    back = frame.f_back
    return [frame, *callers(back)] if back and back.f_globals is frame.f_globals else [frame]


def call_ids(entry: int, count: int) -> "list[int]":
    """The code ids in the first entries of a list of calls, as far as those are interpreted."""
    if count == 0 or word(entry + 16) != INTERPRETED:
        return []
    return [word(entry + 8), *call_ids(word(entry), count - 1)]


def describe_thread() -> None:
    ident = _thread.get_ident()

    def is_state(at: int) -> bool:
        return word(at) & 0xFFFFFFFF == THREAD_READY and word(word(at + 24) + 16) == at

    def candidates() -> "Iterable[int]":
        # A build without native thread-local variables keeps it under a key, whose value is in the thread's descriptor.
        yield from words(ident, ident + DESCRIPTOR_BYTES)
        # Otherwise it lies next to that, below it or above.
        yield from (ident + side * step for step in range(0, 1 << 16, 8) for side in (-1, 1))

    state = find("thread", candidates(), is_state)
    del found["thread"]
    found["thread_list"] = word(state + 24) - START
    fields = range(32, 256, 8)
    find("thread_ident", fields, lambda offset: word(state + offset) == ident)

    # PyPy 8 also keeps a list of used entries, with stale ids. Only the true list starts with this very call, so no
    # helper may be running while its head is read.
    heads = memoryview(posix.pread(MEMORY, fields.stop, state)).cast("Q")
    codes = [address_of(frame.f_code) for frame in callers(sys._getframe())]

    def is_call_list(offset: int) -> bool:
        ids = call_ids(heads[offset // 8], len(codes))
        places = [place for place in OFFSETS if ids == [word(code + place) for code in codes]]
        found["code_id"] = places[0] if places else 0
        return bool(places) and len(set(ids)) == len(codes)

    find("thread_calls", fields, is_call_list)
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
    code = address_of(frame.f_code)
    found["frame_type"] = word(at) & 0xFFFFFFFF
    find("frame_code", OFFSETS, lambda offset: word(at + offset) == code)
    find("frame_back", OFFSETS, lambda offset: word(at + offset) == caller_at)
    find("frame_position", OFFSETS, lambda offset: word(at + offset) == frame.f_lasti)
    describe_code(frame.f_code, code)
    describe_thread()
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


def an_inlined_function() -> None:
    pass


def a_loop() -> None:
    for _ in range(100):
        an_inlined_function()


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
    # The upper half of a trace's first word counts the words of its frames. PyPy for aarch64 lists only the outermost.
    found["map_has_inlining"] = int(word(word(word(START + found["code_map"]) + 8)) >> 32 > MAPPED_FRAME_WORDS)
    found["code_list"] = next(filter(lists_code, changed), START) - START


def check_chain() -> "list[str]":
    """Reads the calls that lead here as the walker would, and holds them against what Python says of them.

    The recorder decodes line tables, so each caller gives a line for it to check: `line FIRST POSITION LINE TABLE...`.
    """

    def field(holder: int, name: str) -> int:
        return word(holder + found[name])

    def expect(what: str, holds: bool) -> None:
        if not holds:
            raise SystemExit(f"a known chain of calls was read with the wrong {what}")

    frames, ident, lines = callers(sys._getframe()), _thread.get_ident(), []
    addresses = [(address_of(frame), address_of(frame.f_code)) for frame in frames]
    head = START + found["thread_list"]
    states = [word(head + 24)]
    while states[-1] != head and len(states) < MAX_THREADS:
        states.append(word(states[-1] + 24))
    state = next((state for state in states if field(state, "thread_ident") == ident), 0)
    expect("thread", states[-1] == head and word(state) & 0xFFFFFFFF == THREAD_READY)
    context = field(state, "thread_context")
    expect("thread", read(context + found["context_top_frame"], 8) != b"")
    # Both change when a helper is called.
    call = int.from_bytes(posix.pread(MEMORY, 8, state + found["thread_calls"]), "little")
    at = int.from_bytes(posix.pread(MEMORY, 8, context + found["context_top_frame"]), "little")
    expect("calls", call_ids(call, len(frames)) == [field(code, "code_id") for _, code in addresses])

    base, top = field(START, "root_base"), field(START, "root_top")
    expect("roots", field(START, "root_owner") == ident and 0 < top - base < ROOT_STACK_BYTES)
    roots = words(base, top).tolist()
    for frame, known in zip(frames, addresses):
        code, true = field(at, "frame_code"), frame.f_code
        expect("frames", (at, code) == known and word(at) & 0xFFFFFFFF == found["frame_type"])
        expect("roots", at in roots)
        expect("names", is_string(field(code, "code_name"), true.co_name.encode()))
        expect("files", is_string(field(code, "code_file"), true.co_filename.encode()))
        expect("lines", is_string(field(code, "code_line_table"), line_table(true)))
        expect("lines", field(code, "code_first_line") == true.co_firstlineno)
        if frame is not frames[0]:
            expect("lines", field(at, "frame_position") == frame.f_lasti)
            table = " ".join(map(str, line_table(true)))
            lines.append(f"line {true.co_firstlineno} {frame.f_lasti} {frame.f_lineno} {table}")
        at = field(at, "frame_back")
    return lines


def prove(depth: int = 2) -> "list[str]":
    """Its chain shares no function with the one that was measured, and has one function at several lines."""
    if depth == 0:
        return check_chain()
    return prove(depth - 1)


def measure() -> None:
    a_function_with_a_telling_name()
    if "pypyjit" in sys.builtin_module_names:
        describe_code_map()
    found["version"] = sys.version_info[0] * 100 + sys.version_info[1]


if __name__ == "__main__":
    measure()
    rows = [*(f"{name} {value}" for name, value in found.items()), *prove(), "library "]
    posix.write(1, "\n".join(rows).encode() + PATH + b"\n")
