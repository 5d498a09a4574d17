"""A read that the conversation shows, and the thread's log lacks, is not taken for none."""

import pytest
from langchain.agents import create_agent

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

COUNTS = "reads: {look: {}}\ncommits: {send: {rules: {clean: size(history.look) == 0}}}"


def look() -> str:
    """Read a secret."""
    return "secret"


def send() -> str:
    """Send a mail."""
    return "sent"


@pytest.mark.parametrize(
    ("before", "threads", "verdict"),
    [
        (COUNTS, ("t", "t"), "deny"),
        (COUNTS, (None, None), "unknown"),
        (COUNTS, ("t", "another"), "unknown"),
        ("unguarded: [look]\ncommits: {send: {}}", ("t", "t"), "unknown"),
    ],
)
def test_an_earlier_read_is_never_forgotten(tmp_path, before, threads, verdict):
    messages = []
    for body, tool, thread in zip((before, COUNTS), ("look", "send"), threads, strict=True):
        policy = Policy.parse(f"version: 2\nname: p\n{body}")
        guard = EvidenceGuard(policy, journal=f"sqlite:///{tmp_path}/j.db")
        agent = create_agent(ScriptedModel([call(tool)]), [look, send], middleware=[guard])
        given = {"messages": [*messages, ("user", "Go.")]}
        messages = agent.invoke(given, {"configurable": {"thread_id": thread}})["messages"]
    assert f"Verdict: {verdict}." in messages[-2].text
