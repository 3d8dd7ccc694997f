"""Writes the package's `_bindings.py`: the public headers' constants, types and functions, for ctypes.

A type is named as in C, without `trainrt_` and in CamelCase. A constant loses its `TRAINRT_`. The result
depends on no version of Python.

usage: generate_bindings.py OUTPUT COMPILER [FLAGS...] -- HEADERS...
"""

from __future__ import annotations

import os.path
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast

# What the headers may take from the system's headers. None is a type that is only pointed to.
SYSTEM_TYPES = {
    **{f"{sign}int{bits}_t": f"c_{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "size_t": "c_size_t",
    "DLTensor": None,
}
KEYWORD_TYPES = {"char": "c_char", "int": "c_int", "float": "c_float", "double": "c_double", "void": None}
MACRO_PREFIX = "value_of_"
PREAMBLE = '''"""Made from the public headers by python/generate_bindings.py. Do not edit it."""

from ctypes import *
from enum import IntEnum

from ._struct import Growable, Struct
'''


def preprocess(compiler: list[str], headers: list[str]) -> str:
    """The headers' own declarations, and a variable for each of their macros that has a value."""
    text = "".join(Path(header).read_text(encoding="utf-8") for header in headers)
    macros = re.findall(r"^#define (TRAINRT_(?!API\b)\w+) +\S", text, re.MULTILINE)
    source = "".join(f'#include "{header}"\n' for header in headers)
    source += "".join(f"static int {MACRO_PREFIX}{name} = {name};\n" for name in macros)
    command = [*compiler, "-E", "-std=c11", "-D__attribute__(x)=", "-x", "c", "-"]
    output = subprocess.run(
        command, input=source, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout
    # Line markers say which file each stretch comes from.
    stretches = re.split(r'^# \d+ "(.*)".*$', output, flags=re.MULTILINE)
    ours = {"<stdin>", *(os.path.basename(header) for header in headers)}
    kept = [body for file, body in zip(stretches[1::2], stretches[2::2]) if os.path.basename(file) in ours]
    return "".join(f"typedef int {name};\n" for name in SYSTEM_TYPES) + "".join(kept)


def class_name(name: str) -> str:
    return name.removeprefix("trainrt_").title().replace("_", "")


def expression(node: Any) -> str:
    """A constant expression of C, in Python."""
    if isinstance(node, c_ast.Constant):
        return str(node.value if node.type == "string" else node.value.rstrip("uUlL"))
    if isinstance(node, c_ast.ID):
        return str(node.name.removeprefix("TRAINRT_"))
    if isinstance(node, c_ast.Cast):
        return expression(node.expr)
    if isinstance(node, c_ast.UnaryOp) and node.op == "-":
        return f"-{expression(node.expr)}"
    if isinstance(node, c_ast.BinaryOp) and node.op in ("+", "-", "*", "<<", "|"):
        return f"({expression(node.left)} {node.op} {expression(node.right)})"
    sys.exit(f"generate_bindings: this expression has no translation: {node}")


def type_name(node: Any) -> str:
    """Of a type that is no pointer, array or function."""
    return " ".join(node.type.names) if isinstance(node.type, c_ast.IdentifierType) else str(node.type.name)


class Bindings:
    """Takes the declarations in their order."""

    def __init__(self) -> None:
        self.types: dict[str, str | None] = {**KEYWORD_TYPES, **SYSTEM_TYPES}
        self.enums: set[str] = set()
        self.callbacks: set[str] = set()
        self.lines: list[str] = []
        self.functions: list[str] = []

    def ctype(self, node: Any) -> str | None:
        if isinstance(node, c_ast.PtrDecl):
            return self.pointer_to(node.type)
        if isinstance(node, c_ast.ArrayDecl):
            return f"({self.ctype(node.type)} * {expression(node.dim)})"
        if isinstance(node, c_ast.FuncDecl):
            return f"CFUNCTYPE({self.signature(node)})"
        if isinstance(node.type, c_ast.Struct):
            return self.types.get(node.type.name)
        return self.types[type_name(node)]

    def pointer_to(self, node: Any) -> str:
        target = self.ctype(node)
        if target is None:
            return "c_void_p"
        if target in self.callbacks or isinstance(node, c_ast.FuncDecl):
            return target
        # ctypes copies a c_char_p into bytes, which would lose the address of text that must be freed.
        return "c_char_p" if target == "c_char" and "const" in node.quals else f"POINTER({target})"

    def signature(self, function: Any) -> str:
        """The result's type, and then those of the parameters."""
        nodes = [each.type for each in function.args.params]
        parameters = [
            self.pointer_to(node.type) if isinstance(node, c_ast.ArrayDecl) else self.ctype(node)
            for node in nodes
        ]
        return ", ".join([str(self.ctype(function.type)), *filter(None, parameters)])

    def add_constants(self, enum: Any) -> list[str]:
        names: list[str] = []
        for member in enum.values.enumerators:
            value = expression(member.value) if member.value else f"{names[-1]} + 1" if names else "0"
            names.append(member.name.removeprefix("TRAINRT_"))
            self.lines.append(f"{names[-1]} = {value}")
        return names

    def add_enum(self, name: str, enum: Any) -> None:
        """Its members also lose the words that they all begin with."""
        names = self.add_constants(enum)
        shared = os.path.commonprefix(names).rfind("_") + 1
        members = ", ".join(f'"{each[shared:]}": {each}' for each in names)
        self.lines.append(f'{class_name(name)} = IntEnum("{class_name(name)}", {{{members}}})')
        self.types[name] = "c_int"
        self.enums.add(name)

    def add_struct(self, name: str, struct: Any) -> None:
        made = self.types[name] = class_name(name)
        base = "Growable" if struct.decls[0].name == "size" else "Struct"
        enums = [
            f'"{field.name}": {class_name(type_name(field.type))}'
            for field in struct.decls
            if isinstance(field.type, c_ast.TypeDecl) and type_name(field.type) in self.enums
        ]
        self.lines += [
            f"class {made}({base}):",
            "    __slots__ = ()",
            f"    _enums_ = {{{', '.join(enums)}}}",
        ]
        fields = [f'    ("{field.name}", {self.ctype(field.type)}),' for field in struct.decls]
        self.lines += [f"{made}._fields_ = [", *fields, "]"]

    def add_typedef(self, name: str, node: Any) -> None:
        if isinstance(node, c_ast.FuncDecl):
            self.lines.append(f"{class_name(name)} = {self.ctype(node)}")
            self.types[name] = class_name(name)
            self.callbacks.add(class_name(name))
        elif isinstance(node.type, c_ast.Enum):
            self.add_enum(name, node.type)
        elif isinstance(node.type, c_ast.Struct) and node.type.decls:
            self.add_struct(name, node.type)
        else:
            self.types[name] = self.ctype(node)

    def add(self, node: Any) -> None:
        if isinstance(node, c_ast.Typedef):
            if node.name not in SYSTEM_TYPES:
                self.add_typedef(node.name, node.type)
        elif isinstance(node.type, c_ast.FuncDecl):
            self.functions.append(f'    "{node.name}": [{self.signature(node.type)}],')
        elif isinstance(node.type, c_ast.Enum):
            self.add_constants(node.type)


def generate(source: str) -> str:
    nodes = CParser().parse(source).ext
    bindings = Bindings()
    macros = [node for node in nodes if (node.name or "").startswith(MACRO_PREFIX)]
    for node in nodes[: len(nodes) - len(macros)]:
        bindings.add(node)
    values = [
        f"{each.name.removeprefix(MACRO_PREFIX + 'TRAINRT_')} = {expression(each.init)}" for each in macros
    ]
    functions = [
        "# Each function's result, and then its parameters.",
        "FUNCTIONS = {",
        *bindings.functions,
        "}",
    ]
    return "\n".join([PREAMBLE, *bindings.lines, *values, *functions, ""])


def main() -> None:
    output, *rest = sys.argv[1:]
    compiler, headers = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    Path(output).write_text(generate(preprocess(compiler, headers)), encoding="utf-8")


if __name__ == "__main__":
    main()
