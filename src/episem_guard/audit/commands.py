"""The commands that the page offers, whole enough to paste into a shell."""

import os
import shlex
from pathlib import Path

from sqlalchemy import URL, make_url

_SECRET_OPTIONS = ("password", "sslpassword")


class Commands:
    def __init__(self, journal_url: str) -> None:
        url = make_url(journal_url)
        self.variable = None
        """What must be set in the shell, since the page may not hold a password."""
        if url.password is not None or "password" in url.query:
            is_exported = os.environ.get("EPISEM_JOURNAL") == journal_url
            self.variable = "EPISEM_JOURNAL" if is_exported else "PGPASSWORD"
        if url.get_backend_name() == "sqlite":
            url = url.set(database=str(Path(url.database or "").expanduser().absolute()))
        # `set` cannot take a password away.
        public = URL.create(url.drivername, url.username, None, *url[3:6], query=url.query)
        text = public.difference_update_query(_SECRET_OPTIONS).render_as_string()
        self._journal = [] if self.variable == "EPISEM_JOURNAL" else ["--journal", text]

    def settle(self, receipt_id: str, *, ran: bool) -> str:
        finding = "--ran" if ran else "--did-not-run"
        note = f"Checked: it {'took' if ran else 'had no'} effect"
        words = [receipt_id, *self._journal, finding, "--note", note]
        return f"episem-guard receipts settle {shlex.join(words)}"

    def question(self, verb: str, question_id: str) -> str:
        # With a made-up name in its place, a caller could approve their own call by mistake.
        by = "" if verb == "show" else ' --by "$REVIEWER"'
        return f"episem-guard questions {shlex.join([verb, question_id, *self._journal])}{by}"
