"""The default sandbox, which bubblewrap builds from Linux namespaces."""

import errno
import glob
import json
import os
import platform
import re
import shutil
import signal
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from stat import S_ISREG

from perdure.agents.workspace.processes import Program
from perdure.agents.workspace.sandbox import (
    PLAIN_TERMINAL,
    CommandStopped,
    SandboxSettings,
    in_units,
)
from perdure.protocol.tool_errors import ToolError
from perdure.protocol.workspace_entries import WORKSPACE

# /usr is not mounted whole, since applications and their settings live in /usr/src and the like.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SYSTEM = [f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in _PROGRAMS]
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_PYTHON = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_PUBLIC_ETC = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d os-release protocols services mime.types fonts
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates pki/tls/certs pki/tls/cert.pem
    pki/ca-trust crypto-policies java-*
""".split()  # noqa: SIM905
_OWN_ETC = {
    "/etc/passwd": "user:x:1000:1000::/tmp:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "user:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_SCRATCH = ("/tmp", "/dev/shm")
_ISOLATION = """
    --unshare-all --unshare-user --disable-userns --cap-drop ALL --uid 1000 --gid 1000
    --hostname sandbox --die-with-parent --as-pid-1 --clearenv
""".split()  # noqa: SIM905

# This is process 1, so bubblewrap exits only after the kernel has ended every other process. It
# stays in the worker's reach, in the keeper's process group, and the command gets a new session.
_INIT = """
exec 2>/dev/null
for limit in {limits}; do ulimit $limit; done
umask 022
"$1" "$BASH" -c "$2" bash 2>&1
exit $?
"""
# The devices are the host's own, and their owner needs no capability to change their modes.
_PROTECT_DEVICES = 'mount -n -o remount,bind,ro /dev && exec "$@"'
_SPARE_PROCESSES = 8
"""The kernel allows this many more, so that a check sees the excess and can name the limit."""
_OPEN_FILES_SECONDS = 1.0

_AF_VSOCK = 40
_SYSTEM_CALLS = {
    # The kernel's name for the architecture, `socket`, and the calls that are refused.
    "x86_64": (0xC000003E, 41, (248, 249, 250, 425)),
    "aarch64": (0xC00000B7, 198, (217, 218, 219, 425)),
}


class Bubblewrap:
    """Runs each command in new Linux namespaces, with the system's programs read-only."""

    async def run(
        self, command: str, folder: Path, settings: SandboxSettings, output: Callable[[bytes], None]
    ) -> int:
        """Run the command in a sandbox of its own, which is gone when this returns."""
        with ExitStack() as stack:
            descriptors: list[int] = []

            def passed(data: bytes) -> str:
                """Return the descriptor of a file that has no name, and holds the data."""
                in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
                file = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=in_memory))
                file.write(data)
                file.seek(0)
                descriptors.append(file.fileno())
                return str(file.fileno())

            launcher, info = _launcher(), passed(b"")
            options = [*_options(folder, settings, passed), "--info-fd", info]
            # Options in a file keep the values of `env` out of the list of processes.
            listed = passed(b"".join(os.fsencode(option) + b"\0" for option in options))
            script = _INIT.format(limits=_kernel_limits(settings))
            init = [_find("bash"), "-c", script, "bash", _find("setsid"), command]
            arguments = [*launcher, "--args", listed, *init]
            return await _ConfinedProgram(arguments, descriptors, int(info), settings).run(output)


def _find(program: str) -> str:
    if path := shutil.which(program, path=_SYSTEM_PATH):
        return path
    raise ToolError(f"the sandbox needs the program {program}, which is not installed")


def _launcher() -> list[str]:
    """Return the words that start bubblewrap."""
    if sys.platform != "linux":
        raise ToolError("bubblewrap needs Linux")
    if not (bwrap := shutil.which("bwrap")):
        raise ToolError("bubblewrap is not installed: there is no `bwrap` on the PATH")
    if os.geteuid() != 0:
        return [bwrap]
    private = [_find("unshare"), "--user", "--map-root-user", "--mount"]
    return [*private, _find("bash"), "-c", _PROTECT_DEVICES, "bash", bwrap]


def _options(folder: Path, settings: SandboxSettings, passed: Callable[[bytes], str]) -> list[str]:
    options = [*_ISOLATION, *(["--share-net"] if settings.network else [])]
    if rules := _seccomp_rules(platform.machine()):
        options += ["--seccomp", passed(rules)]
    options += _file_system(folder, settings, passed)
    path = ":".join([*(f"{_inside(prefix)}/bin" for prefix in _python_prefixes()), _SYSTEM_PATH])
    env = {"PATH": path, "HOME": "/tmp", "USER": "user", "LANG": "C.UTF-8", **PLAIN_TERMINAL}
    # Compiled files hold their sources' times, so they would differ from one attempt to the next.
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    for name, value in {**env, **settings.env}.items():
        options += ["--setenv", name, value]
    return options


def _file_system(
    folder: Path, settings: SandboxSettings, passed: Callable[[bytes], str]
) -> list[str]:
    """Return the options that build the file system. The last word of a step is its path there."""
    shown = _shown(settings)
    steps = [["--proc", "/proc"], ["--dev", "/dev"], ["--bind", str(folder), WORKSPACE]]
    steps += [["--size", str(scratch_size(settings)), "--tmpfs", path] for path in _SCRATCH]
    steps += [["--ro-bind", source, inside] for inside, source in shown.items()]
    steps += [["--symlink", target, link] for link, target in _links(shown).items()]
    for path, text in _OWN_ETC.items():
        if not _is_within(path, shown):
            steps.append(["--perms", "0644", "--ro-bind-data", passed(text.encode()), path])
    hidden = _hidden(shown, folder)
    steps += [["--tmpfs", path] for path in hidden]
    steps.sort(key=lambda step: step[-1].count("/"))  # A mount covers those below it.
    steps += [["--remount-ro", path] for path in (*hidden, "/proc", "/dev", "/")]
    return [*(word for step in steps for word in step), "--chdir", WORKSPACE]


def scratch_size(settings: SandboxSettings) -> int:
    """The size of /tmp, which is kept in memory."""
    return max(min(settings.max_disk, settings.max_memory // 2), 4096)


def _shown(settings: SandboxSettings) -> dict[str, str]:
    """Return the worker's paths that a command can read, by their paths in the sandbox."""
    paths = [path for path in _SYSTEM if not os.path.islink(path)]
    paths += [path for name in _PUBLIC_ETC for path in glob.glob(f"/etc/{name}")]
    paths += ["/etc/resolv.conf", "/etc/hosts"] if settings.network else []
    # A prefix can be a home or a project, so only Python's own parts of it are shown.
    paths += [f"{prefix}/{name}" for prefix in _python_prefixes() for name in _PYTHON]
    shown = {_inside(path): path for path in paths if os.path.exists(path)}
    return shown | {inside: str(source) for inside, source in settings.mounts.items()}


def _python_prefixes() -> list[str]:
    """The worker's virtual environment, and the installation that it was made from."""
    prefixes = dict.fromkeys([sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)])
    return [prefix for prefix in prefixes if prefix not in ("/", "/usr", "/usr/local")]


def _inside(path: str) -> str:
    """Programs keep their paths, which scripts name, unless the workspace is in that place."""
    return f"/worker{path}" if Path(path).is_relative_to(WORKSPACE) else path


def _links(shown: dict[str, str]) -> dict[str, str]:
    """Return links such as /bin, and those that lead from the environment to its interpreter."""
    links = {path: os.path.realpath(path) for path in _SYSTEM if os.path.islink(path)}
    path = sys.executable
    while os.path.islink(path):
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        if not _is_within(path, {**shown, **links, WORKSPACE: ""}):
            links[path] = os.path.realpath(path)
    return {link: target for link, target in links.items() if not _is_within(link, shown)}


def _is_within(path: str, folders: dict[str, str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def _hidden(shown: dict[str, str], folder: Path) -> list[str]:
    """Return where the worker's own folders would show in the sandbox, as part of another."""
    private = {os.path.expanduser("~"), str(folder.parent)}
    with suppress(FileNotFoundError):
        private.add(os.getcwd())
    private = {os.path.realpath(path) for path in private if os.path.isdir(path)}
    hidden = set()
    for inside, source in shown.items():
        real = os.path.realpath(source)
        hidden |= {inside + path[len(real) :] for path in private if path.startswith(f"{real}/")}
    return sorted(hidden - shown.keys())


def _kernel_limits(settings: SandboxSettings) -> str:
    """Return the arguments of `ulimit`, which bound what can happen between two checks."""
    # Programs reserve more memory than they use, as for the stacks of their threads.
    reserved = 2 * settings.max_memory
    limits = {"c": 0, "d": reserved // 1024, "f": settings.max_disk // 1024 + 1}
    # An older kernel counts all the processes of the worker's user, and not only the sandbox's.
    if [int(number) for number in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]:
        limits["u"] = settings.max_processes + _SPARE_PROCESSES
    return " ".join(f"'-{flag} {value}'" for flag, value in limits.items())


def _seccomp_rules(machine: str) -> bytes:
    """Return a filter for what namespaces leave shared: the kernel's keyrings, and VM sockets.

    It also refuses io_uring, which can open such a socket, and the calls of other architectures.
    """
    if machine not in _SYSTEM_CALLS:
        return b""
    architecture, socket, refused = _SYSTEM_CALLS[machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, refuse = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x50000 | errno.EPERM)
    # An instruction is its code, how many to skip if true and if false, and its operand.
    rules = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    rules += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]
    for number in refused:
        rules += [(if_equal, 0, 1, number), refuse]
    rules += [(if_equal, 0, 3, socket), (load, 0, 0, 16), (if_equal, 0, 1, _AF_VSOCK), refuse]
    return b"".join(struct.pack("HBBI", *rule) for rule in [*rules, allow])


class _ConfinedProgram(Program):
    """A run of bubblewrap, whose processes are measured together through the sandbox's /proc.

    The kernel's limits are for one process each, and it exempts root from the one on their number.
    Control groups would do better, but a worker is seldom allowed to make one.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        descriptors: Sequence[int],
        info: int,
        settings: SandboxSettings,
    ) -> None:
        env = {"PATH": _SYSTEM_PATH}
        super().__init__(arguments, cwd=Path("/"), env=env, descriptors=descriptors)
        self._info, self._settings = info, settings
        self._nameless = (0, 0)
        self._nameless_at = 0.0

    def _init_pid(self) -> int | None:
        """The worker's number for the sandbox's process 1, once bubblewrap has told it."""
        try:
            return int(json.loads(os.pread(self._info, 4096, 0))["child-pid"])
        except ValueError:
            return None

    def kill(self) -> None:
        if pid := self._init_pid():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        else:
            super().kill()

    def check(self) -> None:
        root = f"/proc/{self._init_pid()}/root"
        try:
            if os.stat(f"{root}/proc").st_dev == os.stat("/proc").st_dev:
                return  # The sandbox is still being built.
            names = os.listdir(f"{root}/proc")
            scratch = sum(_used(root + path) for path in _SCRATCH)
        except OSError:
            return  # It has not begun, or has just ended.
        processes = [f"{root}/proc/{name}" for name in names if name.isdigit() and name != "1"]
        self._check_number(len(processes))
        statuses = {process: _numbers(f"{process}/status") for process in processes}
        self._check_number(sum(status.get("Threads", 1) for status in statuses.values()))
        if time.monotonic() >= self._nameless_at + _OPEN_FILES_SECONDS:
            self._nameless, self._nameless_at = _nameless(root, processes), time.monotonic()
        in_memory, on_disk = self._nameless
        if on_disk > self._settings.max_disk:
            limit = in_units(self._settings.max_disk)
            raise CommandStopped(f"it kept more than {limit} in deleted files, which is the limit")
        self._check_memory(statuses, scratch + in_memory)

    def _check_number(self, count: int) -> None:
        if count > (limit := self._settings.max_processes):
            raise CommandStopped(
                f"it had more than {limit:,} processes and threads, which is the limit"
            )

    def _check_memory(self, statuses: dict[str, dict[str, int]], in_files: int) -> None:
        limit = self._settings.max_memory
        if _memory(list(statuses.values()), in_files) <= limit:
            return
        # That sum counts a page once for each process that shares it. The exact one is slower.
        exact = [status | _numbers(f"{path}/smaps_rollup") for path, status in statuses.items()]
        if _memory(exact, in_files) > limit:
            raise CommandStopped(
                f"it used more than {in_units(limit)} of memory, which is the limit"
            )


def _memory(processes: Sequence[dict[str, int]], in_files: int) -> int:
    """Return the bytes in use. Shared memory is mostly those same files, mapped."""
    own = sum(each.get("Pss_Anon", each.get("RssAnon", 0)) for each in processes)
    shared = sum(each.get("Pss_Shmem", each.get("RssShmem", 0)) for each in processes)
    return own * 1024 + max(shared * 1024, in_files)


def _numbers(path: str) -> dict[str, int]:
    """Read a table in /proc. That of a process that has ended is empty."""
    try:
        with open(path, "rb") as file:
            found = re.findall(rb"^(Threads|[PR]ss\w+):\s+(\d+)", file.read(), re.MULTILINE)
    except OSError:
        return {}
    return {name.decode(): int(value) for name, value in found}


def _used(path: str) -> int:
    """The memory that a tmpfs takes, where even an empty file takes about a kilobyte."""
    usage = os.statvfs(path)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize + (
        usage.f_files - usage.f_ffree
    ) * 1024


def _nameless(root: str, processes: Sequence[str]) -> tuple[int, int]:
    """Return the bytes in memory and on disk of files that are open, but are in no folder."""
    files = {(stat.st_dev, stat.st_ino): stat.st_blocks * 512 for stat in _open_files(processes)}
    try:
        disk, *scratch = (os.stat(root + path).st_dev for path in (WORKSPACE, *_SCRATCH))
    except OSError:
        return 0, 0
    on_disk = sum(size for (device, _), size in files.items() if device == disk)
    elsewhere = sum(size for (device, _), size in files.items() if device not in scratch)
    return elsewhere - on_disk, on_disk


def _open_files(processes: Sequence[str]) -> Iterator[os.stat_result]:
    for process in processes:
        with suppress(OSError):
            for name in os.listdir(f"{process}/fd"):
                with suppress(OSError):
                    stat = os.stat(f"{process}/fd/{name}")
                    if S_ISREG(stat.st_mode) and not stat.st_nlink:
                        yield stat
