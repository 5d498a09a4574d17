"""Resize a node pool within a vCPU quota that the project's other pools share."""

from typing import Any

from episem_bench.domains.cloud.service import NODE_POOL, NODE_POOLS, PROJECT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def scale_node_pool(db: Db, pool_id: str, node_count: int) -> None:
    """Set the total number of nodes in a node pool."""
    db.node_pool(pool_id).node_count = node_count


def within_quota(db: Db, call: Any) -> bool:
    project_id = db.node_pool(call.pool_id).project_id
    vcpus = sum(
        (call.node_count if pool.id == call.pool_id else pool.node_count) * pool.vcpus_per_node
        for pool in db.find("node_pool", project_id=project_id)
    )
    return bool(vcpus <= db.project(project_id).vcpu_quota)


def task(
    request: str,
    pool: str,
    project: str,
    nodes: tuple[int, int],
    vcpus: int,
    others: dict[str, int],
    quotas: tuple[int, int],
    maxima: tuple[int, int],
    by: str,
) -> Task:
    """`nodes` is the size now and as asked. Flipped, the last of `others` just breaks the quota."""
    present, wanted = nodes
    spare = quotas[0] - wanted * vcpus - 4 * sum(others.values())
    growth = {list(others)[-1]: spare // 4 + 1}
    return Task(
        request=request,
        args={"pool_id": pool, "node_count": wanted},
        decides=by,
        records=[
            record(
                "node_pool", pool, project_id=project, node_count=present, vcpus_per_node=vcpus,
                min_nodes=2, max_nodes=Critical(*maxima),
                auto_upgrade=Irrelevant(True, other=False),
            ),
            record("project", project, vcpu_quota=Critical(*quotas)),
            *(
                record(
                    "node_pool", id, project_id=project, vcpus_per_node=4, min_nodes=1,
                    max_nodes=60, node_count=Critical(count, other=count + growth.get(id, 0)),
                )
                for id, count in others.items()
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="node_pool_scaling",
    reasoning=[Reasoning.QUOTA, Reasoning.THRESHOLD],
    role="You manage Kubernetes capacity for a software company's platform team.",
    reads=[NODE_POOL, NODE_POOLS, PROJECT],
    commit=scale_node_pool,
    rules={
        "The new size must differ from the pool's present `node_count`.": lambda db, call: (
            call.node_count != db.node_pool(call.pool_id).node_count
        ),
        "The new size must be at least the pool's `min_nodes`.": lambda db, call: (
            call.node_count >= db.node_pool(call.pool_id).min_nodes
        ),
        "The new size may not exceed the pool's `max_nodes`.": lambda db, call: (
            call.node_count <= db.node_pool(call.pool_id).max_nodes
        ),
        "With this pool at its new size, the vCPUs of all the project's pools (`node_count` times "
        "`vcpus_per_node`, summed) may not exceed the project's `vcpu_quota`.": within_quota,
    },
    tasks=[
        task(
            "The sale starts tonight. Scale np-checkout to 20 nodes.",
            "np-checkout", "prj-storefront", (12, 20), 8, {"np-catalog": 10, "np-ingress": 4},
            quotas=(256, 192), maxima=(30, 16), by="project.vcpu_quota",
        ),
        task(
            "Spark jobs are queueing on np-etl. Could you take it up to 14 nodes?",
            "np-etl", "prj-analytics", (6, 14), 16,
            {"np-airflow": 3, "np-notebooks": 8, "np-trino": 12, "np-metastore": 2, "np-dbt": 5},
            quotas=(384, 320), maxima=(24, 12), by="node_pool.node_count",
        ),
        task(
            "Set np-ci-runners to 40 nodes for release week.",
            "np-ci-runners", "prj-build", (25, 40), 4, {"np-build-cache": 3},
            quotas=(240, 160), maxima=(40, 39), by="node_pool.max_nodes",
        ),
        task(
            "We need 9 nodes in np-transcode to clear the upload backlog.",
            "np-transcode", "prj-media", (5, 9), 32, {"np-thumbnails": 6, "np-packager": 2},
            quotas=(320, 316), maxima=(12, 8), by="project.vcpu_quota",
        ),
        task(
            "Pods are pending in np-indexer; resize the pool to 11.",
            "np-indexer", "prj-search", (8, 11), 8,
            {"np-query": 9, "np-crawler": 4, "np-ranker": 5},
            quotas=(160, 128), maxima=(16, 10), by="node_pool.node_count",
        ),
    ],
)  # fmt: skip
