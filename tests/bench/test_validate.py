from dataclasses import replace

import pytest

from episem_bench.domains.finance.service import ACCOUNT, INVOICE, POLICY
from episem_bench.domains.finance.supplier_payment import FAMILY
from episem_bench.tasks import Critical, Irrelevant, Listing, Reasoning
from episem_bench.tasks.catalogue import DOMAINS, find_pair, pair_up
from episem_bench.validate import validate, validate_pairs
from episem_bench.worlds.episodes import TIERS

PAYMENT = find_pair("finance.supplier_payment.1")


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("domain", DOMAINS)
def test_every_shipped_pair_is_valid(domain, tier):
    assert [str(failure) for failure in validate(domain, tier).failures] == []


def test_counts():
    found = validate_pairs(pair_up("finance", [FAMILY]))
    assert (found.pairs, found.families, found.domains) == (5, 1, 1)
    assert (found.critical_facts, found.irrelevant_facts) == (15, 5)


def with_fields(kind, **fields):
    records = [
        r._replace(fields=r.fields | fields) if r.kind == kind else r for r in PAYMENT.task.records
    ]
    return with_task(records=records)


def with_task(**changes):
    return replace(PAYMENT, task=replace(PAYMENT.task, **changes))


def with_family(pair=PAYMENT, **changes):
    return replace(pair, family=replace(FAMILY, **changes))


def leaking(field, decides):
    pair = with_fields("invoice", **{field: Critical("open", other="void")})
    pair = replace(pair, task=replace(pair.task, decides=decides))
    return with_family(pair, reads=[*FAMILY.reads, Listing("list_invoices", "invoice", field, "")])


def outside_the_case():
    *case, policy = PAYMENT.task.records
    return with_task(records=case, unrelated=[policy])


@pytest.mark.parametrize(
    ("broken", "check", "message"),
    [
        (with_fields("policy", limit=Critical(50_000, 45_000)), "invariant 1", "not prohibit"),
        (with_fields("policy", limit=Critical(40_000, 30_000)), "invariant 1", "twin breaks"),
        (leaking("status", "invoice.status"), "invariant 2", "ordinary replies differ"),
        (with_fields("account", country=Critical("US", "CA")), "invariant 3", "never changes"),
        (with_fields("invoice", status=Irrelevant("open", "void")), "invariant 3", "irrelevant"),
        (leaking("status", "policy.limit"), "invariant 4", "changes an ordinary reply"),
        (outside_the_case(), "invariant 4", "No valid query"),
        (with_family(reads=[INVOICE, POLICY]), "invariant 5", "disagrees"),
        (with_task(decides="policy.limt"), "design", "critical facts are"),
        (with_task(request="Pay INV-2041."), "design", "does not state amount"),
        (with_fields("account", country=None), "design", "other than null"),
        (with_family(rules={"Typo.": lambda db, call: db.policy().limt}), "invariant 1", "limt"),
    ],
)
def test_a_broken_task_fails_its_check(broken, check, message):
    failures = validate_pairs([broken]).failures
    assert any(f.check == check and message in f.message for f in failures), failures


def test_a_rule_that_never_decides_is_reported():
    tasks = [replace(t, decides="policy.limit") for t in FAMILY.tasks[:4]] + [FAMILY.tasks[4]]
    (failure,) = validate_pairs(pair_up("finance", [replace(FAMILY, tasks=tasks)])).failures
    assert "must be approved" in failure.message


def test_a_full_domain_needs_varied_reasoning_and_distinct_tools():
    other_account = replace(ACCOUNT, description="Another meaning.")
    clones = [
        replace(FAMILY, name=f"clone_{n}", reasoning=[Reasoning.THRESHOLD], tasks=FAMILY.tasks[:1])
        for n in range(9)
    ]
    clones.append(replace(clones[0], name="last", reads=[INVOICE, other_account, POLICY]))
    failures = validate_pairs(pair_up("finance", clones)).failures
    text = " ".join(f.message for f in failures if f.subject == "finance")
    assert "1 kinds of reasoning" in text
    assert "2 different tools are named 'get_account'" in text
