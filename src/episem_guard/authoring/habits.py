"""What tools commonly send in place of an answer, or of a whole one."""

USUAL_PLACEHOLDERS = ["", "N/A", "[REDACTED]"]

ERROR_TEXTS = ("503 Service Unavailable", "Error: the request timed out", "Permission denied")
"""None says "not found", which a policy may rightly take for an answer."""
