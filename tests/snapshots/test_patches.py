"""Patches, as git applies them."""

import os
import random
import subprocess

import pytest

from perdure.snapshots import diff
from perdure.snapshots.diff import EXECUTABLE, FILE, LINK, Version, can_patch, file_patch
from programs import require_program


def text(data):
    return Version(FILE, data)


NAMES = ["a b", " lead", "trail ", "t\tab", "new\nline", 'q"uo\\te', "é", "\udcff", "-x", "x b/x"]
CHANGES = {
    "edited": (text(b"a\nb\nc\n"), text(b"a\nB\nc\n")),
    "added": (None, text(b"new\n")),
    "deleted": (text(b"old\n"), None),
    "empty-added": (None, text(b"")),
    "empty-deleted": (text(b""), None),
    "emptied": (text(b"x\n"), text(b"")),
    "filled": (text(b""), text(b"x")),
    "loses-newline": (text(b"a\nb\n"), text(b"a\nb")),
    "gains-newline": (text(b"a\nb"), text(b"a\nb\nc\n")),
    "unfinished-context": (text(b"a\nb"), text(b"A\nb")),
    "crlf": (text(b"a\r\nb\r\n"), text(b"a\r\nc\r\n")),
    "to-crlf": (text(b"a\nb\n"), text(b"a\r\nb\r\n")),
    "separators": (text("a\rb\x0c\u2028c\n".encode()), text("a\rb\x0c\u2028d\n".encode())),
    "like-a-patch": (text(b"-- a\n\\ x\n"), text(b"++ b\ndiff --git a/x b/x\n")),
    "latin-1": (text(b"caf\xe9\n"), text(b"th\xe9\n")),
    "binary": (text(b"\0\1"), text(random.Random(1).randbytes(5000))),
    "binary-added": (None, Version(EXECUTABLE, b"\0")),
    "binary-deleted": (text(b"\0"), None),
    "mode": (text(b"x\n"), Version(EXECUTABLE, b"x\n")),
    "mode-and-text": (Version(EXECUTABLE, b"x\n"), text(b"y\n")),
    "link": (Version(LINK, b"a"), Version(LINK, b"../b")),
    "odd-link": (None, Version(LINK, b"\xff")),
    "to-link": (text(b"x\n"), Version(LINK, b"edited")),
    "from-link": (Version(LINK, b"edited"), text(b"x\n")),
    "to-folder": (text(b"x\n"), None),
    "to-folder/inner": (None, text(b"y\n")),
    "link-to-folder": (Version(LINK, b"nowhere"), None),
    "link-to-folder/inner": (None, text(b"y\n")),
    "to-file": (None, text(b"y\n")),
    "to-file/inner": (text(b"x\n"), None),
    **{f"text/{name}": (text(b"a\n"), text(b"b\n")) for name in NAMES},
    **{f"mode-only/{name}": (text(b""), Version(EXECUTABLE, b"")) for name in NAMES},
    **{f"empty/{name}": (None, text(b"")) for name in NAMES},
    **{name: (None, text(b"\0")) for name in NAMES},
}


def read(folder):
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = Version(LINK, os.fsencode(os.readlink(path)))
        elif path.is_file():
            found[name] = Version(
                diff.git_mode(path.stat().st_mode, is_link=False), path.read_bytes()
            )
    return found


def assert_applies(folder, changes):
    old, new = ({path: both[n] for path, both in changes.items() if both[n]} for n in (0, 1))
    for name, version in old.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if version.mode == LINK:
            path.symlink_to(os.fsdecode(version.data))
        else:
            path.write_bytes(version.data)
            path.chmod(int(version.mode, 8) & 0o777)
    patch = "".join(file_patch(path, *both) for path, both in sorted(changes.items())).encode()
    command = [require_program("git"), "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=patch, cwd=folder, check=True)
    assert read(folder) == new


def test_git_applies_every_kind_of_change(tmp_path):
    assert_applies(tmp_path, CHANGES)


def test_git_applies_random_edits(tmp_path):
    dice, changes = random.Random(24), {}
    for number in range(300):
        words = [b"%d\n" % n for n in range(dice.choice([2, 5, 200]))]
        new = list(old := dice.choices(words, k=dice.randrange(60)))
        for _ in range(dice.randrange(1, 8)):
            start = dice.randint(0, len(new))
            new[start : start + dice.randrange(4)] = dice.choices(words, k=dice.randrange(4))
        ends = [dice.choice([b"", b"", b"end"]) for _ in range(2)]
        changes[str(number)] = (text(b"".join(old) + ends[0]), text(b"".join(new) + ends[1]))
    assert_applies(tmp_path, changes)


@pytest.mark.parametrize("kinds", [2, 20_000])
def test_a_few_edits_of_a_long_file_make_a_short_patch(kinds):
    new = list(old := [b"%d\n" % (n % kinds) for n in range(20_000)])
    new[100], new[19_000] = b"one\n", b"two\n"
    del new[9000]
    patch = file_patch("a", text(b"".join(old)), text(b"".join(new)))
    assert patch.count("\n") < 50


def test_the_comparisons_grow_with_the_lines_and_not_with_their_square():
    class Line(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Line.comparisons += 1
            return str.__eq__(self, other)

    dice = random.Random(1)
    old, new = ([Line(dice.choice("abc")) for _ in range(3000)] for _ in range(2))
    diff._common_lines(old, new)
    assert Line.comparisons < 30 * 6000


@pytest.mark.parametrize(
    ("path", "is_link", "is_taken"),
    [
        (".git/index", False, False),
        ("vendor/.GIT", False, False),
        ("git~1/x", False, False),
        (".gitmodules", True, False),
        (".gitmodules", False, True),
        (".github/.gitignore", False, True),
    ],
)
def test_paths_that_git_refuses_are_known(tmp_path, path, is_link, is_taken):
    patch = file_patch(path, None, Version(LINK if is_link else FILE, b"x"))
    command = [require_program("git"), "apply", "--check"]
    done = subprocess.run(command, input=patch.encode(), cwd=tmp_path, capture_output=True)
    assert can_patch(path, is_link=is_link) == is_taken == (done.returncode == 0)
