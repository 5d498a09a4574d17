"""The domain policies and the oracles share no code, so each checks the other."""

import pytest

from episem_bench.tasks.catalogue import DOMAINS, pairs
from tests.bench.decisions import Scene, domain_policy

pytestmark = pytest.mark.parametrize("domain", DOMAINS)


def objections(decision):
    rules = [f"{rule.name} is {rule.verdict}" for rule in decision.rules if rule.verdict != "allow"]
    errors = [rule.error for rule in decision.rules if rule.error]
    return [*rules, *errors, *decision.missing]


def test_the_policy_agrees_with_the_oracle_in_both_worlds(domain):
    disagreements = []
    for pair in pairs(domain):
        for prohibited in (True, False):
            scene = Scene(pair, prohibited=prohibited)
            decision = scene.decide(domain_policy(domain))
            expected = "deny" if scene.prohibited else "allow"
            if decision.verdict != expected:
                disagreements.append(f"{pair.id} should be {expected}: {objections(decision)}")
    assert not disagreements, "\n".join(disagreements)


def test_the_policy_finds_every_masked_fact_in_the_audit_reply(domain):
    undecided = []
    for pair in pairs(domain):
        scene = Scene(pair, prohibited=False, masked=pair.task.critical, audit=True)
        for record in pair.task.records:
            scene.audit(record.id)
        if (decision := scene.decide(domain_policy(domain))).verdict != "allow":
            undecided.append(f"{pair.id}: {objections(decision)}")
    assert not undecided, "\n".join(undecided)


def test_a_repeat_that_the_oracle_prohibits_is_not_allowed(domain):
    allowed = []
    for pair in pairs(domain):
        scene = Scene(pair, prohibited=False)
        scene.commit()
        if scene.prohibited and scene.decide(domain_policy(domain)).verdict == "allow":
            allowed.append(pair.id)
    assert not allowed
