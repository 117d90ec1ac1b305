"""Compiles a shared library through the one at argv[1], writes it to argv[2], and calls it."""

import sys
from ctypes import CDLL, POINTER, Structure, c_char_p, c_int, c_size_t, c_uint32, c_void_p, string_at


class Input(Structure):
    _fields_ = [("name", c_char_p), ("bytes", c_char_p), ("size", c_size_t)]


class Diagnostic(Structure):
    _fields_ = [("kind", c_int), ("message", c_char_p), ("rendered", c_char_p), ("file", c_char_p),
                ("line", c_uint32), ("column", c_uint32)]


class Result(Structure):
    _fields_ = [("bytes", c_void_p), ("size", c_size_t), ("diagnostics", POINTER(Diagnostic)), ("count", c_size_t)]


elfsmith = CDLL(sys.argv[1])
elfsmith.elfsmith_compile.argtypes = [POINTER(Input), c_size_t, POINTER(c_char_p), c_size_t]
elfsmith.elfsmith_compile.restype = POINTER(Result)


def build(text, *flags):
    pointer = elfsmith.elfsmith_compile(Input(b"a.ssa", text, len(text)), 1, (c_char_p * len(flags))(*flags), len(flags))
    try:
        result = pointer.contents
        if not result.bytes:
            raise SyntaxError(result.diagnostics[0].rendered.decode())
        return string_at(result.bytes, result.size)
    finally:
        elfsmith.elfsmith_free(pointer)


TRIPLE = b"export function w $triple(w %n) {\n@start\n\t%r =w mul %n, 3\n\tret %r\n}\n"
with open(sys.argv[2], "wb") as file:
    file.write(build(TRIPLE, b"-O2", b"--shared"))
assert CDLL(sys.argv[2]).triple(14) == 42

try:
    build(TRIPLE.replace(b"mul", b"mull"), b"-c")
    sys.exit("a mistake was compiled")
except SyntaxError as error:
    assert "a.ssa:3:" in str(error), error
