"""A local log of records that outlives its process. `docs/architecture.md` gives the format."""
