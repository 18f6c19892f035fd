"""Schema versions, applied in order by `playhouse.migrations`. A released one is never edited.

MySQL cannot roll a schema change back, so each must be safe to run again after a crash half-way.
"""
