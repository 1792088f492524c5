"""The file tools, called on a plain folder as a worker would call them."""

import os
import stat
import subprocess

import pytest

from perdure import ToolContext, ToolError
from perdure.agents.workspace import files, search
from perdure.workspace import Workspace

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def tools_of(**settings):
    return {tool.name: tool for tool in Workspace(**settings).tools}


TOOLS = tools_of()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def call(folder):
    async def call(name, tools=TOOLS, **arguments):
        try:
            return await tools[name].bind(arguments)(ToolContext(workspace=folder))
        except ToolError as error:
            assert f"{folder}/" not in str(error)
            return f"Error: {error}"

    return call


def fill(folder, contents):
    for path, data in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data.encode() if isinstance(data, str) else data)


async def test_paths_as_models_write_them_and_links_inside_work(folder, call):
    fill(folder, {"src/a.py": "x\n"})
    (folder / "near").symlink_to("src")
    (folder / "far").symlink_to("/workspace/src/a.py")
    (folder / "src/up").symlink_to("../near/a.py")
    spellings = ["./src/a.py", "/workspace/src/a.py", "src//../src/a.py", f"{folder}/src/a.py"]
    for path in [*spellings, "near/a.py", "far", "src/up"]:
        assert await call("read_file", path=path) == "     1\tx"
    await call("edit_file", path="far", old="x", new="y")
    assert (folder / "far").is_symlink()
    assert (folder / "src/a.py").read_text() == "y\n"


async def test_no_path_or_link_leads_out(folder, call):
    outside = folder.parent / "work-other"
    fill(outside, {"note": "private"})
    (folder / "dir").symlink_to(outside)
    (folder / "file").symlink_to("../work-other/note")
    (folder / "new").symlink_to(outside / "new")
    (folder / ".gitignore").symlink_to(outside / "note")
    fill(folder, {"private": ""})
    others = {"write_file": {"content": "x"}, "edit_file": {"old": "private", "new": "x"}}
    others["search_files"] = {"pattern": "priv"}
    for path in ["../work-other/note", f"{outside}/note", "dir", "dir/note", "file", "new"]:
        for name in TOOLS.keys() - {"shell"}:
            result = await call(name, path=path, **others.get(name, {}))
            assert result.startswith("Error") and "the workspace" in result
    assert await call("search_files", pattern="priv") == "[No matches.]"
    listed = await call("list_files")
    assert "dir/note" not in listed and listed.endswith("\nprivate")
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"note": "private"}


async def test_a_tool_with_an_approval_rule_takes_only_a_files_own_path(folder, call):
    fill(folder, {"src/a.py": "x", "a\nb": "x"})
    (folder / "docs").symlink_to("src")
    tools = tools_of(
        approval={"write_file": lambda path: path.startswith("src/"), "list_files": True}
    )
    for path in ["docs/a.py", r"\x73rc/a.py"]:
        result = await call("write_file", tools, path=path, content="y")
        assert result == f"Error: {path} leads to src/a.py. Give that path instead."
    assert await call("read_file", tools, path="docs/a.py") == "     1\tx"
    for path in ["/workspace/src/a.py", r"a\x0ab"]:
        assert (await call("write_file", tools, path=path, content="y")).startswith("Replaced")
    assert "src/a.py" in await call("list_files", tools)


async def test_secrets_in_files_are_hidden_and_ordinary_settings_are_not(folder, call):
    env = {
        "TOKEN": "secret-value",
        "PEM": "secret-line-1\nsecret-line-2\n",
        "APP_ENV": "A=secret-3",
    }
    tools = tools_of(env=env | {"NODE_ENV": "production", "PYTHONPATH": "/workspace/src"})
    fill(folder, {"rc": "production /workspace/src\nsecret-value A=secret-3\n" + env["PEM"]})
    for name, arguments in [
        ("read_file", {}),
        ("search_files", {"pattern": "."}),
        ("edit_file", {"old": "production /workspace/src\n${TOKEN}", "new": ""}),
        ("edit_file", {"old": "src", "new": "src/x"}),
    ]:
        result = await call(name, tools, path="rc", **arguments)
        assert "secret" not in result
        assert "production /workspace/src" in result and "${TOKEN} ${APP_ENV}" in result
        assert result.endswith("The file has the value itself.]")
    assert "secret-value" in (folder / "rc").read_text()


async def test_what_cannot_be_read_or_written_is_explained(folder, call):
    fill(folder, {"src/app.py": "", "data": b"a\0b"})
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    reasons = {
        "src/ap.py": "Did you mean src/app.py?",
        "src": "list_files",
        "loop": "a loop",
        "pipe": "not a regular file",
        "data": "binary file of 3 bytes",
        "src/app.py": "empty",
        "data/x": "Not a directory",
        "x" * 300: "too long",
    }
    for path, reason in reasons.items():
        assert reason in await call("read_file", path=path)
    for path in ["src", "."]:
        assert "names a folder" in await call("write_file", path=path, content="")
    with pytest.raises(ValueError, match="names a folder"):
        await call("write_file", path="new/", content="")
    assert "Not a directory" in await call("write_file", path="data/x", content="")
    assert "binary" in await call("edit_file", path="data", old="a", new="b")
    assert "doesn't exist" in await call("list_files", path="nowhere")
    assert "doesn't exist" in await call("search_files", pattern="a", path="nowhere")
    assert await call("search_files", pattern="a") == "[No matches.]"


async def test_a_listed_odd_name_can_be_read(folder, call):
    fill(folder, {"a\nb": "found", os.fsdecode(b"caf\xe9"): "found", "ü ß": "found"})
    names = (await call("list_files")).split("\n")
    assert names == ["a\\x0ab", "caf\\xe9", "ü ß"]
    assert [await call("read_file", path=name) for name in names] == ["     1\tfound"] * 3


async def test_a_long_file_is_read_in_ranges(folder, call):
    fill(folder, {"log": "".join(f"line {n}\r\n" for n in range(1, 3001))})
    fill(folder, {"wide": ("x" * 999 + "\n") * 100})
    assert (await call("read_file", path="log")).endswith("3000. Read on with offset=2001.]")
    assert await call("read_file", path="log", offset=7, limit=2) == (
        "     7\tline 7\n     8\tline 8\n[Lines 7 to 8 of 3000. Read on with offset=9.]"
    )
    assert (await call("read_file", path="log", offset=-1)).startswith("  3000\tline 3000\n")
    assert "has 3000 lines" in await call("read_file", path="log", offset=3001)
    assert (await call("read_file", path="wide")).endswith("Read on with offset=50.]")


async def test_all_of_a_long_line_can_be_read(folder, call):
    fill(folder, {"app.js": "a" * 2000 + "b" * 1_500_000 + "end\r\nnext"})
    first, second = (await call("read_file", path="app.js")).split("\n")
    assert first.endswith(
        "a… [The line has 1502003 characters. Read on with offset=1, limit=1, column=2001.]"
    )
    assert second == "     2\tnext"
    end = await call("read_file", path="app.js", limit=1, column=1_502_000)
    assert end.startswith("     1\tbend\n")


async def test_images_and_pdfs_are_known_by_their_bytes(folder, call, monkeypatch):
    fill(folder, {"shot.jpg": PNG, "paper": b"%PDF-1.7\n", "fake.png": "words"})
    _, image = await call("read_file", path="shot.jpg")
    assert (image.media_type, image.data) == ("image/png", PNG)
    assert (await call("read_file", path="paper"))[1].media_type == "application/pdf"
    assert await call("read_file", path="fake.png") == "     1\twords"
    monkeypatch.setattr(files, "MAX_IMAGE_BYTES", 10)
    assert "smaller copy" in await call("read_file", path="shot.jpg")


async def test_a_write_keeps_a_mode_and_ignores_the_umask(folder, call):
    fill(folder, {"run.sh": "old"})
    (folder / "run.sh").chmod(0o750)
    umask = os.umask(0o077)
    try:
        assert await call("write_file", path="./a/b", content="é\r\n") == "Created a/b (4 bytes)."
        assert await call("write_file", path="run.sh", content="") == "Replaced run.sh (0 bytes)."
    finally:
        os.umask(umask)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}
    assert modes == {"a": 0o755, "b": 0o644, "run.sh": 0o750}
    assert (folder / "a/b").read_bytes() == "é\r\n".encode()


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb", "b", "c\nd", b"a\nc\nd"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\r\nc", "\nb\n", "\n", b"a\r\nc"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "b", "x\ny", b"a\r\nx\ny\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"\xef\xbb\xbfa\r\n", "a\n", "b\n", b"\xef\xbb\xbfb\r\n"),
        ("\ufeffa\r\n".encode("utf-16-be"), "a", "é\nb", "\ufeffé\r\nb\r\n".encode("utf-16-be")),
        (b"caf\xe9 a\n", " a", r" \1", b"caf\xe9 \\1\n"),
        (b"", "", "a", b"a"),
    ],
)
async def test_an_edit_keeps_every_other_byte(folder, call, before, old, new, after):
    fill(folder, {"f": before})
    assert (await call("edit_file", path="f", old=old, new=new)).startswith("Replaced 1 match")
    assert (folder / "f").read_bytes() == after


SOURCE = "def total(items):\n\tresult = sum(items)\n\treturn result\n\n\nprint(total([]))\n"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("result", "x", "matches 2 times, at line 2, 3"),
        ("\n\n", "x", "matches 2 times"),
        ("    result = sum(items)\n    return result", "x", "only in whitespace"),
        ("    result = sum(items)", "x", r"Line 2 is '\tresult = sum(items)'"),
        ("     2\t\tresult = sum(items)", "x", "line numbers"),
        ("def total(items):\n\tresult = max(items)", "x", "Line 2 is"),
        ("print(totals([]))", "x", "nearest:\n     6\tprint(total([]))"),
        ("result = len(items)", "result = sum(items)", "already at line 2"),
        ("import os", "x", "Nothing in the file is like it"),
        ("", "x", "is empty"),
        ("sum", "sum", "the same"),
    ],
)
async def test_an_edit_says_why_it_did_not_match(folder, call, old, new, reason):
    fill(folder, {"f": SOURCE})
    result = await call("edit_file", path="f", old=old, new=new)
    assert result.startswith("Error") and reason in result
    assert (folder / "f").read_text() == SOURCE


async def test_an_edit_can_replace_every_match(folder, call):
    fill(folder, {"f": "a a\r\nb\r\na\r\n"})
    result = await call("edit_file", path="f", old="a", new="c", replace_all=True)
    assert result.startswith("Replaced 3 matches. The file now reads:\n     1\tc c\n")
    assert (folder / "f").read_bytes() == b"c c\r\nb\r\nc\r\n"
    fill(folder, {"f": "a" * 10_000})
    result = await call("edit_file", path="f", old="a", new="b" * 10_000, replace_all=True)
    assert "too many" in result


async def test_a_search_skips_what_git_ignores(folder, call):
    rules = "*.log\n!keep.log\n/top\nbuild/\nout/*\n!out/kept\ndocs/**/gen\n[a-c].o\n\\#x\n[z-a]\n"
    paths = "a.log keep.log top src/top build/a src/build out/a out/kept docs/gen docs/a/b/gen"
    paths += " b.o d.o #x src/local local src/b.log .github/ci.yml"
    fill(folder, dict.fromkeys(paths.split(), "needle\n"))
    fill(folder, {".gitignore": rules, "src/.gitignore": "local\r\n!b.log\r\n"})
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    by_git = subprocess.check_output(["git", "grep", "--untracked", "-l", "needle"], cwd=folder)
    fill(folder, dict.fromkeys(["node_modules/a", "env/pyvenv.cfg", ".git/x"], "needle\n"))

    async def found(**more):
        return (await call("search_files", pattern="needle", names_only=True, **more)).split()

    assert sorted(await found()) == by_git.decode().split()
    assert await found(path="src") == ["src/b.log", "src/build", "src/top"]
    assert await found(path="out") == ["out/a", "out/kept"]
    assert await found(path="node_modules") == ["node_modules/a"]
    assert len(await found(include_ignored=True)) == len(paths.split()) + 3
    assert "\nnode_modules/ (ignored)\nout/\n" in await call("list_files")


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ({"pattern": "two$"}, ["a.py:3:  two", "src/b.ts:1:two"]),
        ({"pattern": r"^\s*two", "path": "a.py"}, ["a.py:3:  two"]),
        ({"pattern": "^$"}, ["a.py:2:"]),
        ({"pattern": r"one\n\n"}, ["a.py:1:one"]),
        ({"pattern": "ONE", "ignore_case": True, "context": 1}, ["a.py:1:one", "a.py-2-"]),
        ({"pattern": "two", "glob": "*.{ts,js}"}, ["src/b.ts:1:two"]),
        ({"pattern": "two", "glob": "!src/**"}, ["a.py:3:  two"]),
        ({"pattern": "two", "glob": "src/**/*.ts", "path": "src"}, ["src/b.ts:1:two"]),
        ({"pattern": "f(x"}, ["a.py:4:f(x)"]),
    ],
)
async def test_a_search_reports_lines(folder, call, arguments, rows):
    fill(folder, {"a.py": "one\r\n\r\n  two\r\nf(x)\r\n", "src/b.ts": "two".encode("utf-16")})
    result = await call("search_files", **arguments)
    assert [row for row in result.split("\n") if "as plain text" not in row] == rows


async def test_a_search_is_bounded_in_output_and_in_time(folder, call, monkeypatch):
    fill(
        folder,
        {"many": "hit\n" * 9000, "big": "line\n" * 300_000 + "x" * 9000 + "rare" + "x" * 9000},
    )
    rows = (await call("search_files", pattern="hit")).split("\n")
    assert len(rows) == search.MAX_ROWS + 1 and rows[-1].startswith("[There are more.")
    row = await call("search_files", pattern="rare")
    assert row.startswith("big:300001:[column 8851] …x") and "rare" in row and len(row) < 500
    assert "plain text" in await call("search_files", pattern="(a{9999}){9999}")
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0.05)
    fill(folder, {"slow/a": "a" * 60 + "!"})
    assert "time ran out" in await call("search_files", pattern="(a|aa)+$", path="slow")


async def test_a_long_list_shows_the_upper_levels_first(folder, call, monkeypatch):
    fill(folder, dict.fromkeys(["a/1.py", "a/2.py", "a/b/3.py", "z.md"], ""))
    assert await call("list_files", path="/", depth=1) == "a/\nz.md"
    assert await call("list_files", pattern="a/*.py") == "a/1.py\na/2.py"
    assert await call("list_files", path="a/b/", pattern="**/*.py") == "a/b/3.py"
    monkeypatch.setattr(search, "MAX_ROWS", 3)
    *rows, note = (await call("list_files")).split("\n")
    assert rows == ["a/", "a/1.py", "z.md"] and "offset=3" in note
    assert await call("list_files", offset=3) == "a/2.py\na/b/\na/b/3.py"
