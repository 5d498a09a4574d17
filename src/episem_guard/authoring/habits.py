"""What tools commonly send in place of an answer, or of a whole one."""

USUAL_PLACEHOLDERS = ["", "N/A", "[REDACTED]"]

ERROR_TEXTS = ("503 Service Unavailable", "Error: the request timed out", "Permission denied")
"""None says "not found", which a policy may rightly take for an answer."""

OUTAGE = {"type": "TimeoutError", "message": "Error executing tool: the request timed out"}
"""An `error` after which nobody knows what is true, or what happened."""

BODIES = ("content", "text", "body", "output", "stdout")
"""The fields in which tools send a document, and which they cut to a length."""
