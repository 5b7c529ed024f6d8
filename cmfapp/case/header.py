"""Reads the summary of a case without locking it or loading its volumes."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from uuid import UUID

from cmfapp.case import store
from cmfapp.case.edit_state import TimePoint
from cmfapp.case.errors import get_primary_code, translate_errors
from cmfapp.case.history import replay_history
from cmfapp.case.identity_correction import is_renamed
from cmfapp.case.lock import CaseLock
from cmfapp.case.schema.documents import decode_entry, decode_header
from cmfapp.scan.scan import Identity


class CaseStatus(StrEnum):
    NEW = "new"
    """No landmarks have been detected, imported or placed."""
    DRAFT = "draft"
    SIGNED = "signed"


@dataclass(frozen=True)
class CaseHeader:
    path: Path
    uuid: UUID
    identity: Identity
    """With the reviewer's corrections."""
    is_renamed: bool
    """Whether the reviewer corrected the name or ID, which a file name may still contain."""
    time_point: TimePoint
    status: CaseStatus
    series_uid: str
    """The source's DICOM Series Instance UID. Empty if it has none."""
    scan_fingerprint: str
    """``compute_scan_fingerprint`` of the scan's volume."""


def read_case_header(path: Path) -> CaseHeader:
    """Return the summary of the case at ``path``, which may be open in any process.

    Raises ``RefusedError`` if the file is not a readable case. The volumes are not verified.
    """
    with translate_errors(f"Cannot open {path}"):
        try:
            return _read_header(path, "mode=ro")
        except sqlite3.OperationalError as error:
            if get_primary_code(error) == sqlite3.SQLITE_BUSY:
                # cmfapp 0.2 holds an exclusive SQLite lock for as long as a case is open.
                return _read_header(path, "immutable=1")
            if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
        # A crash left a journal, which only a writable connection can roll back.
        lock = CaseLock(path)
        try:
            return _read_header(path, "mode=rw")
        finally:
            lock.release()


def _read_header(path: Path, options: str) -> CaseHeader:
    # A short transaction, because it delays a concurrent edit.
    with (
        closing(store.connect_database(path, options)) as connection,
        store.run_transaction(connection),
    ):
        documents = store.read_documents(connection, with_digests=False)
    header = decode_header(documents.header)
    state = replay_history(map(decode_entry, documents.entries))
    edit_state = state.edit_state
    if state.current_version.signature:
        status = CaseStatus.SIGNED
    elif state.detection_index is not None or edit_state.decisions or edit_state.imported_proposals:
        status = CaseStatus.DRAFT
    else:
        status = CaseStatus.NEW
    original_identity = header.identity.to_domain()
    identity = edit_state.confirmed_identity or original_identity
    return CaseHeader(
        path=path,
        uuid=header.uuid,
        identity=identity,
        is_renamed=is_renamed(original_identity, identity),
        time_point=edit_state.time_point,
        status=status,
        series_uid=header.dicom_references.get("SeriesInstanceUID", ""),
        scan_fingerprint=header.scan_fingerprint,
    )
