"""What `perdure map` reads and writes."""

import csv
import json
import tracemalloc

import pytest

from perdure import PerdureError
from perdure.cli.map_input import InputFile
from perdure.cli.map_output import MAX_COLUMNS, OutputFile
from perdure.protocol.content import DataContent

TABLE = 'id,text\n7,"Café, please"\n8,"Two\nlines"\n'
LINES = '{"id": 7, "input": "Café, please"}\n{"id": 8, "input": "Two\\nlines"}\n'
ITEMS = [("7", "Café, please"), ("8", "Two\nlines")]


def saved(folder, name, data):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


async def read(path, **options):
    source = InputFile(path, **options)
    return list(source.items(await source.check(pytest.fail)))


async def problems(path, **options):
    bad = []
    with pytest.raises(PerdureError) as error:
        await InputFile(path, **options).check(bad.append)
    assert error.value.kind == "invalid_input"
    return [f"{row.place}: {row.problem}" for row in bad] or [error.value.message]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", TABLE),
        ("A.CSV", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("a.csv", TABLE.replace("\n", "\r")),
        ("a.csv", TABLE.encode("utf-16")),
        ("a.csv", 'id;text\n7;Café, please\n8;"Two\nlines"'),
        ("a.csv", '\ufeffsep=;\r\nid;text, all\r\n7;Café, please\r\n8;"Two\r\nlines"\r\n'),
        ("a.tsv", '"id"\t"text"\n"7"\t"Café, please"\n"8"\t"Two\nlines"\n'),
        ("a.csv", '\n,,\n ID , text,\n\n7, "Café, please",\n,,\n8,"Two\nlines"\n  \n'),
        ("a.csv", ',id,text\n0,7,"Café, please"\n1,8,"Two\nlines"\n'),
        ("a.csv", 'note,input,key\nx,"Café, please",7\ny,"Two\nlines",8\n'),
        ("a.jsonl", LINES),
        ("a.ndjson", "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff")),
        ("a.jsonl", LINES.encode("utf-16")),
    ],
)
async def test_a_file_is_read_however_it_was_saved(tmp_path, name, data):
    assert await read(saved(tmp_path, name, data)) == ITEMS


@pytest.mark.parametrize(
    ("name", "data", "options", "items"),
    [
        ("a.csv", TABLE.encode("cp1252"), {"encoding": "cp1252"}, ITEMS),
        ("a.csv", "text\nA\n\nB\n", {}, [("1", "A"), ("2", "B")]),
        ("a.csv", "id,a,b\n7,1,é\n", {}, [("7", '{"id": "7", "a": "1", "b": "é"}')]),
        ("a.csv", "id,a,b\n7,1,2\n", {"key": "B", "column": "a"}, [("2", "1")]),
        ("a.csv", "id,input\n7,A\n7,B\n", {"key": ""}, [("1", "A"), ("2", "B")]),
        ("a.csv", f"text\n{'x' * 500_000}\n", {}, [("1", "x" * 500_000)]),
        ("a.jsonl", '"A\u2028B"\n{"q": 0}\n', {}, [("1", "A\u2028B"), ("2", '{"q": 0}')]),
        ("a.jsonl", '{"input": {"a": [1]}}', {}, [("1", '{"a": [1]}')]),
        (
            "a.jsonl",
            '{"input": [{"role": "user", "content": "Hi"}]}',
            {},
            [("1", [{"role": "user", "content": "Hi"}])],
        ),
    ],
    ids=range(9),
)
async def test_a_row_gives_a_key_and_an_input(tmp_path, name, data, options, items):
    assert await read(saved(tmp_path, name, data), **options) == items


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        (
            "a.csv",
            b'id,text\n1,"A\nB"\n\n1,C\n2,D,E\n3\n4, \n,F\n5,caf\xe9\nid,text\n6,"G"H\n7,I\n8,"J\n',
            [
                "line 5: line 2 has the key '1' too",
                "line 6: it has 3 cells",
                "line 7: it has 1 cells",
                "line 8: the input is empty",
                "line 9: the key is empty",
                "line 10: it has bytes that are not text",
                "line 11: it repeats the header",
                "line 12: a quote is unclosed",
                "line 14: a quote is unclosed",
            ],
        ),
        (
            "a.jsonl",
            '{"inptu": "A"}\n{"input": "B"\n[1]\n{"input": 1, "input": 2}\n{"input": null}\n'
            '{"input": {"role": "tool", "content": []}}\n{"input": "fine"}\n' + "[" * 100_000,
            [
                "line 1: it has no 'input'",
                "line 2: not valid JSON",
                "line 3: expected one object",
                "line 4: the name 'input' is there 2 times",
                "line 5: the input is empty",
                "line 6: ",
                "line 8: it is nested too deeply",
            ],
        ),
        ("a.jsonl", '{"id": 1.5, "q": "A"}\n{"id": "a\\nb", "q": "B"}', ["line 1: ", "line 2: "]),
        ("a.json", '[\n  {"input": "A"}\n]', ["JSONL has one item on each line"]),
        ("a.csv", "sep=,\nid,text\n1,A,B\n", ["line 3: it has 3 cells"]),
        ("a.csv", "a,b;c\n1,2;3\n", ["line 1 has both ',' and ';'"]),
        ("a.csv", "Report\nMarch\nid;text\n1;A\n2;B\n", ["remove any title above the header"]),
        ("a.csv", "Report,\nid,text\n", ["line 2: its cell 2 has no name"]),
        ("a.csv", "text,Text\nA,B\n", ["line 1: the name 'text' is there 2 times"]),
        ("a.csv", "id,text\n", ["it has no items"]),
        ("a.xlsx", "PK", ["ends in .jsonl, .csv or .tsv"]),
    ],
    ids=range(11),
)
async def test_every_bad_row_is_named(tmp_path, name, data, expected):
    found = await problems(saved(tmp_path, name, data))
    assert len(found) == len(expected), found
    assert all(part in problem for part, problem in zip(expected, found, strict=True)), found


async def test_a_missing_column_or_file_is_named(tmp_path):
    [problem] = await problems(saved(tmp_path, "a.csv", TABLE), column="body")
    assert "no column 'body'; it has 'id', 'text'" in problem
    assert "No such file" in (await problems(tmp_path / "b.csv"))[0]


async def test_a_folder_gives_its_visible_files_but_not_the_output(tmp_path):
    clean, messy = tmp_path / "clean", tmp_path / "messy"
    for folder, text in [(clean, "é\nb"), (messy, "é\r\nb".encode("utf-16"))]:
        saved(folder, "sub/b.pdf", b"%PDF\xff\r\n")
        saved(folder, "café.txt" if folder is clean else "cafe\u0301.txt", text)
    for name in (".DS_Store", ".git/a.txt", "Thumbs.db", "~$a.docx", "__MACOSX/a.txt", "out.csv"):
        saved(messy, name, "noise")
    (messy / "sub/up").symlink_to(messy)

    items = await read(messy, skip=messy / "out.csv")
    assert items == await read(clean)
    files = {key: DataContent.model_validate(file) for key, file in items}
    assert list(files) == ["café.txt", "sub/b.pdf"]
    assert (files["café.txt"].as_text(), files["sub/b.pdf"].data) == ("é\nb", b"%PDF\xff\r\n")
    assert [key for key, _ in await read(clean, glob="*.pdf")] == ["sub/b.pdf"]


async def test_every_bad_file_is_named(tmp_path):
    for name, data in {"a.txt": " \n", "b.zzz": "x", "c.txt": b"caf\xe9", "e.txt": "fine"}.items():
        saved(tmp_path, name, data)
    (tmp_path / "d.txt").symlink_to("gone")
    for name in ("f.csv", "f.jsonl"):
        await write(tmp_path / name, [result("e.txt")])
    assert [problem.partition(";")[0] for problem in await problems(tmp_path)] == [
        "a.txt: the file is empty",
        "b.zzz: its type is unknown",
        "c.txt: it is not UTF-8 text",
        "d.txt: No such file or directory",
        "f.csv: it holds earlier results",
        "f.jsonl: it holds earlier results",
    ]


async def test_an_input_that_changes_after_its_check_is_refused(tmp_path):
    source = InputFile(saved(tmp_path, "a.csv", TABLE))
    summary = await source.check(pytest.fail)
    saved(tmp_path, "a.csv", TABLE + "9,More\n")
    with pytest.raises(PerdureError, match="changed while it was read"):
        list(source.items(summary))


def result(key, value=None, answer="", error=None):
    error = error and {"kind": error, "message": "Why"}
    answer = None if error else answer
    return {"key": key, "answer": answer, "value": value, "error": error, "cost": 1, "run_id": "r"}


async def write(path, records, **options):
    async def source():
        for record in records:
            if isinstance(record, BaseException):
                raise record
            yield record

    await OutputFile(path, **options).write(source())


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


async def test_the_fields_of_all_answers_become_columns(tmp_path):
    records = [
        result("a", error="auth"),
        result("b", {"cost": -2.5, "to": None, "paid": True}),
        result("c", {"cost": 3, "to": {"city": "Tromsø"}, "tags": ["x"], "=1": "-5"}),
    ]
    await write(tmp_path / "out.csv", records)
    assert rows(tmp_path / "out.csv") == [
        ["key", "value.cost", "paid", "to.city", "tags", "'=1", "error", "cost", "run_id"],
        ["a", "", "", "", "", "", "auth: Why", 1, "r"],
        ["b", -2.5, "true", "", "", "", "", 1, "r"],
        ["c", 3, "", "Tromsø", '["x"]', "-5", "", 1, "r"],
    ]


async def test_answers_with_ever_new_fields_stay_in_one_column(tmp_path):
    await write(tmp_path / "out.csv", [result(n, {str(n): n}) for n in range(MAX_COLUMNS + 5)])
    header, *_, last = rows(tmp_path / "out.csv")
    assert (header[1:3], json.loads(last[1])) == (["answer", "error"], {"1004": 1004})


async def test_no_cell_becomes_a_formula_and_jsonl_keeps_the_text(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " \n=1", "\t1", "\r1", "\uff1d1"]
    plain = ["-12", "-1.5e3", "a=b", 'Say "hi",\r\nthen\u2028go']
    records = [result(text, answer=text) for text in formulas + plain]
    await write(tmp_path / "out.csv", records)
    await write(tmp_path / "out.jsonl", records)
    expected = [f"'{text}" for text in formulas] + plain
    assert [row[:2] for row in rows(tmp_path / "out.csv")[1:]] == [[t, t] for t in expected]
    lines = (tmp_path / "out.jsonl").read_text("utf-8").splitlines()
    assert list(map(json.loads, lines)) == records


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
async def test_an_output_is_replaced_whole_and_only_if_nothing_is_lost(tmp_path, name):
    path, first = tmp_path / name, [result("a", error="auth"), result("b", {"n": 1})]
    retried = [result("a", {"m": 2}), first[1]]
    with pytest.raises(KeyboardInterrupt):
        await write(path, [first[0], KeyboardInterrupt()])
    assert not list(tmp_path.iterdir())

    await write(path, first)
    path.chmod(0o600)
    await write(path, retried)
    OutputFile(path).check_unused(job_exists=True)
    whole = path.read_bytes()
    assert b"auth" not in whole
    for others in (first, retried[:1], [retried[0], result("b", {"n": 5})]):
        with pytest.raises(PerdureError, match="--overwrite"):
            await write(path, others)
    with pytest.raises(PerdureError, match="--overwrite"):
        OutputFile(path).check_unused(job_exists=False)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (whole, 0o600)
    assert list(tmp_path.iterdir()) == [path]

    path.write_text("My notes\n")
    with pytest.raises(PerdureError, match="--overwrite"):
        OutputFile(path).check_unused(job_exists=True)
    await write(path, retried, overwrite=True)
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("in.csv", "it is the input"),
        ("link.csv", "it is the input"),
        ("out.xlsx", "ends in .jsonl or .csv"),
        ("absent/out.csv", "can't be written"),
        ("folder.csv", "not a file"),
    ],
)
def test_an_output_that_can_not_work_is_refused(tmp_path, name, said):
    input = saved(tmp_path, "in.csv", TABLE)
    (tmp_path / "link.csv").symlink_to(input)
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(PerdureError, match=said):
        OutputFile(tmp_path / name, overwrite=True).check(input)


@pytest.mark.slow
async def test_memory_does_not_hold_the_rows(tmp_path):
    path = saved(tmp_path, "a.csv", "text\n" + f"{'x' * 10_000}\n" * 2000)
    source = InputFile(path)
    tracemalloc.start()
    try:
        items = source.items(await source.check(pytest.fail))
        await write(tmp_path / "out.csv", (result(key, answer=text) for key, text in items))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 10 < (tmp_path / "out.csv").stat().st_size / 10
