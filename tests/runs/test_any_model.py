import base64
import random
import sys
from asyncio.subprocess import PIPE, create_subprocess_exec

import pytest

from perdure import Content, RunError
from perdure.models import transform_output_text
from perdure.testing import Fault, Reply, ToolCall
from support import MODEL, agent, assert_folds_to, collect, events


async def test_the_next_model_takes_over_when_retries_are_spent(rig):
    def ping() -> str:
        return "pong"

    def script(request):
        if request.model == "first":
            return Reply("Lost words", fault="cut")
        return Reply("Hello") if request.tool_results else Reply(calls=[ToolCall("ping")])

    models = ["openai:first", "openai-chat:second"]
    handle = await rig.serve(script, agent(ping, model=models, retry={"max_retries": 1}))
    run = await handle.start("Hi")
    updates, response = await collect(run.stream()), await run.result()

    assert [request.model for request in rig.provider.requests] == ["first"] * 2 + ["second"] * 2
    [fallback] = events(updates, "fallback")
    assert "openai-chat:second takes over" in fallback.message
    assert response.text == "Hello"
    assert (await run.status()).step == 2
    assert_folds_to(updates, response)


async def test_a_run_fails_with_the_error_of_its_last_model(rig):
    script = [Fault(401), Fault(429, "insufficient_quota")]
    handle = await rig.serve(script, agent(model=["openai:first", "openai:second"]))
    with pytest.raises(RunError) as failure:
        await handle.run("Hi")
    assert failure.value.kind == "quota"


async def test_transformed_text_is_validated_and_deltas_are_left_alone(rig):
    model = transform_output_text(MODEL, lambda text: text.strip("`"))
    options = {"response_format": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    chunks = ["```", '{"n": 1}', "```"]
    handle = await rig.serve([Reply(chunks)], agent(model=model, default_options=options))
    run = await handle.start("Hi")
    updates, response = await collect(run.stream()), await run.result()

    deltas = [u.text for u in updates if u.merge_mode == "append" and u.role == "assistant"]
    assert "".join(deltas) == "".join(chunks)
    assert (response.text, response.value) == ('{"n": 1}', {"n": 1})
    assert_folds_to(updates, response)


@pytest.mark.slow
async def test_a_large_pdf_from_the_client_and_the_command_line_is_stored_once(rig):
    pdf = rig.folder / "report.pdf"
    pdf.write_bytes(random.Random(0).randbytes(20_000_000))
    handle = await rig.serve([Reply("Read"), Reply("Read again")])

    assert (await handle.run([Content.from_file(pdf)], session=rig.task_queue)).text == "Read"
    command = (sys.executable, "-m", "perdure", "run", "agent", "Again", "--file", str(pdf))
    command += ("--session", rig.task_queue)
    process = await create_subprocess_exec(*command, env=rig.env, stdout=PIPE)
    assert (await process.communicate())[0] == b"Read again\n"

    encoded = base64.b64encode(pdf.read_bytes()).decode()
    for request in rig.provider.requests:
        parts = request.body["input"][-1]["content"]
        assert any(part.get("file_data", "").endswith(encoded) for part in parts)
    store = await rig.client._connection.store()
    select = "SELECT length(body) FROM blobs WHERE length(body) > 1000000"
    assert len(await store.database.read(lambda tx: tx.execute(select))) == 1


async def test_a_refused_file_fails_its_run_and_not_the_session(rig):
    handle = await rig.serve(["Hello"])
    with pytest.raises(RunError, match="video/mp4"):
        await handle.run([Content.from_data(b"film", "video/mp4")], session=rig.task_queue)
    assert (await handle.run("Hi", session=rig.task_queue)).text == "Hello"
    assert "left out" in rig.provider.requests[0].user_texts[0]
