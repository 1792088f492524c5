"""Writes docs/api.md from the docstrings of the public API: `make reference`."""

import ast
import inspect
import re
import sys
from functools import cache
from pathlib import Path

import docstring_parser
from typing_extensions import is_typeddict

from compatibility.python_surface import PythonSurface
from compatibility.surfaces import PUBLIC_MODULES, python_exports

PAGE = Path(__file__).parent.parent / "docs/api.md"
HEADING = """# API reference

<!-- `make reference` writes this page from the docstrings, so edit those instead. -->

These names are [public, and only grow](design/compatibility.md). The last section has the
types that their signatures mention, but that you needn't import. Messages, contents, responses and
the other types of the [wire contract](reference/wire-contract.md) also have `to_dict()` and
`to_json()`.
"""
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Plain(ast.NodeTransformer):
    """Leaves out of declarations what only pydantic and the type checker need."""

    def visit_Subscript(self, node):
        self.generic_visit(node)
        return node.slice.elts[0] if ast.unparse(node.value) == "Annotated" else node

    def visit_Call(self, node):
        given = {keyword.arg: keyword.value for keyword in node.keywords}
        if "default_factory" in given:
            factory = ast.unparse(given["default_factory"])
            return ast.Name({"list": "[]", "dict": "{}"}.get(factory, f"{factory}()"))
        return given.get("default", node) if ast.unparse(node.func).lower() == "field" else node

    def generic_visit(self, node):
        for field in ("annotation", "returns"):
            quoted = getattr(getattr(node, field, None), "value", None)
            if isinstance(quoted, str):
                setattr(node, field, ast.parse(quoted, mode="eval").body)
        return super().generic_visit(node)


@cache
def source_of(module):
    return Plain().visit(ast.parse(inspect.getsource(sys.modules[module]))).body


def definitions(body):
    """Each name that these statements define, with its last definition and its docstring."""
    found = {}
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            found[node.name] = node, ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(getattr(node, "target", None) or node.targets[0])
            is_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            found[name] = node, inspect.cleandoc(following.value.value) if is_text else None
    return found


def find(module, name):
    """A name's definition and docstring, wherever the module has imported it from."""
    value = getattr(sys.modules[module], name)
    if (inspect.isclass(value) or inspect.isfunction(value)) and is_ours(value):
        return definitions(source_of(value.__module__))[value.__name__]
    for node in source_of(module):
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return find(node.module, name)
    return definitions(source_of(module))[name]


def is_ours(value):
    return value.__module__.startswith("perdure.")


def signature(name, node):
    arguments = re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(node.args))
    arguments = arguments.replace("=", " = ")
    returned = f" -> {ast.unparse(node.returns)}" if node.name != "__init__" else ""
    prefix = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"`{prefix}{name}({arguments}){returned}`"


def declaration(name, node):
    if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) != "TypeAlias":
        return f"`{ast.unparse(node)}`"
    if not isinstance(node, FUNCTIONS):
        return f"`{name} = {ast.unparse(node.value)}`"
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if "property" in decorators:
        return f"`{name}: {ast.unparse(node.returns)}`"
    return "Class method " * ("classmethod" in decorators) + signature(name, node)


def paragraphs(docstring):
    """A docstring as Markdown, with its `Args` as a list."""
    docstring = re.sub(r"Public members:.*?\.(\n\n|$)", "", docstring or "", flags=re.DOTALL)
    parsed = docstring_parser.parse(docstring, docstring_parser.DocstringStyle.GOOGLE)
    arguments = [f"- `{p.arg_name}`: {' '.join(p.description.split())}" for p in parsed.params]
    return [text.strip() for text in (parsed.description, "\n".join(arguments)) if text]


def lineage(kind):
    """A class and its ancestors. A TypedDict has forgotten them, except in its source."""
    if not is_typeddict(kind):
        return kind.__mro__
    names = vars(sys.modules[kind.__module__])
    parents = [names[ast.unparse(base)] for base in find(kind.__module__, kind.__name__)[0].bases]
    return [kind, *(base for parent in filter(is_typeddict, parents) for base in lineage(parent))]


def describe_class(kind, places, listed):
    name, (_, docstring) = kind.__name__, find(kind.__module__, kind.__name__)
    bases = [base for base in lineage(kind)[1:] if base in listed]
    inherited = {ancestor for base in bases for ancestor in lineage(base)}
    members = {}
    for base in reversed(lineage(kind)):
        if is_ours(base) and base not in inherited and "[" not in base.__name__:
            members |= definitions(find(base.__module__, base.__name__)[0].body)
    if f"{name}()" in places and "__init__" in members:
        yield signature(name, members["__init__"][0])
    if bases:
        yield f"Extends `{bases[0].__name__}`."
    yield from paragraphs(docstring)
    lines = [
        "- " + "\n\n".join([declaration(key, node), *paragraphs(text)]).replace("\n\n", ": ", 1)
        for key, (node, text) in members.items()
        if f"{name}.{key}" in places and not key.startswith(("_", "to_dict", "to_json"))
    ]
    if lines:
        yield "Members:"
        yield "\n".join(re.sub(r"\n(?=.)", "\n  ", line) for line in lines)


def render():
    exports = python_exports()
    surface = PythonSurface(exports)
    exported = [value for value in exports.values() if inspect.isclass(value)]
    mentioned = surface.classes | surface.typed_dicts
    others = sorted(mentioned.difference(exported), key=lambda kind: kind.__name__)
    parts = [HEADING.strip(), " · ".join(f"[{m}](#{m.replace('.', '')})" for m in PUBLIC_MODULES)]
    for module in PUBLIC_MODULES:
        parts += [f"## {module}", inspect.getdoc(sys.modules[module])]
        for name in sys.modules[module].__all__:
            value = exports[f"{module}.{name}"]
            if inspect.ismodule(value):
                continue
            parts.append(f"### {name}")
            if inspect.isclass(value) and is_ours(value):
                parts += describe_class(value, surface.places, exported)
            else:
                node, docstring = find(module, name)
                parts += [declaration(name, node), *paragraphs(docstring)]
    parts.append("## Other types")
    for kind in others:
        parts += [f"### {kind.__name__}", *describe_class(kind, surface.places, exported)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
