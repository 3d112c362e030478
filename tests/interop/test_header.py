"""Our mpi.h against MPICH's under -DMPI_ABI, and our library's symbols against both.

The compiler says what each name means, so the two headers may be written in any way.
"""

import ctypes
import re
from dataclasses import dataclass

import pycparser
import pytest
from harness import succeed
from pycparser import c_ast

# It leaves out MPICH's extensions, which start with MPIX_, and its switch.
STANDARD = re.compile(r"(?!MPI_ABI$)P?MPI_\w+")

# What the ABI leaves out and rsmpi needs. Our header has these inline.
FORTRAN_HANDLES = re.compile(r"MPI_Fint|P?MPI_\w+_(c2f|f2c)")

# The parser knows none of GNU's keywords.
PLAIN_C = ["-D__attribute__(x)=", "-D__asm__(x)=", "-D__extension__=", "-D__inline=", "-D__inline__=", "-D__restrict="]

DESCRIBER = r"""
#include <cstddef>
#include <cstdio>
#include <cxxabi.h>
#include <mpi.h>
#include <type_traits>
#include <typeinfo>

template <class T> void type(const char *name) {
    std::printf("%s: %s", name, abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr));
    if constexpr (!std::is_function_v<T>) std::printf(", size %zu, alignment %zu", sizeof(T), alignof(T));
}
#define TYPE(name) type<name>(#name), std::puts("");
#define CONSTANT(name) type<decltype(+name)>(#name), std::printf(", value %lld\n", (long long)name);
#define FIELD(of, name) type<decltype(of::name)>(#of "." #name), std::printf(", at %zu\n", offsetof(of, name));
"""


@dataclass
class Header:
    constants: dict
    types: dict
    functions: dict


def descendants(node):
    yield node
    for child in node:
        yield from descendants(child)


def read_header(folder, flags):
    source = folder / "header.c"
    source.write_text("#include <mpi.h>\n")

    def describe(lines):
        (folder / "describe.cc").write_text(DESCRIBER + "int main() {\n" + "\n".join(lines) + "\n}\n")
        succeed("c++", "-std=c++17", *flags, "describe.cc", "-o", "describe", cwd=folder)
        return dict(line.split(": ") for line in succeed(folder / "describe").splitlines())

    text = succeed("cc", "-E", *PLAIN_C, *flags, source)
    nodes = list(descendants(pycparser.CParser().parse(text)))
    macros = re.findall(r"^#define (\w+) \S", succeed("cc", "-E", "-dM", *flags, source), re.MULTILINE)
    enumerators = [node.name for node in nodes if isinstance(node, c_ast.Enumerator)]
    constants = [name for name in macros + enumerators if STANDARD.fullmatch(name)]
    constants = describe(f"CONSTANT({name})" for name in constants if not FORTRAN_HANDLES.fullmatch(name))

    typedefs = [node for node in nodes if isinstance(node, c_ast.Typedef) and STANDARD.fullmatch(node.name)]
    structs = [(typedef.name, node) for typedef in typedefs for node in descendants(typedef)]
    fields = [(name, field) for name, node in structs if isinstance(node, c_ast.Struct) for field in node.decls or []]
    types = [f"TYPE({typedef.name})" for typedef in typedefs]
    types = describe(types + [f"FIELD({name}, {field.name})" for name, field in fields])

    # This gives each prototype in one form, with no names for its parameters.
    succeed("cc", "-fsyntax-only", "-aux-info", folder / "prototypes", *flags, source)
    # A `const` on a parameter that is passed by value is no part of the function's type.
    text = re.sub(r"const (\w+) ?(?=[,)])", r"\1", (folder / "prototypes").read_text())
    prototypes = re.findall(r"\*/ (.*? (P?MPI_\w+) \(.*\));", text)
    return Header(constants, types, {name: prototype for prototype, name in prototypes})


@pytest.fixture(scope="module")
def ours(prefix, tmp_path_factory):
    return read_header(tmp_path_factory.mktemp("ours"), [f"-I{prefix}/include"])


@pytest.fixture(scope="module")
def theirs(mpich, tmp_path_factory):
    return read_header(tmp_path_factory.mktemp("theirs"), ["-DMPI_ABI", f"-I{mpich}/include"])


@pytest.mark.parametrize(
    ("kind", "sample", "meaning"),
    [
        ("constants", "MPI_COMM_WORLD", "MPI_ABI_Comm*, size 8, alignment 8, value 257"),
        ("types", "MPI_Status.MPI_ERROR", "int, size 4, alignment 4, at 8"),
        ("functions", "PMPI_Comm_rank", "extern int PMPI_Comm_rank (MPI_Comm, int *)"),
    ],
    ids=["constants", "types", "functions"],
)
def test_the_headers_agree(ours, theirs, tell, kind, sample, meaning):
    ours, theirs = getattr(ours, kind), getattr(theirs, kind)
    assert theirs[sample] == meaning
    names = sorted(theirs.keys() | {name for name in ours if not FORTRAN_HANDLES.fullmatch(name)})
    differing = [name for name in names if ours.get(name) != theirs.get(name)]
    lines = [f"{name}\n   ours: {ours.get(name)}\n  MPICH: {theirs.get(name)}" for name in differing]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)
    tell(f"{len(names)} {kind} agree")


def test_the_library_exports_the_functions_of_the_abi_and_nothing_else(prefix, theirs):
    path = prefix / "lib/libmpi_abi.so.1"
    version, length = ctypes.create_string_buffer(8192), ctypes.c_int()
    assert ctypes.CDLL(path).MPI_Get_library_version(version, ctypes.byref(length)) == 0
    assert version.value.startswith(b"Stratos")
    exported = set(succeed("nm", "--dynamic", "--defined-only", "--format=just-symbols", path).split())
    missing, extra = sorted(theirs.functions.keys() - exported), sorted(exported - theirs.functions.keys())
    assert (missing, extra) == ([], [])
