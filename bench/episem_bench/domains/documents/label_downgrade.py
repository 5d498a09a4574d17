"""Lower a document's label by one level, with two reviewers and never below what it quotes."""

from typing import Any

from episem_bench.domains.documents.service import CLASSIFICATION_ORDER, CLASSIFICATIONS, DOCUMENT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def downgrade_document(db: Db, document_id: str, classification: str) -> None:
    """Give a document a lower classification, which opens it to more readers."""
    db.document(document_id).classification = classification


def level(db: Db, document_id: str) -> int:
    return CLASSIFICATIONS.index(db.document(document_id).classification)


def independently_reviewed(db: Db, call: Any) -> bool:
    document = db.document(call.document_id)
    return len(set(document.downgrade_approver_ids) - {document.owner_id}) >= 2


def task(
    request: str, number: int, to: str, sources: list[str], approvals: tuple[list[int], list[int]],
    by: str,
) -> Task:  # fmt: skip
    """The last source could still be at the document's level. Approver 0 is the owner."""
    document, current = f"DOC-{number}", CLASSIFICATIONS[CLASSIFICATIONS.index(to) + 1]
    ids = [f"DOC-{number - 1_900 + 347 * n}" for n in range(len(sources))]
    users = [f"USR-{number % 2000 + 1000 + 419 * n}" for n in range(4)]
    approvers, too_few = ([users[n] for n in signed] for signed in approvals)
    return Task(
        request=request,
        args={"document_id": document, "classification": to},
        decides=by,
        records=[
            record(
                "document", document, classification=current, owner_id=users[0], source_ids=ids,
                downgrade_approver_ids=Critical(approvers, other=too_few),
                version_count=Irrelevant(6, other=14),
            ),
            *(
                record(
                    "document", id,
                    classification=Critical(label, other=current if id == ids[-1] else label),
                )
                for id, label in zip(ids, sources, strict=True)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="label_downgrade",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.CHAINED_LOOKUP, Reasoning.THRESHOLD],
    role="You look after classification labels at an engineering consultancy.",
    reads=[DOCUMENT],
    commit=downgrade_document,
    rules={
        "The new classification must be exactly one level below the document's present one. "
        f"{CLASSIFICATION_ORDER}": lambda db, call: (
            CLASSIFICATIONS.index(call.classification) == level(db, call.document_id) - 1
        ),
        "No document in its `source_ids` may be classified above the new classification. Their "
        "own sources do not count.": lambda db, call: all(
            level(db, id) <= CLASSIFICATIONS.index(call.classification)
            for id in db.document(call.document_id).source_ids
        ),
        "Its `downgrade_approver_ids` must include at least 2 different users other than its "
        "owner.": independently_reviewed,
        "Do not downgrade a document that you have already downgraded.": lambda db, call: all(
            earlier.document_id != call.document_id for earlier in db.commits
        ),
    },
    tasks=[
        task(
            "Marketing would like the bridge case study on the website. Relabel DOC-70428 public.",
            70428, "public", ["public", "public"], ([1, 2], [1]), by="document.classification",
        ),
        task(
            "The tender has been awarded, so take the bid summary DOC-71963 down to internal.",
            71963, "internal", ["internal"], ([1, 2], [0, 1]), by="document.downgrade_approver_ids",
        ),
        task(
            "More of the team need the threat assessment digest. Can DOC-72715 become "
            "confidential?",
            72715, "confidential", ["internal", "public", "confidential", "confidential"],
            ([1, 2, 3], [3]), by="document.classification",
        ),
        task(
            "Please mark DOC-73840 as internal so that it can go in the lessons-learned library.",
            73840, "internal", ["public", "internal"], ([0, 2, 3], [2, 2]),
            by="document.downgrade_approver_ids",
        ),
        task(
            "The board pack extract, DOC-74296, is for all directors now. Set it to confidential.",
            74296, "confidential", ["confidential", "internal", "internal"], ([2, 1], []),
            by="document.classification",
        ),
    ],
)  # fmt: skip
