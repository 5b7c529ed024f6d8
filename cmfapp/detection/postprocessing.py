"""Conversion of the network's voxel scores to a cleaned, upsampled bone label map."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import cdist
from torch import Tensor

from cmfapp.anatomy.bones import LOWER_JAW_LABELS, UPPER_JAW_LABELS, BoneLabel
from cmfapp.anatomy.catalog import load_catalog
from cmfapp.anatomy.landmarks import Points
from cmfapp.detection.patch_sampling import create_affine
from cmfapp.detection.preprocessing import NormalizedVolume
from cmfapp.detection.sharpening import MAX_SHARPENED_SPACING_MM, carve_surface, compute_thresholds
from cmfapp.geometry.boxes import Box, compute_bounding_box
from cmfapp.geometry.filters import smooth_gaussian
from cmfapp.geometry.volume import Floats, Volume
from cmfapp.parallel import run_concurrently
from cmfapp.scan.intensity import IntensityLevels

_MIN_SPACING_MM, _MAX_SPACING_MM = 0.3, 0.6
_MAX_VOXEL_COUNT = 56e6
_LOG_ODDS_LIMIT = 4
_MIN_COMPONENT_MM3 = 150.0
_LARGE_COMPONENT_MM3 = 3000.0
"""A component this large needs no landmark, because a resected jaw can consist of several."""
_MAX_LANDMARK_DISTANCE_MM = 3.0
_AIR_INTENSITY = 0.5
_AIR_PROBE_DISTANCE_MM = 4.0
_MAX_AIR_FRACTION = 0.3
"""Bone lies under soft tissue. A component with more air around it is a headrest or a chin cup."""
_MARGIN_SIGMA_VOXELS = 1.5


def postprocess_labels(
    log_odds: Tensor,
    labels: Tensor,
    head: NormalizedVolume,
    scan: Volume,
    levels: IntensityLevels,
    landmarks: Points,
) -> Volume:
    """Crop to the bone, remove spurious components, upsample and refine the boundaries.

    ``log_odds`` and ``labels`` are the ``(z, y, x)`` outputs of ``predict_segmentation`` for
    ``head``, which is ``scan`` normalized by ``levels``.
    """
    box = _compute_crop_box((log_odds > 0).numpy())
    scores = log_odds[box].clamp(-_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT).numpy()
    intensities = head.voxels[box].numpy()
    start = torch.tensor([extent.start for extent in box[::-1]])
    lps_from_crop = (head.lps_from_index @ create_affine(torch.eye(3), start)).double().numpy()
    coarse = Volume(labels[box].numpy().copy(), lps_from_crop)
    _remove_spurious_components(scores, coarse, intensities, landmarks)
    _smooth_alveolar_margins(scores, coarse.voxels)
    is_sharpened = scan.spacing.max() <= MAX_SHARPENED_SPACING_MM
    # Before upsampling, which lowers the peak memory use.
    thresholds = compute_thresholds(scores, coarse.voxels, intensities) if is_sharpened else None
    label_map = _upsample_labels(scores, coarse, scan)
    if thresholds is not None:
        carve_surface(label_map, Volume(thresholds, lps_from_crop), scan, levels)
    _clean_mandible(label_map)
    return label_map


def _upsample_labels(log_odds: NDArray[np.float32], coarse: Volume, scan: Volume) -> Volume:
    """Return the labels where the interpolated ``log_odds`` are positive, on a finer grid.

    Along each axis where the scan's spacing is in the permitted range, its voxels are the grid.
    """
    scan_steps = np.abs(np.linalg.inv(coarse.lps_from_index) @ scan.lps_from_index)[:3, :3].max(1)
    extent_mm3 = coarse.voxels.size * coarse.spacing.prod()
    min_spacing_mm = max(_MIN_SPACING_MM, np.cbrt(extent_mm3 / _MAX_VOXEL_COUNT))
    spacing = np.clip(scan_steps * coarse.spacing, min_spacing_mm, _MAX_SPACING_MM)
    steps = np.minimum(spacing / coarse.spacing, 1)
    origin = (coarse.lps_to_index(scan.index_to_lps([0, 0, 0])) + 0.5) % steps - 0.5
    x, y, z = (
        np.arange(start, length - 0.5, step).clip(0, length - 1)
        for start, step, length in zip(origin, steps, coarse.size, strict=True)
    )
    x_weights, y_weights = map(_create_interpolation_matrix, (x, y), coarse.size)
    rows, columns = np.rint(y).astype(int), np.rint(x).astype(int)

    @lru_cache(maxsize=2)
    def upsample_log_odds(index: int) -> NDArray[np.float32]:
        return np.asarray(y_weights @ (log_odds[index] @ x_weights.T))

    @lru_cache(maxsize=1)
    def upsample_labels(index: int) -> NDArray[np.uint8]:
        return np.asarray(coarse.voxels[index].take(columns, 1).take(rows, 0))

    voxels = np.empty((len(z), len(y), len(x)), np.uint8)
    for plane, position in zip(voxels, z.tolist(), strict=True):
        lower, upper = map(upsample_log_odds, (math.floor(position), math.ceil(position)))
        is_foreground = lower + position % 1 * (upper - lower) > 0
        np.multiply(upsample_labels(round(position)), is_foreground.view(np.uint8), out=plane)
    coarse_from_fine = np.diag([*steps, 1])
    coarse_from_fine[:3, 3] = origin
    return Volume(voxels, coarse.lps_from_index @ coarse_from_fine)


def _create_interpolation_matrix(positions: Floats, length: int) -> NDArray[np.float32]:
    """Return the ``(n, length)`` weights of linear interpolation at ``n`` continuous indices."""
    return np.asarray((1 - np.abs(positions[:, None] - np.arange(length))).clip(0), np.float32)


def _smooth_alveolar_margins(log_odds: NDArray[np.float32], labels: NDArray[np.uint8]) -> None:
    """Label each jaw's outer layer as tooth or bone by a vote within that layer, in place."""
    for bone, teeth in (UPPER_JAW_LABELS, LOWER_JAW_LABELS):
        box = compute_bounding_box((labels == teeth.value) & (log_odds > 0), margin=4)
        if box is None:
            continue
        crop, is_foreground = labels[box], log_odds[box] > 0
        is_outer = _create_mask(crop, (bone, teeth)) & ~ndimage.binary_erosion(is_foreground)
        votes = np.where(crop == teeth.value, np.float32(1), np.float32(-1))
        votes = smooth_gaussian(votes * (is_outer & is_foreground), _MARGIN_SIGMA_VOXELS)
        is_outer &= votes != 0
        crop[is_outer] = np.where(votes[is_outer] > 0, teeth.value, bone.value)


def _compute_crop_box(mask: NDArray[np.bool_]) -> Box:
    return compute_bounding_box(mask, margin=2) or (slice(0, 2),) * 3


def _create_mask(voxels: NDArray[np.uint8], labels: Sequence[BoneLabel]) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = voxels == labels[0].value
    for label in labels[1:]:
        mask |= voxels == label.value
    return mask


def _label_components(mask: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the flat indices of the mask's voxels and the connected component of each."""
    flat_indices = np.flatnonzero(mask)
    return flat_indices, ndimage.label(mask)[0].ravel()[flat_indices]


def _remove_spurious_components(
    log_odds: NDArray[np.float32],
    label_map: Volume,
    intensities: NDArray[np.float32],
    landmarks: Points,
) -> None:
    """Remove, in place, each component with no landmark of its jaw that is small or lies in air."""
    catalog = load_catalog()
    for jaw_labels in (LOWER_JAW_LABELS, UPPER_JAW_LABELS):
        structures = {label.structure for label in jaw_labels}
        jaw_points = [
            point
            for landmark_id, point in landmarks.items()
            if landmark_id in catalog and catalog[landmark_id].structure in structures
        ]
        mask = _create_mask(label_map.voxels, jaw_labels) & (log_odds > 0)
        flat_indices, components = _label_components(mask)
        volumes_mm3 = np.bincount(components) * label_map.spacing.prod()
        is_kept = np.zeros(len(volumes_mm3), np.bool_)
        for component in np.flatnonzero(volumes_mm3 >= _MIN_COMPONENT_MM3):
            indices = np.array(np.unravel_index(flat_indices[components == component], mask.shape))
            is_large = volumes_mm3[component] >= _LARGE_COMPONENT_MM3
            if is_large and not _is_in_air(indices, mask, intensities, label_map.spacing):
                is_kept[component] = True
                continue
            positions = label_map.index_to_lps(indices[::-1].T)
            is_kept[component] = any(
                cdist([point], positions).min() < _MAX_LANDMARK_DISTANCE_MM for point in jaw_points
            )
        rejected = flat_indices[~is_kept[components]]
        if jaw_labels is LOWER_JAW_LABELS:
            # These are often skull. Subtracting 1 gives the upper jaw's label for the next pass.
            label_map.voxels.flat[rejected] -= 1
        else:
            log_odds.flat[rejected] = -_LOG_ODDS_LIMIT


def _is_in_air(
    indices: NDArray[np.intp],
    mask: NDArray[np.bool_],
    intensities: NDArray[np.float32],
    spacing: Floats,
) -> bool:
    """Return whether air surrounds much of the component at the ``(3, n)`` array ``indices``."""
    offsets = np.diag(np.rint(_AIR_PROBE_DISTANCE_MM / spacing[::-1]).astype(int))
    probes = (indices.T[::7, None] + np.concatenate([offsets, -offsets])).reshape(-1, 3)
    z, y, x = probes.clip(0, np.subtract(mask.shape, 1)).T
    is_air = intensities[z, y, x][~mask[z, y, x]] < _AIR_INTENSITY
    return bool(is_air.sum() > _MAX_AIR_FRACTION * is_air.size)


def _clean_mandible(label_map: Volume) -> None:
    """Remove resampling islands and separate the mandible from the skull by a voxel, in place."""
    labels = label_map.voxels
    # One slice at a time stays in the cache, and allocates no mask of the whole volume.
    indices = [k for k, plane in enumerate(labels) if _create_mask(plane, LOWER_JAW_LABELS).any()]
    if not indices:
        return
    slab = labels[max(0, indices[0] - 1) : indices[-1] + 2]
    crop = slab[_compute_crop_box(_create_mask(slab, LOWER_JAW_LABELS))]

    def find_islands(members: Sequence[BoneLabel]) -> NDArray[np.int64]:
        flat_indices, components = _label_components(_create_mask(crop, members))
        is_island = np.bincount(components) * label_map.spacing.prod() < _MIN_COMPONENT_MM3
        return flat_indices[is_island[components]]

    bone_islands, jaw_islands = run_concurrently(
        lambda: find_islands([BoneLabel.MANDIBLE]), lambda: find_islands(LOWER_JAW_LABELS)
    )
    crop.flat[bone_islands] = BoneLabel.LOWER_TEETH
    crop.flat[jaw_islands] = 0
    dilated = crop == BoneLabel.MANDIBLE.value
    for axis in range(3):
        rows = np.moveaxis(dilated, axis, 0)
        rows[1:] |= rows[:-1]
        rows[:-1] |= rows[1:]
    crop[dilated & (crop == BoneLabel.MIDFACE.value)] = 0
