"""The journal's parser, on cut, torn and corrupted files."""

import mmap
import os
import pickle
import struct
import zlib
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dramatiq_qmon.lifecycle.records import Details
from dramatiq_qmon.recording.journal import frames
from dramatiq_qmon.recording.journal.folder import Folder, folder_for
from dramatiq_qmon.recording.journal.frames import HEADER, frame, read_frames
from dramatiq_qmon.testing.histories import enqueue, random_history

histories = st.integers(0, 10**6).map(lambda seed: random_history("job", Random(seed)))


def recovered(data):
    return read_frames(data, len(HEADER), len(data), len(data))[0]


def with_spans(records):
    """The file, and where each record lies in it."""
    data, spans = HEADER, []
    for record in records:
        spans.append((len(data), len(data := data + frame(record))))
    return data, spans


@given(histories, st.data(), st.booleans())
def test_a_cut_or_torn_file_gives_every_whole_record(records, draw, zero_filled):
    data, spans = with_spans(records)
    cut = draw.draw(st.integers(0, len(data)))
    damaged = data[:cut] + bytes(2000 * zero_filled)
    assert recovered(damaged) == [
        r for r, (start, end) in zip(records, spans, strict=True) if damaged[start:end] == data[start:end]
    ]


@given(histories, st.lists(st.tuples(st.integers(0, 10**6), st.binary(min_size=1, max_size=300)), max_size=5))
def test_corruption_costs_only_the_records_that_it_touches(records, blots):
    data, spans = with_spans(records)
    damaged = bytearray(data)
    for position, blot in blots:
        start = position % len(data)
        damaged[start : start + len(blot)] = blot
    intact = [
        r for r, (start, end) in zip(records, spans, strict=True) if damaged[start:end] == data[start:end]
    ]
    assert recovered(bytes(damaged)) == intact


@given(
    st.lists(
        st.binary(max_size=200) | st.sampled_from([b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff"]), max_size=10
    )
)
def test_frames_that_hold_no_record_are_passed_over(payloads):
    last = enqueue("job", 0)
    frames = [
        b"\xc1\xf7" + struct.pack("<II", len(payload), zlib.crc32(payload)) + payload for payload in payloads
    ]
    assert recovered(HEADER + b"".join(frames) + frame(last))[-1] == last


@given(st.text())
def test_a_jobs_text_cannot_pose_as_a_record(text):
    # 0xC1 is in no UTF-8 text.
    record = enqueue("job", 0)
    record.details = Details(text + frame(enqueue("forged", 0)).decode("latin-1"))
    assert recovered(HEADER + frame(record)[3:]) == []


@pytest.fixture
def plant(local):
    """Leaves a dead process's journal, and returns the path of its segment."""
    monitor = local().monitor

    def leave(data):
        claim = folder_for(monitor.settings, monitor.repository).claim_new(os.urandom(8).hex())
        claim.release()
        (claim.path / "0.seg").write_bytes(data)
        return claim.path / "0.seg"

    return leave


def test_a_pickle_is_never_loaded_and_damage_is_counted(local, plant):
    class Trap:
        def __reduce__(self):
            return open, ("unpickled", "w")

    trap = pickle.dumps(Trap())
    plant(
        b"garbage!"
        + b"\xc1\xf7"
        + struct.pack("<II", len(trap), zlib.crc32(trap))
        + trap
        + frame(enqueue("job", 0))
    )
    app = local()
    assert app.totals()["dropped", "", "", ""] == len(app.monitor.get_retry_chain("job")) == 1
    assert not Path("unpickled").exists()


def test_a_newer_versions_journal_is_left_for_that_version(local, plant):
    segment = plant(HEADER[:-1] + b"\2" + frame(enqueue("job", 0)))
    app = local()
    app.monitor.flush()
    assert (app.monitor.get_retry_chain("job"), segment.exists()) == ([], True)


@pytest.mark.parametrize("kind", ["link", "pipe", "another user's file", "another user's folder"])
def test_only_this_users_own_files_are_read(local, plant, tmp_path, kind):
    segment = plant(HEADER + frame(enqueue("job", 0)))
    if kind == "link":
        segment.symlink_to(segment.rename(tmp_path / "elsewhere"))
    elif kind == "pipe":
        segment.unlink()
        os.mkfifo(segment)
    elif os.geteuid() == 0:
        os.chown(segment if kind.endswith("file") else segment.parent, 65534, 65534)
    else:
        pytest.skip("only root can give a file away")
    app = local()
    app.monitor.flush()
    assert app.monitor.get_retry_chain("job") == []


def test_a_journal_that_is_being_deleted_cannot_be_claimed_with_its_segments(tmp_path, monkeypatch):
    folder = Folder(tmp_path, "address", 2**30)
    claim, seen, unlink = folder.claim_new("0123456789abcdef"), [], os.unlink
    for number in range(20):
        (claim.path / f"{number}.seg").touch()

    def unlink_and_look(*arguments, **options):
        unlink(*arguments, **options)
        for orphan in folder.claim_orphans():
            seen.append(list(orphan.path.glob("*.seg")))
            orphan.release()

    monkeypatch.setattr(os, "unlink", unlink_and_look)
    claim.delete()
    assert seen == [[]]


def test_a_map_is_never_searched_in_place():
    class Unsearchable(mmap.mmap):
        find = None

    segment = Unsearchable(-1, 4096)
    segment.write(b"damage" + frames.frame(record := enqueue("job", 0)))
    assert frames.read_frames(segment, 0, 4096, 10)[:2] == ([record], 1)
