"""Refinement of the network's bone boundaries with the scan's own voxels.

The network sees voxels of about 1 mm, so it closes foramina and the gaps between teeth. Surface
voxels that are darker than a local threshold are therefore removed, layer by layer. Nothing is
added, which keeps brackets and streaks out, and marrow and pulp stay solid.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cmfapp.anatomy.bones import TEETH_LABELS
from cmfapp.geometry.boxes import compute_bounding_box
from cmfapp.geometry.filters import smooth_gaussian
from cmfapp.geometry.surface_voxels import find_surface_indices
from cmfapp.geometry.volume import Volume
from cmfapp.scan.intensity import IntensityLevels

MAX_SHARPENED_SPACING_MM = 1.05
"""Coarser scans hold no more detail than the network's output."""

_BONE_THRESHOLD_FRACTION = 0.55
_TOOTH_THRESHOLD_FRACTION = 0.8
"""The thresholds, as fractions of the way from the local background to the structure."""
_FRACTION_PER_LOG_ODDS = 0.05
"""The network's confidence lowers the threshold, which protects thin and faint bone."""
_METAL_PERCENTILE = 70
"""Intensities are clipped to this percentile of the teeth, so that metal raises no threshold."""
_MAX_DEPTH_MM = 2.5
_VALLEY_FRACTION = 0.95
_THREAD_COUNT = 2
_VOXELS_PER_CHUNK = 2**15
_INDEX_TOLERANCE = 1e-3
_MIN_TOOTH_LABEL = min(TEETH_LABELS).value


def compute_thresholds(
    log_odds: NDArray[np.float32], labels: NDArray[np.uint8], intensities: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return each voxel's threshold. All arrays share one grid; intensities are normalized."""
    is_foreground, is_tooth = log_odds > 0, labels >= _MIN_TOOTH_LABEL
    if (tooth_intensities := intensities[is_foreground & is_tooth]).size:
        intensities = np.minimum(intensities, np.percentile(tooth_intensities, _METAL_PERCENTILE))
    background, bone, tooth = (
        _average_locally(intensities, mask)
        for mask in (~is_foreground, is_foreground & ~is_tooth, is_foreground & is_tooth)
    )
    fractions = np.full(log_odds.shape, _BONE_THRESHOLD_FRACTION, np.float32)
    fractions[is_tooth] = _TOOTH_THRESHOLD_FRACTION
    fractions -= _FRACTION_PER_LOG_ODDS * log_odds.clip(0)
    contrast = (np.where(is_tooth, tooth, bone) - background).clip(0)
    thresholds = np.asarray(background + fractions * contrast, np.float32)
    if box := compute_bounding_box(is_foreground & is_tooth, margin=3):
        # The contact between two teeth is brighter than any background, but darker than both.
        valleys = _VALLEY_FRACTION * smooth_gaussian(intensities[box], 1)
        np.maximum(thresholds[box], valleys, out=thresholds[box], where=is_tooth[box])
    return thresholds


def _average_locally(values: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return the mean of ``values`` over the voxels of ``mask`` in a window around each voxel."""
    weights = mask[::2, ::2, ::2].astype(np.float32)
    sums, counts = (
        smooth_gaussian(array, 1.2, radius=2)
        for array in (values[::2, ::2, ::2] * weights, weights)
    )
    means = sums / counts.clip(1e-6)
    for axis in (2, 1, 0):
        means = means.repeat(2, axis)
    return np.asarray(means[tuple(map(slice, values.shape))])


def carve_surface(
    label_map: Volume, thresholds: Volume, scan: Volume, levels: IntensityLevels
) -> None:
    """Clear the voxels that are below ``thresholds`` and connected to the background, in place."""
    voxels = label_map.voxels
    flat_labels, (_, row_count, column_count) = voxels.reshape(-1), voxels.shape
    steps = np.outer([-1, 1], [1, column_count, row_count * column_count]).ravel()

    def select_dark_voxels(flat_indices: NDArray[np.intp]) -> NDArray[np.intp]:
        indices = np.array(np.unravel_index(flat_indices, voxels.shape), np.float64)
        intensities = _sample_parallel_volume(scan, label_map, indices, order=1)
        intensities = (intensities - levels.air) / (levels.soft_tissue - levels.air)
        is_dark = intensities < _sample_parallel_volume(thresholds, label_map, indices, order=0)
        return flat_indices[is_dark]

    frontier = find_surface_indices(voxels)
    for _ in range(round(_MAX_DEPTH_MM / label_map.spacing.mean())):
        chunks = np.array_split(frontier, 1 + len(frontier) // _VOXELS_PER_CHUNK)
        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            removed = np.concatenate([*executor.map(select_dark_voxels, chunks)])
        flat_labels[removed] = 0
        neighbors = (steps[:, None] + removed).clip(0, voxels.size - 1)
        # Sorting is faster than the hash table of np.unique.
        neighbors = np.sort(neighbors[flat_labels[neighbors] > 0])
        frontier = neighbors[np.diff(neighbors, prepend=-1) > 0]


def _sample_parallel_volume(
    volume: Volume, grid: Volume, indices: NDArray[Any], order: int
) -> NDArray[np.float32]:
    """Return the values of ``volume`` at the ``(3, n)`` voxel indices ``(k, j, i)`` of ``grid``."""
    matrix = np.linalg.inv(volume.lps_from_index) @ grid.lps_from_index
    if (np.abs(matrix - matrix.round()) @ [*grid.size, 1]).max() < _INDEX_TOLERANCE:
        order = 0  # The voxel centers coincide.
    coordinates = matrix[2::-1, 2::-1] @ indices
    coordinates += matrix[2::-1, 3:]
    return np.asarray(
        ndimage.map_coordinates(volume.voxels, coordinates, np.float32, order, "nearest")
    )
