"""liverd beside its peers, taking turns in one run."""
