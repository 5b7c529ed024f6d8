"""Formats domain values as translated, user-visible text."""

from datetime import date

from PySide6.QtCore import QCoreApplication

from cmfapp.anatomy.landmarks import Absence
from cmfapp.case.edit_state import TimePoint
from cmfapp.case.review import Review
from cmfapp.case.review_status import ReviewStatus, get_review_status
from cmfapp.detection.disagreement import Disagreement
from cmfapp.gui.translation import tr
from cmfapp.scan.scan import Identity


def tr_data(text: str) -> str:
    """Translate text that is not a literal, such as a name from the landmark catalog."""
    return QCoreApplication.translate("data", text)


def get_absence_labels() -> dict[Absence, str]:
    return {
        Absence.OUTSIDE: tr("Outside the scan"),
        Absence.ABSENT: tr("Anatomically absent"),
        Absence.UNREADABLE: tr("Unreadable"),
    }


def get_sex_labels() -> dict[str, str]:
    return {"": tr("Unknown"), "F": tr("Female"), "M": tr("Male")}


def get_time_point_labels() -> dict[TimePoint, str]:
    return {
        TimePoint.UNSET: tr("Not stated"),
        TimePoint.PRE_OP: tr("Pre-op"),
        TimePoint.POST_OP: tr("Post-op"),
        TimePoint.FOLLOW_UP: tr("Follow-up"),
    }


def format_date(value: date | None) -> str:
    return value.isoformat() if value else ""


def format_patient_name(identity: Identity) -> str:
    return " ".join(identity.patient.name.split()) or tr("Unnamed patient")


def format_patient_details(identity: Identity) -> str:
    return " · ".join(list_patient_details(identity))


def list_patient_details(identity: Identity) -> list[str]:
    details = (
        identity.patient.patient_id and tr("ID {id}").format(id=identity.patient.patient_id),
        identity.patient.birth_date
        and tr("born {date}").format(date=format_date(identity.patient.birth_date)),
        identity.patient.sex and get_sex_labels().get(identity.patient.sex),
        identity.study.scan_date
        and tr("scanned {date}").format(date=format_date(identity.study.scan_date)),
    )
    return [str(detail) for detail in details if detail]


def format_review_status(review: Review, landmark_id: str) -> str:
    landmark = review.landmarks.get(landmark_id)
    reason = get_absence_labels()[landmark.absence].lower() if landmark and landmark.absence else ""
    distance_mm = landmark.distance_moved_mm if landmark else None
    return {
        ReviewStatus.UNPLACED: tr("Not placed"),
        ReviewStatus.PROPOSED: tr("Proposed"),
        ReviewStatus.DOUBTFUL: tr("Proposed, in doubt"),
        ReviewStatus.PROPOSED_MISSING: tr("Not found: {reason}"),
        ReviewStatus.ACCEPTED: tr("Accepted"),
        ReviewStatus.MOVED: tr("Placed by hand")
        if distance_mm is None
        else tr("Moved {mm:.1f} mm"),
        ReviewStatus.MISSING: tr("Missing: {reason}"),
    }[get_review_status(review, landmark_id)].format(reason=reason, mm=distance_mm)


def format_disagreement(disagreement: Disagreement) -> str:
    if disagreement.distance_mm:
        return tr("{mm:.0f} mm from the second opinion").format(mm=disagreement.distance_mm)
    return (
        tr("the second opinion finds it")
        if disagreement.second
        else tr("the second opinion finds none")
    )


def format_doubts(review: Review, landmark_id: str) -> list[str]:
    """Return the reasons why the landmark's proposal is flagged, each capitalized."""
    landmark = review.landmarks.get(landmark_id)
    reasons = list(landmark.proposal.warnings if landmark and landmark.proposal else ())
    if disagreement := review.disagreements.get(landmark_id):
        reasons.insert(0, format_disagreement(disagreement))
    if distance_mm := review.mirror_warnings.get(landmark_id):
        reasons.append(
            tr("{mm:.0f} mm from the mirrored contralateral landmark").format(mm=distance_mm)
        )
    reasons = [reason[:1].upper() + reason[1:] for reason in map(tr_data, reasons)]
    return [*format_implausibility(review, landmark_id), *reasons]


def format_implausibility(review: Review, landmark_id: str) -> list[str]:
    """Return why nothing is measured from the landmark's current position, or no text."""
    reason = review.reliability.implausible.get(landmark_id) if review.is_draft else None
    text = tr("Implausible: {reason}. Nothing is measured from it.")
    return [text.format(reason=tr_data(reason))] if reason else []
