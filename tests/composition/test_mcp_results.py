import pytest
from mcp import types

from perdure.agents.mcp.results import contents_of

LONG = "eHh4" * 100
IMAGE = {"type": "image", "data": LONG, "mimeType": "image/png"}


def text(value):
    return {"type": "text", "text": value}


@pytest.mark.parametrize(
    ("blocks", "structured", "added"),
    [
        ([text('{"a": 1}')], {"a": 1}, []),
        ([text("7")], {"result": 7}, []),
        ([text("a"), text("b")], {"result": ["a", "b"]}, []),
        ([text("a")], {"content": "a"}, []),
        ([IMAGE], {"content": [IMAGE]}, []),
        ([{"type": "resource", "resource": {"uri": "a://b", "text": '{"a": 1}'}}], {"a": 1}, []),
        ([text("7")], {"celsius": 7}, ['{"celsius":7}']),
        ([text("a")], {"content": "a", "more": True}, ['{"content":"a","more":true}']),
        ([IMAGE], {"pages": [LONG], "dpi": 72}, ['{"pages":["[given above]"],"dpi":72}']),
        ([], {"result": []}, ['{"result":[]}']),
    ],
)
def test_structured_content_adds_only_what_the_blocks_lack(blocks, structured, added):
    result = types.CallToolResult.model_validate(
        {"content": blocks, "structuredContent": structured}
    )
    assert [content.text for content in contents_of(result)[len(blocks) :]] == added
