"""Random file operations, crashes and forks leave a workspace as they leave a plain folder."""

import asyncio
import os
import shlex
import shutil
import stat
import subprocess
from random import Random

import pytest

from perdure import Message
from perdure.snapshots.cache import Folder
from perdure.store.attempts import Attempt
from perdure.testing import Reply, ToolCall
from perdure.workspace import Workspace
from programs import require_program
from support import agent

pytestmark = pytest.mark.slow

SEED = 1
NAMES = ("a", "d", "d/a", "d/e", "d/e/f", "ö ü", "-'n\n")
COMMANDS = (
    "echo {word} >> {one}",
    "echo {word} >> {one}; echo {word} >> {two}; exit 3",
    "printf '\\000\\377{word}' > {one}",
    "yes {word} | head -c 300000 > {one}",
    # The size and the time stay as they were.
    "test -s {one} -a -f {one} && touch -r {one} t && printf {word} | head -c 1 1<> {one} "
    "&& touch -r t {one}; rm -f t",
    "rm -rf {one}; mkdir -p {one}",
    "mkdir -p {one}",
    "rm -rf {one}",
    "mv -T {one} {two}",
    "rm -rf {two}; cp -RP {one} {two}",
    "chmod 755 {one}",
    "test -f {one} && chmod 600 {one}",
    "rm -rf {one}; ln -s nowhere/{word} {one}",
)


def operation(random, folder):
    """Do something to the plain folder, and return the call that does the same."""
    word, note = f"{random.getrandbits(32):08x}", folder / "notes" / random.choice("xy")
    match random.choice(("shell", "shell", "shell", "write", "edit")):
        case "edit" if note.exists():
            old = note.read_text()
            note.write_text(old + word)
            path = str(note.relative_to(folder))
            return ToolCall("edit_file", {"path": path, "old": old, "new": old + word})
        case "edit" | "write":
            note.parent.mkdir(exist_ok=True)
            note.write_text(word)
            return ToolCall("write_file", {"path": str(note.relative_to(folder)), "content": word})
    one, two = (shlex.quote(f"./{name}") for name in random.sample(NAMES, 2))
    command = "umask 022; " + random.choice(COMMANDS).format(word=word, one=one, two=two)
    subprocess.run(["sh", "-c", command], cwd=folder, stderr=subprocess.DEVNULL)
    return ToolCall("shell", {"command": command})


def contents(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.filemode(path.stat().st_mode), path.is_file() and path.read_bytes()

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def crashes(monkeypatch):
    """Make some attempts die after their tool: before the files are saved, or before the commit."""
    saves, commits, crashed = [], [], []
    save, commit = Folder.save, Attempt.commit

    def count(calls, every):
        calls.append(None)
        if len(calls) % every == 0:
            crashed.append(every)
            raise asyncio.CancelledError

    async def save_or_crash(self, *arguments, **settings):
        count(saves, every=7)
        return await save(self, *arguments, **settings)

    async def commit_or_crash(self, *arguments, **changes):
        if isinstance(changes.get("result"), Message):
            count(commits, every=5)
        await commit(self, *arguments, **changes)

    monkeypatch.setattr(Folder, "save", save_or_crash)
    monkeypatch.setattr(Attempt, "commit", commit_or_crash)
    return crashed


async def test_a_workspace_is_like_a_plain_folder(rig, tmp_path, crashes):
    require_program("bwrap")
    random, coder = Random(SEED), agent(workspace=Workspace())
    handle = await rig.serve([], coder)
    (start := tmp_path / "start" / "d").mkdir(parents=True)
    (start / "a").write_text("first\n")
    points = []
    """Each run's steps so far, with a copy of the plain folder as it was then."""

    for number in range(4):
        source, step, folder = random.choice(points) if points else (None, 0, start.parent)
        folders, replies = [], []
        for later in range(3):
            folder = shutil.copytree(folder, tmp_path / f"plain-{number}-{later}", symlinks=True)
            calls = [operation(random, folder) for _ in range(random.randint(1, 4))]
            folders.append(folder)
            replies.append(Reply(calls=calls))
        rig.provider.script = [*replies, "Done."]
        fork = {"fork_from": {"id": source.id, "step": step}} if source else {"files": start.parent}
        run = await handle.start("Go", **fork)
        await run.result()
        points += [(run, step, folder) for step, folder in enumerate(folders, 1)]

    # Reading them all at the end also shows that no fork has changed its source.
    for number, (run, step, folder) in enumerate(points):
        await run.workspace.download(copy := tmp_path / f"copy-{number}", step=step)
        assert contents(copy) == contents(folder), folder.name
    assert len(set(crashes)) == 2
