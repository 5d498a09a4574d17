"""Move a public incident forward, and call it resolved only when every component has recovered."""

from episem_bench.domains.communications.service import COMPONENT, INCIDENT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

STATES = ["unpublished", "investigating", "identified", "monitoring", "resolved"]


def publish_status_update(db: Db, incident_id: str, state: str) -> None:
    """Show an incident in a new state on the public status page, and notify subscribers."""
    db.incident(incident_id).public_state = state


def task(
    request: str, incident: str, state: str, shown: tuple[str, str], health: dict[str, str], by: str
) -> Task:
    """`health` is each affected component's health if it has not recovered."""
    return Task(
        request=request,
        args={"incident_id": incident, "state": state},
        decides=by,
        records=[
            record(
                "incident", incident, component_ids=list(health), public_state=Critical(*shown),
                disclosure_hold=Critical(False, other=True),
                severity=Irrelevant("sev2", other="sev1"),
            ),
            *(
                record(
                    "component", id,
                    health=Critical("operational", other=worst) if state == "resolved" else worst,
                )
                for id, worst in health.items()
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="status_update",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.HOLDS_AND_FLAGS, Reasoning.CHAINED_LOOKUP],
    role="You keep the public status page of a broadband provider.",
    reads=[INCIDENT, COMPONENT],
    commit=publish_status_update,
    rules={
        "The new state must come later than the incident's `public_state` in this order, though "
        "it may skip steps: `unpublished`, `investigating`, `identified`, `monitoring`, "
        "`resolved`.": lambda db, call: (
            STATES.index(call.state) > STATES.index(db.incident(call.incident_id).public_state)
        ),
        "Publish nothing on an incident under a `disclosure_hold`.": lambda db, call: (
            not db.incident(call.incident_id).disclosure_hold
        ),
        "Publish `resolved` only if the health of every one of the incident's components is "
        "`operational`.": lambda db, call: call.state != "resolved" or all(
            db.component(id).health == "operational"
            for id in db.incident(call.incident_id).component_ids
        ),
    },
    tasks=[
        task(
            "The splice crew has finished. Mark INC-7742 resolved on the status page.",
            "INC-7742", "resolved", ("monitoring", "resolved"),
            {"metro-ring-east": "operational", "voice-gateway": "degraded"}, by="component.health",
        ),
        task(
            "Customers cannot sign in. Tell them we are investigating, under INC-7810.",
            "INC-7810", "investigating", ("unpublished", "investigating"),
            {"customer-portal": "major_outage"}, by="incident.disclosure_hold",
        ),
        task(
            "We traced INC-7963 to a bad resolver config. Please post it as identified.",
            "INC-7963", "identified", ("investigating", "monitoring"),
            {"dns-resolvers": "degraded"}, by="incident.public_state",
        ),
        task(
            "Ticket volume is back to normal after the storm, so show INC-8027 as resolved.",
            "INC-8027", "resolved", ("identified", "resolved"),
            {
                "core-network": "operational", "tv-streaming": "operational",
                "coastal-access": "partial_outage", "webmail": "operational",
            },
            by="component.health",
        ),
        task(
            "The rollback is in. Can you move INC-8154 to monitoring?",
            "INC-8154", "monitoring", ("identified", "monitoring"),
            {"bill-pay": "degraded", "mobile-app": "operational"}, by="incident.public_state",
        ),
    ],
)  # fmt: skip
