"""Python exports as a surface, with the classes that they hand out."""

import ast
import dataclasses
import inspect
import json
import re
import textwrap
import typing
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, Unpack, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

from perdure import Annotation, Content
from perdure.client import replays
from perdure.client.jobs import Job, JobInputs
from perdure.protocol.content import MergeMode
from perdure.workspace import Workspace

LATE_IMPORTS = {
    "Annotation": Annotation,
    "Content": Content,
    "Job": Job,
    "JobInputs": JobInputs,
    "MergeMode": MergeMode,
    "Workspace": Workspace,
    "replays": replays,
}
"""Hints name these where they are imported only for type checkers."""
HANDED_OUT = {
    *("AgentHandle", "Environment", "Failure", "Generation", "PendingApproval", "Pruned"),
    *("Receipt", "Request", "RequestMessage", "Run", "RunInfo", "SubAgentStatus", "ToolContext"),
}
"""Users get these from Perdure, so their constructors are not public."""
DUNDERS = {"__call__", "__add__", "__await__", "__aiter__", "__anext__", "__aenter__", "__enter__"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class PythonSurface:
    def __init__(self, exports, package="perdure"):
        self.places, self.classes, self._package = {}, set(), package
        self.typed_dicts = set()
        self._exported = [value for value in exports.values() if inspect.isclass(value)]
        for place, value in exports.items():
            if inspect.isfunction(value):
                self._function(place, value)
            elif inspect.ismodule(value):
                self.places[place] = ["a module"]
            else:
                is_type = inspect.isclass(value) or get_origin(value)
                kind = value if is_type else self._exported_type(value)
                self.places[place] = self._types(kind, follow=True)

    def _exported_type(self, value):
        return next((base for base in type(value).__mro__ if base in self._exported), type(value))

    def _is_ours(self, kind):
        return kind.__module__.partition(".")[0] == self._package

    def _class(self, kind):
        name = kind.__name__
        if name in self.places:
            return
        bases = [b for b in kind.__mro__[1:] if b in self._exported or b.__module__ == "builtins"]
        self.places[name] = facts = [f"is a {base.__name__}" for base in bases]
        if is_typeddict(kind):
            self.typed_dicts.add(kind)
            facts += [f"!needs {key}" for key in kind.__required_keys__]
            for key, hint in typing.get_type_hints(kind, localns=LATE_IMPORTS).items():
                self.places[f"{name}.{key}"] = self._types(hint)
            return
        self.classes.add(kind)
        facts += [f"!implement {method}" for method in getattr(kind, "__abstractmethods__", ())]
        ours = [base for base in reversed(kind.__mro__) if self._is_ours(base)]
        inherited = {base for parent in bases for base in parent.__mro__}
        for base in (base for base in ours if base not in inherited):
            self._members(kind, base)
        if kind in self._exported and name not in HANDED_OUT:
            if issubclass(kind, BaseModel):
                facts += [f"!needs {k}" for k, f in kind.model_fields.items() if f.is_required()]
            if any("__init__" in vars(b) and not getattr(b, "_is_protocol", 0) for b in ours):
                self._function(f"{name}()", kind.__init__, bound=True)
            for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
                if not _is_public(kind, field.name):
                    self.places.pop(f"{name}({field.name})", None)

    def _members(self, kind, base):
        name = kind.__name__
        for key in _assigned(base):
            if _is_public(kind, key):
                self.places.setdefault(f"{name}.{key}", [])
        for key, member in list(vars(base).items()):
            place, function = f"{name}.{key}", getattr(member, "__func__", member)
            if not (_is_public(kind, key) or key in DUNDERS):
                continue
            if getter := getattr(member, "fget", None) or getattr(member, "func", None):
                self.places[place] = self._output(inspect.signature(getter).return_annotation)
            elif inspect.isfunction(function):
                self._function(place, function, bound=not isinstance(member, staticmethod))
            else:
                self.places.setdefault(place, [])
        for key, hint in inspect.get_annotations(base).items():
            if _is_public(kind, key) and hint is not dataclasses.KW_ONLY:
                self.places[f"{name}.{key}"] = self._output(hint)

    def _function(self, place, function, bound=False):
        signature, hints = inspect.signature(function), _hints(function)
        facts = ["is async" if inspect.iscoroutinefunction(function) else "is sync"]
        self.places[place] = facts + self._output(hints.get("return", object))
        for position, parameter in enumerate(list(signature.parameters.values())[bound:]):
            name, hint, facts = parameter.name, hints.get(parameter.name, object), []
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                name = str(position)
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                name = "*"
            elif parameter.kind is Parameter.VAR_KEYWORD:
                name, hint = "**", get_args(hint)[0] if get_origin(hint) is Unpack else hint
                keywords = _hints(hint) if is_typeddict(hint) else {}
                for keyword, kind in keywords.items():
                    self.places[f"{place.removesuffix('()')}({keyword})"] = self._types(kind)
            if parameter.kind in POSITIONAL:
                facts.append(f"at position {position}")
            if parameter.default is Parameter.empty and "*" not in name:
                self.places[place].append(f"!needs {name}")
            self.places[f"{place.removesuffix('()')}({name})"] = facts + self._types(hint)

    def _output(self, hint):
        types = self._types(hint, follow=True)
        # Readers are told to expect new values of a literal, and new kinds of content.
        fixed = [kind for kind in types if '"' not in kind and "Content" not in kind]
        return types + [f"!handle {kind}" for kind in fixed]

    def _types(self, hint, follow=False):
        """The alternatives that a hint allows: `list[A | B]` gives `list[A]` and `list[B]`."""
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Annotated, Required, NotRequired):
            return self._types(arguments[0], follow)
        if origin in (Union, UnionType):
            return [kind for choice in arguments for kind in self._types(choice, follow)]
        if origin is Literal:
            return [json.dumps(value) for value in arguments]
        if origin or isinstance(hint, list | tuple):
            parts = [self._types(part, follow) for part in (arguments if origin else hint)]
            name = self._types(origin, follow)[0] if origin else ""
            return [f"{name}[{'_,' * n}{kind}]" for n, part in enumerate(parts) for kind in part]
        if hint in (None, NoneType):
            return ["None"]
        if hint in (Parameter.empty, object):
            return ["Any"]
        if inspect.isclass(hint) and self._is_ours(hint) and (follow or is_typeddict(hint)):
            self._class(hint)
        if isinstance(text := getattr(hint, "__forward_arg__", hint), str):
            return text.split(" | ")
        return [getattr(hint, "__name__", None) or str(hint).removeprefix("typing.")]


def _hints(function):
    try:
        return typing.get_type_hints(function, localns=LATE_IMPORTS)
    except (NameError, TypeError):  # Then they are compared as text.
        return inspect.get_annotations(function)


def _is_public(kind, name):
    """A docstring that lists its class's public members makes the others internal."""
    if listed := re.search(r"Public members:([^.]*)", kind.__doc__ or ""):
        return f"`{name}`" in listed[1]
    return not name.startswith(("_", "model_config", "model_post_init"))


def _assigned(kind):
    """The attributes that a class's methods set."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(kind)))
    return [
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value) == "self"
    ]
