"""Declaring a workspace, with its approval rules and its skills."""

import pytest

from perdure import ToolContext, ToolError, tool
from perdure.content import FunctionCallContent
from perdure.testing import Reply, ToolCall
from perdure.workspace import Unsandboxed, Workspace
from support import agent, waiting

SKILL = "---\nname: pdf\ndescription: Fill forms.\n---\nRun scripts/fill.sh.\n"


def save(folder, text=SKILL, name="SKILL.md"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)


def test_a_mistake_is_named_at_the_declaration():
    def shell(command: str): ...

    for settings in ({"tools": [shell]}, {"optional_tools": [shell]}):
        with pytest.raises(ValueError, match="workspace already has a tool named 'shell'"):
            agent(*settings.pop("tools", ()), workspace=Workspace(), **settings)
    with pytest.raises(ValueError, match="'shell' needs a workspace"):
        agent(tool(shell, workspace=True))
    with pytest.raises(TypeError, match="must be a Workspace"):
        agent(workspace="repo/")
    with pytest.raises(ValueError, match="'bash' is none of the tools shell, "):
        Workspace(approval={"bash": True})
    with pytest.raises(TypeError, match="such as Bubblewrap"):
        Workspace(sandbox=Unsandboxed)
    with pytest.raises(TypeError, match="skills is the path of a folder"):
        Workspace(skills="")


@pytest.mark.parametrize(
    ("approval", "names"),
    [
        (False, set()),
        (True, {"shell", "write_file", "edit_file"}),
        ({"shell": True, "read_file": lambda path: True}, {"shell", "read_file"}),
    ],
)
def test_approval_covers_the_chosen_tools(approval, names):
    assert {
        one.name for one in Workspace(approval=approval).tools if one.may_need_approval
    } == names


async def test_an_approval_rule_sees_one_spelling_of_a_path():
    workspace = Workspace(approval={"read_file": lambda path: path == ".env"})
    read = agent(workspace=workspace).offered["read_file"]
    for path in [".env", "./.env", ".env/", "/workspace/.env", "src/../.env", "other"]:
        call = FunctionCallContent(call_id="a", name="read_file", arguments={"path": path})
        assert await read.needs_approval(call, ToolContext()) == (path != "other"), path


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("\ufeff" + SKILL.replace("\n", "\r\n"), "Fill forms."),
        (SKILL.encode("utf-16"), "Fill forms."),
        ("\n--- \n# A comment\ndescription: 'It''s: good'\n---", "It's: good"),
        (
            "---\nname: pdf\ndescription: >-\n  Fill\n  forms.\nmetadata:\n  name: x\n---\n",
            "Fill forms.",
        ),
        (
            "---\nname: pdf\ndescription: Use when: a form\n  is long\n---\n",
            "Use when: a form is long",
        ),
        ('---\nname: "pdf"\ndescription: |\n  a\n  --- b\nhint: [a] [b]\n---\n---\n', "a --- b"),
        ("---\nname: pdf\ndescription: no\n---\n", "no"),
    ],
)
def test_skills_are_read_as_people_save_them(tmp_path, text, description):
    save(tmp_path / "pdf", text)
    instructions = Workspace(skills=tmp_path).instructions
    assert instructions.endswith(f"\n- pdf (/skills/pdf/SKILL.md): {description}")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("# PDF\n", "between two lines of ---"),
        ("---\nname: pdf\ndescription: a\n", "between two lines of ---"),
        ("---\nname: pdf\n---\n", "needs a description"),
        ("---\nname: pdf\ndescription:\n  - a\n---\n", "needs a description"),
        ("---\nname: [a, b]\ndescription: a\n---\n", "its name must be"),
        ('---\nname: pdf\ndescription: "a\n---\n', "never closed"),
        (b"---\nname: caf\xe9\n---\n", "save it as UTF-8$"),
    ],
)
def test_a_bad_skill_is_named(tmp_path, text, reason):
    save(tmp_path / "pdf", text)
    with pytest.raises(ValueError, match=f"pdf/SKILL.md: .*{reason}"):
        Workspace(skills=tmp_path)


def test_skills_are_found_in_groups_and_through_links(tmp_path):
    with pytest.raises(ValueError, match="holds no skill"):
        Workspace(skills=tmp_path)
    with pytest.raises(ValueError, match="none is not a folder"):
        Workspace(skills=tmp_path / "none")
    save(tmp_path / "skills/office/pdf", name="skill.md")
    save(tmp_path / "skills/.git/old")
    save(tmp_path / "elsewhere", "---\ndescription: Draw.\n---\n")
    (tmp_path / "skills/chart").symlink_to(tmp_path / "elsewhere")
    assert Workspace(skills=tmp_path / "skills").settings.mounts == {
        "/skills/chart": tmp_path / "elsewhere",
        "/skills/pdf": tmp_path / "skills/office/pdf",
    }
    save(tmp_path / "copy", name="SKILL.md.txt")
    with pytest.raises(ValueError, match="txt: the file must be named SKILL"):
        Workspace(skills=tmp_path / "copy")
    save(tmp_path / "copy")
    with pytest.raises(ValueError, match="are both named 'pdf'"):
        Workspace(skills=[tmp_path / "skills", tmp_path / "copy"])


@pytest.mark.parametrize("sandbox", [None, Unsandboxed()])
def test_a_skill_can_be_read_and_not_written(tmp_path, sandbox):
    save(tmp_path / "pdf")
    save(tmp_path, "private", "note")
    (tmp_path / "pdf/link").symlink_to("../note")
    workspace = Workspace(skills=tmp_path, sandbox=sandbox)
    tools, ctx = agent(workspace=workspace).offered, ToolContext(workspace=tmp_path / "work")
    at = tmp_path / "pdf" if sandbox else "/skills/pdf"
    assert f"({at}/SKILL.md)" in workspace.instructions
    assert "Run scripts" in tools["read_file"](ctx, f"{at}/SKILL.md")
    assert tools["search_files"](ctx, "Run", f"{at}") == f"{at}/SKILL.md:5:Run scripts/fill.sh."
    with pytest.raises(ToolError, match="read-only"):
        tools["write_file"](ctx, f"{at}/SKILL.md", "")
    with pytest.raises(ToolError, match="through a link"):
        tools["read_file"](ctx, f"{at}/link")


@pytest.mark.slow
async def test_a_model_uses_a_skill_and_hands_over_its_work(rig, tmp_path):
    save(tmp_path / "skills/pdf")
    script = r"printf '\x89PNG\r\n\x1a\n' > form.png; touch /skills/pdf/changed"
    save(tmp_path / "skills/pdf/scripts", script, "fill.sh")
    calls = [
        ToolCall("read_file", {"path": "/skills/pdf/SKILL.md"}),
        ToolCall("shell", {"command": "bash /skills/pdf/scripts/fill.sh"}),
        ToolCall("read_file", {"path": "form.png"}),
        ToolCall("share_file", {"path": "./form.png"}),
    ]
    workspace = Workspace(skills=tmp_path / "skills", approval={"shell": True})
    clerk = agent(instructions=lambda ctx: "Be brief.", workspace=workspace)
    handle = await rig.serve([Reply(calls=calls), "Done"], clerk)
    run = await handle.start("Go", instructions="Today is Monday.")
    [pending] = (await waiting(run)).pending_approvals
    await run.approve(pending.call_id)
    [file] = (await run.result()).files

    assert (file.name, file.data) == ("form.png", b"\x89PNG\r\n\x1a\n")
    first, last = rig.provider.requests
    assert first.instructions == last.instructions
    assert first.instructions.startswith("Be brief.\n\n")
    assert first.instructions.endswith("SKILL.md): Fill forms.\nToday is Monday.")
    assert "fill.sh" not in str(first.body)
    assert "Run scripts/fill.sh." in last.tool_results[0]
    assert "Read-only file system" in last.tool_results[1]
    assert file.uri in str(last.body)
