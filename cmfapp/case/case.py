"""The operations that a clinician can perform on one scan, independent of any user interface."""

import getpass
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self
from uuid import UUID

import numpy as np
from numpy.typing import ArrayLike

from cmfapp.anatomy.catalog import load_catalog
from cmfapp.anatomy.frame import FrameSettings
from cmfapp.anatomy.head_scale import ScaleStatus, fit_head_scale
from cmfapp.anatomy.landmarks import Absence, Point, Proposal, get_present_points
from cmfapp.anatomy.names import format_landmark_name
from cmfapp.case.brush import BrushStroke
from cmfapp.case.edentulism import get_arch_ids
from cmfapp.case.edit_state import Decision, Edit, LandmarkState, TimePoint
from cmfapp.case.edits.findings import EditedFindings, SetFindings
from cmfapp.case.edits.head_frame import AdjustFrame, ApproveFrame
from cmfapp.case.edits.impression import SetImpression
from cmfapp.case.edits.landmarks import DecideLandmarks, ImportLandmarks
from cmfapp.case.edits.painting import PaintStroke
from cmfapp.case.edits.rendering import SetRenderingStyle
from cmfapp.case.edits.scan_details import ConfirmIdentity, ConfirmSides, SetBite, SetTimePoint
from cmfapp.case.edits.spacing import ConfirmSpacing
from cmfapp.case.history import EntryKind, HistoryEntry, Signature
from cmfapp.case.repository import CaseRepository
from cmfapp.case.review import Review
from cmfapp.case.second_opinion import SECOND_OPINION, encode_second_opinion
from cmfapp.cephalometry.demographics import Bite
from cmfapp.cephalometry.reliability import format_head_scale
from cmfapp.cephalometry.snapshot import AnalysisSnapshot
from cmfapp.detection.result import Detection
from cmfapp.errors import RefusedError
from cmfapp.progress import ProgressCallback, ignore_progress
from cmfapp.reformat.rendering_style import RenderingStyle
from cmfapp.scan.scan import Identity, Scan

ReviewSubscriber = Callable[[Review, Review], None]
"""Called with the reviews before and after each change, on the thread that made the change."""


class Case:
    """One scan under review. Read it through ``review`` and change it through the methods.

    ``Case(scan)`` exists only in memory. After ``save_as`` or ``open``, each change is written to
    disk before it takes effect. If that fails, it raises ``StorageError`` and changes nothing.
    """

    def __init__(self, scan: Scan | CaseRepository, *, author: str = "") -> None:
        self.author = author or getpass.getuser()
        self._repository = scan if isinstance(scan, CaseRepository) else CaseRepository(scan)
        self._subscribers: list[ReviewSubscriber] = []

    @classmethod
    def open(
        cls, path: Path, *, author: str = "", progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Open and lock a case file of any released format, without modifying it."""
        return cls(CaseRepository.open(path, progress), author=author)

    def save_as(
        self, path: Path, *, overwrite: bool = False, progress: ProgressCallback = ignore_progress
    ) -> None:
        """Write the whole case to ``path``, which then receives all later changes.

        May run in another thread while editing continues. A case with user changes is replaced
        only with ``overwrite``, and an open case never.
        """
        self._repository.save_as(path, overwrite=overwrite, progress=progress)

    def save_during(self, path: Path) -> AbstractContextManager[None]:
        """Like ``save_as``, but write the scan in another thread while the block runs.

        ``path`` is locked throughout, and replaced after the block unless that raises.
        """
        return self._repository.save_during(path)

    def close(self) -> None:
        self._subscribers.clear()
        self._repository.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def uuid(self) -> UUID:
        """Identifies the case across renames. Copies made by ``save_as`` share it."""
        return self._repository.uuid

    @property
    def path(self) -> Path | None:
        return self._repository.path

    @property
    def review(self) -> Review:
        return self._repository.review

    @property
    def history(self) -> tuple[HistoryEntry, ...]:
        return tuple(self._repository.entries)

    @property
    def has_user_changes(self) -> bool:
        return any(entry.is_user_change for entry in self.history)

    def signed_versions(self) -> list[Review]:
        """Return each signed version as it was signed, oldest first."""
        return self._repository.build_signed_reviews()

    def subscribe(self, subscriber: ReviewSubscriber) -> Callable[[], None]:
        """Register ``subscriber`` and return a function that unregisters it."""
        self._subscribers.append(subscriber)

        def unsubscribe() -> None:
            self._subscribers[:] = [other for other in self._subscribers if other is not subscriber]

        return unsubscribe

    def set_detection(self, detection: Detection, source_scan: Scan) -> None:
        """Replace the proposals and segmentations. Decisions stay and strokes are reapplied.

        ``source_scan`` is the detector's input, which must have this case's volume.
        """
        if source_scan.volume is not self.review.scan.volume:
            raise ValueError("source_scan is another scan than the one in this case.")
        entry = self._create_entry("detect", f"Detect with {detection.model}")
        self._notify_subscribers(*self._repository.append_detection(entry, detection))

    def apply_edit(
        self, summary: str, edit: Edit, attachments: Mapping[str, bytes] | None = None
    ) -> None:
        """Record ``edit`` as one undo step named ``summary``, unless it changes nothing.

        ``attachments`` appear in ``review.attachments`` while the edit is in effect.
        """
        review, attachments = self.review, attachments or {}
        has_new_data = not attachments.items() <= review.attachments.items()
        if has_new_data or edit.apply(review.edit_state) != review.edit_state:
            self._append(replace(self._create_entry("edit", summary), edit=edit), attachments)

    def accept(self, *landmark_ids: str) -> None:
        """Accept the proposed positions or absences in one step. Existing decisions stay."""
        self._check_landmark_ids(*landmark_ids)
        landmarks = [self.review.landmarks[landmark_id] for landmark_id in landmark_ids]
        decisions = {
            landmark.id: self._create_decision(
                landmark.id,
                LandmarkState.ACCEPTED if landmark.position else LandmarkState.MISSING,
                landmark.position,
                landmark.absence,
            )
            for landmark in landmarks
            if landmark.decision is None
        }
        self.apply_edit(f"Accept {', '.join(decisions)}", DecideLandmarks(decisions))

    def move(self, landmark_id: str, position: ArrayLike) -> None:
        """Move or place a landmark at ``position`` (LPS, mm). Call it once, when a drag ends."""
        self._check_landmark_ids(landmark_id)
        x, y, z = np.asarray(position, float).tolist()
        if not self.contains((x, y, z)):
            raise RefusedError(
                f"The {format_landmark_name(landmark_id)} cannot be placed outside the scan. "
                "Mark it as missing."
            )
        if self.review.points.get(landmark_id) != (x, y, z):
            decision = self._create_decision(landmark_id, LandmarkState.MOVED, (x, y, z))
            self.apply_edit(f"Move {landmark_id}", DecideLandmarks({landmark_id: decision}))

    def mark_missing(self, name: str, reason: Absence) -> None:
        """Decide that the landmark with the id ``name`` has no position."""
        self._check_landmark_ids(name)
        previous = self.review.edit_state.decisions.get(name)
        if previous is None or previous.absence != reason:
            decision = self._create_decision(name, LandmarkState.MISSING, None, Absence(reason))
            self.apply_edit(f"Mark {name} missing ({reason})", DecideLandmarks({name: decision}))

    def mark_edentulous(self, landmark_id: str) -> None:
        """Decide that every tooth is absent from the arch of the dental ``landmark_id``."""
        decisions = {
            arch_id: self._create_decision(arch_id, LandmarkState.MISSING, None, Absence.ABSENT)
            for arch_id in get_arch_ids(landmark_id, self.review.points)
        }
        self.apply_edit("Mark an arch as edentulous", DecideLandmarks(decisions))

    def reset(self, landmark_id: str) -> None:
        """Remove the decision, so that the landmark is a proposal again."""
        self.apply_edit(f"Reset {landmark_id}", DecideLandmarks({landmark_id: None}))

    def import_landmarks(self, proposals: Mapping[str, Proposal]) -> None:
        """Add a landmark file's points as proposals to review. Existing decisions stay."""
        points = get_present_points(proposals)
        outside_ids = [
            landmark_id for landmark_id, point in points.items() if not self.contains(point)
        ]
        if len(outside_ids) > len(points) / 2:
            raise RefusedError(
                f"{len(outside_ids)} of the {len(points)} points lie outside this scan. They "
                "belong to another scan, or are in another coordinate system."
            )
        scale = fit_head_scale(points, self.review.scan.volume.lps_from_index)
        scan_scale = self.review.head_scale
        if (
            scale
            and scan_scale
            and scale.get_status() is ScaleStatus.IMPLAUSIBLE
            and scan_scale.get_status() is ScaleStatus.PLAUSIBLE
        ):
            raise RefusedError(
                f"{format_head_scale(scale, None)}, unlike the one in this scan. The points must "
                "be in millimetres, not voxel indices."
            )
        imported = {**proposals, **dict.fromkeys(outside_ids, Proposal(None, Absence.OUTSIDE))}
        self.apply_edit(f"Import {len(imported)} landmarks", ImportLandmarks(imported))

    def contains(self, point: Point) -> bool:
        """Return whether ``point`` lies within the scan's field of view."""
        volume = self.review.scan.volume
        index = volume.lps_to_index(point)
        return bool(np.all((index >= -0.5) & (index <= np.subtract(volume.size, 0.5))))

    def paint(self, stroke: BrushStroke) -> None:
        """Repair a segmentation. Call it once, when a drag ends."""
        segmentations, structure = self.review.segmentations, stroke.structure
        if not segmentations:
            raise RefusedError("There are no bones to repair until detection has ended.")
        segmentation = segmentations.get(stroke.segmentation_name)
        if segmentation is None:
            raise ValueError(
                f"segmentation_name must be one of {sorted(segmentations)}, "
                f"got {stroke.segmentation_name!r}."
            )
        if structure and not segmentation.get_labels([structure]):
            raise ValueError(
                f"Segmentation {stroke.segmentation_name!r} has no structure {structure.id!r}."
            )
        summary = f"Paint {structure.name.lower()}" if structure else "Erase bone"
        self.apply_edit(summary, PaintStroke(stroke))

    def confirm_identity(self, corrected: Identity | None = None) -> None:
        identity = corrected or self.review.edit_state.confirmed_identity or self.review.identity
        self.apply_edit("Confirm the identity", ConfirmIdentity(identity))

    def confirm_sides(self) -> None:
        """Confirm left and right as shown. To swap them, use ``scan.sides`` and a new case."""
        self.apply_edit("Confirm left and right", ConfirmSides())

    def confirm_spacing(self) -> None:
        """Confirm the voxel spacing as read. To correct it, use ``scan.spacing`` and a new case."""
        self.apply_edit("Confirm the voxel spacing", ConfirmSpacing())

    def set_bite(self, bite: Bite) -> None:
        self.apply_edit(f"Set the bite: {Bite(bite).label.lower()}", SetBite(Bite(bite)))

    def set_time_point(self, time_point: TimePoint) -> None:
        summary = f"Label the scan {time_point}" if time_point else "Clear the scan's label"
        self.apply_edit(summary, SetTimePoint(TimePoint(time_point)))

    def adjust_frame(self, settings: FrameSettings) -> None:
        self.apply_edit("Adjust the head orientation", AdjustFrame(settings))

    def approve_frame(self) -> None:
        self.apply_edit("Approve the head orientation", ApproveFrame(self.review.frame_points))

    def set_impression(self, text: str) -> None:
        """Replace the impression. Each call is one undo step, so call it when typing pauses."""
        self.apply_edit("Write the impression", SetImpression(text))

    def set_findings(self, text: str) -> None:
        """Replace the summary of findings. One that is outdated stays so until it is confirmed."""
        review = self.review
        if text == review.findings:
            return
        source_draft = review.drafted_findings
        if review.has_outdated_findings:
            source_draft = review.edit_state.get_section(EditedFindings).source_draft
        self.apply_edit("Edit the findings", SetFindings(EditedFindings(text, source_draft)))

    def confirm_findings(self) -> None:
        """Declare that an outdated summary holds for the current values."""
        if self.review.has_outdated_findings:
            findings = EditedFindings(self.review.findings, self.review.drafted_findings)
            self.apply_edit("Confirm the findings", SetFindings(findings))

    def redraft_findings(self) -> None:
        """Discard the clinician's text, so that the summary follows the values again."""
        self.apply_edit("Redraft the findings", SetFindings(EditedFindings()))

    @property
    def rendering_style(self) -> RenderingStyle | None:
        """The latest volume rendering. A signed ``review`` has that of its signature."""
        return self._repository.state.edit_state.rendering_style

    def set_rendering_style(self, style: RenderingStyle | None) -> None:
        """Store the volume rendering as one undo step. A signed version stays signed."""
        if style != self.rendering_style:
            entry = self._create_entry("edit", "Change the volume rendering")
            self._append(replace(entry, edit=SetRenderingStyle(style)))

    def set_second_opinion(self, proposals: Mapping[str, Proposal]) -> None:
        """Store a second engine's proposals. It affects neither undo nor a signature."""
        entry = self._create_entry("attach", "Get a second opinion")
        self._append(entry, {SECOND_OPINION: encode_second_opinion(proposals)})

    def sign(self, name: str, role: str = "") -> None:
        """Freeze this version. Signing cannot be undone; any later change starts a new draft."""
        if obstacles := self.review.signing_obstacles:
            raise RefusedError(" ".join(["The case cannot be signed yet.", *obstacles]))
        if not name.strip():
            raise RefusedError("A signature needs a name.")
        if self.review.is_draft:
            entry = self._create_entry("sign", f"Sign version {self.review.version}")
            snapshot = AnalysisSnapshot.from_analysis(self.review.analysis)
            signature = Signature(name.strip(), role.strip(), entry.time, snapshot)
            self._append(replace(entry, signature=signature))

    @property
    def undo_summary(self) -> str:
        """The summary of the edit that ``undo`` would revert, or empty if there is none."""
        return self._repository.state.undo_stack[-1].summary

    @property
    def redo_summary(self) -> str:
        redo_stack = self._repository.state.redo_stack
        return redo_stack[-1].summary if redo_stack else ""

    def undo(self) -> None:
        if self.undo_summary:
            self._append(self._create_entry("undo", f"Undo: {self.undo_summary}"))

    def redo(self) -> None:
        if self.redo_summary:
            self._append(self._create_entry("redo", f"Redo: {self.redo_summary}"))

    def _check_landmark_ids(self, *landmark_ids: str) -> None:
        """Refuse an id that neither the catalog nor this case's model defines."""
        for landmark_id in landmark_ids:
            if landmark_id not in load_catalog() and landmark_id not in self.review.landmarks:
                raise RefusedError(f"“{landmark_id}” is not the id of a landmark.")

    def _create_decision(
        self,
        landmark_id: str,
        state: LandmarkState,
        position: Point | None,
        absence: Absence | None = None,
    ) -> Decision:
        landmark = self.review.landmarks.get(landmark_id)
        proposal = landmark.proposal if landmark else None
        return Decision(state, position, absence, proposal, self.author, _get_local_time())

    def _create_entry(self, kind: EntryKind, summary: str) -> HistoryEntry:
        return HistoryEntry(_get_local_time(), self.author, summary, kind)

    def _append(self, entry: HistoryEntry, attachments: Mapping[str, bytes] | None = None) -> None:
        self._notify_subscribers(*self._repository.append(entry, attachments or {}))

    def _notify_subscribers(self, before: Review, after: Review) -> None:
        for subscriber in tuple(self._subscribers):
            subscriber(before, after)


def read_review(path: Path) -> Review:
    """Return the current state of a saved case."""
    with Case.open(path) as case:
        return case.review


def _get_local_time() -> datetime:
    return datetime.now().astimezone()
