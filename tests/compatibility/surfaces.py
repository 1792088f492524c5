"""Perdure's four public surfaces, and their baselines."""

import json
import tomllib
from enum import EnumType
from importlib import import_module

import typer

from compatibility import SAVED
from compatibility.growth import breaks
from compatibility.json_surface import describe_json
from compatibility.python_surface import PythonSurface
from perdure.cli import app
from perdure.gateway.app import ENDPOINTS
from perdure.gateway.openapi import document
from perdure.protocol.schema import RETURNED, SENT, wire_schema
from perdure.protocol.values import build_schemas

BASELINES = SAVED / "baselines"
ANNOUNCED = SAVED.parent / "announced_breaks.toml"

SUBMODULES = (
    *("content", "gateway", "models", "options", "retry", "testing", "tools", "worker"),
    *("telemetry.opentelemetry", "telemetry.prometheus", "workspace"),
)
PUBLIC_MODULES = ("perdure", *(f"perdure.{name}" for name in SUBMODULES))


def python_exports():
    names = {module: import_module(module).__all__ for module in PUBLIC_MODULES}
    exports = {f"{m}.{name}": getattr(import_module(m), name) for m in names for name in names[m]}
    build_schemas()  # That completes the fields of a class.
    return exports


def python():
    return PythonSurface(python_exports()).places


def wire():
    types = wire_schema()["$defs"]
    sent = describe_json({name: types[name] for name in SENT}, types, sent=True)
    return sent | describe_json({name: types[name] for name in RETURNED}, types, sent=False)


def http():
    api, surface, sent, returned = document(ENDPOINTS, "/"), {}, {}, {}
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            route, parameters = f"{method.upper()} {path}", operation["parameters"]
            surface[route] = [f"!needs {p['name']}" for p in parameters if p.get("required")]
            surface[route] += [f"answers {status}" for status in operation["responses"]]
            sent |= {f"{route} ?{p['name']}": p["schema"] for p in parameters if p["in"] == "query"}
            for media, body in operation.get("requestBody", {}).get("content", {}).items():
                sent[f"{route} takes {media}"] = body.get("schema", {})
            for status, response in operation["responses"].items():
                for media, body in response.get("content", {}).items():
                    returned[f"{route} {status} {media}"] = body.get("schema", {})
    shared = wire_schema()["$defs"]
    own = {name: kind for name, kind in api["components"]["schemas"].items() if name not in shared}
    return surface | describe_json(sent, own, sent=True) | describe_json(returned, own, sent=False)


def cli(app=app):
    surface = {}
    group = typer.main.get_command(app)
    for name in group.commands:
        command = group.get_command(None, name)
        surface[name], position = [], 0
        for parameter in command.params:
            if parameter.param_type_name == "argument":
                spellings, position = [f"argument {position}"], position + 1
            else:
                spellings = [*parameter.opts, *parameter.secondary_opts]
            facts = _values(parameter)
            surface |= {f"{name} {spelling}": facts for spelling in spellings}
            surface[name] += [f"!needs {spellings[0]}"] if parameter.required else []
    return surface


def _values(parameter):
    kind = parameter.type_descriptor.annotation
    if isinstance(kind, EnumType):
        facts = [json.dumps(member.value) for member in kind]
    else:
        facts = [getattr(kind, "__name__", str(kind))]
    bounds = {"min": parameter.min, "max": parameter.max}
    facts += [f"!{name}={bound}" for name, bound in bounds.items() if bound is not None]
    return facts + ([f"read from {parameter.envvar}"] if parameter.envvar else [])


SURFACES = {surface.__name__: surface for surface in (python, wire, http, cli)}


def broken(name, folder=BASELINES):
    """What the surface breaks of the last release's baseline."""
    baseline = json.loads((folder / f"{name}.json").read_bytes())
    return [f"{name}: {fault}" for fault in breaks(baseline, SURFACES[name]())]


def announced(file=ANNOUNCED):
    """Each break that is meant, with the words by which the changelog announces it."""
    entries = tomllib.loads(file.read_text("utf-8")).get("break", [])
    return {finding: entry["changelog"] for entry in entries for finding in entry["findings"]}


def refuse_breaks(folder=BASELINES, file=ANNOUNCED):
    found, meant = (fault for name in SURFACES for fault in broken(name, folder)), announced(file)
    if problems := [fault for fault in found if fault not in meant]:
        raise SystemExit("\n".join(["Nothing was recorded, because users would break:", *problems]))


def replace_baselines(folder=BASELINES, file=ANNOUNCED):
    """`make baseline`: make today's surfaces the ones to keep, and forget the announced breaks."""
    refuse_breaks(folder, file)
    for name, surface in SURFACES.items():
        places = sorted(surface().items())
        lines = [
            f"{json.dumps(place)}: {json.dumps(sorted(set(facts)))}" for place, facts in places
        ]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    heading, _, _ = file.read_text("utf-8").partition("\n[[break]]")
    file.write_text(heading, "utf-8")


if __name__ == "__main__":
    replace_baselines()
