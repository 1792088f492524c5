import importlib.util
import inspect
import json
import re
import shutil
import sys
from typing import Annotated

import pytest
import typer

from compatibility import SCHEMA
from compatibility.growth import breaks
from compatibility.json_surface import describe_json
from compatibility.python_surface import PythonSurface
from compatibility.surfaces import (
    ANNOUNCED,
    BASELINES,
    PUBLIC_MODULES,
    SURFACES,
    announced,
    broken,
    cli,
    python_exports,
    replace_baselines,
)


@pytest.mark.parametrize("name", SURFACES)
def test_it_has_only_grown_apart_from_the_announced_breaks(name):
    assert set(broken(name)) == {each for each in announced() if each.startswith(f"{name}: ")}


def test_the_changelog_announces_each_break():
    for finding, words in announced().items():
        changelog = (SCHEMA.parents[1] / "CHANGELOG.md").read_text("utf-8")
        assert words in " ".join(changelog.split()), finding


def test_the_docs_import_only_from_modules_that_are_checked():
    text = "".join(page.read_text("utf-8") for page in SCHEMA.parent.rglob("*.md"))
    assert set(re.findall(r"from (perdure\S*) import", text)) <= set(PUBLIC_MODULES)


def test_every_class_that_users_are_handed_can_be_imported():
    exports = python_exports()
    assert PythonSurface(exports).classes - set(filter(inspect.isclass, exports.values())) == set()


@pytest.mark.slow
def test_only_an_announced_break_gets_into_a_new_baseline(tmp_path):
    folder, listed = shutil.copytree(BASELINES, tmp_path / "baselines"), tmp_path / "breaks.toml"
    shutil.copy(ANNOUNCED, listed)
    (file := folder / "cli.json").write_text(text := json.dumps({"run --removed": []}))
    with pytest.raises(SystemExit, match="cli: run --removed is gone"):
        replace_baselines(folder, listed)
    assert file.read_text() == text

    entry = '\n[[break]]\nchangelog = "--removed"\nfindings = ["cli: run --removed is gone"]\n'
    listed.write_text(listed.read_text() + entry)
    replace_baselines(folder, listed)
    assert broken("cli", folder) == [] and announced(listed) == {}


FUNCTION = "def f(a: int | str, b: list[int | str] = (), *, c: Literal['x'] = 'x') -> int: ..."
CLASS = """
class C:
    "Public members: `size`, `get`."
    def __init__(self, a: int = 1): self.size = self.spare = a
    async def get(self) -> D: ...
"""
MODELS = """
class D(BaseModel):
    name: str
class Settings(TypedDict):
    x: NotRequired[int]
def g(**settings: Unpack[Settings]) -> None: ...
"""


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("*, c", "d: int = 0, *, c", None),
        ("a: int | str", "a: int | str | None", None),
        ("a: int | str", "a: Any", None),
        ("Literal['x']", "Literal['x', 'y']", None),
        ("Literal['x']", "str", None),
        ("name: str", "name: str; more: int = 0", None),
        ("def g(", "def new(a): ...\ndef g(", None),
        ("def g(", "def renamed(", "g is gone"),
        ("b: list", "renamed: list", "f(b) is gone"),
        ("*, c", "*, d, c", "needs d"),
        ("'x'] = 'x'", "'x']", "needs c"),
        ("str, b", "str, d=0, b", "at position 1"),
        ("a: int | str", "a: int", "no longer offers: str"),
        ("list[int | str]", "list[int]", "no longer offers: list[str]"),
        ("-> int", "-> int | None", "handle None"),
        ("a: int = 1", "a: int", "C() now demands: needs a"),
        ("self.size", "self._size", "C.size is gone"),
        ("self.spare", "self.other", None),
        ("`size`, ", "", "C.size is gone"),
        ("async def", "def", "is async"),
        ("name: str", "title: str", "D.name is gone"),
        ("NotRequired[int]", "int", "needs x"),
    ],
)
def test_changes_to_python(old, new, problem, tmp_path, monkeypatch):
    def surface(source, file):
        header = "from typing import *\nfrom pydantic import BaseModel\n"
        file.write_text(header + source)
        spec = importlib.util.spec_from_file_location("sample", file)
        monkeypatch.setitem(sys.modules, "sample", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        exports = {k: v for k, v in vars(module).items() if k in ("f", "g", "new", "renamed")}
        return PythonSurface(exports | {"sample.C": module.C}, "sample").places

    source = MODELS + CLASS + FUNCTION
    assert source.count(old) == 1
    before = surface(source, tmp_path / "old.py")
    assert_finds(breaks(before, surface(source.replace(old, new), tmp_path / "new.py")), problem)


@pytest.mark.parametrize(
    ("bases", "kind", "problem"),
    [(["is a B"], "int", None), (["is a B"], "str", "no longer offers: int"), ([], "int", "gone")],
)
def test_a_member_may_move_to_a_base_class(bases, kind, problem):
    assert_finds(breaks({"C": [], "C.size": ["int"]}, {"C": bases, "B.size": [kind]}), problem)


def assert_finds(problems, problem):
    assert problem in "\n".join(problems) if problem else problems == []


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": required}


TEXT, NULL = {"type": "string"}, {"type": "null"}
SHORT = TEXT | {"maxLength": 5}


@pytest.mark.parametrize(
    ("old", "new", "if_sent", "if_returned"),
    [
        (record(a=TEXT), record(a=TEXT, b=record("c", c=TEXT)), None, None),
        (record(a=TEXT), record(b=TEXT), "T.a is gone", "T.a is gone"),
        (record(a=TEXT), record("a", a=TEXT), "needs a", None),
        (record("a", a=TEXT), record(a=TEXT), None, "always has a"),
        (record(), record() | {"additionalProperties": False}, "no other fields", None),
        (TEXT, {"anyOf": [TEXT, NULL]}, None, "handle null"),
        ({"anyOf": [TEXT, NULL]}, TEXT, "offers: null", "offers: null"),
        (NULL, {"anyOf": [NULL, SHORT]}, None, "handle string"),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, None, None),
        ({"enum": ["a", "b"]}, {"const": "a"}, '"b"', '"b"'),
        (TEXT, SHORT, "maxLength=5", None),
        (SHORT, TEXT | {"maxLength": 6}, None, None),
        (SHORT, TEXT | {"maxLength": 4}, "maxLength=4", None),
        (TEXT | {"minLength": 1}, TEXT | {"minLength": 2}, "minLength=2", None),
        ({"items": TEXT}, {"items": NULL}, "T[] no longer", "T[] no longer"),
    ],
)
def test_changes_to_json(old, new, if_sent, if_returned):
    for sent, problem in ((True, if_sent), (False, if_returned)):
        roots = {"root": {"$ref": "#/$defs/T"}}
        surfaces = (describe_json(roots, {"T": schema}, sent=sent) for schema in (old, new))
        assert_finds(breaks(*surfaces), problem)


def original(id: str, limit: int = 1): ...
def added(id: str, limit: int = 1, json: bool = False): ...
def renamed(id: str, most: int = 1): ...
def required(id: str, other: str, limit: int = 1): ...
def narrowed(id: str, limit: Annotated[int, typer.Option(max=9)] = 1): ...


@pytest.mark.parametrize(
    ("command", "problem"),
    [(added, None), (renamed, "--limit is gone"), (required, "argument 1"), (narrowed, "max=9")],
)
def test_changes_to_commands(command, problem):
    def surface(function):
        app = typer.Typer()
        app.command("one")(function)
        app.command("two")(original)
        return cli(app)

    assert_finds(breaks(surface(original), surface(command)), problem)
