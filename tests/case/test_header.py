import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from cmfapp.case.case import Case, read_review
from cmfapp.case.edit_state import TimePoint
from cmfapp.case.fingerprint import compute_scan_fingerprint
from cmfapp.case.header import CaseHeader, CaseStatus, read_case_header
from cmfapp.errors import RefusedError
from tests.case.helpers import create_hot_journal, execute_sql, run_python
from tests.marked_case import IDENTITY, create_marked_detection, create_marked_scan, finish_review


def test_header_follows_the_edits_of_an_open_case(tmp_path):
    path = tmp_path / "a.cmfcase"
    scan = create_marked_scan(dicom_references={"SeriesInstanceUID": "2.25.7"})
    corrected = replace(IDENTITY, patient=replace(IDENTITY.patient, name="Corrected"))
    with Case(scan) as case:
        case.save_as(path)
        fingerprint = compute_scan_fingerprint(scan.volume)
        expected = CaseHeader(
            path,
            case.uuid,
            IDENTITY,
            False,
            TimePoint.UNSET,
            CaseStatus.NEW,
            "2.25.7",
            fingerprint,
        )
        assert read_case_header(path) == expected

        case.set_detection(create_marked_detection(scan), scan)
        case.confirm_identity(corrected)
        case.set_time_point(TimePoint.PRE_OP)
        case.set_time_point(TimePoint.POST_OP)
        case.undo()
        expected = replace(
            expected, identity=corrected, is_renamed=True, time_point=TimePoint.PRE_OP
        )
        assert read_case_header(path) == replace(expected, status=CaseStatus.DRAFT)

        finish_review(case)
        case.sign("Signer")
        case.set_second_opinion({})
        expected = replace(expected, status=CaseStatus.SIGNED)
        assert read_case_header(path) == expected
        assert case.undo_summary == "Approve the head orientation"


def test_header_is_readable_from_another_process_while_case_is_open(case_path):
    script = (
        "import sys, pathlib, cmfapp.case.header as h;"
        "print(h.read_case_header(pathlib.Path(sys.argv[1])).uuid)"
    )
    with Case.open(case_path) as case:
        assert run_python("-c", script, case_path).stdout == f"{case.uuid}\n"
        case.accept("S")


def test_header_needs_no_voxels(case_path):
    expected = read_case_header(case_path)
    execute_sql(case_path, "DELETE FROM chunks")
    assert read_case_header(case_path) == expected


def test_format_1_header_is_unchanged_by_upgrade(copy_sample):
    path = copy_sample("release-0.2.1.cmfcase")
    original, header = path.read_bytes(), read_case_header(path)
    assert path.read_bytes() == original
    assert (header.identity.patient.patient_id, header.series_uid) == ("DEMO-2", "2.25.102")
    assert (header.time_point, header.status) == (TimePoint.POST_OP, CaseStatus.DRAFT)
    assert header.scan_fingerprint == compute_scan_fingerprint(read_review(path).scan.volume)
    with Case.open(path) as case:
        case.undo()
    assert read_case_header(path) == header


def test_header_is_readable_while_an_older_version_has_the_case_open(copy_sample):
    path = copy_sample("format-1.cmfcase")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        assert read_case_header(path).identity == IDENTITY


def test_header_is_readable_after_a_crash(case_path):
    expected = read_case_header(case_path)
    create_hot_journal(case_path, "DELETE FROM head")
    assert read_case_header(case_path) == expected


def test_fingerprint_depends_on_geometry_and_voxels():
    volume = create_marked_scan().volume
    flipped = create_marked_scan(flips=(1, -1, 1)).volume
    volumes = volume, flipped, replace(volume, voxels=volume.voxels + 1)
    assert len(set(map(compute_scan_fingerprint, volumes))) == 3


def test_missing_or_foreign_file_is_rejected(tmp_path):
    with pytest.raises(RefusedError, match="Cannot open"):
        read_case_header(tmp_path / "a.cmfcase")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a.cmfcase").write_text("not a case at all")
    with pytest.raises(RefusedError, match="not a case file"):
        read_case_header(tmp_path / "a.cmfcase")
