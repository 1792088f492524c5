"""What a command can reach and use. Every file, key and port here is the test's own."""

import asyncio
import fcntl
import os
import shlex
import shutil
import socket
import sys
import tempfile
import venv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure import PerdureError, ToolContext, ToolError
from perdure.agents.workspace import shell
from perdure.agents.workspace.bubblewrap import Bubblewrap
from perdure.agents.workspace.masks import mask
from perdure.agents.workspace.sandbox import SandboxSettings, Unsandboxed
from perdure.agents.workspace.shell import check_sandbox, run_command, shell_tool
from support import eventually

pytestmark = pytest.mark.skipif(
    not (shutil.which("bwrap") or os.environ.get("CI")), reason="needs bubblewrap"
)
on_both = pytest.mark.parametrize("sandbox", [Bubblewrap(), Unsandboxed()], ids=["bwrap", "none"])
KEY = "sk-made-up-for-this-test"
MB = 1_000_000
# The lock is held for as long as the process in the background lives.
HOLD = "exec 9>lock; flock 9; {} sleep 60 & exec 9>&-; : >started"


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "cache/ours").mkdir(parents=True)
    return path


@pytest.fixture
def sh(folder):
    async def run(command, sandbox=None, emit=None, **settings):
        settings = SandboxSettings(**{"timeout": 50, **settings})
        ctx = ToolContext(_emit=emit)
        return await run_command(sandbox or Bubblewrap(), settings, command, folder, ctx)

    return run


def python(source):
    return f"python -S -c {shlex.quote(source)}"


def holding(sandbox):
    return HOLD.format("setsid" if isinstance(sandbox, Bubblewrap) else "")


def is_free(lock):
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@on_both
@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("true", "[Exit code 0]"),
        ("echo a; echo b >&2; printf c >/dev/stdout; exit 3", "a\nb\nc\n[Exit code 3]"),
        ("cat; read line", "[Exit code 1]"),
        (r"printf 'é\377\0\303'", "é\\xff\\x00\\xc3\n[Exit code 0]"),
        ("kill -KILL $$", "[Exit code 137]"),
        ("yes | head -1", "y\n[Exit code 0]"),
    ],
)
async def test_a_result_has_the_output_and_the_exit_code(sh, sandbox, command, result):
    assert await sh(command, sandbox) == result


@pytest.mark.parametrize("command", ["a\0b", "\ud800", "#" * 200_000], ids=["nul", "half", "long"])
async def test_a_command_that_no_shell_can_take_is_refused(sh, command):
    with pytest.raises(ToolError, match="command"):
        await sh(command)


async def test_every_worker_shows_the_same_place_and_user(sh, folder):
    assert await sh("pwd; whoami; uname -n; umask; echo hi >file") == (
        "/workspace\nuser\nsandbox\n0022\n[Exit code 0]"
    )
    assert (folder / "file").read_text() == "hi\n"


async def test_nothing_of_the_worker_can_be_read(sh, folder, tmp_path, monkeypatch):
    names = ["home/.ssh/id", "project/.env", "data/store.db", "cache/theirs/notes.txt"]
    for path in (paths := [tmp_path / name for name in names]):
        path.parent.mkdir(parents=True)
        path.write_text(KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    (folder / "link").symlink_to(paths[0])
    command = f"env; cat /proc/*/environ link ../theirs/* {shlex.join(map(str, paths))}"

    with paths[2].open() as store:
        os.set_inheritable(store.fileno(), True)
        result = await sh(f"{command} /dev/fd/{store.fileno()}")
    assert KEY not in result
    assert result.count("No such file") == 7
    assert (await sh(command, Unsandboxed())).count(KEY) >= 6, "the command finds what is there"
    assert await sh("echo /proc/[0-9]*") == "/proc/1 /proc/2\n[Exit code 0]"
    assert not {"shadow", "ssh", "environment"} & set((await sh("ls /etc")).split())
    # Not even a mount around them shows the home, the working folder or the other workspaces.
    assert await sh("find /all -type f", mounts={"/all": tmp_path}) == (
        "/all/data/store.db\n[Exit code 0]"
    )


async def test_only_the_workspace_and_tmp_can_be_written(sh, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "given").write_text("given")
    places = ["/", "/usr/bin", "/etc", "/dev", "/proc", sys.prefix + "/lib", "/data", "/tmp", "."]
    places += ["/dev/null"] if os.geteuid() == 0 else []  # Its owner could change its mode.
    source = f"import os; print([p for p in {places} if not os.statvfs(p).f_flag & os.ST_RDONLY])"
    assert await sh(python(source), mounts={"/data": data}) == "['/tmp', '.']\n[Exit code 0]"
    result = await sh(f"cat {data}/given; : >/tmp/left; : >{data}/new", mounts=[data])
    assert result.startswith("given")
    assert result.endswith("[Exit code 1. Only /workspace and /tmp can be written.]")
    assert await sh("test -e /tmp/left") == "[Exit code 1]"


async def test_a_command_has_no_privileges_and_can_get_none(sh):
    result = await sh("grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status; unshare -U true")
    assert result.split()[:6] == ["CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]
    assert "unshare failed" in result


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="has that architecture's number")
async def test_the_kernels_keyrings_are_closed(sh):
    # The call only asks what `keyctl` supports.
    source = """
import ctypes, errno
ctypes.CDLL(None, use_errno=True).syscall(250, 31, None, 0)
print(errno.errorcode[ctypes.get_errno()])
"""
    assert await sh(python(source)) == "EPERM\n[Exit code 0]"


async def test_a_port_is_reached_only_with_network(sh):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        command = f"echo hello >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert "Connection refused" in await sh(command)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert await sh(command, network=True) == "[Exit code 0]"
        server.accept()[0].close()


@on_both
async def test_env_reaches_the_command_but_no_output_or_list_of_processes(sh, folder, sandbox):
    shown, listed = [], []

    async def emit(data):
        shown.append(data["output"])
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                listed.append(KEY.encode() in path.read_bytes())
            except OSError:
                continue
        (folder / "seen").touch()

    command = """
        printf "$CI ${#TOKEN} ${TOKEN:0:9}"; until [ -e seen ]; do sleep 0.01; done; echo ${TOKEN:9}
    """
    result = await sh(command, sandbox, emit, env={"TOKEN": KEY, "CI": "1"})
    assert result == "1 24 ${TOKEN}\n[Exit code 0]"
    assert shown == ["1 24 ", "${TOKEN}\n"], "output is shown while the command runs"
    assert listed
    assert not any(listed)
    assert KEY not in repr(SandboxSettings(env={"TOKEN": KEY}))


@given(st.lists(st.text("ab ", max_size=6).map(str.encode), max_size=6))
def test_masking_does_not_depend_on_how_output_is_split(chunks):
    masks = {b"abab": b"<1>", b"aba": b"<2>", b"bb": b"<3>"}
    shown = held = b""
    for chunk in [*chunks, b"\n"]:
        text, held = mask(held + chunk, masks)
        shown += text
    assert (shown, held) == mask(b"".join(chunks) + b"\n", masks)
    assert not any(secret in shown for secret in masks)


async def test_progress_is_bounded_and_the_result_is_whole(sh, monkeypatch):
    monkeypatch.setattr(shell, "LIVE_CHARACTERS", 30_000)
    shown = []

    async def emit(data):
        shown.append(data["output"])

    assert await sh("yes | head -c 100000", emit=emit) == "y\n" * 50_000 + "[Exit code 0]"
    assert "".join(shown) == "y\n" * 15_000 + "\n[The rest of the output is only in the result.]\n"
    assert max(map(len, shown)) <= shell.EVENT_CHARACTERS


FILL = "import time; data = b'x' * 25_000_000; time.sleep(60)"
THREADS = """
import threading, time
threading.stack_size(1 << 18)
for _ in range(12): threading.Thread(target=time.sleep, args=[60]).start()
"""
NAMELESS = "import os, time; os.write(os.memfd_create('m'), bytes(25_000_000)); time.sleep(60)"


@pytest.mark.parametrize(
    ("command", "limits", "words"),
    [
        ("sleep 60", {"timeout": 0.2}, "stopped: it took more than 0.2 s"),
        ("yes", {"max_output": 1000}, "stopped: it printed more than 1,000 bytes"),
        ("for i in {1..12}; do sleep 60 & done; wait", {"max_processes": 8}, "than 8 processes"),
        (python(THREADS), {"max_processes": 8}, "more than 8 processes and threads"),
        (f"{python(FILL)} & {python(FILL)}", {"max_memory": 45 * MB}, "than 45 MB of memory"),
        (python(NAMELESS), {"max_memory": 20 * MB}, "more than 20 MB of memory"),
        (python("bytes(10**8)"), {"max_memory": 30 * MB}, "Memory is limited to 30 MB"),
        (
            "for i in 1 2; do head -c 700K /dev/zero >/tmp/$i; done",
            {"max_disk": MB},
            "/tmp is limited to 1 MB",
        ),
        (
            "for i in 1 2; do head -c 700K /dev/zero >$i; done; sleep 60",
            {"max_disk": MB},
            "grew beyond 1 MB",
        ),
        ("head -c 2M /dev/zero >big", {"max_disk": MB}, " 1 MB"),
        ("touch {1..30}; sleep 60", {"max_files": 20}, "grew beyond 20 files"),
    ],
    ids=[
        "time",
        "output",
        "processes",
        "threads",
        "memory",
        "memfd",
        "allocation",
        "tmp",
        "disk",
        "file",
        "files",
    ],
)
async def test_the_model_is_told_which_limit_was_reached(sh, command, limits, words):
    assert words in (await sh(command, **limits)).splitlines()[-1]


async def test_memory_that_processes_share_counts_once(sh):
    source = "import os, time; data = b'x' * 25_000_000; os.fork(); os.fork(); time.sleep(0.3)"
    assert await sh(python(source), max_memory=60 * MB) == "[Exit code 0]"


@on_both
@pytest.mark.parametrize("end", ["exit", "limit", "cancel"])
async def test_no_process_outlives_its_call(sh, folder, sandbox, end):
    rest = {"exit": "true", "limit": "yes", "cancel": "sleep 60"}[end]
    call = asyncio.create_task(sh(f"{holding(sandbox)}; {rest}", sandbox, max_output=10))
    if end == "cancel":
        await eventually((folder / "started").exists)
        assert not is_free(folder / "lock")
        call.cancel()
    await asyncio.wait([call])
    assert call.cancelled() == (end == "cancel")
    if isinstance(sandbox, Bubblewrap):
        assert is_free(folder / "lock"), "they have ended before the files are saved"
    await eventually(lambda: is_free(folder / "lock"))


WORKER = """
import os, sys, uvloop
from pathlib import Path
from perdure.agents.workspace import shell

async def main(kind, user, folder, *commands):
    settings = shell.SandboxSettings(max_processes=8)
    for command in ["true", *commands]:
        sandbox = getattr(shell, kind)()
        ctx = shell.ToolContext()
        print(await shell.run_command(sandbox, settings, command, Path(folder), ctx))
        if os.geteuid() != int(user):  # The first command has loaded every module.
            os.setgroups([]), os.setgid(int(user)), os.setuid(int(user))

uvloop.run(main(*sys.argv[1:]))
"""


async def spawn(sandbox, user, folder, *commands):
    arguments = [type(sandbox).__name__, str(user), folder, *commands]
    return await asyncio.create_subprocess_exec(
        sys.executable, "-c", WORKER, *arguments, stdout=asyncio.subprocess.PIPE
    )


@pytest.mark.slow
@on_both
async def test_no_process_outlives_a_killed_worker(folder, sandbox):
    worker = await spawn(sandbox, os.geteuid(), folder, f"{holding(sandbox)}; sleep 60")
    try:
        await eventually((folder / "started").exists)
        assert not is_free(folder / "lock")
    finally:
        worker.kill()
        await worker.communicate()
    await eventually(lambda: is_free(folder / "lock"))


@pytest.mark.slow
async def test_the_sandbox_holds_for_an_ordinary_user_on_uvloop():
    user = os.geteuid() or 54321
    with tempfile.TemporaryDirectory() as parent:
        (folder := Path(parent, "ours")).mkdir()
        (key := Path(parent, "key")).write_text(KEY)
        os.chmod(parent, 0o755)
        for path in (folder, key):
            os.chown(path, user, -1)
        commands = [f"whoami >/dev/stdout; : >file; test -e {key}"]
        commands += ["for i in {1..30}; do sleep 60 & echo >>count; done 2>/dev/null; wait"]
        output, _ = await (await spawn(Bubblewrap(), user, folder, *commands)).communicate()
        assert output.decode().splitlines() == [
            "[Exit code 0]",
            "user",
            "[Exit code 1]",
            "[The command was stopped: it had more than 8 processes and threads, "
            "which is the limit.]",
        ]
        assert (folder / "file").stat().st_uid == user
        assert len((folder / "count").read_text()) <= 16


async def test_an_environment_inside_the_project_works_and_shows_no_more(sh, tmp_path, monkeypatch):
    venv.create(project := tmp_path / "project", symlinks=True)
    (project / ".env").write_text(KEY)
    next(project.glob("lib/*/site-packages")).joinpath("helper.py").write_text("print('found')")
    # An installer may reach the interpreter through a link in the user's home.
    (hop := tmp_path / "python").symlink_to(os.path.realpath(sys.executable))
    (executable := project / "bin/python").unlink()
    executable.symlink_to(hop)
    monkeypatch.setattr(sys, "prefix", str(project))
    monkeypatch.setattr(sys, "executable", str(executable))
    monkeypatch.chdir(project)
    assert await sh(f"python -m helper; test -e {project}/.env") == "found\n[Exit code 1]"


@pytest.mark.parametrize(
    ("sandbox", "network", "is_safe"),
    [(Bubblewrap(), False, True), (Bubblewrap(), True, False), (Unsandboxed(), False, False)],
)
def test_a_command_runs_again_only_if_it_can_have_no_effect_outside(sandbox, network, is_safe):
    assert shell_tool(sandbox, SandboxSettings(network=network)).retry_safe == is_safe


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "no"},
        {"timeout": 0},
        {"max_memory": "4G"},
        {"max_processes": 0},
        {"env": [KEY]},
        {"env": {f"TOKEN={KEY}": ""}},
        {"env": {"TOKEN": f"{KEY}\0"}},
        {"mounts": "/data"},
        {"mounts": ["/"]},
        {"mounts": {"data": "/data"}},
        {"mounts": {"//tmp/../workspace/data": "/data"}},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))) as raised:
        SandboxSettings(**settings)
    assert KEY not in str(raised.value)


async def test_the_check_refuses_what_would_show_the_store(tmp_path):
    (store := tmp_path / "store.db").touch()

    class Leaky:
        run = Unsandboxed.run

    for sandbox, mounts, words in [
        (Bubblewrap(), {"/data": tmp_path}, "could read .*store.db"),
        (Bubblewrap(), [tmp_path / "absent"], "absent, which is missing"),
        (Leaky(), [], "commands can read .*store.db"),
    ]:
        with pytest.raises(PerdureError, match=words):
            await check_sandbox("coder", sandbox, SandboxSettings(mounts=mounts), [store])
    await check_sandbox("coder", Bubblewrap(), SandboxSettings(), [store])
    await check_sandbox("coder", Unsandboxed(), SandboxSettings(), [store])
