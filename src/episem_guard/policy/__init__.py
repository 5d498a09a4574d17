"""From a policy file to checked, compiled rules."""
