"""Makes Numba emit line tables and unwind tables, and change nothing else.

Numba's own debug switches forbid inlining and keep variables alive, so they would measure a different program. This
adds only metadata: the machine code stays byte for byte the same. It relies on private interfaces, so every step may
fail, and then the program runs on without lines.

The agent runs this file in a namespace of its own, and calls `install` whenever Numba loads an extension.
"""

import ctypes
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any

AGENT_PATH: str = globals()["AGENT_PATH"]  # Set by the agent.
WRAPPERS = ("__ufunc__.", "__gufunc__.", "cfunc.", "_ZN7cpython")
PATCHED = ("lowering.BaseLower", "pylowering.PyLower", "codegen.JITCodeLibrary", "caching.IndexDataCacheFile")
HOOK_FAILED, CACHE_RECOMPILED = 1, 2  # As in protocol::record::note.


def note(code: int, *details: str) -> None:
    ctypes.PyDLL(AGENT_PATH).coresample_note(code, "\n".join(details).encode("utf-8", "replace"))


def note_failure(error: Exception) -> None:
    version = getattr(sys.modules.get("numba"), "__version__", "")
    note(HOOK_FAILED, str(version), repr(error))


class Lines:
    """The debug metadata of one LLVM module."""

    def __init__(self, module: Any) -> None:
        from llvmlite import ir

        self.module = module
        unit = {
            "language": ir.DIToken("DW_LANG_C_plus_plus"),
            "file": self.file("<string>"),
            "emissionKind": ir.DIToken("LineTablesOnly"),
        }
        self.unit = module.add_debug_info("DICompileUnit", unit, is_distinct=True)
        self.no_type = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
        module.add_named_metadata("llvm.dbg.cu", self.unit)
        for flag, value in ("Dwarf Version", 4), ("Debug Info Version", 3):
            module.add_named_metadata("llvm.module.flags", [ir.IntType(32)(2), flag, ir.IntType(32)(value)])

    @classmethod
    def of(cls, module: Any) -> Any:
        if not hasattr(module, "coresample_lines"):
            module.coresample_lines = cls(module)
        return module.coresample_lines

    def file(self, path: str) -> Any:
        path = path if path.startswith("<") else os.path.abspath(path)
        # LLVM's text form cannot hold a name that is not UTF-8.
        path = path.encode("utf-8", "replace").decode()
        return self.module.add_debug_info("DIFile", {"filename": path, "directory": "/"})

    def describe(self, function: Any, name: str, path: str, line: int) -> Any:
        fields = {"name": name, "file": self.file(path), "line": line, "type": self.no_type, "unit": self.unit}
        # llvmlite shares equal nodes, and no two functions may have the same one. This field means nothing here.
        fields |= {"isDefinition": True, "thisAdjustment": len(self.module.metadata)}
        scope = self.module.add_debug_info("DISubprogram", fields, is_distinct=True)
        function.set_metadata("dbg", scope)
        return scope

    def in_file(self, scope: Any, path: str) -> Any:
        fields = {"scope": scope, "file": self.file(path), "discriminator": 0}
        return self.module.add_debug_info("DILexicalBlockFile", fields)

    def location(self, scope: Any, line: int) -> Any:
        return self.module.add_debug_info("DILocation", {"line": line, "scope": scope})


class Locations:
    """Stands in for the builder with which a lowerer emits no debug information."""

    def __init__(self, lowerer: Any) -> None:
        self.silent = lowerer.debuginfo
        self.lowerer = lowerer
        self.function = None
        self.scopes: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.silent, name)

    def mark_subprogram(self, function: Any, *_: Any, **__: Any) -> None:
        try:
            described, place = self.lowerer.fndesc, self.lowerer.func_ir.loc
            name = f"{described.modname}.{described.qualname}"
            self.scope = Lines.of(function.module).describe(function, name, place.filename, max(place.line, 0))
            self.function, self.scopes = function, {place.filename: self.scope}
        except Exception as error:
            note_failure(error)

    def mark_location(self, builder: Any, line: int) -> None:
        try:
            if builder.function is self.function:
                lines, path = Lines.of(builder.module), self.lowerer.loc.filename
                # The body of a `prange`, and code that Numba itself inlines, come from other files.
                if path not in self.scopes:
                    self.scopes[path] = lines.in_file(self.scope, path)
                builder.debug_metadata = lines.location(self.scopes[path], max(line, 0))
        except Exception as error:
            note_failure(error)


def after_new_lowerer(lowerer: Any) -> None:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.debuginfo import DummyDIBuilder

    # This spares functions with `debug=True`, and those for other targets.
    if isinstance(lowerer.debuginfo, DummyDIBuilder) and isinstance(lowerer.library, JITCodeLibrary):
        lowerer.debuginfo = Locations(lowerer)


def complete(module: Any) -> None:
    """Gives every function an unwind table, and every call a location, without which inlined code loses its lines."""
    from llvmlite import ir

    is_debugged = "llvm.dbg.cu" in module.namedmetadata and not hasattr(module, "coresample_lines")
    for function in (function for function in module.functions if function.blocks):
        function.attributes.add("uwtable")
        if is_debugged:
            continue
        scope = function.metadata.get("dbg")
        if scope is None and function.name.startswith(WRAPPERS):
            scope = Lines.of(module).describe(function, function.name, "<string>", 0)
        for instruction in (each for block in function.blocks for each in block.instructions if scope is not None):
            if isinstance(instruction, ir.CallInstr) and "dbg" not in instruction.metadata:
                instruction.set_metadata("dbg", Lines.of(module).location(scope, 0))
                instruction._clear_string_cache()
        function._clear_string_cache()


def after_new_cache_file(file: Any) -> None:
    """Numba's cache ignores debug settings. Sharing it would give us code without lines, and the user ours."""
    key = hashlib.sha256(os.fsencode(os.path.abspath(file._cache_path))).hexdigest()[:32]
    folder = os.path.join(os.path.splitext(AGENT_PATH)[0] + "-numba", key)
    index = os.path.join(folder, file._index_name)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.path.exists(file._index_path) and not os.path.exists(index):
        note(CACHE_RECOMPILED)
    file._cache_path, file._index_path = folder, index


def safely(step: Callable[[Any], None], subject: Any) -> None:
    try:
        step(subject)
    except Exception as error:
        note_failure(error)


def after_constructor(kind: Any, step: Callable[[Any], None]) -> None:
    construct = kind.__init__

    @functools.wraps(construct)
    def construct_and_step(self: Any, *arguments: Any, **options: Any) -> None:
        construct(self, *arguments, **options)
        safely(step, self)

    kind.__init__ = construct_and_step


def patch(classes: list[Any]) -> None:
    lowerer, object_lowerer, library, cache_file = classes
    add_ir_module, lower_inst = library.add_ir_module, object_lowerer.lower_inst

    @functools.wraps(lower_inst)
    def mark_and_lower(self: Any, inst: Any) -> Any:
        # Object mode never marks its lines by itself.
        if isinstance(self.debuginfo, Locations):
            self.debuginfo.mark_location(self.builder, inst.loc.line)
        return lower_inst(self, inst)

    @functools.wraps(add_ir_module)
    def complete_and_add(self: Any, ir_module: Any) -> Any:
        safely(complete, ir_module)
        return add_ir_module(self, ir_module)

    # The order matters if one of them fails: lines without the first two would do harm.
    after_constructor(cache_file, after_new_cache_file)
    library.add_ir_module = complete_and_add
    after_constructor(lowerer, after_new_lowerer)
    object_lowerer.lower_inst = mark_and_lower


def install() -> bool:
    """False while Numba has not imported the classes yet."""
    places = [name.split(".") for name in PATCHED]
    classes = [getattr(sys.modules.get(f"numba.core.{module}"), name, None) for module, name in places]
    if all(classes):
        safely(patch, classes)
    return all(classes)
