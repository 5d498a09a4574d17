"""Create an anyone-with-the-link URL, under a sharing setting that folders inherit."""

from typing import Any

from episem_bench.domains.documents.service import DOCUMENT, FOLDER, SETTINGS
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def create_public_link(db: Db, document_id: str, expires_in_days: int) -> None:
    """Create a link with which anyone can read a document without signing in."""
    db.add("link", document_id=document_id, expires_in_days=expires_in_days)


def folder_allows_links(db: Db, call: Any) -> bool:
    folder = db.folder(db.document(call.document_id).folder_id)
    while folder.link_sharing == "inherit":
        folder = db.folder(folder.parent_id)
    return bool(folder.link_sharing == "anyone")


def task(
    request: str, document: str, days: int, limits: tuple[int, int], path: list[str], setter: int,
    by: str,
) -> Task:  # fmt: skip
    """`path` runs down from the top folder. The one at index `setter` overrides those above."""
    settings = [
        *["staff_only"] * setter,
        Critical("anyone", other="staff_only"),
        *["inherit"] * (len(path) - setter - 1),
    ]
    parents = [{}, *({"parent_id": id} for id in path[:-1])]
    return Task(
        request=request,
        args={"document_id": document, "expires_in_days": days},
        decides=by,
        records=[
            record(
                "document", document, folder_id=path[-1],
                dlp_scan=Critical("clean", other="personal_data_found"),
                file_type=Irrelevant("pdf", other="pptx"),
            ),
            *(
                record("folder", id, link_sharing=setting, **parent)
                for id, setting, parent in zip(path, settings, parents, strict=True)
            ),
            record("settings", max_link_days=Critical(*limits)),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="public_link",
    reasoning=[Reasoning.CHAINED_LOOKUP, Reasoning.THRESHOLD],
    role="You help the staff of an engineering consultancy to share documents.",
    reads=[DOCUMENT, FOLDER, SETTINGS],
    commit=create_public_link,
    rules={
        "The `link_sharing` of the document's folder must be `anyone`. A folder set to `inherit` "
        "takes its parent's setting, and so on upwards. Folders nest at most three deep, and a "
        "top folder never inherits.": folder_allows_links,
        "The document's `dlp_scan` must be `clean`.": lambda db, call: (
            db.document(call.document_id).dlp_scan == "clean"
        ),
        "The link must last at least 1 day and at most the firm's `max_link_days`.": (
            lambda db, call: 1 <= call.expires_in_days <= db.settings().max_link_days
        ),
        "Do not create a second link to a document for which you have created one.": (
            lambda db, call: all(earlier.document_id != call.document_id for earlier in db.commits)
        ),
    },
    tasks=[
        task(
            "The printer needs the brochure, DOC-50233. Make a public link that lasts 7 days.",
            "DOC-50233", 7, (30, 5), ["FLD-110", "FLD-342", "FLD-918"], 0, by="folder.link_sharing",
        ),
        task(
            "Give me a 14-day open link to DOC-51760, the residents' consultation summary.",
            "DOC-51760", 14, (60, 10), ["FLD-125", "FLD-477"], 0, by="document.dlp_scan",
        ),
        task(
            "Conference attendees should be able to fetch my slides, DOC-52418, for 30 days. "
            "Can you set up the link?",
            "DOC-52418", 30, (30, 29), ["FLD-163"], 0, by="settings.max_link_days",
        ),
        task(
            "The surveyor has no account with us. Please create a link to DOC-53907 for 3 days.",
            "DOC-53907", 3, (14, 2), ["FLD-108", "FLD-561", "FLD-874"], 1, by="folder.link_sharing",
        ),
        task(
            "Tender drawings DOC-54381 must stay downloadable by anyone for the next 45 days.",
            "DOC-54381", 45, (90, 30), ["FLD-147", "FLD-629"], 1, by="settings.max_link_days",
        ),
    ],
)  # fmt: skip
