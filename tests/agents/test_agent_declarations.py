import pytest

from perdure.agents.agent import Agent
from perdure.agents.tool import tool

MODEL = "openai:gpt-5.4"


def lookup(order: str): ...


def test_tools_of_every_form():
    hosted = {"type": "web_search"}
    declared = tool(lookup, name="find")
    wrapped, *others = Agent("a", model=MODEL, tools=[lookup, declared, hosted]).tools
    assert (wrapped.name, others) == ("lookup", [declared, hosted])
    assert Agent("a", model=MODEL, tools=hosted).tools == (hosted,)
    assert Agent("a", model=MODEL, tools=declared).tools == (declared,)


def test_retry_settings_are_gathered_in_one_place():
    options = {"temperature": 0, "retry": {"max_retries": 1, "backoff": {"initial": 2}}}
    agent = Agent("a", model=MODEL, default_options=options, retry={"backoff": {"max": 9}})
    assert agent.retry == {"max_retries": 1, "backoff": {"initial": 2, "max": 9}}
    assert agent.default_options == {"temperature": 0}


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"name": ""}, "name"),
        ({"model": "opnai:gpt-5.4"}, "agent 'a'.*opnai"),
        ({"model": object()}, "or a Model"),
        ({"instructions": ("oops",)}, "instructions must be a string"),
        ({"tools": [lookup, tool(name="lookup")(lambda: None)]}, "2 tools are named 'lookup'"),
        ({"tools": ["lookup"]}, "made from a function"),
        ({"default_options": {"temprature": 1}}, "default_options: unknown field 'temprature'"),
        ({"default_options": {"model": MODEL}}, "with `model=`"),
        ({"retry": {"tries": 1}}, "retry: unknown field 'tries'"),
        ({"limits": {"steps": 1}}, "limits: unknown field 'steps'"),
    ],
)
def test_mistakes_are_reported_at_construction(settings, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        Agent(**{"name": "a", "model": MODEL, **settings})
