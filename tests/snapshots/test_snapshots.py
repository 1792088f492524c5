"""Snapshots in the store, and the folders in which a worker works on them."""

import asyncio
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import threading
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from perdure.client.downloads import Download
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.sent_files import SentFile
from perdure.protocol.workspace_entries import WorkspaceState
from perdure.snapshots import cache as caching
from perdure.snapshots import merging
from perdure.snapshots.cache import FolderCache
from perdure.snapshots.disk import remove
from perdure.snapshots.limits import MAX_DEPTH, SnapshotLimits, WorkspaceFull
from perdure.snapshots.reading import StoredWorkspace
from perdure.snapshots.snapshots import Snapshots
from perdure.store import trees
from perdure.store.conversations import MESSAGES, ConversationRow
from perdure.store.database import insert, query
from perdure.store.forks import Source, copy_chain
from perdure.store.store import Store
from support import eventually, on_both_stores

MB = 1 << 20
NAMES = ["a", "b", "A", "two\nlines", os.fsdecode(b"\xff\xfe"), "-é 😀", ".git"]


async def open_store(url, codec=None):
    store = await Store.open(url, codec)
    await store.database.write(lambda tx: [ConversationRow.lock(tx, key) for key in "abc"])
    return store


@pytest.fixture
async def store(store_url):
    """A store with the empty conversations `a`, `b` and `c`."""
    yield (store := await open_store(store_url))
    await store.close()


@pytest.fixture
async def cache(store, tmp_path):
    yield (cache := FolderCache(store, tmp_path))
    await cache.close()


@pytest.fixture
def snapshots(store):
    return Snapshots(store, "a")


async def step(cache, store, root, change, conversation="a", **options):
    """Change a snapshot in a folder, commit it, and return the new root."""
    async with cache.folder(conversation, root) as folder:
        change(folder.path)
        saved = await folder.save(**options)
        await store.trees.write(conversation, saved.blobs, durable=False)
    return saved.root


def on_disk(folder):
    """Describe all that is in a folder, without following a link."""
    found = {}
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            found[path.name] = os.readlink(path)
        else:
            found[path.name] = (mode, on_disk(path) if stat.S_ISDIR(mode) else path.read_bytes())
    return found


async def files_of(snapshots, root):
    """The content of each file, and the target of each link."""

    def content(packs, entry):
        return os.fsencode(entry.target) or b"".join(bytes(packs.read(p)) for p in entry.pieces)

    def read(packs):
        entries = merging.walk(packs, packs.top(root), "")
        return {path: content(packs, e) for path, e in entries if e.kind != "folder"}

    return await snapshots._run(read)


async def download(store, root, folder):
    """Save a snapshot in a folder, as a client does that may overwrite files."""
    workspace = StoredWorkspace(store, "a", WorkspaceState(root=root))
    saving = Download(folder, await workspace.entries(""), overwrite=True)
    await saving.run(workspace.contents("", 0), None)


async def changed_paths(snapshots, old, new):
    return await snapshots._run(
        lambda packs: [c.path for c in merging.changes(packs, packs.top(old), packs.top(new))]
    )


async def stored(store):
    return b"".join(body for (body,) in await query(store.database, "SELECT body FROM blobs"))


async def erase(store, conversation):
    [listed] = await store.removal.family(conversation)
    assert await store.removal.delete(listed)
    await store.removal.finish("", rewrite=False)


def operate(seed, top):
    """Do some random operations, which are the same for the same seed and the same files."""
    chance = random.Random(seed)

    def somewhere():
        path = top / chance.choice(NAMES)
        while not path.is_symlink() and path.is_dir() and chance.random() < 0.7:
            path /= chance.choice(NAMES)
        return path

    def overwrite(path):
        """Keep the size and the modification time, so that only the ctime tells."""
        before = path.stat()
        path.write_bytes(chance.randbytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def append(path):
        with path.open("ab") as file:
            file.write(chance.choice([bytes(300), b"\x01", chance.randbytes(150)]))

    operations = [
        *[Path.mkdir, append, overwrite] * 2,
        lambda path: path.write_bytes(chance.randbytes(chance.choice([0, 5, 400]))),
        lambda path: path.chmod(chance.choice([0o700, 0o755, 0o777])),
        lambda path: path.symlink_to(chance.choice(["../../nowhere", "missing/\n"])),
        lambda path: path.rename(somewhere()),
        lambda path: shutil.copy(path, somewhere()),
        lambda path: remove(str(path)),
    ]
    for _ in range(chance.randrange(12)):
        operation, path = chance.choice(operations), somewhere()
        with suppress(OSError):
            if operation is operations[-1] or not path.is_symlink():
                operation(path)


@pytest.mark.parametrize("seed", range(3))
async def test_random_steps_crashes_and_rewinds_equal_a_plain_folder(
    store, snapshots, tmp_path, monkeypatch, seed
):
    for name, value in (("PIECE_BYTES", 256), ("NAMES_PER_PIECE", 2), ("SMALL_SAVE_BYTES", 200)):
        monkeypatch.setattr(trees, name, value)
    monkeypatch.setattr("perdure.snapshots.disk.PIECE_BYTES", 128)
    chance, workers = random.Random(seed), [FolderCache(store, tmp_path) for _ in range(2)]
    (first := tmp_path / "plain").mkdir()
    history = [(None, first)]
    for number in range(25):
        root, before = history[-1] if chance.random() < 0.8 else chance.choice(history)
        worker, fate, operations = chance.choice(workers), chance.random(), chance.random()
        async with worker.folder("a", root) as folder:
            assert on_disk(folder.path) == on_disk(before)
            operate(operations, folder.path)
            if fate < 0.1:
                continue
            saved = await folder.save()
            if fate < 0.2:  # The result is not committed.
                continue
            await store.trees.write("a", saved.blobs, durable=False)
        plain = shutil.copytree(before, tmp_path / f"plain-{number}", symlinks=True)
        operate(operations, plain)
        history.append((saved.root, plain))
        merged = await snapshots.merge(root, root, saved.root)
        assert (await changed_paths(snapshots, merged.root, saved.root), merged.conflicts) == (
            [],
            [],
        )
    assert any(on_disk(plain) for _, plain in history)
    for number, (root, plain) in enumerate(history[::3]):
        await download(store, root, tmp_path / f"out-{number}")
        assert on_disk(tmp_path / f"out-{number}") == on_disk(plain)
    for worker in workers:
        await worker.close()


async def test_a_saved_folder_is_what_another_worker_would_restore(store, cache, tmp_path):
    def make(top):
        (top / "file").write_text("one")
        os.utime(top / "file", ns=(10**18, 10**18))
        os.link(top / "file", top / "twin")
        os.mkfifo(top / "pipe")
        with chdir(top), socket.socket(socket.AF_UNIX) as server:
            server.bind("socket")
        (top / "program").write_text("#!")
        (top / "program").chmod(0o6755)
        (top / "shared").mkdir()
        (top / "shared").chmod(0o3777)
        with (top / "sparse").open("wb") as file:
            file.truncate(8 * MB)

    root = await step(cache, store, None, make)
    other = FolderCache(store, tmp_path)
    async with cache.folder("a", root) as warm, other.folder("a", root) as cold:
        assert on_disk(warm.path) == on_disk(cold.path)
        for top in (warm.path, cold.path):
            assert sorted(os.listdir(top)) == ["file", "program", "shared", "sparse", "twin"]
            assert (top / "program").stat().st_mode & 0o7777 == 0o755
            assert (top / "twin").stat().st_nlink == 1
            assert (top / "file").stat().st_mtime_ns == 10**18
        assert (cold.path / "sparse").stat().st_blocks < 100
    await other.close()
    assert len(await stored(store)) < 2000


LOCKED_FILES = """
import asyncio, os, sys
import encodings.idna, fcntl
from pathlib import Path
from perdure.snapshots.cache import FolderCache
from perdure.snapshots.snapshots import Snapshots
from perdure.store.store import Store

async def main(place):
    store = await Store.open(f"sqlite:///{place}/store.db")
    warm, cold = FolderCache(store, place), FolderCache(store, place)
    roots = [await Snapshots(store, "a").save({"in/deep/secret": b"0"}, creates=True)]
    for text in "12":
        async with warm.folder("a", roots[-1]) as folder:
            paths = [folder.path / name for name in ("", "in", "in/deep", "in/deep/secret")]
            for path in paths:
                path.chmod(0o700)
            paths[-1].write_text(text)
            for path in reversed(paths):
                path.chmod(0)
            saved = await folder.save()
            await store.trees.write("a", saved.blobs)
            roots.append(saved.root)
    for cache in (warm, cold):
        async with cache.folder("a", roots[1]) as folder:
            for name in ("in", "in/deep", "in/deep/secret"):
                assert (folder.path / name).stat().st_mode & 0o777 == 0
                (folder.path / name).chmod(0o700)
            assert (folder.path / name).read_text() == "1"
            (folder.path / "in").chmod(0)
        await cache.close()
    assert not list(place.glob("perdure-*/*"))
    await store.close()

if os.getuid() == 0:  # No mode stops root.
    os.chown(sys.argv[1], 65534, 65534)
    os.setuid(65534)
asyncio.run(main(Path(sys.argv[1])))
"""


@pytest.mark.slow
def test_an_ordinary_user_saves_restores_and_removes_what_it_may_not_read():
    with tempfile.TemporaryDirectory() as place:
        subprocess.run([sys.executable, "-c", LOCKED_FILES, place], check=True)


def nest(top, depth, name="d"):
    fd = os.open(top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=fd)
        fd, parent = os.open(name, os.O_RDONLY, dir_fd=fd), fd
        os.close(parent)
    os.close(os.open("end", os.O_CREAT, dir_fd=fd))
    os.close(fd)


async def test_a_path_may_be_longer_than_the_system_allows(store, cache, snapshots, tmp_path):
    root = await step(cache, store, None, lambda top: nest(top, MAX_DEPTH, "d" * 60))
    other = FolderCache(store, tmp_path)
    async with other.folder("a", root) as restored:
        again = await snapshots.save(restored.path)
    await other.close()
    assert await changed_paths(snapshots, root, again) == []
    assert (await files_of(snapshots, again))[("d" * 60 + "/") * MAX_DEPTH + "end"] == b""


def make_huge(top):
    with (top / "huge").open("wb") as file:
        file.truncate(10**11)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda top: nest(top, 1200), "nested deeper"),
        (lambda top: [(top / str(n)).touch() for n in range(2000)], "2,000 files"),
        (make_huge, "10,000,000,000 bytes"),
    ],
)
async def test_a_step_beyond_a_limit_is_undone(store, cache, snapshots, change, words):
    root = await snapshots.save({"kept": b"1"})
    before = await stored(store)
    with pytest.raises(WorkspaceFull, match=words):
        await step(cache, store, root, change, limits=SnapshotLimits(max_files=2000))
    await cache.sweep()
    assert (os.listdir(await cache.start()), await stored(store)) == ([], before)


async def test_a_step_stores_about_what_it_changed(store, cache, snapshots):
    noise = random.Random(0).randbytes
    files = {f"flat/{number}": noise(50) for number in range(1000)} | {"log": noise(5 * MB)}
    root = await snapshots.save(files)

    def change(top):
        (top / "flat/7").write_text("new")
        with (top / "log").open("ab") as log:
            log.write(b"more")
        shutil.copy(top / "log", top / "copy")

    before = len(await stored(store))
    changed = await step(cache, store, root, change)
    assert len(await stored(store)) - before < 12_000
    assert await changed_paths(snapshots, root, changed) == ["copy", "flat/7", "log"]
    assert await step(cache, store, changed, lambda top: None) == changed
    assert (await files_of(snapshots, changed))["copy"] == files["log"] + b"more"
    await snapshots.save(files, base=changed)
    assert len(await stored(store)) - before < 30_000


async def test_readers_share_a_folder_and_scan_nothing(store, cache, snapshots, monkeypatch):
    root = await step(cache, store, None, lambda top: (top / "file").write_text("1"))
    with monkeypatch.context() as patch:
        patch.delattr(caching, "Scanner")
        for _ in range(2):
            reading = [cache.folder("a", root, read_only=True) for _ in range(2)]
            async with reading[0] as one, reading[1] as other:
                assert one.path == other.path
                (one.path / "file").write_text("A reader must not do this.")
    assert await step(cache, store, root, lambda top: None) == root


async def test_a_writer_shares_no_folder_and_an_abandoned_path_is_not_used_again(cache, timings):
    timings.folder_patience = 0
    async with cache.folder("a", None, read_only=True) as read, cache.folder("a", None) as written:
        assert read.path != written.path
    await cache.sweep()
    (written.path / "late").mkdir(parents=True)
    async with cache.folder("a", None) as one, cache.folder("a", None) as other:
        assert len({one.path, other.path, written.path}) == 3
    await cache.sweep()
    assert not written.path.exists()


async def test_no_link_is_followed(store, cache, snapshots, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("mine")
    linked = await step(cache, store, None, lambda top: (top / "in").symlink_to(outside))
    assert b"mine" not in await stored(store)
    assert await files_of(snapshots, linked) == {"in": os.fsencode(outside)}
    plain = await snapshots.save({"in/secret": b"new", "file": b"new"})
    await step(cache, store, await snapshots.overlay(linked, plain), lambda top: None)
    await download(store, linked, out := tmp_path / "out")
    (out / "file").symlink_to(outside / "secret")
    (out / "own").write_text("stays")
    await download(store, plain, out)
    assert [(out / name).read_text() for name in ("in/secret", "file")] == ["new", "new"]
    assert ((outside / "secret").read_text(), (out / "own").read_text()) == ("mine", "stays")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"../x": b""}, "relative"),
        ({"/x": b""}, "relative"),
        ({"a\0": b""}, "character"),
        ({"x" * 256: b""}, "255 bytes"),
        ({"": b""}, "empty path"),
        ({"a": b"", "./a": b""}, "same file"),
        ({"a": SentFile(link="/"), "a/b": b""}, "both whole"),
        ({"a": Path("/no/such/file")}, "can't read '/no/such/file'"),
        ({"a": Path(os.devnull)}, "not a regular file"),
    ],
)
async def test_bad_files_are_refused(store, snapshots, files, words):
    with pytest.raises(PerdureError, match=words):
        await snapshots.save(files)
    assert not await stored(store)


async def test_a_failed_save_leaves_nothing_of_what_it_wrote_ahead(store, snapshots):
    with pytest.raises(PerdureError, match="not a regular file"):
        await snapshots.save({"large": os.urandom(6 * MB), "odd": Path(os.devnull)})
    assert not await stored(store)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged", "conflicts"),
    [
        ("a=1 b=1", "a=2 b=1", "a=1 b=2 c=2", "a=2 b=2 c=2", []),
        ("a=1", "a=2", "a=3", "a=2", ["a"]),
        ("a=1", "a=2", "a=2", "a=2", []),
        ("", "d/a=1", "d/b=1", "d/a=1 d/b=1", []),
        ("a=1", "a=2", "", "a=2", ["a"]),
        ("d/a=1 d/b=1", "", "d/a=2 d/b=1 d/c=1", "d/c=1", ["d/a"]),
        ("d/a=1 e/a=1", "d/a=1 d/b=1 e/a=1", "", "d/b=1", []),
        ("d/a=1", "d/a=1", "d=2", "d=2", []),
        ("d/a=1", "d/a=2", "d=2", "d/a=2", ["d"]),
        ("d=1", "d=1", "d/a=2", "d/a=2", []),
    ],
)
async def test_a_merge_keeps_both_sides_changes(store, base, ours, theirs, merged, conflicts):
    def files(text):
        return {word[:-2]: word[-1].encode() for word in text.split()}

    caller, helper = Snapshots(store, "a"), Snapshots(store, "b")
    roots = [await caller.save(files(base)), await caller.save(files(ours))]
    result = await caller.merge(*roots, await helper.save(files(theirs)), source="b")
    await erase(store, "b")
    assert (await files_of(caller, result.root), result.conflicts) == (files(merged), conflicts)


@on_both_stores
async def test_only_a_holder_reads_a_snapshot(store, cache, snapshots):
    root = await snapshots.save({"in/file": b"1"})
    [piece] = await snapshots._run(lambda p: p.listing(p.listing(p.top(root))["in"])["file"].pieces)
    for conversation, forged in (("b", root), ("a", piece.pack)):
        with pytest.raises(PerdureError, match="lacks this snapshot"):
            await files_of(Snapshots(store, conversation), forged)
        with pytest.raises(PerdureError, match="lacks this snapshot"):
            await step(cache, store, forged, print, conversation)
    with pytest.raises(PerdureError, match="lacks an input"):
        await store.uploads.read("a", Stored(stored=piece.pack))
    await snapshots.lend(root, "b")
    await erase(store, "a")
    assert await files_of(Snapshots(store, "b"), root) == {"in/file": b"1"}
    with pytest.raises(PerdureError, match="deleted"):
        await snapshots.save({"late": b"1"})
    await erase(store, "b")
    assert not await stored(store)


async def fork(store, source, roots, target):
    """Give a conversation a message for each root, and fork it at the first."""
    rows = [
        (source, f"m{n}", f"m{n - 1}" if n else None, n + 1, "run", n, f'["{root}"]'.encode())
        for n, root in enumerate(roots)
    ]

    def write(tx):
        insert(tx, MESSAGES, rows)
        copy_chain(tx, Source(source, "m0"), target)

    await store.database.write(write)


@on_both_stores
async def test_a_fork_outlives_its_source_and_keeps_only_what_it_needs(store, cache, snapshots):
    base = await snapshots.save({"first": b"<first>"})
    theirs = await Snapshots(store, "c").save({"first": b"<lost>", "new": b"<handed over>"})
    ours = await step(cache, store, base, lambda top: (top / "first").write_text("<ours>"))
    forked = (await snapshots.merge(base, ours, theirs, source="c")).root
    later = await step(cache, store, forked, lambda top: (top / "later").write_text("<later>"))
    await fork(store, "a", [forked, later], "b")
    for conversation in "ac":
        await erase(store, conversation)
    kept = await files_of(Snapshots(store, "b"), forked)
    assert kept == {"first": b"<ours>", "new": b"<handed over>"}
    left = await stored(store)
    assert [text for text in (b"<first>", b"<lost>", b"<later>") if text in left] == []


@on_both_stores
async def test_a_fork_keeps_no_unneeded_part_of_a_pack(store, cache, snapshots):
    first = await snapshots.save({"kept": b"<kept>", "gone": b"<gone>", "last": b"<last>"})
    root = await step(cache, store, first, lambda top: (top / "gone").unlink())
    await snapshots.lend(root, "c")
    await fork(store, "c", [root], "b")
    for conversation in "ac":
        await erase(store, conversation)
    assert await files_of(Snapshots(store, "b"), root) == {"kept": b"<kept>", "last": b"<last>"}
    assert b"<gone>" not in await stored(store)


@on_both_stores
async def test_a_shared_pack_keeps_only_what_its_remaining_holders_need(store, cache, snapshots):
    first = await snapshots.save({name: f"<{name}>".encode() for name in ("a", "b", "c", "both")})
    roots = {}
    for holder, others in (("b", "ac"), ("c", "ab")):
        roots[holder] = await step(
            cache, store, first, lambda top, names=others: [(top / n).unlink() for n in names]
        )
        await snapshots.lend(roots[holder], holder)
    await store.database.write(lambda tx: ConversationRow.lock(tx, "d"))
    await fork(store, "c", [roots["c"]], "d")
    for erased, left in (("a", "bc"), ("c", "bc"), ("b", "c")):
        await erase(store, erased)
        blobs = await stored(store)
        assert "".join(name for name in "abc" if f"<{name}>".encode() in blobs) == left
    assert await files_of(Snapshots(store, "d"), roots["c"]) == {"c": b"<c>", "both": b"<both>"}


class Inverting(PayloadCodec):
    """Stands for encryption, and counts its calls."""

    def __init__(self):
        self.calls = 0

    async def encode(self, payloads):
        self.calls += 1
        return [Payload(data=payload.SerializeToString()[::-1]) for payload in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data[::-1]) for payload in payloads]


async def test_the_codec_covers_every_blob_in_few_calls(store_url):
    store = await open_store(store_url, codec := Inverting())
    files = {f"name-{number}": b"content %d" % number for number in range(100)}
    root = await Snapshots(store, "a").save(files)
    rows = await query(store.database, "SELECT body FROM blobs")
    assert [body[:1] for (body,) in rows] == [b"\x01"] * codec.calls == [b"\x01"] * 3
    assert b"content" not in await stored(store)
    assert await files_of(Snapshots(store, "a"), root) == files
    await store.close()


async def test_erasure_reaches_the_cache(store, cache, timings):
    timings.folder_sweep = 0.01
    await step(cache, store, None, lambda top: (top / "erased").touch())
    home = await cache.start()
    await step(cache, store, None, lambda top: (top / "kept").touch(), "c")
    await erase(store, "a")
    await eventually(lambda: len(os.listdir(home)) == 1)
    assert [path.name for path in home.glob("*/*")] == ["kept"]


async def test_the_cache_is_bounded(store, cache, monkeypatch, timings):
    monkeypatch.setattr(caching, "CACHE_LIMITS", SnapshotLimits(max_bytes=25))
    for name in "abc":
        await step(cache, store, None, lambda top, n=name: (top / n).write_text("0" * 10), name)
    await cache.sweep()
    assert sorted(path.name for path in (await cache.start()).glob("*/*")) == ["b", "c"]
    timings.keep_folder = 0
    await cache.sweep()
    assert not os.listdir(await cache.start())


async def test_workers_share_a_private_place_and_remove_only_what_the_dead_left(
    store, cache, tmp_path
):
    root = await step(cache, store, None, lambda top: (top / "file").touch())
    home = await cache.start()
    (dead := home.parent / "worker-dead").mkdir()
    (dead / "file").touch()
    await (other := FolderCache(store, tmp_path)).start()
    await eventually(lambda: not dead.exists())
    await other.close()
    assert home.parent.stat().st_mode & 0o777 == 0o700
    assert [path.name for path in home.parent.glob("*/*/*")] == ["file"]
    shutil.rmtree(home.parent)  # Somebody clears the cache.
    assert await step(cache, store, root, lambda top: (top / "file").stat()) == root


async def test_a_cache_that_is_a_link_is_refused(store, tmp_path):
    (tmp_path / f"perdure-workspaces-{os.getuid()}").symlink_to(tmp_path)
    with pytest.raises(PerdureError, match="is a link"):
        await FolderCache(store, tmp_path).start()


async def test_a_save_runs_beside_the_event_loop_and_stops_at_a_cancel(snapshots, monkeypatch):
    content, calls, began = trees.PackWriter.content, [], threading.Event()
    cancelled = threading.Event()

    def slowly(writer, data):
        calls.append(data)
        began.set()
        assert cancelled.wait(10)
        return content(writer, data)

    monkeypatch.setattr(trees.PackWriter, "content", slowly)
    saving = asyncio.create_task(snapshots.save({str(n): b"1" for n in range(9)}))
    await eventually(began.is_set)
    saving.cancel()
    await asyncio.sleep(0)
    assert not saving.done()
    cancelled.set()
    with pytest.raises(asyncio.CancelledError):
        await saving
    assert len(calls) == 1
