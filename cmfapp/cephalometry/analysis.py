"""Evaluation of a measurement library on one set of landmarks.

Measurements are evaluated lazily, so an analysis can be rebuilt on every mouse move of a drag.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from cmfapp.anatomy.catalog import is_dental_landmark, is_soft_tissue_landmark
from cmfapp.anatomy.frame import HeadFrame, fit_head_frame
from cmfapp.anatomy.landmarks import Point, Points
from cmfapp.anatomy.names import format_landmark_names
from cmfapp.cephalometry.demographics import Bite, Demographics
from cmfapp.cephalometry.doubt import add_doubt_notes, apply_reliability, get_frankfort_ids
from cmfapp.cephalometry.formula import Formula, HeadPoints
from cmfapp.cephalometry.geometry import Vector
from cmfapp.cephalometry.hinge import ClosureCorrection, rotate_mandible
from cmfapp.cephalometry.library import MeasurementLibrary, load_installed_library
from cmfapp.cephalometry.measurement import Measurement, MeasurementDefinition, ScanValue
from cmfapp.cephalometry.norms import ADULT_AGE_YEARS, PERMANENT_DENTITION_AGE_YEARS, select_norm
from cmfapp.cephalometry.occlusion import OcclusionAssessment, assess_occlusion
from cmfapp.cephalometry.operations import FrameRequirement
from cmfapp.cephalometry.reliability import UNCONFIRMED_SPACING_REASON, Reliability
from cmfapp.cephalometry.uncertainty import (
    compute_standard_deviation,
    sample_angles,
    sample_head_points,
)

_HINGE_PROBE_DEG = 2.0
_NEGLIGIBLE_CHANGE = 0.2
"""A value that changes less (in its unit) under ``_HINGE_PROBE_DEG`` is measured as scanned."""


@dataclass(frozen=True)
class MeasurementOverlay:
    """The construction lines and points of one measurement, in LPS."""

    lines: tuple[tuple[Point, Point], ...] = ()
    points: tuple[tuple[str, Point], ...] = ()
    """``(name, position)``. The midpoint of a pair, such as Go, is a single point."""
    is_lateral: bool = False
    """Whether the measurement is taken in the lateral projection."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """The measurements of one patient, with the inputs that they were computed from."""

    measurements: Mapping[str, Measurement]
    """By id, in library order. Unavailable measurements are included, with a reason."""
    frame: HeadFrame
    demographics: Demographics
    bite: Bite
    has_jaws_apart: bool
    """From ``bite``, or inferred from the dental landmarks if that is ``UNKNOWN``."""
    warnings: tuple[str, ...]
    """Clinician-facing text, including the warnings of ``frame``."""
    head_points: HeadPoints
    library: MeasurementLibrary
    reliability: Reliability
    closure_correction: ClosureCorrection | None

    @property
    def measured_ids(self) -> frozenset[str]:
        """The landmarks in the formula of an available measurement."""
        # Reading a measurement that comes from the scan would compute it.
        return frozenset(
            landmark_id
            for key, definition in self.library.definitions.items()
            if not definition.is_from_scan and self.measurements[key].value is not None
            for landmark_id in self.measurements[key].landmark_ids
        )

    def get_key_measurements(self) -> list[Measurement]:
        """Return the measurements that have a ``key_rank``, in rank order."""
        key_measurements = [
            measurement
            for measurement in self.measurements.values()
            if measurement.definition.key_rank
        ]
        return sorted(key_measurements, key=lambda measurement: measurement.definition.key_rank)

    def group_measurements(self) -> dict[str, list[Measurement]]:
        """Return the measurements by group name, such as "Steiner"."""
        groups: dict[str, list[Measurement]] = {}
        for measurement in self.measurements.values():
            groups.setdefault(measurement.definition.group, []).append(measurement)
        return groups

    def iter_affected_measurements(self, landmark_id: str) -> Iterator[Measurement]:
        """Yield the available measurements that change when ``landmark_id`` moves.

        Key measurements come first, then direct dependencies before those through the head frame.
        Of several measurements that share a formula, only the first is yielded.
        """
        affects_frame = landmark_id in self.frame.landmark_ids
        definitions = [
            definition
            for definition in map(
                partial(_select_variant, head_points=self.head_points),
                self.library.definitions.values(),
            )
            if landmark_id in definition.formula.landmark_ids
            or (affects_frame and definition.is_frame_dependent)
        ]
        definitions.sort(
            key=lambda definition: (
                not definition.key_rank,
                landmark_id not in definition.formula.landmark_ids,
            )
        )
        seen_formulas: set[Formula] = set()
        for definition in definitions:
            measurement = self.measurements[definition.id]
            if measurement.value is not None and definition.formula not in seen_formulas:
                seen_formulas.add(definition.formula)
                yield measurement

    def create_overlay(self, measurement_id: str) -> MeasurementOverlay:
        """Return the overlay of a measurement; it is empty if the measurement is unavailable."""
        measurement = self.measurements[measurement_id]
        formula = measurement.definition.formula
        if measurement.value is None:
            return MeasurementOverlay()
        lines = formula.compute_overlay_lines(self.head_points)
        points = formula.compute_overlay_points(self.head_points)
        return MeasurementOverlay(
            tuple((self._head_to_lps(start), self._head_to_lps(end)) for start, end in lines),
            tuple((name, self._head_to_lps(point)) for name, point in points.items()),
            is_lateral=FrameRequirement.LATERAL_PROJECTION in formula.requirements,
        )

    def compute_residuals(self, measurement_id: str) -> dict[str, float]:
        """Return the mirror residual (mm) by midline or pair id of an ``asymmetry`` measurement.

        The result is empty for any other measurement, and for an unavailable one.
        """
        measurement = self.measurements[measurement_id]
        compute_residuals = measurement.definition.formula.compute_residuals
        if compute_residuals is None or measurement.value is None:
            return {}
        landmark_ids = measurement.landmark_ids
        residuals_mm = compute_residuals(*map(self.head_points.__getitem__, landmark_ids))
        return {
            landmark_id.removesuffix("_R"): residual_mm
            for landmark_id, residual_mm in zip(landmark_ids, residuals_mm, strict=True)
            if not landmark_id.endswith("_L")
        }

    def _head_to_lps(self, point: Vector) -> Point:
        left, posterior, superior = self.frame.head_to_lps(point).tolist()
        return left, posterior, superior


class _LazyMeasurements(Mapping[str, Measurement]):
    """A mapping that evaluates and caches each measurement on first access."""

    def __init__(
        self,
        definitions: Mapping[str, MeasurementDefinition],
        evaluate: Callable[[MeasurementDefinition], Measurement],
    ) -> None:
        self._definitions, self._evaluate = definitions, evaluate
        self._cache: dict[str, Measurement] = {}

    def __getitem__(self, measurement_id: str) -> Measurement:
        if measurement_id not in self._cache:
            self._cache[measurement_id] = self._evaluate(self._definitions[measurement_id])
        return self._cache[measurement_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)


def analyze_landmarks(
    points: Points,
    frame: HeadFrame | None = None,
    demographics: Demographics | None = None,
    bite: Bite = Bite.UNKNOWN,
    library: MeasurementLibrary | None = None,
    *,
    errors_mm: Mapping[str, float] | None = None,
    reliability: Reliability | None = None,
    drag_baseline: Analysis | None = None,
    closure_correction: ClosureCorrection | None = None,
    measure_scan: Callable[[str], ScanValue | str] = lambda measurement_id: "needs the scan",
) -> Analysis:
    """Measure ``points`` (LPS, mm) and select a norm for each measurement.

    ``frame`` defaults to the cranial best fit of ``points``, and ``library`` to the built-in
    definitions plus the clinic's. ``errors_mm`` is the expected error by landmark id. Estimating
    uncertainties is too slow for each step of a drag, so those of ``drag_baseline`` are reused,
    as is its ``closure_correction``, which comes from the tooth surfaces of a scan with a wafer.
    ``measure_scan`` returns the value of a measurement with ``is_from_scan``, or why it has none.
    ``reliability`` withholds or marks values; ``frame`` must not rest on its implausible landmarks.
    """
    reliability = reliability or Reliability()
    points = reliability.filter_points(points)
    frame = frame or fit_head_frame(points)
    demographics = demographics or Demographics()
    library = library or load_installed_library()
    positions = frame.lps_to_head(list(points.values())).tolist() if points else []
    head_points = {
        landmark_id: (x, y, z) for landmark_id, (x, y, z) in zip(points, positions, strict=True)
    }
    if drag_baseline:
        closure_correction = drag_baseline.closure_correction
    occlusion = assess_occlusion(head_points, bite, errors_mm, closure_correction)
    unmet_requirements = _find_unmet_requirements(frame, demographics)

    lower_jaw_ids = library.catalog.lower_jaw_ids

    @cache
    def get_rotated_points(closure_deg: float) -> HeadPoints:
        return rotate_mandible(head_points, lower_jaw_ids, closure_deg)

    @cache
    def get_samples(is_closed: bool) -> Sequence[HeadPoints]:
        if not is_closed:
            return sample_head_points(points, frame, errors_mm or {})
        angles_deg = sample_angles(occlusion.closure_deg, occlusion.closure_error_deg)
        return [
            rotate_mandible(sample, lower_jaw_ids, angle_deg)
            for sample, angle_deg in zip(get_samples(False), angles_deg, strict=True)
        ]

    def estimate_uncertainty(definition: MeasurementDefinition, is_closed: bool) -> float | None:
        if drag_baseline is None:
            return compute_standard_deviation(definition.formula, get_samples(is_closed))
        baseline = drag_baseline.measurements.get(definition.id)
        return baseline.uncertainty if baseline else None

    def is_affected_by_occlusion(definition: MeasurementDefinition) -> bool:
        if not (definition.is_bite_dependent and occlusion.is_hinge_opening):
            return definition.is_bite_dependent
        scanned, rotated = (
            _compute_value(definition, probe_points, {}, "")[0]
            for probe_points in (head_points, get_rotated_points(_HINGE_PROBE_DEG))
        )
        return scanned is None or rotated is None or abs(rotated - scanned) >= _NEGLIGIBLE_CHANGE

    def evaluate_measurement(definition: MeasurementDefinition) -> Measurement:
        if reliability.scale_error:
            return Measurement(definition, None, UNCONFIRMED_SPACING_REASON)
        if not definition.is_from_scan:
            return apply_reliability(compute_measurement(definition), reliability, frame)
        result = measure_scan(definition.id)
        norm_selection = select_norm(library.norms[definition.id], demographics)
        if isinstance(result, str):
            return Measurement(definition, None, result, *norm_selection)
        measurement = Measurement(definition, result.value, "", *norm_selection, notes=result.notes)
        used_ids = (*result.landmark_ids, *get_frankfort_ids(frame))
        return add_doubt_notes(measurement, reliability, used_ids)

    def compute_measurement(definition: MeasurementDefinition) -> Measurement:
        definition = _select_variant(definition, head_points)
        effects = occlusion if is_affected_by_occlusion(definition) else OcclusionAssessment()
        norm, missing_norm_reason = select_norm(library.norms[definition.id], demographics)
        if norm and effects.missing_norm_reason:
            norm, missing_norm_reason = None, effects.missing_norm_reason
        if effects.closure_error_deg and any(
            map(is_soft_tissue_landmark, definition.lower_jaw_ids)
        ):
            # The lips do not rotate rigidly with the mandible.
            effects = OcclusionAssessment(note="as scanned, with the wafer in place")
        is_closed = effects.closure_error_deg > 0
        value, missing_reason = _compute_value(
            definition,
            get_rotated_points(effects.closure_deg) if effects.closure_deg else head_points,
            unmet_requirements,
            effects.missing_reason,
        )
        notes = () if value is None else (definition.fallback_note, effects.note)
        return Measurement(
            definition,
            value,
            missing_reason,
            norm,
            missing_norm_reason,
            missing_ids=_find_missing_ids(definition, head_points),
            notes=tuple(filter(None, notes)),
            estimate_uncertainty=partial(estimate_uncertainty, definition, is_closed),
        )

    warnings = (
        *reliability.warnings,
        library.load_warning,
        *(() if reliability.scale_error else (occlusion.warning, *frame.warnings)),
        *_iter_demographic_warnings(demographics),
    )
    return Analysis(
        measurements=_LazyMeasurements(library.definitions, evaluate_measurement),
        frame=frame,
        demographics=demographics,
        bite=bite,
        has_jaws_apart=occlusion.has_jaws_apart,
        warnings=tuple(filter(None, warnings)),
        head_points=head_points,
        library=library,
        reliability=reliability,
        closure_correction=closure_correction,
    )


def _select_variant(
    definition: MeasurementDefinition, head_points: HeadPoints
) -> MeasurementDefinition:
    """Return ``definition``, or its first evaluable fallback if it lacks a landmark."""
    variants = (definition, *definition.fallbacks)
    return next((item for item in variants if item.formula.is_evaluable(head_points)), definition)


def _find_missing_ids(
    definition: MeasurementDefinition, head_points: HeadPoints
) -> tuple[str, ...]:
    landmark_ids = definition.formula.landmark_ids
    return tuple(landmark_id for landmark_id in landmark_ids if landmark_id not in head_points)


def _compute_value(
    definition: MeasurementDefinition,
    head_points: HeadPoints,
    unmet_requirements: Mapping[FrameRequirement, str],
    jaws_apart_reason: str,
) -> tuple[float | None, str]:
    """Return ``(value, "")``, or ``(None, reason)`` if the measurement is unavailable."""
    formula = definition.formula
    if missing_ids := _find_missing_ids(definition, head_points):
        return None, _format_missing_reason(missing_ids, head_points)
    if jaws_apart_reason and definition.is_bite_dependent:
        return None, jaws_apart_reason
    for requirement, reason in unmet_requirements.items():
        if requirement in formula.requirements:
            return None, reason
    try:
        value = formula.evaluate(head_points)
    except ArithmeticError:
        value = math.nan
    return (value, "") if math.isfinite(value) else (None, "its landmarks coincide or line up")


def _format_missing_reason(missing_ids: Sequence[str], head_points: HeadPoints) -> str:
    """Name the missing landmarks or, if they are teeth and no tooth has a landmark, say that."""
    if all(map(is_dental_landmark, missing_ids)) and not any(map(is_dental_landmark, head_points)):
        return "dental landmarks missing"
    names = format_landmark_names(missing_ids, max_count=2 if len(missing_ids) == 2 else 1)
    return f"{names} missing"


def _find_unmet_requirements(
    frame: HeadFrame, demographics: Demographics
) -> dict[FrameRequirement, str]:
    """Return the clinician-facing reason for each unmet requirement, in order of precedence."""
    reasons = {}
    if frame.has_swapped_sides:
        reasons[FrameRequirement.LATERALITY] = "left and right are swapped"
    elif not demographics.sides_known:
        reasons[FrameRequirement.LATERALITY] = "left and right are not confirmed"
    if frame.is_provisional:
        reasons[FrameRequirement.MIDSAGITTAL_PLANE] = "no midsagittal plane"
        reasons[FrameRequirement.MIDLINE] = "no midsagittal plane"
    elif not frame.is_centered:
        reasons[FrameRequirement.MIDLINE] = "no cranial landmark marks the midline"
    if not frame.is_level:
        reasons[FrameRequirement.HORIZONTAL_PLANE] = "no Frankfort plane"
    return reasons


def _iter_demographic_warnings(demographics: Demographics) -> Iterator[str]:
    if not demographics.sides_known:
        yield "Left and right are not confirmed, so nothing that names a side is reported."
    if demographics.age_years is None:
        yield "Age unknown: the norms assume an adult."
    elif demographics.age_years < PERMANENT_DENTITION_AGE_YEARS:
        yield "Under 12: norms for the permanent dentition are not applied."
    elif demographics.age_years < ADULT_AGE_YEARS:
        yield (
            "Under 18: most norms come from adults. Those for jaw size start at 15 in girls and "
            "18 in boys."
        )
    if not demographics.sex:
        yield "Sex unknown: norms by sex are left out."
