"""Jobs that were running when their worker died. They wait again, from its last heartbeat."""

from ...storage import Row
from .case import Case, Findings
from .identities import taken_without_report


def find_orphans(case: Case, findings: Findings) -> list[tuple[int, Row]]:
    """Each with the time since which it waits, oldest first."""
    present = {member.process_id for member in (*case.crew.live, *case.crew.awaited, *case.lingering)}
    orphans = []
    for row in case.running:
        since = max(row.started_at or 0, row.silent_since or 0, case.last_seen.get(row.process_id or 0, 0))
        if row.process_id in present or since > case.now - case.timeout:
            if row.missing_since is not None:
                findings.found.append(row)
        elif row.delivery_id in case.held_ids or (row.missing_since is None and row.broker_id):
            orphans.append((since, row))
    if not orphans:
        return []

    gone: set[int] = set()
    if case.evidence is not None and case.evidence.sample.has_identities:
        still_running = taken_without_report(case)
        orphans = [(since, row) for since, row in orphans if row.broker_message_id not in still_running]
        ids = {row.broker_message_id: row for _, row in orphans if row.broker_message_id}
        gone = {ids[message_id].id for message_id in ids.keys() - case.evidence.find(ids.keys(), False)}
    elif case.trusts_idleness and any(member.load.drained_at for member in case.crew.live):
        # Redis can take minutes to hand a dead worker's jobs back, so idle workers prove nothing sooner.
        gone = {row.id for since, row in orphans if since < case.now - case.vanish_timeout}
    gone -= {row.id for _, row in orphans if row.delivery_id in case.held_ids}
    findings.missing += [row for _, row in orphans if row.id in gone]
    return sorted((orphan for orphan in orphans if orphan[1].id not in gone), key=lambda orphan: orphan[0])
