"""Tools for writing a policy: drafts, checks and cases."""
