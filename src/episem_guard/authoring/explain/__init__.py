"""One call, judged against the real tools and never made."""
