"""Plain values, their schemas, and text about them."""
