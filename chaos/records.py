"""What each party saw: one file of JSON lines per party, outside the product's store."""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

Record = dict[str, Any]
Records = defaultdict[str, list[Record]]


class Recorder:
    """Appends a line, with its time, to the file of the party that saw something."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, party: str, /, **record: Any) -> None:
        # One unbuffered append, so that it outlasts a kill and processes can share the file.
        with (self.folder / f"{party}.jsonl").open("ab", buffering=0) as file:
            file.write(json.dumps({"at": time.time(), **record}).encode() + b"\n")


def run_of(call: str) -> str:
    """A call's name is its run's name, the number of the model's reply, and its place in that."""
    return call.rsplit("_", 2)[0]


def load(folder: Path) -> Records:
    records: Records = defaultdict(list)
    for path in folder.glob("*.jsonl"):
        records[path.stem] = [json.loads(line) for line in path.read_bytes().splitlines()]
    return records
