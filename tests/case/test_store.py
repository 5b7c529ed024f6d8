import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest

from cmfapp.anatomy.frame import FrameSettings
from cmfapp.case import compression
from cmfapp.case.case import Case, read_review
from cmfapp.case.errors import CaseInUseError
from cmfapp.case.schema.format2 import FORMAT_VERSION
from cmfapp.errors import CancelledError, RefusedError, StorageError
from cmfapp.geometry.volume import Volume
from cmfapp.scan.read import list_series
from cmfapp.scan.scan import Scan
from tests.case.helpers import (
    copy_with_modes,
    drop_root_privileges,
    execute_sql,
    limit_file_size,
    posix_only,
    read_decided_ids,
    run_python,
)
from tests.marked_case import IDENTITY, create_marked_case, finish_review

DROP_TRIGGERS = ("DROP TRIGGER reject_update", "DROP TRIGGER reject_delete")


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">u2", "<f4"])
def test_scan_round_trips_exactly(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(compression, "CHUNK_BYTES", 200)
    voxels = np.random.default_rng(0).uniform(0, 250, (7, 9, 11)).astype(dtype).T[::-1]
    affine = np.array([[0, -0.3, 0, 1 / 3], [0.4, 0, 0, -7], [0, 0, 2.5, 9], [0, 0, 0, 1]])
    scan = Scan(Volume(voxels, affine), IDENTITY, ("A note.",), False, {"StudyID": "7"})
    with Case(scan) as case:
        case.save_as(tmp_path / "a.cmfcase")

    loaded = read_review(tmp_path / "a.cmfcase").scan
    assert loaded.volume.voxels.dtype == voxels.dtype
    assert np.array_equal(loaded.volume.voxels, voxels)
    assert np.array_equal(loaded.volume.lps_from_index, affine)
    assert vars(loaded) | {"volume": None} == vars(scan) | {"volume": None}
    assert [path.name for path in tmp_path.iterdir()] == ["a.cmfcase"]


def test_uuid_is_unique_and_survives_save_as(case_path, tmp_path):
    with Case.open(case_path) as case:
        case.save_as(tmp_path / "copy.cmfcase")
    with Case.open(tmp_path / "copy.cmfcase") as copy:
        assert copy.uuid == case.uuid != create_marked_case().uuid


def test_completed_edits_survive_100_kills(tmp_path):
    result = run_python("-m", "tests.case.crash_recovery_driver", tmp_path)
    assert result.stdout == "100 kills survived\n", result.stderr


def test_edits_during_first_save_are_saved(tmp_path):
    with create_marked_case() as case:
        case.save_as(tmp_path / "a.cmfcase", progress=lambda *_: case.accept("S"))
    assert read_decided_ids(tmp_path / "a.cmfcase") == {"S"}


def test_cancelled_save_leaves_only_the_previous_file(case_path):
    def cancel(fraction, message):
        raise CancelledError

    (case_path.parent / f".partial-0a1b-{case_path.name}").write_text("left by a crash")
    with pytest.raises(CancelledError):
        create_marked_case().save_as(case_path, overwrite=True, progress=cancel)
    assert list(case_path.parent.iterdir()) == [case_path]
    assert read_decided_ids(case_path) == {"N"}


def test_journal_of_deleted_case_is_not_applied_to_new_case(case_path):
    journal_path = case_path.with_name(f"{case_path.name}-journal")
    with closing(sqlite3.connect(case_path)) as connection:
        connection.execute("PRAGMA synchronous = OFF")  # The journal is valid from its first write.
        connection.execute("INSERT INTO history VALUES (2, '', '')")
        stale_journal = journal_path.read_bytes()
    case_path.unlink()
    journal_path.write_bytes(stale_journal)
    with create_marked_case() as case:
        case.save_as(case_path)
    assert read_decided_ids(case_path) == set()


@posix_only
def test_full_disk_rejects_edit_without_data_loss(case_path):
    with Case.open(case_path) as case:
        size_bytes = case_path.stat().st_size
        with limit_file_size(size_bytes), pytest.raises(StorageError, match="is full"):
            case.set_impression("long " * 100_000)
        assert case.review.edit_state.impression == ""
        case.accept("S")
    with limit_file_size(50_000), pytest.raises(StorageError, match="is full"):
        create_marked_case().save_as(case_path, overwrite=True)
    assert read_decided_ids(case_path) == {"N", "S"}
    assert list(case_path.parent.iterdir()) == [case_path]


@posix_only
@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_read_only_case_can_be_opened_and_copied_but_not_edited(
    case_path, file_mode, directory_mode
):
    with copy_with_modes(case_path, file_mode, directory_mode) as path:
        copy_path = path.parents[1] / "copy.cmfcase"
        with drop_root_privileges(), Case.open(path, author="guest") as case:
            with pytest.raises(StorageError, match="read-only"):
                case.accept("S")
            case.save_as(copy_path)
            case.accept("A")
        assert path.read_bytes() == case_path.read_bytes()
        assert read_decided_ids(copy_path) == {"N", "A"}


@posix_only
def test_deleted_directory_is_detected_and_case_can_be_saved_elsewhere(tmp_path):
    directory = tmp_path / "removable"
    directory.mkdir()
    with create_marked_case() as case:
        case.save_as(directory / "a.cmfcase")
        case.accept("N")
        shutil.rmtree(directory)
        with pytest.raises(StorageError, match="moved or deleted"):
            case.accept("S")
        with pytest.raises(StorageError, match="Cannot write"):
            case.save_as(directory / "a.cmfcase")
        case.save_as(tmp_path / "b.cmfcase")
    assert read_decided_ids(tmp_path / "b.cmfcase") == {"N"}


def test_open_case_cannot_be_opened_again_or_replaced(case_path):
    script = "import sys, pathlib, cmfapp.case.case as c; c.Case.open(pathlib.Path(sys.argv[1]))"
    with Case.open(case_path) as case:
        case_path.read_bytes()  # Closing any descriptor releases the process's fcntl locks.
        with pytest.raises(RefusedError):
            list_series(case_path.parent)  # Opens and closes every file, including the lock's.
        for path in case_path.parent.iterdir():
            with suppress(PermissionError):
                path.read_bytes()
        with pytest.raises(CaseInUseError, match="already open"):
            Case.open(case_path)
        with pytest.raises(CaseInUseError, match="already open"):
            create_marked_case().save_as(case_path, overwrite=True)
        assert "CaseInUseError" in run_python("-c", script, case_path).stderr
        case.save_as(case_path)
        case.accept("S")
    assert read_decided_ids(case_path) == {"N", "S"}


@posix_only
def test_lock_applies_through_symbolic_link(case_path, tmp_path):
    (tmp_path / "link.cmfcase").symlink_to(case_path)
    with Case.open(case_path), pytest.raises(CaseInUseError):
        Case.open(tmp_path / "link.cmfcase")


@posix_only
@pytest.mark.parametrize("name", ["format-1.cmfcase", "format-2.cmfcase"])
def test_second_writer_cannot_overwrite_history_without_lock(copy_sample, name):
    path = copy_sample(name)
    with Case.open(path) as first:
        path.with_name(f".{name}.lock").unlink()
        with Case.open(path) as second:
            second.set_impression("Saved.")
        with pytest.raises(StorageError, match="another program has changed"):
            first.set_impression("Stale.")
    assert read_review(path).edit_state.impression == "Saved."


def test_only_unedited_case_is_replaced_without_overwrite(case_path, tmp_path):
    with pytest.raises(RefusedError, match="someone has worked on"):
        create_marked_case().save_as(case_path)
    assert read_decided_ids(case_path) == {"N"}
    for options in ({"overwrite": True}, {}):
        with create_marked_case() as case:
            case.save_as(case_path, **options)
            case.set_second_opinion({})
    assert read_decided_ids(case_path) == set()

    (tmp_path / "letter").write_text("not a case at all")
    with pytest.raises(RefusedError, match="not a case file"):
        create_marked_case().save_as(tmp_path / "letter")


@pytest.mark.parametrize(
    "edit",
    [
        lambda case: case.adjust_frame(FrameSettings(yaw=float("nan"))),
        lambda case: case.set_impression("lone surrogate \ud800"),
    ],
)
def test_unreadable_value_is_never_stored(case_path, edit):
    with Case.open(case_path) as case, pytest.raises(RefusedError, match="not valid"):
        edit(case)
    assert read_decided_ids(case_path) == {"N"}


@pytest.mark.parametrize(
    ("sql", "expected_cause"),
    [
        (f"PRAGMA user_version = {FORMAT_VERSION + 1}", f"case format {FORMAT_VERSION + 1}"),
        ("PRAGMA application_id = 0", "not a case file"),
        ("DELETE FROM chunks WHERE blob_id = 0", "damaged"),
        ("DELETE FROM blobs WHERE id = 1", "damaged"),
        ("UPDATE chunks SET data = substr(data, 1, length(data) - 1) || 'x'", "damaged"),
        ("UPDATE header SET document = '{}'", "damaged"),
        ("UPDATE header SET document = replace(document, 'ID-90210', 'ID-90211')", "damaged"),
        ("UPDATE header SET document = replace(document, '1.75', '1.25')", "damaged"),
        ("UPDATE history SET document = replace(document, '-30.0', '-20.0')", "damaged"),
        ("DELETE FROM history WHERE number = 1", "damaged"),
        ("UPDATE head SET entry_count = 1", "damaged"),
    ],
)
def test_newer_or_corrupt_case_is_rejected_with_cause(case_path, sql, expected_cause):
    execute_sql(case_path, *DROP_TRIGGERS, sql)
    with pytest.raises(RefusedError, match=expected_cause):
        Case.open(case_path)


def test_bit_flip_is_rejected_or_harmless(case_path):
    def read_contents():
        with Case.open(case_path) as case:
            scan = case.review.scan
            volumes = scan.volume, case.review.bones.label_map
            arrays = [array.tobytes() for v in volumes for array in (v.voxels, v.lps_from_index)]
            return case.uuid, case.history, vars(scan) | {"volume": None}, arrays

    with Case.open(case_path) as case:
        finish_review(case)
        case.sign("Signer")
    expected, original = read_contents(), case_path.read_bytes()
    rng, rejected_count = np.random.default_rng(0), 0
    for offset in rng.choice(np.flatnonzero(np.frombuffer(original, np.uint8)), 300):
        corrupted = bytearray(original)
        corrupted[offset] ^= 1 << int(rng.integers(8))
        case_path.write_bytes(corrupted)
        try:
            assert read_contents() == expected
        except RefusedError:
            rejected_count += 1
    assert rejected_count > 150


def test_truncated_or_missing_file_is_rejected(case_path):
    case_path.write_bytes(case_path.read_bytes()[: case_path.stat().st_size // 2])
    with pytest.raises(RefusedError, match="damaged"):
        Case.open(case_path)
    case_path.unlink()
    with pytest.raises(RefusedError, match="Cannot open"):
        Case.open(case_path)
    assert not list(case_path.parent.iterdir())


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM history",
        "UPDATE history SET document = ''",
        "INSERT OR REPLACE INTO history VALUES (1, '', '')",
    ],
)
def test_history_table_is_append_only(case_path, sql):
    with pytest.raises(sqlite3.Error, match="append-only"):
        execute_sql(case_path, sql)
