"""JSON schemas as a surface."""

import json

CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "pattern"),
)


def describe_json(roots, definitions, *, sent):
    """The schemas in `roots`, by place, and those they refer to. Users send them or read them."""
    surface = {}

    def visit(place, schema):
        facts = surface.setdefault(place, [])
        for choice in schema.get("anyOf", ()):
            visit(place, choice)
        if "$ref" in schema:
            facts.append(name := schema["$ref"].rpartition("/")[2])
            inner = f"{'sent' if sent else 'returned'} {name}"
            if name in definitions and inner not in surface:
                visit(inner, definitions[name])
        elif "enum" in schema or "const" in schema:
            facts += map(json.dumps, schema.get("enum", [schema.get("const")]))
        elif "anyOf" not in schema:
            kind = schema.get("type", "any")
            facts += [kind, *(_demands(kind, schema) if sent else _promises(kind, schema))]
            for name, field in schema.get("properties", {}).items():
                visit(f"{place}.{name}", field)
            for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
                if isinstance(schema.get(key), dict):
                    visit(place + suffix, schema[key])

    for place, schema in roots.items():
        visit(place, schema)
    return surface


def _demands(kind, schema):
    rules = [f"{key}={schema[key]}" for key in CONSTRAINTS if key in schema]
    rules += [f"needs {name}" for name in schema.get("required", ())]
    rules += ["no other fields"] if schema.get("additionalProperties") is False else []
    return [f"!{kind}: {rule}" for rule in rules]


def _promises(kind, schema):
    return [f"!handle {kind}", *(f"always has {name}" for name in schema.get("required", ()))]
