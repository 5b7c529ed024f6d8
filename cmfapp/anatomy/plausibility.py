"""Finds landmarks that no anatomy can explain, in any pose and at any size.

Each jaw is fitted on its own, and each landmark is compared with its neighbours. A deformity
displaces neighbours together, so it passes; a typing error or a placeholder does not.
"""

from collections.abc import Collection
from enum import StrEnum
from itertools import compress

import numpy as np

from cmfapp.anatomy.catalog import get_contralateral_id
from cmfapp.anatomy.landmarks import Points
from cmfapp.anatomy.mean_shape import (
    MIRROR,
    Mask,
    SimilarityFit,
    compute_distances,
    fit_similarity_robustly,
    get_mean_positions,
    is_mirrored,
    load_mean_shape,
)
from cmfapp.geometry.transforms import compute_rotation_angle
from cmfapp.geometry.volume import Floats

_MIN_LANDMARK_COUNT = 4
_MIN_JAW_LANDMARK_COUNT = 5
_BASE_TOLERANCE_MM = 12.0
_TOLERANCE_PER_NEIGHBOR_MM = 0.3
"""The tolerance grows with the distance to the nearest landmarks."""
_NEIGHBOR_COUNT = 3
_OTHER_JAW_TOLERANCE_MM = 20.0
"""Added as far as a landmark's neighbours are on the other jaw."""
_MIDLINE_DEVIATION_WEIGHT = 0.5
_MIN_TOLERANCE_SCALE = 0.85
_MAX_COHERENT_DISPLACEMENT_MM = 50.0
_SUSPECT_TOLERANCE_FRACTION = 0.35
"""For a position that looks like a placeholder, or like a copy of a distant landmark."""
_EXCHANGE_ERROR_FRACTION = 0.5
"""Two landmarks are exchanged if that reduces the error of each to this fraction."""
_MIN_REVERSED_WIDTH_MM = 2.0
_MIN_POSE_SPREAD_MM = 10.0
_MAX_HINGE_DISTANCE_MM = 45.0
_MAX_HINGE_ANGLE_DEG = 65.0
_VERTICAL_ORDER = (("ANS", "A"), ("B", "Pog"), ("Pog", "Me"))
"""Landmarks of which the first is above the second by definition."""
_ORDER_MARGIN_MM = 4.0
_MAX_DUPLICATE_DISTANCE_MM = 0.05
_MIN_DISTINCT_DISTANCE_MM = 8.5
"""Landmarks that are closer in the mean shape, such as opposing cusps, can coincide."""


class Implausibility(StrEnum):
    """The values are shown to clinicians, after the names of the landmarks."""

    DISPLACED = "too far from the neighbouring landmarks"
    SWAPPED = "left and right are exchanged"
    REVERSED = "in the wrong order from top to bottom"
    DUPLICATED = "at the same position as another landmark"
    DETACHED = "the lower jaw is not at the skull"


def find_implausible_landmarks(points: Points) -> dict[str, Implausibility]:
    """Return the reason by id, in the order of ``points``. Ids without a mean position pass."""
    mean_shape = load_mean_shape()
    points = {key: point for key, point in points.items() if key in mean_shape}
    pair_ids, swapped_ids = _find_reversed_pairs(points)
    reasons, has_mirrored_shape = _find_outliers(_exchange_sides(points, swapped_ids))
    # A pair that fits no better after the exchange was reversed by one displaced landmark.
    if outlier_ids := {
        key for key in swapped_ids if key in reasons or get_contralateral_id(key) in reasons
    }:
        swapped_ids -= outlier_ids
        reasons, has_mirrored_shape = _find_outliers(_exchange_sides(points, swapped_ids))
    if has_mirrored_shape and 4 * len(swapped_ids) >= len(pair_ids):
        swapped_ids = pair_ids - swapped_ids if swapped_ids else set()
    reasons = dict.fromkeys(swapped_ids, Implausibility.SWAPPED) | reasons
    duplicate_ids = _find_duplicates({key: points[key] for key in points if key not in reasons})
    reasons |= dict.fromkeys(duplicate_ids, Implausibility.DUPLICATED)
    return {key: reasons[key] for key in points if key in reasons}


def _exchange_sides(points: Points, landmark_ids: Collection[str]) -> Points:
    return {
        key: points[get_contralateral_id(key) if key in landmark_ids else key] for key in points
    }


def _find_reversed_pairs(points: Points) -> tuple[set[str], set[str]]:
    """Return the ids of all pairs, and of those that point against the majority."""
    left_ids = [key for key in points if key.endswith("_L") and get_contralateral_id(key) in points]
    if not left_ids:
        return set(), set()
    vectors = np.subtract(
        [points[key] for key in left_ids], [points[get_contralateral_id(key)] for key in left_ids]
    )
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    cosines = directions @ directions.T
    index = np.abs(cosines).sum(axis=1).argmax()
    widths_mm = vectors @ directions[index] * (1 if cosines[index].sum() >= 0 else -1)
    is_reversed = dict(zip(left_ids, widths_mm < -_MIN_REVERSED_WIDTH_MM, strict=True))
    is_reversed |= {get_contralateral_id(key): value for key, value in is_reversed.items()}
    return set(is_reversed), {key for key, value in is_reversed.items() if value}


def _find_outliers(points: Points) -> tuple[dict[str, Implausibility], bool]:
    """Return the reasons by id, and whether the head is mirrored as a whole."""
    mean_shape, ids = load_mean_shape(), np.array(list(points), str)
    is_standard = np.array([not mean_shape[key].is_optional for key in points], bool)
    if is_standard.sum() < _MIN_LANDMARK_COUNT:
        return {}, False
    source, target = get_mean_positions(points), np.array(list(points.values()), float)
    has_mirrored_shape = is_mirrored(source[is_standard], target[is_standard])
    if has_mirrored_shape:
        source = source * MIRROR
    is_lower = np.array([mean_shape[key].is_on_lower_jaw for key in points])
    groups = [~is_lower, is_lower]
    if min((group & is_standard).sum() for group in groups) < _MIN_JAW_LANDMARK_COUNT:
        groups = [np.ones(len(ids), bool)]

    reasons: dict[str, Implausibility] = {}
    posed_fits = []
    for group in groups:
        fit = fit_similarity_robustly(source[group & is_standard], target[group & is_standard])
        is_displaced = _find_displaced(ids[group].tolist(), source[group], target[group], fit)
        is_displaced |= _find_exchanged(fit.transform(source[group]), target[group], is_displaced)
        reasons |= dict.fromkeys(ids[group][is_displaced].tolist(), Implausibility.DISPLACED)
        if _has_stable_pose(source[group & is_standard]):
            posed_fits.append(fit)
            inlier_points = {key: points[key] for key in ids[group][~is_displaced].tolist()}
            reasons |= dict.fromkeys(_find_misordered(inlier_points, fit), Implausibility.REVERSED)
    if len(posed_fits) == 2 and not _is_hinged(*posed_fits):
        reasons |= dict.fromkeys(ids[is_lower].tolist(), Implausibility.DETACHED)
    return reasons, has_mirrored_shape


def _find_displaced(ids: list[str], source: Floats, target: Floats, fit: SimilarityFit) -> Mask:
    """Remove, worst first, each landmark whose residual differs too much from its neighbours'."""
    landmarks = [load_mean_shape()[key] for key in ids]
    residuals = (target - fit.transform(source)) @ fit.rotation
    residuals /= max(fit.scale, _MIN_TOLERANCE_SCALE)
    distances = compute_distances(source)
    is_lower = np.array([landmark.is_on_lower_jaw for landmark in landmarks])
    is_standard = np.array([not landmark.is_optional for landmark in landmarks])
    extra_tolerances = np.array([landmark.extra_tolerance_mm for landmark in landmarks])
    fractions = np.where(_find_suspects(distances, target), _SUSPECT_TOLERANCE_FRACTION, 1)
    axis_weights = np.ones_like(source)
    axis_weights[source[:, 0] == 0, 0] = _MIDLINE_DEVIATION_WEIGHT

    is_displaced = (
        np.linalg.norm(residuals, axis=1) > _MAX_COHERENT_DISPLACEMENT_MM + extra_tolerances
    )
    np.fill_diagonal(distances, np.inf)
    while (is_neighbor := is_standard & ~is_displaced).sum() > _NEIGHBOR_COUNT:
        neighbor_distances = distances[:, is_neighbor]
        weights = (neighbor_distances**2 + _BASE_TOLERANCE_MM**2) ** -2
        weights /= weights.sum(axis=1, keepdims=True)
        deviations = (residuals - weights @ residuals[is_neighbor]) * axis_weights
        nearest_distances = np.sort(neighbor_distances, axis=1)[:, :_NEIGHBOR_COUNT].mean(axis=1)
        other_jaw_fractions = (weights * (is_lower[:, None] != is_lower[is_neighbor])).sum(axis=1)
        tolerances = fractions * (
            _BASE_TOLERANCE_MM
            + extra_tolerances
            + _TOLERANCE_PER_NEIGHBOR_MM * nearest_distances
            + _OTHER_JAW_TOLERANCE_MM * other_jaw_fractions
        )
        scores = np.linalg.norm(deviations, axis=1) / tolerances * ~is_displaced
        if scores.max() <= 1:
            break
        is_displaced[scores.argmax()] = True
    return np.asarray(is_displaced)


def _find_exchanged(expected: Floats, target: Floats, is_displaced: Mask) -> Mask:
    """Return which points have exchanged their position with a displaced one."""
    distances = np.linalg.norm(target[:, None] - expected, axis=-1)
    errors = distances.diagonal()
    fits_better = distances < _EXCHANGE_ERROR_FRACTION * errors[:, None]
    is_exchanged = (fits_better & fits_better.T)[:, is_displaced].any(axis=1)
    return np.asarray(is_exchanged & (errors > _BASE_TOLERANCE_MM))


def _find_suspects(mean_distances: Floats, target: Floats) -> Mask:
    """Return which points have three equal coordinates or coincide with a distant landmark."""
    is_collapsed = (mean_distances > 25) & (compute_distances(target) < 0.1 * mean_distances)
    return np.asarray((np.ptp(target, axis=1) == 0) | is_collapsed.any(axis=1))


def _find_duplicates(points: Points) -> list[str]:
    """Return both landmarks of each coincident pair, because either can be the copy."""
    ids = [key for key in points if not load_mean_shape()[key].is_optional]
    if len(ids) < _MIN_LANDMARK_COUNT:
        return []
    distances_mm = compute_distances(np.array([points[key] for key in ids], float))
    is_distinct = compute_distances(get_mean_positions(ids)) > _MIN_DISTINCT_DISTANCE_MM
    is_duplicate = (is_distinct & (distances_mm < _MAX_DUPLICATE_DISTANCE_MM)).any(axis=1)
    return list(compress(ids, is_duplicate))


def _find_misordered(points: Points, fit: SimilarityFit) -> list[str]:
    return [
        key
        for upper_id, lower_id in _VERTICAL_ORDER
        if points.keys() >= {upper_id, lower_id}
        and np.subtract(points[lower_id], points[upper_id]) @ fit.rotation[:, 2] > _ORDER_MARGIN_MM
        for key in (upper_id, lower_id)
    ]


def _has_stable_pose(source: Floats) -> bool:
    """Return whether the points extend in two directions."""
    return bool(np.linalg.eigvalsh(np.cov(source.T))[1] > _MIN_POSE_SPREAD_MM**2)


def _is_hinged(skull: SimilarityFit, mandible: SimilarityFit) -> bool:
    hinge = get_mean_positions(["Co_L", "Co_R"]).mean(axis=0)
    distance_mm = np.linalg.norm(skull.transform(hinge) - mandible.transform(hinge)) / skull.scale
    angle_deg = compute_rotation_angle(skull.rotation.T @ mandible.rotation)
    return bool(distance_mm < _MAX_HINGE_DISTANCE_MM and angle_deg < _MAX_HINGE_ANGLE_DEG)
