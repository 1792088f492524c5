"""A tool's JSON schema, rewritten in the part of JSON Schema that a server takes.

A rule that the server can't take moves into the nearest description, so the model still reads it.
The arguments of a call are checked against the original schema, never against the rewritten one.
"""

import functools
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from perdure.providers.bodies import Object, without

Dialect = Literal["openai", "anthropic", "gemini", "grammar"]
"""`grammar` is for servers that compile a schema to constrain decoding, such as llama.cpp."""

_COUNTS = {"minLength", "maxLength", "minItems", "maxItems"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_COMMON = {"type", "title", "description", "default", "enum", "minimum", "maximum", *_COUNTS}
_EXACT = {"const", "format", *_BOUNDS}
_FULL = {
    *("pattern", "multipleOf", "uniqueItems", "minProperties", "maxProperties"),
    *("examples", "deprecated"),
}
# The keywords without subschemas that each dialect has.
_KEYWORDS: Mapping[Dialect, set[str]] = {
    "openai": _COMMON | _EXACT | _FULL,
    "anthropic": _COMMON | _EXACT | _FULL,
    "gemini": _COMMON | {"format", "pattern"},
    "grammar": _COMMON | _EXACT,
}
# These tell the model nothing, so they are left out of descriptions too.
_BOOKKEEPING = (
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$comment", "$defs", "definitions"),
    "discriminator",
)
_TYPES = ("string", "number", "boolean", "object", "array", "null")
_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array", "enum": "string"}
# Unicode properties, control escapes, backreferences, and groups other than `(?:…)`.
_UNPORTABLE = re.compile(r"\\[pPkc1-9]|\\u\{|\(\?[^:]|\[\^?\]|\[\[|&&|\|\||--|~~")
_ANTHROPIC_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_MAX_REPETITIONS = 500  # A grammar spells out every repetition.
_MAX_BOUND = 2**53
_MAX_EXPANSIONS = 500  # References that share targets can expand exponentially.
_MAX_NESTED_EXPANSIONS = 12


def in_dialect(schema: Mapping[str, Any], dialect: Dialect) -> Object:
    """The schema of a tool's parameters as the server takes it. The original is not changed."""
    return dict(json.loads(_rewritten(json.dumps(schema, default=dict), dialect)))


@functools.lru_cache(maxsize=4096)
def _rewritten(schema: str, dialect: Dialect) -> str:
    """Rewrite a schema once for all model calls. The cache holds text, so nobody can change it."""
    rewriter = _Rewriter(finite(json.loads(schema)), dialect)
    return json.dumps(_completed(rewriter.parameters(), dialect))


def finite(schema: Any) -> Any:
    """A schema or other data, without the keys that hold an infinity or NaN, which JSON lacks."""
    if isinstance(schema, Mapping):
        return {key: finite(value) for key, value in schema.items() if _is_finite(value)}
    return [finite(item) for item in schema] if isinstance(schema, list | tuple) else schema


def _is_finite(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


class _Rewriter:
    """Rewrites one schema, and collects the definitions that the result refers to.

    In its methods, `path` holds the references that are being expanded around the current node.
    """

    def __init__(self, root: Mapping[str, Any], dialect: Dialect) -> None:
        self._root = root
        self._dialect = dialect
        self._names: dict[str, str] = {}
        self._expansions = 0

    def parameters(self) -> Object:
        """The rewritten schema, with the plain object at its root that every server requires."""
        root = self._node({**self._root, "type": "object"}, ("#",), expand=True)
        misplaced: Object = {key: root.pop(key) for key in ("enum", "const") if key in root}
        root = _told(without(root, "$ref"), misplaced)
        root.setdefault("properties", {})
        if self._dialect == "anthropic":
            root = _without_odd_names(root)
        definitions: Object = {}
        while waiting := [ref for ref, name in self._names.items() if name not in definitions]:
            for ref in waiting:
                definitions[self._names[ref]] = self._node(self._target(ref), (ref,))
        return root | {"$defs": definitions} if definitions else root

    def _node(self, schema: object, path: tuple[str, ...], *, expand: bool = False) -> Object:
        """Rewrite a node. With `expand`, a reference gives way to its target, to be merged."""
        if not isinstance(schema, Mapping):
            return {"description": "No value is allowed here."} if schema is False else {}
        rest = _modernized(without(schema, *_BOOKKEEPING))
        if self._dialect == "gemini" and "const" in rest:
            rest["enum"] = [rest.pop("const")]
        is_untyped = rest.keys().isdisjoint(("type", "$ref", "allOf", "anyOf", "oneOf"))
        if self._dialect == "gemini" and rest.get("enum") and is_untyped:
            kinds = list(dict.fromkeys(_TYPE_NAMES[type(item)] for item in rest["enum"]))
            rest["type"] = kinds[0] if len(kinds) == 1 else kinds
        parts = rest.pop("allOf", [])
        expand = expand or len(parts) > 1 or "properties" in rest
        node = {key: rest.pop(key) for key in list(rest) if self._takes(key, rest[key])}
        node |= self._object(rest, path)
        node |= self._array(rest, path, node.get("maxItems"))
        ref = rest.pop("$ref", None)
        keyword = "anyOf" if "anyOf" in rest else "oneOf"
        union = rest.pop(keyword, None)
        if ref is not None:
            node = _merged(node, self._reference(ref, path, expand))
        for part in parts:
            node = _merged(node, self._node(part, path, expand=expand))
        if union:
            node = _merged(node, {"anyOf": [self._node(s, path, expand=expand) for s in union]})
        if "anyOf" in node and node.keys() & {"type", *_IMPLIED_TYPES}:
            rest |= {keyword: union} if union else {"anyOf": node["anyOf"]}
            node = _without_union(node)
        return _told(node, self._spelled_out(rest, path))

    def _takes(self, key: str, value: Any) -> bool:
        if key not in _KEYWORDS[self._dialect]:
            return False
        match self._dialect, key:
            case _, "pattern":
                return _is_portable(value)
            case _, "enum" if not value:
                return False
            case "gemini", "enum":
                return all(isinstance(item, str) and item for item in value)
            case "gemini", "format":
                return bool(value == "date-time")
            case "grammar", _ if key in _COUNTS:
                return bool(value <= _MAX_REPETITIONS)
            case "grammar", _ if key in _BOUNDS:
                return bool(abs(value) <= _MAX_BOUND)
        return True

    def _object(self, rest: Object, path: tuple[str, ...]) -> Object:
        """Take the keywords of an object out of `rest`, and return them rewritten."""
        node: Object = {}
        if "properties" in rest:
            properties = rest.pop("properties").items()
            node["properties"] = {name: self._node(sub, path) for name, sub in properties}
        if isinstance(rest.get("required"), list):
            node["required"] = rest.pop("required")
        if self._dialect == "gemini":
            if isinstance(rest.get("additionalProperties"), bool):
                del rest["additionalProperties"]
        elif "patternProperties" in rest:
            node["additionalProperties"] = True
        elif "additionalProperties" in rest:
            others = rest.pop("additionalProperties")
            is_flag = isinstance(others, bool)
            node["additionalProperties"] = others if is_flag else self._node(others, path)
        return node

    def _array(self, rest: Object, path: tuple[str, ...], most: int | None) -> Object:
        """Take `items` out of `rest`. A tuple becomes an array of any of its members."""
        if "items" not in rest and "prefixItems" not in rest:
            return {}
        node: Object = {}
        members = list(rest.get("prefixItems", ()))
        others = rest.pop("items", True)
        if not members or (others is not False and (most is None or most > len(members))):
            members.append(others)
        elif others is False:
            node["maxItems"] = len(members)
        return node | {"items": _any_of(self._node(member, path) for member in members)}

    def _reference(self, ref: str, path: tuple[str, ...], expand: bool) -> Object:
        target = self._target(ref)
        if target is None:
            return _told({}, {"$ref": ref})
        if (expand or self._dialect == "gemini") and self._may_expand(ref, path):
            return self._node(target, (*path, ref), expand=expand)
        if expand or self._dialect == "gemini":
            kind = target.get("type") if isinstance(target, Mapping) else None
            return _told({"type": kind} if kind else {}, {"$ref": ref})
        if ref not in self._names:
            name = re.sub(r"[^\w-]", "_", ref.rpartition("/")[2].lstrip("#"), flags=re.ASCII)
            name = name or "Root"
            while name in self._names.values():
                name += "_"
            self._names[ref] = name
        return {"$ref": f"#/$defs/{self._names[ref]}"}

    def _may_expand(self, ref: str, path: tuple[str, ...]) -> bool:
        """Whether to expand a reference. A recursive one is expanded twice, to show its nesting."""
        self._expansions += 1
        return (
            path.count(ref) < 2
            and len(path) <= _MAX_NESTED_EXPANSIONS
            and self._expansions <= _MAX_EXPANSIONS
        )

    @functools.cached_property
    def _resolver(self) -> Any:
        return Registry().resolver_with_root(Resource.from_contents(self._root, DRAFT202012))

    def _target(self, ref: str) -> object:
        """What a reference points to, or None if that is not in this schema."""
        # The library raises the other errors for a pointer or a schema of an unexpected shape.
        with suppress(Unresolvable, AttributeError, TypeError, ValueError):
            return self._resolver.lookup(ref).contents
        return None

    def _spelled_out(self, value: Any, path: tuple[str, ...]) -> Any:
        """Rules for a description, with references expanded, as their targets may not be sent."""
        if isinstance(value, list):
            return [self._spelled_out(item, path) for item in value]
        if not isinstance(value, Mapping):
            return value
        spelled = {key: self._spelled_out(item, path) for key, item in value.items()}
        ref = value.get("$ref")
        target = self._target(ref) if isinstance(ref, str) and ref not in path else None
        if isinstance(target, Mapping) and self._may_expand(str(ref), path):
            target = self._spelled_out(without(target, *_BOOKKEEPING), (*path, str(ref)))
            return target | without(spelled, "$ref")
        return spelled


def _completed(node: Object, dialect: Dialect) -> Object:
    """Add what servers require and JSON Schema doesn't, to a node and all that it holds."""
    node = dict(node)
    if dialect in ("gemini", "grammar"):
        node = _with_required_declared(_typed(node, dialect), dialect)
    if "array" in node.get("type", ()):
        node.setdefault("items", {})
    for key in node.keys() & {"properties", "$defs"}:
        node[key] = {name: _completed(sub, dialect) for name, sub in node[key].items()}
    if "anyOf" in node:
        node["anyOf"] = [_completed(sub, dialect) for sub in node["anyOf"]]
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict) and node[key]:
            node[key] = _completed(node[key], dialect)
    return node


def _typed(node: Object, dialect: Dialect) -> Object:
    """The node with one type and only that type's keywords, or with such alternatives."""
    is_listed = dialect == "grammar" and node.keys() & {"enum", "const"}
    if is_listed or node.keys() & {"anyOf", "$ref"}:
        return node
    implied = [kind for key, kind in _IMPLIED_TYPES.items() if key in node]
    kinds = node.get("type") or implied or _TYPES
    if isinstance(kinds, str):
        return _of_type(node, kinds)
    remarks = {key: node[key] for key in ("title", "description", "default") if key in node}
    return remarks | _any_of(_of_type(without(node, *remarks), kind) for kind in kinds)


def _of_type(node: Object, kind: str) -> Object:
    foreign = [key for key, implied in _IMPLIED_TYPES.items() if implied != kind]
    return without(node, *foreign) | {"type": kind}


def _with_required_declared(node: Object, dialect: Dialect) -> Object:
    declared = node.get("properties", {})
    missing: Object = {name: {} for name in node.get("required", ()) if name not in declared}
    if not missing:
        return node
    # In a grammar, an object that declares properties has no others unless it says so.
    others = {"additionalProperties": True} if dialect == "grammar" else {}
    return others | node | {"properties": declared | missing}


def _modernized(node: Object) -> Object:
    """The spellings of older drafts and of OpenAPI, in those of draft 2020-12."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node["items"]
        node["items"] = node.pop("additionalItems", True)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    if node.pop("nullable", False) is True and isinstance(node.get("type"), str):
        node["type"] = list(dict.fromkeys([node["type"], "null"]))
    return node


def _is_portable(pattern: str) -> bool:
    """Whether the regular expression engines of all servers can compile a pattern."""
    with suppress(re.error):
        return not _UNPORTABLE.search(pattern) and bool(re.compile(pattern))
    return False


def _told(node: Object, rules: Mapping[str, Any]) -> Object:
    """The node, with rules that it can't hold added to its description."""
    if not rules:
        return node
    note = f"Must also fit this JSON Schema: {json.dumps(rules, ensure_ascii=False)}"
    return node | {"description": f"{node.get('description', '')}\n{note}".lstrip()}


def _merged(first: Object, second: Object) -> Object:
    """One node for values that fit both. Where both have a rule, the second one's is told."""
    node = first | without(second, *first)
    clashes: Object = {}
    for key in [key for key in first if key in second and first[key] != second[key]]:
        if key == "properties":
            shared = [name for name in first[key] if name in second[key]]
            both = {name: _merged(first[key][name], second[key][name]) for name in shared}
            node[key] = first[key] | second[key] | both
        elif key == "required":
            node[key] = list(dict.fromkeys([*first[key], *second[key]]))
        elif key == "description":
            node[key] = f"{first[key]}\n{second[key]}"
        elif key not in ("title", "default", "examples"):
            clashes[key] = second[key]
    return _told(node, clashes)


def _any_of(nodes: Iterable[Object]) -> Object:
    distinct = list({json.dumps(node): node for node in nodes}.values())
    if {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _without_union(node: Object) -> Object:
    """One node that has the properties of every alternative, and requires what all require."""
    branches = [_without_union(sub) if "anyOf" in sub else sub for sub in node["anyOf"]]
    branches = [sub for sub in branches if "object" in sub.get("type", "object")]
    variants: dict[str, list[Object]] = {}
    for branch in branches:
        for name, sub in branch.get("properties", {}).items():
            variants.setdefault(name, []).append(sub)
    if any(sub.get("additionalProperties", "properties" not in sub) for sub in branches):
        variants = {name: [{}] for name in variants}  # A free map allows any value under any name.
    node = without(node, "anyOf")
    if variants:
        added = {name: _any_of(subs) for name, subs in variants.items()}
        own = node.get("properties", {})
        node["properties"] = own | without(added, *own)
    lists = [branch.get("required", []) for branch in branches]
    common = [name for names in lists[:1] for name in names if all(name in n for n in lists)]
    return _merged(node, {"required": common}) if common else node


def _without_odd_names(root: Object) -> Object:
    """Move parameters such as `$filter`, which Anthropic refuses, into the description."""
    odd = {n: sub for n, sub in root["properties"].items() if not _ANTHROPIC_NAME.fullmatch(n)}
    if not odd:
        return root
    root = root | {"properties": without(root["properties"], *odd), "additionalProperties": True}
    return _told(root, {"properties": odd})
