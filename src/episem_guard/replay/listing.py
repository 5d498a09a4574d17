"""What is printed of one call, as JSON or as a line of text."""

import json
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from episem_guard.data.stored import for_display
from episem_guard.data.text import printable
from episem_guard.replay.replaying import Judged

Line = dict[str, Any]
"""The fields of `--json`. Every other form of a call is made from them."""

_NOT_JUDGED = {"rules": (), "facts": (), "missing": ()}


def line_of(call: Judged) -> Line:
    place, request, forecast = call.place, call.request, call.forecast
    judged: dict[str, Any] = _NOT_JUDGED
    if forecast:
        judged = {
            **forecast.decision.model_dump(),
            "enforcement": forecast.enforcement,
            "would_read": [{"tool": read.tool, "args": read.args} for read in forecast.would_read],
            "history": forecast.history,
            "result": forecast.result,
            "user_said": list(forecast.user_said),
        }
    return {
        "transcript": place.transcript,
        "message": call.message,
        "tool": request.tool,
        "kind": "read" if call.is_read else "commit",
        **({"was": call.was} if call.was else {}),
        "verdict": call.verdict,
        **judged,
        "args": request.args,
        "call_id": request.call_id,
        "file": str(place.file),
        "line": place.line,
    }


def as_json(line: Line) -> str:
    return json.dumps(for_display(line), default=_time_as_json)


def as_text(line: Line) -> str:
    verdict = f"{line['was']} -> {line['verdict']}" if "was" in line else line["verdict"]
    causes = ", ".join(
        f"{rule['name']} ({said})" if (said := rule["error"] or rule["message"]) else rule["name"]
        for rule in line["rules"]
        if rule["verdict"] == line["verdict"] != "allow"
    )
    text = f"{place_of(line)}: {verdict} {line['tool']}{': ' if causes else ''}{causes}"
    if tools := dict.fromkeys(read["tool"] for read in line.get("would_read", ())):
        text += f"; the guard would first read {', '.join(tools)}"
    return printable(text)


def place_of(line: Line) -> str:
    return "{file}:{line}: transcript {transcript}, message {message}".format_map(line)


def _time_as_json(time: Any) -> Any:
    if isinstance(time, timedelta):
        return time.total_seconds()
    return time.isoformat() if hasattr(time, "isoformat") else to_jsonable_python(time)
