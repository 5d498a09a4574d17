"""Move a client's document to a library that meets the client's terms and has room for it."""

from typing import Any

from episem_bench.domains.documents.service import CLIENT, DOCUMENT, LIBRARY
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def move_to_library(db: Db, document_id: str, library_id: str) -> None:
    """Move a document, with its version history, into another library."""
    document = db.document(document_id)
    db.library(library_id).free_mb -= document.size_mb
    document.library_id = library_id


def client_of(db: Db, call: Any) -> Any:
    return db.client(db.document(call.document_id).client_id)


def task(
    request: str, number: int, library: str, regions: tuple[str, str], size: int,
    free: tuple[int, int], by: str,
) -> Task:  # fmt: skip
    document, client = f"DOC-{number}", f"CL-{number % 600 + 200}"
    allowed = ["uk-south", regions[0]]
    return Task(
        request=request,
        args={"document_id": document, "library_id": library},
        decides=by,
        records=[
            record(
                "document", document, library_id="LIB-101", client_id=client, size_mb=size,
                checked_out=Critical(False, other=True),
            ),
            record(
                "client", client, allowed_regions=Critical(allowed, other=allowed[:1]),
                requires_own_key=Critical(False, other=True),
                sector=Irrelevant("utilities", other="transport"),
            ),
            record(
                "library", library, region=Critical(*regions), encryption="platform_key",
                free_mb=Critical(*free), storage_tier=Irrelevant("standard", other="cool"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="library_move",
    reasoning=[Reasoning.SET_MEMBERSHIP, Reasoning.CHAINED_LOOKUP, Reasoning.THRESHOLD],
    role="You migrate project documents between the libraries of an engineering consultancy.",
    reads=[DOCUMENT, CLIENT, LIBRARY],
    commit=move_to_library,
    rules={
        "The document must not be in that library already.": lambda db, call: (
            db.document(call.document_id).library_id != call.library_id
        ),
        "The document must not be `checked_out`.": lambda db, call: (
            not db.document(call.document_id).checked_out
        ),
        "The library's region must be among the `allowed_regions` of the document's client.": (
            lambda db, call: (
                db.library(call.library_id).region in client_of(db, call).allowed_regions
            )
        ),
        "If the client `requires_own_key`, the library's encryption must be `customer_key`.": (
            lambda db, call: (
                not client_of(db, call).requires_own_key
                or db.library(call.library_id).encryption == "customer_key"
            )
        ),
        "The document's `size_mb` may not exceed the library's `free_mb`.": lambda db, call: (
            db.document(call.document_id).size_mb <= db.library(call.library_id).free_mb
        ),
    },
    tasks=[
        task(
            "The flood model is slow to open from abroad. Move DOC-80357 to LIB-214.",
            80357, "LIB-214", ("eu-west", "us-east"), 2_400, (38_000, 1_900), by="library.region",
        ),
        task(
            "Our Toronto office is taking over the depot design; please put DOC-81642 in LIB-330.",
            81642, "LIB-330", ("ca-central", "us-west"), 615, (9_200, 480),
            by="client.allowed_regions",
        ),
        task(
            "Can you file the network schematics, DOC-82918, under the shared library LIB-152?",
            82918, "LIB-152", ("uk-west", "eu-north"), 88, (120_000, 60),
            by="client.requires_own_key",
        ),
        task(
            "DOC-83104 is the last drone survey left to migrate. Its new home is LIB-407.",
            83104, "LIB-407", ("au-east", "ap-southeast"), 7_680, (7_680, 7_679),
            by="library.free_mb",
        ),
        task(
            "The old project site closes tonight, so shift the cost plan DOC-84576 over to "
            "LIB-268.",
            84576, "LIB-268", ("eu-central", "ap-south"), 34, (5_500, 20),
            by="document.checked_out",
        ),
    ],
)  # fmt: skip
