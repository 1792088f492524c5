"""What `files=` takes, and what a download does to the caller's folder."""

import os
from pathlib import Path

import pytest

from perdure import PerdureError, WorkspaceEntry
from perdure.client.downloads import Download
from perdure.client.local_files import LocalFiles
from perdure.protocol.requests import Injection, RunRequest, parse, request_of


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("repo/src").mkdir(parents=True)
    Path("repo/src/a.py").write_text("a")
    Path("a.py").write_bytes(b"\xff")
    Path("alias").symlink_to("a.py")
    os.mkfifo("repo/pipe")


@pytest.mark.parametrize(
    ("files", "sent"),
    [
        ("repo", {"src": b"", "src/a.py": b"a"}),
        (Path("repo/src/a.py"), {"a.py": b"a"}),
        (["repo/src/", Path("alias")], {"src": b"", "src/a.py": b"a", "alias": b"\xff"}),
        ({"./x//y": "é", Path("z"): b"\0"}, {"x/y": "é".encode(), "z": b"\0"}),
        ({"lib": Path("repo/src"), "b": "a.py"}, {"lib": b"", "lib/a.py": b"a", "b": b"a.py"}),
    ],
)
def test_the_forms_of_files(here, files, sent):
    found = LocalFiles.of(files).inline(1000, "").files
    assert {path: file.data for path, file in found.items()} == sent


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ("missing", "can't read 'missing'"),
        ({"a": Path("missing")}, "can't read 'missing'"),
        ("", "a path is empty"),
        ("repo/pipe", "neither a file nor a folder"),
        (["a.py", "repo/src/a.py"], "'a.py' is given twice"),
        ({"a": "", "a/b": ""}, "'a' is no folder"),
        ({"../a": ""}, "inside the workspace"),
        ({"/a": ""}, "inside the workspace"),
        ({"a\0": ""}, "NUL"),
        ({"a" * 256: ""}, "too long"),
        ({".": ""}, "names no file"),
        ({"a": 1}, "'a' is int"),
        ({1: ""}, "keys are paths"),
        (b"data", "not bytes"),
        ([b"data"], "not bytes"),
        ({"a": "x" * 1000}, "too large"),
        ({"\udcff": ""}, "no spelling"),
    ],
)
def test_a_mistake_is_named(here, files, named):
    with pytest.raises(PerdureError, match=f"invalid_input: files: .*{named}"):
        LocalFiles.of(files).inline(1000, "")


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"../a": ""}, "inside the workspace"),
        ({"a": {"link": "/etc"}, "a/b": ""}, "'a' is no folder"),
        ({"a": {"base64": "!"}}, "not valid base64"),
        ({"a": {"text": "", "link": "b"}}, "give one of"),
        ({"a": {"text": "", "mode": 0o4755}}, "mode"),
        ("/etc", "dictionary"),
    ],
)
def test_json_names_no_local_path_and_none_outside_the_workspace(files, named):
    for kind, fields in ((RunRequest, {"agent": "a"}), (Injection, {})):
        with pytest.raises(PerdureError, match=named):
            parse(kind, {**fields, "files": files})


def test_a_workflow_sends_only_files_from_memory():
    _, request = request_of("a", "Go", {"files": {"a": b"\xff"}})
    assert request.files["a"].data == b"\xff"
    with pytest.raises(PerdureError, match="reads no disk"):
        request_of("a", "Go", {"files": Path("repo")})


SRC = WorkspaceEntry("src", "folder", 0, 0o755)
APP = WorkspaceEntry("src/app.py", "file", 3, 0o644)


async def download(folder, *entries, data=b"new", overwrite=False):
    async def contents():
        for byte in data:
            yield bytes([byte])

    await Download(folder, entries, overwrite=overwrite).run(contents(), None)


@pytest.mark.parametrize("own", ["old", "longer"])
async def test_a_download_replaces_a_file_only_when_told_to(tmp_path, own):
    (tmp_path / "src").mkdir()
    (app := tmp_path / "src/app.py").write_text(own)
    entries = (WorkspaceEntry("empty", "file", 0, 0o644), SRC, APP)
    with pytest.raises(PerdureError, match=r"src/app\.py.*nothing was saved"):
        await download(tmp_path, *entries)
    assert (app.read_text(), os.listdir(tmp_path)) == (own, ["src"])
    await download(tmp_path, *entries, overwrite=True)
    await download(tmp_path, *entries)
    assert (app.read_text(), sorted(os.listdir(tmp_path))) == ("new", ["empty", "src"])


@pytest.mark.parametrize("link", ["src", "src/app.py"])
async def test_a_download_never_writes_through_a_link(tmp_path, link):
    (outside := tmp_path / "outside/src/app.py").parent.mkdir(parents=True)
    outside.write_text("own")
    (tmp_path / "out" / link).parent.mkdir(parents=True)
    (tmp_path / "out" / link).symlink_to(tmp_path / "outside" / link)
    with pytest.raises(PerdureError, match="nothing was saved"):
        await download(tmp_path / "out", SRC, APP)
    await download(tmp_path / "out", SRC, APP, overwrite=True)
    assert (outside.read_text(), (tmp_path / "out/src/app.py").read_text()) == ("own", "new")


async def test_a_download_keeps_a_folder_of_the_callers(tmp_path):
    (tmp_path / "src/app.py/own").mkdir(parents=True)
    with pytest.raises(PerdureError, match="where you have a folder"):
        await download(tmp_path, SRC, APP, overwrite=True)
    assert (tmp_path / "src/app.py/own").is_dir()


@pytest.mark.parametrize(
    ("entries", "data"),
    [
        ([WorkspaceEntry("../app.py", "file", 3, 0o644)], b"new"),
        ([WorkspaceEntry("src", "link", 0, 0o777, ".."), APP], b"new"),
        ([SRC, APP], b"ne"),
    ],
)
async def test_a_broken_download_leaves_nothing(tmp_path, entries, data):
    with pytest.raises(PerdureError):
        await download(tmp_path / "out", *entries, data=data)
    assert {path.name for path in tmp_path.rglob("*")} <= {"out"}
