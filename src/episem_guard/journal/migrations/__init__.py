"""The tables of each format, and the way from one to the next, by Alembic."""

import os
import threading
from pathlib import Path

from alembic import command
from alembic.config import Config

from episem_guard.journal.backend import Backend

# Alembic keeps the migration under way in its modules' globals.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def upgrade(backend: Backend) -> None:
    """To the latest format in one transaction, so that a process killed in it changes nothing."""
    with _lock, backend.migrating() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
        command.upgrade(config, "head")
