"""From tool replies to facts, and from facts to a verdict."""
