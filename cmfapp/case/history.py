"""The append-only history of a case, and the state that replaying it produces."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from cmfapp.anatomy.landmarks import Proposal
from cmfapp.anatomy.structures import Structure
from cmfapp.case.compression import CompressedVolume
from cmfapp.case.edit_state import Edit, EditState
from cmfapp.cephalometry.snapshot import AnalysisSnapshot

EntryKind = Literal["edit", "undo", "redo", "detect", "sign", "attach"]


@dataclass(frozen=True)
class CompressedSegmentation:
    label_map: CompressedVolume
    structures: Mapping[int, Structure]
    notes: Mapping[int, tuple[str, ...]]


@dataclass(frozen=True)
class DetectionRecord:
    proposals: Mapping[str, Proposal]
    segmentations: Mapping[str, CompressedSegmentation]
    model: str


@dataclass(frozen=True)
class Signature:
    name: str
    role: str
    time: datetime
    snapshot: AnalysisSnapshot


@dataclass(frozen=True)
class HistoryEntry:
    """One change, with its author and time. An undo is a new entry: none is ever removed."""

    time: datetime
    author: str
    summary: str
    kind: EntryKind
    edit: Edit | None = None
    detection: DetectionRecord | None = None
    signature: Signature | None = None
    attachments: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 digest of each binary attachment, by name."""

    @property
    def is_user_change(self) -> bool:
        """False for entries that the program can recreate."""
        return self.kind not in ("detect", "attach")

    @property
    def blob_digests(self) -> list[str]:
        """The digests of all the binary data that this entry refers to."""
        segmentations = self.detection.segmentations.values() if self.detection else ()
        return [*(item.label_map.sha256 for item in segmentations), *self.attachments.values()]


@dataclass(frozen=True)
class UndoStep:
    summary: str
    edit_state: EditState


@dataclass(frozen=True)
class CaseVersion:
    """Everything that determines a ``Review``, apart from the scan."""

    number: int
    edit_state: EditState
    detection_index: int | None
    signature: Signature | None


@dataclass(frozen=True)
class HistoryState:
    """The result of replaying history entries.

    Only edits enter the undo stack. A detection finishes in the background, and Undo must then
    still revert the reviewer's last edit. A signature is permanent.
    """

    undo_stack: tuple[UndoStep, ...] = field(default_factory=lambda: (UndoStep("", EditState()),))
    """The first item is the initial state, which cannot be undone."""
    redo_stack: tuple[UndoStep, ...] = ()
    detection_index: int | None = None
    """The index of the entry that holds the current detection."""
    signed_versions: tuple[CaseVersion, ...] = ()
    attachments: Mapping[str, str] = field(default_factory=dict)
    """Digests from entries other than edits. They affect neither undo nor signatures."""

    @property
    def edit_state(self) -> EditState:
        return self.undo_stack[-1].edit_state

    @property
    def current_version(self) -> CaseVersion:
        """The last signed version if nothing has changed since, otherwise the next draft."""
        for last in self.signed_versions[-1:]:
            if (last.detection_index, last.edit_state) == (self.detection_index, self.edit_state):
                return last
        return self._create_next_version(None)

    def apply(self, entry: HistoryEntry, index: int) -> HistoryState:
        """Return the state after ``entry``, or raise ``ValueError`` if it cannot follow."""
        undo_stack, redo_stack = self.undo_stack, self.redo_stack
        if entry.kind == "edit" and entry.edit is not None:
            edit_state = entry.edit.apply(self.edit_state)
            if entry.attachments:
                attachments = {**edit_state.attachments, **entry.attachments}
                edit_state = replace(edit_state, attachments=attachments)
            step = UndoStep(entry.summary, edit_state)
            return replace(self, undo_stack=(*undo_stack, step), redo_stack=())
        state = replace(self, attachments={**self.attachments, **entry.attachments})
        match entry.kind:
            case "undo" if len(undo_stack) > 1:
                return replace(
                    state, undo_stack=undo_stack[:-1], redo_stack=(*redo_stack, undo_stack[-1])
                )
            case "redo" if redo_stack:
                return replace(
                    state, undo_stack=(*undo_stack, redo_stack[-1]), redo_stack=redo_stack[:-1]
                )
            case "detect" if entry.detection:
                return replace(state, detection_index=index)
            case "sign" if entry.signature:
                version = self._create_next_version(entry.signature)
                return replace(state, signed_versions=(*self.signed_versions, version))
            case "attach":
                return state
        raise ValueError(f"History entry {index} ({entry.kind}) is invalid in the preceding state.")

    def _create_next_version(self, signature: Signature | None) -> CaseVersion:
        number = len(self.signed_versions) + 1
        return CaseVersion(number, self.edit_state, self.detection_index, signature)


def replay_history(entries: Iterable[HistoryEntry]) -> HistoryState:
    state = HistoryState()
    for index, entry in enumerate(entries):
        state = state.apply(entry, index)
    return state
