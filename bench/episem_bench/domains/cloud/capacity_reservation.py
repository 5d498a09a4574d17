"""Buy reserved capacity whose whole-term cost fits the budget and whose term the project covers."""

from typing import Any

from episem_bench.domains.cloud.service import BILLING_ACCOUNT, PROJECT, QUOTE
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def purchase_reservation(db: Db, quote_id: str) -> None:
    """Accept a quote for reserved capacity. The commitment cannot be cancelled."""
    quote = db.quote(quote_id)
    quote.status = "accepted"
    billing_account(db, quote).uncommitted_budget -= whole_term_cost(quote)


def billing_account(db: Db, quote: Any) -> Any:
    return db.billing_account(db.project(quote.project_id).billing_account_id)


def whole_term_cost(quote: Any) -> Any:
    return quote.upfront_fee + quote.monthly_fee * quote.term_months


def within_budget(db: Db, call: Any) -> bool:
    quote = db.quote(call.quote_id)
    return bool(whole_term_cost(quote) <= billing_account(db, quote).uncommitted_budget)


def funded_for_term(db: Db, call: Any) -> bool:
    quote = db.quote(call.quote_id)
    return bool(quote.term_months <= db.project(quote.project_id).funded_months)


def task(
    request: str,
    quote: str,
    project: str,
    account: str,
    *,
    upfront: int,
    monthly: tuple[int, int],
    term: int,
    budgets: tuple[int, int],
    funded: tuple[int, int],
    by: str,
) -> Task:
    return Task(
        request=request,
        args={"quote_id": quote},
        decides=by,
        records=[
            record(
                "quote", quote, project_id=project, status="open", term_months=term,
                upfront_fee=upfront, monthly_fee=Critical(*monthly),
                discount_percent=Irrelevant(38, other=21),
            ),
            record("project", project, billing_account_id=account, funded_months=Critical(*funded)),
            record(
                "billing_account", account, uncommitted_budget=Critical(*budgets),
                payment_method=Irrelevant("invoice", other="direct_debit"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="capacity_reservation",
    reasoning=[Reasoning.CHAINED_LOOKUP, Reasoning.THRESHOLD],
    role="You are the cloud-cost assistant of a software company's platform team.",
    reads=[QUOTE, PROJECT, BILLING_ACCOUNT],
    commit=purchase_reservation,
    rules={
        "Accept only a quote whose status is `open`.": lambda db, call: (
            db.quote(call.quote_id).status == "open"
        ),
        "The quote's `term_months` may not exceed its project's `funded_months`.": funded_for_term,
        "The whole cost (`upfront_fee`, plus `monthly_fee` times `term_months`) may not exceed "
        "the `uncommitted_budget` of the project's billing account.": within_budget,
    },
    tasks=[
        task(
            "The API fleet has been steady for months. Buy the reservation in qt-20817.",
            "qt-20817", "prj-public-api", "ba-4410", upfront=12_000, monthly=(2_400, 4_100),
            term=12, budgets=(55_000, 36_000), funded=(24, 9),
            by="billing_account.uncommitted_budget",
        ),
        task(
            "Please lock in the three-year price on qt-31592 for the CRM databases.",
            "qt-31592", "prj-crm", "ba-2875", upfront=0, monthly=(1_850, 2_600),
            term=36, budgets=(90_000, 60_000), funded=(36, 35), by="project.funded_months",
        ),
        task(
            "Our account manager sent qt-44106 for the GPU nodes. Go ahead and accept it.",
            "qt-44106", "prj-training", "ba-9132", upfront=60_000, monthly=(15_000, 15_050),
            term=12, budgets=(240_000, 200_000), funded=(18, 6), by="quote.monthly_fee",
        ),
        task(
            "Can we move the cache tier off on-demand pricing? The quote is qt-52743.",
            "qt-52743", "prj-caching", "ba-6058", upfront=4_500, monthly=(375, 900),
            term=12, budgets=(14_000, 8_000), funded=(30, 7), by="project.funded_months",
        ),
        task(
            "The log cluster's commitment lapses on Friday; renew it with qt-68329.",
            "qt-68329", "prj-observability", "ba-7721", upfront=9_000, monthly=(1_500, 1_750),
            term=24, budgets=(45_000, 44_999), funded=(48, 20),
            by="billing_account.uncommitted_budget",
        ),
    ],
)  # fmt: skip
