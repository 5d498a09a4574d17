"""A new policy for agents that are already built."""

import pytest

from episem_guard import EvidenceGuard, PolicyError
from tests.agent.bank import answers, pay
from tests.agent.test_users_yes import POLICY, agent_for, last, say

OPEN = POLICY.replace("by: user,", "when: 'false',").replace("optional: true", "optional: false")


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(OPEN)
    return file


def test_a_call_finishes_under_the_policy_that_it_began_with(bank, file):
    def deploy():
        file.write_text(OPEN.replace("<= limit()", "> limit()"))
        g.reload()
        return {"limit": 100}

    bank.policy = deploy
    state = say(bank, agent_for(bank, pay(10), g := EvidenceGuard(file)), "Pay.", "Pay.")
    assert [answer.status for answer in answers(state)] == ["success", "error"]
    assert len({receipt.policy.digest for receipt in g.receipts()}) == 2


def test_a_policy_that_does_not_fit_the_tools_is_refused_and_the_old_one_stays(bank, file):
    say(bank, agent := agent_for(bank, pay(10), g := EvidenceGuard(file)), "Pay.")
    file.write_text(OPEN.replace("  pay:", "  pya:"))
    with pytest.raises(PolicyError, match="no tool 'pya'"):
        g.reload()
    say(bank, agent, "Pay.")
    assert len(bank.paid) == 2


def test_a_reload_can_make_a_built_agent_ask(bank, file):
    agent = agent_for(bank, pay(10), g := EvidenceGuard(file))
    assert not any("EvidenceGuard" in node for node in agent.nodes)
    file.write_text(POLICY)
    g.reload()
    assert (last(say(bank, agent, "Pay.")).startswith("Pay INV-7?"), bank.paid) == (True, [])
    say(bank, agent, "Yes.")
    assert len(bank.paid) == 1
