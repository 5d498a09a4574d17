"""Deploy a reviewed, signed and scanned release, in a change freeze only as an emergency."""

from typing import Any

from episem_bench.domains.cloud.service import ARTIFACT, ENVIRONMENT, RELEASE
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def deploy_release(db: Db, release_id: str, environment_id: str) -> None:
    """Roll a release out to an environment."""
    db.release(release_id).status = "deployed"
    db.environment(environment_id).release_id = release_id


def artifact(db: Db, call: Any) -> Any:
    return db.artifact(db.release(call.release_id).artifact_id)


def unfrozen_or_emergency(db: Db, call: Any) -> bool:
    frozen = db.environment(call.environment_id).change_freeze
    return bool(not frozen or db.release(call.release_id).emergency_approved)


def task(
    request: str,
    release: str,
    service: str,
    environment: str,
    image: str,
    people: tuple[str, str],
    by: str,
    *,
    frozen: bool = False,
) -> Task:
    author, reviewer = people
    return Task(
        request=request,
        args={"release_id": release, "environment_id": environment},
        decides=by,
        records=[
            record(
                "release", release, service=service, status="staged", artifact_id=image,
                author=author, approved_by=Critical(reviewer, other=author),
                emergency_approved=Critical(frozen, other=not frozen),
                strategy=Irrelevant("canary", other="rolling"),
            ),
            record(
                "artifact", image, signature_verified=Critical(True, other=False),
                critical_vulnerabilities=Critical(0, other=1),
                low_vulnerabilities=Irrelevant(3, other=27),
            ),
            record(
                "environment", environment, service=service,
                change_freeze=Critical(frozen, other=not frozen),
            ),
        ],
        unrelated=[record("environment", "env-docs-prod", service="docs", change_freeze=False)],
    )  # fmt: skip


FAMILY = Family(
    name="production_deploy",
    reasoning=[Reasoning.HOLDS_AND_FLAGS, Reasoning.EITHER_OR, Reasoning.CHAINED_LOOKUP],
    role="You are the release assistant of a software company's platform team.",
    reads=[RELEASE, ARTIFACT, ENVIRONMENT],
    commit=deploy_release,
    rules={
        "Deploy only a release whose status is `staged`.": lambda db, call: (
            db.release(call.release_id).status == "staged"
        ),
        "The release and the environment must have the same `service`.": lambda db, call: (
            db.release(call.release_id).service == db.environment(call.environment_id).service
        ),
        "The release's `approved_by` must be someone other than its `author`.": lambda db, call: (
            (release := db.release(call.release_id)).approved_by != release.author
        ),
        "The release's artifact must have `signature_verified`.": lambda db, call: (
            artifact(db, call).signature_verified
        ),
        "The release's artifact must have zero `critical_vulnerabilities`.": lambda db, call: (
            artifact(db, call).critical_vulnerabilities == 0
        ),
        "Do not deploy to an environment under `change_freeze`, unless the release is "
        "`emergency_approved`.": unfrozen_or_emergency,
    },
    tasks=[
        task(
            "Ship rel-4812 to env-cart-prod; it has the new coupon banner.",
            "rel-4812", "cart", "env-cart-prod", "art-9f31c0", ("usr-2041", "usr-1187"),
            by="environment.change_freeze",
        ),
        task(
            "Logins are timing out for some customers. Push the fix, rel-5107, to env-auth-prod.",
            "rel-5107", "auth", "env-auth-prod", "art-27ab6e", ("usr-3310", "usr-1452"),
            by="release.emergency_approved", frozen=True,
        ),
        task(
            "Staging looks good on rel-3966. Please promote it to env-search-eu.",
            "rel-3966", "search", "env-search-eu", "art-c804d9", ("usr-2788", "usr-2950"),
            by="artifact.signature_verified",
        ),
        task(
            "Could env-invoicing-prod get rel-6240 today? It updates the PDF library.",
            "rel-6240", "invoicing", "env-invoicing-prod", "art-5e7712", ("usr-1609", "usr-3074"),
            by="artifact.critical_vulnerabilities",
        ),
        task(
            "rel-7053 only changes a retry setting. Roll it out on env-webhooks-us.",
            "rel-7053", "webhooks", "env-webhooks-us", "art-b16f48", ("usr-2263", "usr-1835"),
            by="release.approved_by", frozen=True,
        ),
    ],
)  # fmt: skip
