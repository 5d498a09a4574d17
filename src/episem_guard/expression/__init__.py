"""CEL in three-valued logic: an expression is a value, or unknown for stated reasons."""
