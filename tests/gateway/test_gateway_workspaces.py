"""A workspace over HTTP."""

import base64
import io
import tarfile

from event_streams import refusal

from workspacing import LARGE, serve_coder

PAGE = "<script>alert(1)</script>"


async def test_files_go_in_and_come_out_but_never_as_a_page(rig, gateway):
    await serve_coder(rig)
    http = await gateway()
    files = {
        "a.html": PAGE,
        "d/big": {"base64": base64.b64encode(LARGE).decode(), "mode": 0o700},
        "link": {"link": "/etc"},
    }
    started = await http.post("/runs", json={"agent": "agent", "input": "b=1", "files": files})
    run = rig.client.get_run(started.json()["id"])
    await run.result()
    url = f"/runs/{run.id}/workspace"

    listed = (await http.get(url, params={"step": 0})).json()
    assert [entry["path"] for entry in listed] == ["a.html", "d", "d/big", "link"]
    page, patch, archive = bodies = [
        await http.get(f"{url}/{route}") for route in ("file?path=a.html", "diff", "archive")
    ]
    assert (page.text, patch.text) == (PAGE, await run.workspace.diff())
    with tarfile.open(fileobj=io.BytesIO(archive.content)) as tar:
        assert (tar.extractfile("d/big").read(), tar.getmember("d/big").mode) == (LARGE, 0o700)
        assert (tar.extractfile("b").read(), tar.getmember("link").linkname) == (b"1", "/etc")
    for response in bodies:
        assert response.headers["content-type"] == "application/octet-stream"
        assert response.headers["content-disposition"].startswith("attachment;")
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["content-security-policy"].startswith("sandbox;")

    for query in ("path=link/hostname", "path=../a", "path=d", "", "path=b&step=-1", "step=x"):
        assert refusal(await http.get(f"{url}/file?{query}")) == (400, "invalid_input")
    assert refusal(await http.get(f"{url}/file?path=%FF")) == (404, "not_found")
    closed = await gateway(authorize=lambda request, agent, run_id: False)
    for route in ("", "/file?path=b", "/diff", "/archive"):
        assert refusal(await closed.get(url + route)) == (403, "forbidden")


async def test_a_caller_names_neither_the_gateways_files_nor_a_snapshot(gateway, tmp_path):
    http = await gateway()
    for files in (str(tmp_path), [str(tmp_path)]):
        response = await http.post("/runs", json={"agent": "agent", "files": files})
        assert refusal(response) == (400, "invalid_input")
    marks = {"core": {"sent_files": {"root": "snapshot-" + "0" * 24}}}
    message = {"role": "user", "content": "Go", "additional_properties": marks}
    response = await http.post("/runs", json={"agent": "agent", "input": message})
    assert refusal(response) == (403, "forbidden")
