"""The task families: a package for each domain, a module for each family."""
