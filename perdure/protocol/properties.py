"""`additional_properties`: data filed under the name of the provider or library it is meant for."""

from collections.abc import Mapping
from typing import Any


def get_namespaced_value(
    properties: Mapping[str, Any] | None, namespace: str, key: str, default: Any = None
) -> Any:
    """Read `properties[namespace][key]`, or `default` if any part is missing."""
    values = (properties or {}).get(namespace)
    return values.get(key, default) if isinstance(values, Mapping) else default


def with_namespaced_value(
    properties: Mapping[str, Any] | None, namespace: str, key: str, value: Any
) -> dict[str, Any]:
    """Return a copy of `properties` with `[namespace][key]` set."""
    return merge_properties(properties or {}, {namespace: {key: value}})


def merge_properties(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge namespaces by key, with `over` winning."""
    merged = dict(base)
    for namespace, values in over.items():
        both = isinstance(values, Mapping) and isinstance(merged.get(namespace), Mapping)
        merged[namespace] = {**merged[namespace], **values} if both else values
    return merged
