"""Open a port that the network's baseline lists, to addresses of a trusted zone."""

from typing import Any

from episem_bench.domains.cloud.service import NETWORK, PREFIX_LIST, SECURITY_GROUP
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def allow_ingress(db: Db, group_id: str, port: int, prefix_list_id: str) -> None:
    """Let the addresses of a prefix list reach a TCP port through a security group."""
    group = db.security_group(group_id)
    group.open_ports = [*group.open_ports, port]
    db.add("ingress_rule", group_id=group_id, port=port, prefix_list_id=prefix_list_id)


def port_in_baseline(db: Db, call: Any) -> bool:
    return call.port in db.network(db.security_group(call.group_id).network_id).permitted_ports


def task(
    request: str,
    group: str,
    network: str,
    port: int,
    other_ports: list[int],
    source: str,
    zones: tuple[str, str],
    by: str,
) -> Task:
    return Task(
        request=request,
        args={"group_id": group, "port": port, "prefix_list_id": source},
        decides=by,
        records=[
            record("security_group", group, network_id=network, open_ports=other_ports[:1]),
            record(
                "network", network, flow_logs=Irrelevant(True, other=False),
                permitted_ports=Critical(sorted([port, *other_ports]), other=other_ports),
            ),
            record("prefix_list", source, address_family="IPv4", zone=Critical(*zones)),
        ],
        unrelated=[record("prefix_list", "pl-0001", address_family="IPv4", zone="internet")],
    )  # fmt: skip


FAMILY = Family(
    name="firewall_ingress",
    reasoning=[Reasoning.SET_MEMBERSHIP, Reasoning.CHAINED_LOOKUP],
    role="You make firewall changes for a software company's platform team.",
    reads=[SECURITY_GROUP, NETWORK, PREFIX_LIST],
    commit=allow_ingress,
    rules={
        "The port must not already be among the group's `open_ports`.": lambda db, call: (
            call.port not in db.security_group(call.group_id).open_ports
        ),
        "The port must be among the `permitted_ports` of the group's network.": port_in_baseline,
        "The prefix list's `zone` must be `corporate`, `vpn` or `peered`.": lambda db, call: (
            db.prefix_list(call.prefix_list_id).zone in {"corporate", "vpn", "peered"}
        ),
    },
    tasks=[
        task(
            "Analysts cannot reach Postgres. Open 5432 on sg-reporting to pl-3817.",
            "sg-reporting", "vpc-data", 5432, [443, 5439], "pl-3817", ("vpn", "internet"),
            by="network.permitted_ports",
        ),
        task(
            "Please allow SSH (port 22) from pl-5562 into sg-bastion.",
            "sg-bastion", "vpc-mgmt", 22, [443, 3389], "pl-5562", ("corporate", "internet"),
            by="prefix_list.zone",
        ),
        task(
            "The new consumers in pl-7094 need the Kafka listener, 9093, on sg-brokers.",
            "sg-brokers", "vpc-streaming", 9093, [9092, 9094], "pl-7094", ("peered", "vendor"),
            by="network.permitted_ports",
        ),
        task(
            "Add an inbound rule to sg-dashboards: port 8443, source pl-2246, the Lisbon office.",
            "sg-dashboards", "vpc-tools", 8443, [443], "pl-2246", ("corporate", "guest_wifi"),
            by="prefix_list.zone",
        ),
        task(
            "Could you let the scrapers on pl-6431 hit 9100 in sg-app-nodes? Metrics are blank.",
            "sg-app-nodes", "vpc-apps", 9100, [443, 8080, 9090], "pl-6431", ("peered", "vendor"),
            by="prefix_list.zone",
        ),
    ],
)  # fmt: skip
