"""All that knows SQL: the journal in SQLite or PostgreSQL."""
