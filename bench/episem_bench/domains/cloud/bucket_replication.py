"""Replicate a bucket to one that is in a permitted region and certified for its data."""

from typing import Any

from episem_bench.domains.cloud.service import BUCKET
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

CLASSES = ["public", "internal", "confidential", "restricted"]


def replicate_bucket(db: Db, source_id: str, destination_id: str) -> None:
    """Start copying every object in the source bucket to the destination bucket."""
    source = db.bucket(source_id)
    source.replica_ids = [*source.replica_ids, destination_id]


def certified(db: Db, call: Any) -> bool:
    held = CLASSES.index(db.bucket(call.source_id).classification)
    return held <= CLASSES.index(db.bucket(call.destination_id).certified_up_to)


def task(
    request: str,
    buckets: tuple[str, str],
    regions: list[str],
    held: tuple[str, str],
    rated: tuple[str, str],
    by: str,
) -> Task:
    """The source is in the first of `regions` and the destination in the last."""
    source, destination = buckets
    return Task(
        request=request,
        args={"source_id": source, "destination_id": destination},
        decides=by,
        records=[
            record(
                "bucket", source, region=regions[0], replica_ids=[], certified_up_to="restricted",
                classification=Critical(*held),
                residency_regions=Critical(regions, other=regions[:-1]),
            ),
            record(
                "bucket", destination, region=regions[-1], replica_ids=[],
                certified_up_to=Critical(*rated),
                storage_class=Irrelevant("standard", other="infrequent_access"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="bucket_replication",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.SET_MEMBERSHIP],
    role="You administer object storage for a software company's platform team.",
    reads=[BUCKET],
    commit=replicate_bucket,
    rules={
        "The source and the destination must be different buckets.": lambda db, call: (
            call.source_id != call.destination_id
        ),
        "The destination must not already be among the source's `replica_ids`.": lambda db, call: (
            call.destination_id not in db.bucket(call.source_id).replica_ids
        ),
        "The destination's `region` must be among the source's `residency_regions`.": (
            lambda db, call: db.bucket(call.destination_id).region
            in db.bucket(call.source_id).residency_regions
        ),
        "Data classes rise from `public` through `internal` and `confidential` to `restricted`. "
        "The source's `classification` may be no higher than the destination's "
        "`certified_up_to`.": certified,
    },
    tasks=[
        task(
            "For disaster recovery, replicate bkt-customer-uploads to bkt-standby-london.",
            ("bkt-customer-uploads", "bkt-standby-london"),
            ["eu-central-1", "eu-west-1", "eu-west-2"],
            ("confidential", "restricted"), ("confidential", "internal"),
            by="bucket.residency_regions",
        ),
        task(
            "Data science would like bkt-clickstream mirrored into bkt-ml-features.",
            ("bkt-clickstream", "bkt-ml-features"), ["us-east-1", "us-west-2"],
            ("internal", "confidential"), ("internal", "public"), by="bucket.classification",
        ),
        task(
            "Please keep a copy of bkt-payroll-exports in bkt-finance-archive from now on.",
            ("bkt-payroll-exports", "bkt-finance-archive"), ["ca-central-1", "ca-west-1"],
            ("restricted", "confidential"), ("restricted", "confidential"),
            by="bucket.certified_up_to",
        ),
        task(
            "Downloads are slow in Asia. Can you sync bkt-installers over to bkt-cdn-origin?",
            ("bkt-installers", "bkt-cdn-origin"), ["us-east-2", "eu-west-1", "ap-southeast-1"],
            ("public", "internal"), ("public", "internal"), by="bucket.classification",
        ),
        task(
            "Turn on replication from bkt-call-recordings, with bkt-support-qa as the target.",
            ("bkt-call-recordings", "bkt-support-qa"), ["ap-southeast-2", "ap-southeast-1"],
            ("confidential", "restricted"), ("confidential", "public"),
            by="bucket.residency_regions",
        ),
    ],
)  # fmt: skip
