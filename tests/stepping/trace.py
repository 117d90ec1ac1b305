"""Run by gdb: steps a program from `main` to its end, and prints the stack's variables at each line of SOURCE.

    stop DEPTH FUNCTION#N LINE        N tells the frames of a recursion apart
    FUNCTION#N VARIABLE PATH = VALUE  one for each scalar; `?` if it is optimized out
"""

import os
import re

import gdb

SOURCE = os.environ["SOURCE"]
MOST_ELEMENTS = 6


def scalars(value, path, may_follow):
    """Addresses differ between builds, so a pointer shows as what it points to."""
    try:
        ty = value.type.strip_typedefs()
        if ty.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            for index, field in enumerate(ty.fields()):
                if hasattr(field, "bitpos") and not field.artificial:
                    yield from scalars(value[field], f"{path}.{field.name or index}", may_follow)
        elif ty.code == gdb.TYPE_CODE_ARRAY:
            low, high = ty.range()
            for index in range(low, min(high + 1, MOST_ELEMENTS)):
                yield from scalars(value[index], f"{path}[{index}]", may_follow)
        elif value.is_optimized_out:
            yield path, "?"
        elif ty.code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
            is_null = ty.code == gdb.TYPE_CODE_PTR and int(value) == 0
            yield path, "null" if is_null else "pointer"
            may_follow &= not path.endswith("data_ptr")  # An empty slice points at anything.
            if may_follow and not is_null and ty.target().code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC):
                yield from scalars(value.referenced_value(), f"{path}*", False)
        else:
            yield path, re.sub(r"0x[0-9a-f]{5,}|^[0-9]{14,15}$", "address", str(value))
    except gdb.error as error:
        yield path, "?" if "optimized out" in str(error) else f"error: {error}"


def variables(frame):
    """Those that are in scope and have been initialized, which the programs do on the line that declares them."""
    block, line, seen = frame.block(), frame.find_sal().line, set()
    while block:
        for symbol in block:
            if symbol.is_argument or symbol.is_variable and 0 < symbol.line < line:
                if symbol.name not in seen:
                    seen.add(symbol.name)
                    yield symbol
        block = None if block.function else block.superblock


def is_ours(frame):
    table = frame.find_sal().symtab
    return table is not None and table.filename.endswith(SOURCE)


def report():
    frames, frame = [], gdb.newest_frame()
    while frame:
        frames[:0] = [frame] if is_ours(frame) else []
        frame = frame.older()
    names = [frame.name().replace(" ", "") for frame in frames]
    names = [f"{name}#{names[:index].count(name)}" for index, name in enumerate(names)]
    print("stop", len(frames), names[-1], frames[-1].find_sal().line)
    for frame, name in zip(frames, names):
        frame.select()  # gdb finds the length of a variable array in the selected frame.
        for symbol in variables(frame):
            for path, value in scalars(frame.read_var(symbol), "", True):
                print(name, f"{symbol.name}@{symbol.line}", path.replace(" ", "") or "-", "=", value)


gdb.execute("set suppress-cli-notifications on")
gdb.execute("tbreak " + os.environ.get("FIRST", "main"), to_string=True)
gdb.execute("run", to_string=True)
while gdb.selected_inferior().pid:
    frame = gdb.newest_frame()
    if is_ours(frame):
        report()
    elif "libc" in (gdb.solib_name(frame.pc()) or ""):
        gdb.execute("continue" if "start" in (frame.name() or "start") else "finish", to_string=True)
        continue
    gdb.execute("step", to_string=True)
