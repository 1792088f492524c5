import subprocess
import sys
from pathlib import Path

import pytest

from perdure.cli.loading import load_agents
from perdure.protocol.errors import PerdureError


def declare(name):
    return f"from perdure.agents.agent import Agent\n{name} = Agent({name!r}, model='openai:x')\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(files):
        for name, source in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(source)

    yield write
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("files", "sources"),
    [
        ({"one.py": declare("a"), "two.py": declare("b")}, ["one.py", "two"]),
        ({"x/crew.py": declare("a"), "y/crew.py": declare("b")}, ["x/crew.py", "y/crew.py"]),
        ({"json.py": declare("a"), "my-v1.2.py": declare("b")}, ["json.py", "./my-v1.2.py"]),
        (
            {"x/one.py": declare("a"), "x/two.py": "from one import a\n" + declare("b")},
            ["x/two.py", "x/one.py"],
        ),
        (
            {
                "src/shop/__init__.py": declare("a"),
                "src/shop/crew.py": "from . import a\n" + declare("b"),
            },
            ["src/shop/crew.py", "src/shop/__init__.py"],
        ),
    ],
)
def test_each_agent_is_found_once(write, files, sources):
    write(files)
    assert [agent.name for agent in load_agents(sources)] == ["a", "b"]


@pytest.mark.parametrize(
    ("files", "sources", "complaint"),
    [
        ({}, ["missing.py"], "no Python file at missing.py"),
        ({}, ["missing"], "No module named 'missing'"),
        ({"one.py": ""}, ["one.py"], "one.py has no Agent"),
        ({"one.py": "\n1 / 0"}, ["one.py"], r"ZeroDivisionError.*one.py, line 2"),
        ({"one.py": "def"}, ["one.py"], r"SyntaxError.*one.py, line 1"),
        ({"one.py": declare("a").replace("openai", "x")}, ["one"], "unknown model.*one.py, line 2"),
        (
            {"one.py": declare("a"), "two.py": declare("a")},
            ["one.py", "two.py"],
            "two agents are named 'a': `a` in one.py and `a` in two.py",
        ),
    ],
)
def test_mistakes_say_where_they_are(write, files, sources, complaint):
    write(files)
    with pytest.raises(PerdureError, match=complaint):
        load_agents(sources)


@pytest.mark.slow
@pytest.mark.parametrize("line", ["from agents import function_tool", "import agents.tool"])
def test_a_file_that_hides_an_installed_package_is_named(tmp_path, line):
    (tmp_path / "agents.py").write_text(line)
    command = [sys.executable, "-m", "perdure", "worker", "agents.py"]
    failed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "agents.py hides the module `agents` of openai-agents" in failed.stderr
