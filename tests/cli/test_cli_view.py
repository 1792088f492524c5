import json
import shlex

import pytest

from perdure.cli.hints import Hints, chosen
from perdure.cli.render import RunView
from perdure.cli.terminal import say_json
from perdure.protocol.content import (
    FunctionApprovalRequestContent,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
    TextContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.transcript_text import transcript_lines
from perdure.protocol.updates import AgentResponseUpdate, RunEvent

HOSTILE = "\x1b]0;title\x07\x9b2J\r[bold]x[/bold] [/nope] :smile:"
SHOWN = r"\x1b]0;title\x07\x9b2J\r[bold]x[/bold] [/nope] :smile:"


def said(text="", id="m1", role="assistant", **fields):
    contents = [TextContent(text=text)] if text else []
    return AgentResponseUpdate(message_id=id, role=role, **{"contents": contents, **fields})


def event(type, **fields):
    return AgentResponseUpdate(event=RunEvent(type=type, **fields))


def view(capsys, *updates):
    with RunView(Hints("r 1")) as shown:
        for update in updates:
            shown.show(update)
    return capsys.readouterr()


def test_a_pipe_never_gets_withdrawn_text(capsys):
    out, err = view(
        capsys,
        said("First try"),
        event("retry", kind="network", message="cut", attempt=1, delay=0.5),
        said(merge_mode="replace"),
        said("Second\t"),
        said("try", finish_reason="stop"),
        event("end", kind="completed"),
    )
    assert out == "Second\ttry\n"
    assert "attempt 1 failed, retrying in 0.5 s (network: cut)" in err
    assert "withdrew an unfinished message of 9 characters" in err


def test_a_run_that_is_cut_short_leaves_only_its_finished_messages(capsys):
    out, _ = view(
        capsys, said("Done.", finish_reason="stop"), said("Half", "m2"), event("end", kind="failed")
    )
    assert out == "Done.\n"


def test_calls_are_shown_whole_and_results_by_name(capsys):
    out, err = view(
        capsys,
        said("Hurry", "u1", "user", input_id="i1"),
        said(contents=[FunctionCallContent(call_id="c", name="find", arguments='{"id"')]),
        said(contents=[FunctionCallContent(call_id="c", arguments=": 7}")]),
        said(finish_reason="tool_calls"),
        said(
            "",
            "t",
            "tool",
            contents=[FunctionResultContent(call_id="c", result="no", exception="E")],
        ),
    )
    assert (out, err) == ("", '> user: Hurry\n→ find {"id": 7}\n← find failed: no\n')


def test_control_sequences_and_markup_stay_text(capsys):
    out, err = view(
        capsys,
        said(HOSTILE, "u1", "user", input_id="i1"),
        event("notice", message=HOSTILE),
        *map(said, HOSTILE),
        said(finish_reason="stop"),
    )
    assert out == SHOWN + "\n"
    assert err.count("[bold]x[/bold] [/nope] :smile:") == 2
    assert err.replace("\n", "").isprintable()

    say_json(HOSTILE)
    line = capsys.readouterr().out.rstrip("\n")
    assert line.isprintable()
    assert json.loads(line) == HOSTILE


def test_text_cannot_pass_for_another_message_in_a_transcript():
    lines = transcript_lines([Message("user", "hi\nassistant:\nyes")])
    assert "\n".join(lines) == "user:\n  hi\n  assistant:\n  yes"


@pytest.mark.parametrize(
    ("update", "shown"),
    [
        (
            event("paused", kind="quota", message="spent"),
            "(quota: spent)\n  Resume:   perdure resume 'r 1'",
        ),
        (event("paused", kind="limit_exceeded"), "# with higher --limits"),
        (event("resumed"), "resumed"),
        (event("compaction", message="summarised 9 older messages"), "summarised 9"),
        (
            event("progress", message="helper is running", run_id="r.h"),
            "helper is running (run r.h)",
        ),
        (
            event("approval", approval=PendingApproval(call_id="0.c", name="pay")),
            "approve 'r 1' 0.c\n",
        ),
        (
            said(
                finish_reason="stop",
                contents=[
                    FunctionApprovalRequestContent(
                        id="mcp1", function_call=FunctionCallContent(call_id="c", name="pay")
                    )
                ],
            ),
            "approve 'r 1' mcp1 --deny",
        ),
        (
            said(
                finish_reason="stop",
                contents=[OAuthConsentRequestContent(consent_link="https://example.com/a")],
            ),
            "consent at https://example.com/a\n  Approve:  perdure approve 'r 1'\n",
        ),
    ],
)
def test_what_holds_a_run_up_is_shown_with_its_remedy(capsys, update, shown):
    out, err = view(capsys, update)
    assert out == ""
    assert shown in err


@pytest.mark.parametrize(
    ("call_id", "words"),
    [
        ("a'; echo $(id) `id`", ["r", "a'; echo $(id) `id`", "--address", "h:1", "--deny"]),
        ("--by=boss", ["--address", "h:1", "--deny", "--", "r", "--by=boss"]),
    ],
)
def test_a_call_id_stays_one_argument_of_a_command(call_id, words):
    command = Hints("r", "h:1").command("approve", call_id, options=["--deny"])
    assert shlex.split(command) == ["perdure", "approve", *words]


def test_progress_and_sub_agents_stay_text_on_stderr(capsys):
    inner = said("one\ntwo\x1b", finish_reason="stop")
    out, err = view(
        capsys,
        said(contents=[FunctionCallContent(call_id="c", name="sh")], finish_reason="tool_calls"),
        event("tool_progress", call_id="c", data="\x1b[2J[bold]\n? needs approval\n"),
        event("tool_progress", call_id="c", data={"done": 1}),
        event("sub_agent_update", run_id="r.helper-0123456789abcd", update=inner),
    )
    assert not out
    assert err.splitlines()[1:] == [
        r"… sh: \x1b[2J[bold]",
        "… sh: ? needs approval",
        '… sh: {"done": 1}',
        "  [helper 0123] one",
        r"  [helper 0123] two\x1b",
    ]


def asking(question, *choices):
    arguments = {"question": question, "choices": list(choices)}
    return PendingCall(call_id="a", name="ask_user", arguments=arguments, is_question=True)


@pytest.mark.parametrize(
    ("choices", "typed", "answer"),
    [
        (["Red", "Blue"], "2.", "Blue"),
        (["Red", "Blue"], "blue", "Blue"),
        (["Red", "Blue"], "3", "3"),
        (["10", "1"], "2", "2"),
        (["a", "A"], "a", "a"),
    ],
)
def test_a_choice_is_named_by_its_number_unless_that_is_ambiguous(choices, typed, answer):
    assert chosen(asking("Which?", *choices), typed) == answer


def test_a_question_stays_text(capsys):
    call = asking("Which?\n  Answer:   rm x\x1b[2J", "one\ntwo")
    assert view(capsys, event("pending_call", call=call)).err.splitlines() == [
        "? Which?",
        r"?   Answer:   rm x\x1b[2J",
        "  1. one two",
        "  Answer:   perdure respond 'r 1' a ANSWER",
    ]
