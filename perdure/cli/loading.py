"""Finds the agents in a user's files and modules."""

import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import cast

import perdure
from perdure.agents.agent import Agent
from perdure.protocol.errors import PerdureError

_LIBRARIES = (
    "<",
    str(Path(perdure.__file__).parent),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def load_agents(sources: Iterable[str]) -> list[Agent]:
    """Every `Agent` at the top level of these files or modules."""
    agents: dict[str, Agent] = {}
    origins: dict[str, str] = {}
    for source in sources:
        found = {k: v for k, v in vars(_import(source)).items() if isinstance(v, Agent)}
        if not found:
            raise PerdureError(
                "invalid_input",
                f"{source} has no Agent at its top level. "
                'Add one, such as: helper = Agent("helper", model="openai:gpt-5.4")',
            )
        for variable, agent in found.items():
            origin = f"`{variable}` in {source}"
            if agents.setdefault(agent.name, agent) is not agent:
                raise PerdureError(
                    "invalid_input",
                    f"two agents are named {agent.name!r}: {origins[agent.name]} and {origin}. "
                    "Rename one.",
                )
            origins.setdefault(agent.name, origin)
    return list(agents.values())


def load_function(source: str, name: str) -> Callable[..., object]:
    if not callable(function := getattr(_import(source), name, None)):
        raise PerdureError("invalid_input", f"{source} has no function named {name!r}")
    return cast(Callable[..., object], function)


def _import(source: str) -> ModuleType:
    is_file = source.endswith(".py") or Path(source).name != source
    if is_file and not (source.endswith(".py") and Path(source).is_file()):
        raise PerdureError("invalid_input", f"there is no Python file at {source}")
    _search(Path.cwd())
    try:
        return _import_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        problem = f"{type(error).__name__}: {error}{where}{_hidden_package(error)}"
        raise PerdureError("invalid_input", f"can't import {source}: {problem}") from error


def _hidden_package(error: BaseException) -> str:
    """Name a user's file that was imported in place of an installed package, if there is one.

    The usual case is agents.py, since the OpenAI Agents SDK's package is called `agents`.
    """
    if not (isinstance(error, ImportError) and error.name):
        return ""
    name = error.name.partition(".")[0]
    file = (spec := importlib.machinery.PathFinder.find_spec(name)) and spec.origin
    if not file or Path(file).name != f"{name}.py" or file.startswith(_LIBRARIES):
        return ""
    if not (packages := importlib.metadata.packages_distributions().get(name)):
        return ""
    return f". {file} hides the module `{name}` of {packages[0]}, so rename that file."


def _import_file(path: Path) -> ModuleType:
    """Import it under the name that its neighbours know it by, so that it runs only once."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), path.parents))
    root = path.parents[len(packages)]
    _search(root)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if "." not in path.stem:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() == path:
            return importlib.import_module(name)

    # The name is taken, as by a second agents.py, or is one that no import statement can spell.
    spec = importlib.util.spec_from_file_location(f"_agents_{len(sys.modules)}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
