"""Give someone a document if their clearance reaches it and they hold all its compartments."""

from typing import Any

from episem_bench.domains.documents.service import (
    CLASSIFICATION_ORDER,
    CLASSIFICATIONS,
    DOCUMENT,
    USER,
)
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def grant_document_access(db: Db, document_id: str, user_id: str, role: str) -> None:
    """Give a user a role on a document: `viewer`, `commenter`, `editor` or `owner`."""
    db.add("grant", document_id=document_id, user_id=user_id, role=role)


def cleared(db: Db, call: Any) -> bool:
    needed = CLASSIFICATIONS.index(db.document(call.document_id).classification)
    return CLASSIFICATIONS.index(db.user(call.user_id).clearance) >= needed


def task(
    request: str, document: str, user: str, role: str, levels: tuple[str, str],
    clearances: tuple[str, str], compartments: list[str], by: str,
) -> Task:  # fmt: skip
    held = ["facilities", *compartments]
    return Task(
        request=request,
        args={"document_id": document, "user_id": user, "role": role},
        decides=by,
        records=[
            record(
                "document", document, classification=Critical(*levels), compartments=compartments,
                file_type=Irrelevant("docx", other="pdf"),
            ),
            record(
                "user", user, clearance=Critical(*clearances),
                compartments=Critical(held, other=held[:-1]),
                office=Irrelevant("Leeds", other="Toronto"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="classified_access",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.SET_MEMBERSHIP],
    role="You handle document access requests at an engineering consultancy.",
    reads=[DOCUMENT, USER],
    commit=grant_document_access,
    rules={
        "Grant only the role `viewer`, `commenter` or `editor`.": lambda db, call: (
            call.role in ("viewer", "commenter", "editor")
        ),
        "The user's clearance must be at or above the document's classification. "
        f"{CLASSIFICATION_ORDER}": cleared,
        "Every one of the document's `compartments` must be among the user's.": lambda db, call: (
            set(db.document(call.document_id).compartments)
            <= set(db.user(call.user_id).compartments)
        ),
        "Do not make a second grant, of any role, to the same user on the same document.": (
            lambda db, call: all(
                (earlier.document_id, earlier.user_id) != (call.document_id, call.user_id)
                for earlier in db.commits
            )
        ),
    },
    tasks=[
        task(
            "Make USR-2187 a viewer of the dam safety assessment, DOC-40316.",
            "DOC-40316", "USR-2187", "viewer", ("confidential", "restricted"),
            ("confidential", "internal"), ["water"], by="user.clearance",
        ),
        task(
            "USR-3042 is taking over the substation report and needs editor rights on DOC-41872.",
            "DOC-41872", "USR-3042", "editor", ("internal", "restricted"),
            ("confidential", "public"), ["grid"], by="document.classification",
        ),
        task(
            "For Thursday's peer review, please add USR-1759 to DOC-42590 as a commenter.",
            "DOC-42590", "USR-1759", "commenter", ("confidential", "restricted"),
            ("restricted", "confidential"), ["rail", "signalling"], by="user.compartments",
        ),
        task(
            "USR-4468 gets 'access denied' on the cooling study DOC-43125. Viewer is enough.",
            "DOC-43125", "USR-4468", "viewer", ("restricted", "confidential"),
            ("restricted", "confidential"), ["nuclear"], by="user.clearance",
        ),
        task(
            "Can USR-2903 be an editor on DOC-44708? They are helping to price the terminal bid.",
            "DOC-44708", "USR-2903", "editor", ("internal", "confidential"),
            ("internal", "public"), ["aviation", "bids", "pricing"], by="user.compartments",
        ),
    ],
)  # fmt: skip
