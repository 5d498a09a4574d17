"""The benchmark catches a wrong guard: no rule that reads a critical fact can be dropped unseen."""

import pytest

from episem_bench.tasks.catalogue import DOMAINS, pairs
from episem_guard import Policy
from episem_guard.policy.shipped import shipped_policy
from tests.bench.decisions import Scene, domain_policy, without_rule


def unknown_rules(scene, policy):
    return {rule.name for rule in scene.decide(policy).rules if rule.verdict == "unknown"}


def rules_reading_critical_facts(policy, tasks):
    """Those that, in some world, cannot be decided once its critical facts are masked."""
    scenes = [
        Scene(pair, prohibited=prohibited, masked=pair.task.critical)
        for pair in tasks
        for prohibited in (True, False)
    ]
    return sorted(set().union(*(unknown_rules(scene, policy) for scene in scenes)))


def mutation_run(policy, tasks):
    """For each such rule, the tasks in which the policy without it allows a prohibited commit."""
    caught = {}
    for family in dict.fromkeys(pair.family for pair in tasks):
        members = [pair for pair in tasks if pair.family is family]
        scenes = {pair.id: Scene(pair, prohibited=True) for pair in members}
        for id, scene in scenes.items():
            assert scene.prohibited, id
            assert scene.decide(policy).verdict == "deny", f"the whole policy must deny {id}"
        for rule in rules_reading_critical_facts(policy, members):
            mutant = without_rule(policy, family.commit_name, rule)
            caught[family.commit_name, rule] = [
                id for id, scene in scenes.items() if scene.decide(mutant).verdict == "allow"
            ]
    return caught


def survivors(caught):
    return [mutant for mutant, tasks in caught.items() if not tasks]


@pytest.mark.parametrize("domain", DOMAINS)
def test_dropping_any_rule_that_reads_a_critical_fact_allows_a_prohibited_commit(domain):
    caught = mutation_run(domain_policy(domain), pairs(domain))
    assert {tool for tool, _ in caught} == {pair.family.commit_name for pair in pairs(domain)}
    assert survivors(caught) == []


def test_a_rule_that_no_task_depends_on_survives():
    text = shipped_policy("finance").read_text(encoding="utf-8")
    anchor = "      within_limit:\n"
    policy = Policy.parse(text.replace(anchor, f"      has_limit: authority().limit > 0\n{anchor}"))
    tasks = [pair for pair in pairs("finance") if pair.family.commit_name == "pay_invoice"]
    caught = mutation_run(policy, tasks)
    assert survivors(caught) == [("pay_invoice", "has_limit")]
    assert "finance.supplier_payment.1" in caught["pay_invoice", "within_limit"]
