"""When a missing job's row closes, on the default timeouts and a clock of the test's own."""

import pytest

from dramatiq_qmon.lifecycle.records import Sought
from dramatiq_qmon.operations.ages import Snapshot
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.operations.vanishing import close_vanished, note_inspection
from dramatiq_qmon.settings import load_settings
from dramatiq_qmon.testing import InMemoryRepository
from dramatiq_qmon.testing.histories import at, enqueue

UP = {"database": None, "broker": None}
SOUND = Snapshot(queues=[], sources=UP, misconfigured={})
SPLIT = Snapshot(queues=[], sources=UP, misconfigured={"split_database": "advice"})
NO_BROKER = Snapshot(queues=[], sources=UP | {"broker": "refused"}, misconfigured={})
NO_DATABASE = Snapshot(queues=[], sources=UP | {"database": "slow"})


def closes_at(*exporters):
    """A row goes missing at 0. Each exporter says what it sees at a second, or None if it is not running."""
    repository, settings = InMemoryRepository(), load_settings({})
    store(repository, [enqueue("job", -5)])
    [row] = repository.read_rows(["job"])
    store(repository, [Sought("job", row.id, None, row.published_at, at(0))])
    earlier = dict.fromkeys(exporters)
    for second in range(0, 3600, 2):
        for turn, sees in enumerate(exporters):
            if snapshot := sees(second):
                note_inspection(repository, snapshot, earlier[sees], at(second + turn))
            earlier[sees] = snapshot
            if close_vanished(repository, settings, at(second + turn)):
                return second
    return None


@pytest.mark.parametrize(
    ("sees", "expected"),
    [
        pytest.param(lambda t: SOUND, 602, id="a purge"),
        pytest.param(lambda t: None, 602, id="no exporter"),
        pytest.param(lambda t: SPLIT if t % 60 == 30 else SOUND, 602, id="a worker starts every minute"),
        pytest.param(lambda t: SPLIT if t else SOUND, None, id="a split"),
        pytest.param(lambda t: SOUND if t % 900 > 840 else SPLIT, None, id="strays that restart"),
        pytest.param(lambda t: SPLIT if t <= 900 else SOUND, 1500, id="a split that ends"),
        pytest.param(lambda t: SPLIT if t <= 900 else None, 1500, id="the exporter ends in a split"),
    ],
)
def test_a_row_closes_after_ten_minutes_without_a_misconfiguration(sees, expected):
    assert closes_at(sees) == expected


@pytest.mark.parametrize("dark", [NO_BROKER, NO_DATABASE, None], ids=["broker", "database", "exporter"])
def test_time_in_which_nobody_could_see_strays_does_not_clear_them(dark):
    assert closes_at(lambda t: SPLIT if t <= 900 else dark if t <= 1400 else SOUND) == pytest.approx(
        2000, abs=2
    )


def test_one_exporters_all_clear_does_not_overrule_anothers_split():
    assert closes_at(lambda t: SPLIT, lambda t: SOUND) is None
