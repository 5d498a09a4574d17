"""Cloud operations families."""
