"""What the index keeps of each case file, and the file that it is cached in."""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from cmfapp import __version__
from cmfapp.case.edit_state import TimePoint
from cmfapp.case.header import CaseHeader, CaseStatus, read_case_header
from cmfapp.case.scan_slices import ScanSliceReader
from cmfapp.errors import RefusedError
from cmfapp.scan.scan import Identity, PatientIdentity, StudyDetails

_FORMAT_TAG = f"cmfapp {__version__} patient index 1".encode()
_TIMESTAMP_RESOLUTION_NS = 2_500_000_000
"""FAT and some network file systems round modification times to two seconds."""

type FileStamp = tuple[int, int, int]
"""Modification time (ns), size and inode."""


@dataclass(frozen=True)
class ImageKey:
    """Identifies a scan's voxels. It survives a correction of the sides, spacing or identity."""

    shape: tuple[int, ...] = ()
    digest: str = ""
    """Of ``shape`` and the middle slice. Empty if that slice is uniform or unreadable."""

    @classmethod
    def from_middle_slice(cls, pixels: NDArray[Any], slice_count: int) -> Self:
        shape = (slice_count, *pixels.shape)
        if pixels.min() == pixels.max():
            return cls(shape)
        data = repr(shape).encode() + np.asarray(pixels, "<f8").tobytes()
        return cls(shape, hashlib.sha256(data).hexdigest())


@dataclass(frozen=True)
class CaseRecord:
    header: CaseHeader
    image_key: ImageKey
    stamp: FileStamp
    is_provisional: bool
    """Whether the file must be read again even if ``stamp`` is unchanged."""


def get_file_stamp(path: str) -> FileStamp:
    stat = os.stat(path)  # noqa: PTH116 (constructing a Path takes as long as the call)
    return stat.st_mtime_ns, stat.st_size, stat.st_ino


def read_case_record(path: Path, stamp: FileStamp, previous: CaseRecord | None) -> CaseRecord:
    """Read the case at ``path``, whose ``stamp`` was taken before. Raises ``RefusedError``."""
    # A second write within the resolution of the timestamp would not change the stamp.
    is_provisional = abs(time.time_ns() - stamp[0]) < _TIMESTAMP_RESOLUTION_NS
    header = read_case_header(path)
    if (
        previous
        and previous.image_key.shape
        and previous.header.scan_fingerprint == header.scan_fingerprint
    ):
        return CaseRecord(header, previous.image_key, stamp, is_provisional)
    try:
        reader = ScanSliceReader(path)
        slice_count = reader.layout.shape[0]
        [pixels] = reader.iter_slices([slice_count // 2])
    except RefusedError:  # cmfapp 0.2 locks an open case against readers.
        return CaseRecord(header, ImageKey(), stamp, is_provisional=True)
    image_key = ImageKey.from_middle_slice(pixels, slice_count)
    return CaseRecord(header, image_key, stamp, is_provisional)


def encode_records(records: Mapping[str, CaseRecord]) -> bytes:
    """Return a line with a checksum, followed by ``records`` (by path) as JSON."""
    rows = {path: _encode_record(record) for path, record in records.items()}
    body = json.dumps(rows, separators=(",", ":"), default=str).encode()
    return _compute_checksum(body) + b"\n" + body


def decode_records(data: bytes) -> dict[str, CaseRecord]:
    """Return the records in ``data``, or none if it is corrupt or from another version."""
    checksum, _, body = data.partition(b"\n")
    if checksum != _compute_checksum(body):
        return {}
    return {path: _decode_record(path, row) for path, row in json.loads(body).items()}


def _compute_checksum(body: bytes) -> bytes:
    return hashlib.sha256(_FORMAT_TAG + body).hexdigest().encode()


def _encode_record(record: CaseRecord) -> list[object]:
    header = record.header
    patient, study = header.identity.patient, header.identity.study
    return [
        [patient.name, patient.patient_id, patient.birth_date, patient.sex, patient.is_synthetic],
        [study.scan_date, study.series_description, study.age_years],
        [header.uuid, header.is_renamed, header.time_point, header.status],
        [header.series_uid, header.scan_fingerprint],
        [record.image_key.shape, record.image_key.digest, record.stamp, record.is_provisional],
    ]


def _decode_record(path: str, row: list[Any]) -> CaseRecord:
    name, patient_id, birth_date, sex, is_synthetic = row[0]
    scan_date, series_description, age_years = row[1]
    uuid, is_renamed, time_point, status = row[2]
    series_uid, scan_fingerprint = row[3]
    shape, digest, stamp, is_provisional = row[4]
    identity = Identity(
        PatientIdentity(name, patient_id, _decode_date(birth_date), sex, is_synthetic),
        StudyDetails(_decode_date(scan_date), series_description, age_years),
    )
    header = CaseHeader(
        path=Path(path),
        uuid=UUID(uuid),
        identity=identity,
        is_renamed=is_renamed,
        time_point=TimePoint(time_point),
        status=CaseStatus(status),
        series_uid=series_uid,
        scan_fingerprint=scan_fingerprint,
    )
    return CaseRecord(header, ImageKey(tuple(shape), digest), tuple(stamp), is_provisional)


def _decode_date(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None
