"""Agreement of the mandibular rules between two people's outlines of the same mandibles.

    python -m benchmarks.mandible_rules DATA/shapes/mandibles

The outlines have no image, so the demo patient's mandible is registered to each one separately,
and supplies the first estimates and the head frame.
"""

import math
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cmfapp.anatomy.bones import BoneLabel
from cmfapp.anatomy.frame import fit_head_frame
from cmfapp.detection.calibration import get_pair_id
from cmfapp.detection.demo import load_demo_patient
from cmfapp.detection.rules.construction import construct_landmarks
from cmfapp.detection.rules.features import Feature
from cmfapp.detection.rules.mandible import MANDIBLE_RULES
from cmfapp.geometry.boxes import compute_bounding_box
from cmfapp.geometry.surface_voxels import find_surface_indices
from cmfapp.geometry.transforms import fit_rigid_transform, transform_points
from cmfapp.geometry.volume import Floats, Volume
from cmfapp.training.references import read_label_map

_SPACING_MM = 0.8
_POINT_COUNT = 1500


def read_mandible(path: Path) -> Volume:
    """Return the mask at ``_SPACING_MM``, interpolated between its thick slices."""
    mask = read_label_map(path)
    voxels = np.pad(mask.voxels > 0, 2)
    box = compute_bounding_box(voxels, margin=2)
    assert box is not None
    steps = _SPACING_MM / mask.spacing
    shape = (np.array(voxels[box].shape) / steps[::-1]).astype(int)
    values = ndimage.affine_transform(voxels[box], steps[::-1], 0, shape, np.float32, order=1)
    coarse_from_fine = np.diag([*steps, 1])
    coarse_from_fine[:3, 3] = [side.start - 2 for side in box[::-1]]
    labels = (values > 0.5) * np.uint8(BoneLabel.MANDIBLE)
    return Volume(labels, mask.lps_from_index @ coarse_from_fine)


def sample_surface(label_map: Volume) -> Floats:
    mask = (label_map.voxels == BoneLabel.MANDIBLE.value).view(np.uint8)
    indices = np.random.default_rng(0).choice(find_surface_indices(mask), _POINT_COUNT)
    return label_map.index_to_lps(np.transpose(np.unravel_index(indices, mask.shape)[::-1]))


def register_affine(source: Floats, target: Floats) -> Floats:
    """Return the 4 × 4 result of iterative closest points, matched in both directions."""
    transform, tree = np.eye(4), KDTree(target)
    transform[:3, 3] = target.mean(0) - source.mean(0)
    for iteration in range(25):
        moved = transform_points(transform, source)
        sources = np.vstack([source, source[KDTree(moved).query(target)[1]]])
        targets = np.vstack([target[tree.query(moved)[1]], target])
        if iteration < 10:
            transform = fit_rigid_transform(sources, targets)
        else:
            transform[:3] = np.linalg.lstsq(np.c_[sources, np.ones(len(sources))], targets)[0].T
    return transform


def construct_mandibular_landmarks(label_map: Volume, template: Floats) -> dict[str, Floats]:
    demo = load_demo_patient()
    transform = register_affine(template, sample_surface(label_map))
    rotation = fit_rigid_transform(template, transform_points(transform, template))[:3, :3]
    frame = fit_head_frame(demo.landmarks)
    frame = replace(frame, axes=frame.axes @ rotation.T)
    points = {key: tuple(transform_points(transform, p)) for key, p in demo.landmarks.items()}
    for _ in range(2):  # The second pass starts from the results of the first.
        results = construct_landmarks(MANDIBLE_RULES, label_map, points, frame)
        positions = {key: x.position for key, x in results.items() if isinstance(x, Feature)}
        points |= {key: tuple(position) for key, position in positions.items()}
    return positions


def main(directory: Path) -> None:
    template, distances_mm = sample_surface(load_demo_patient().label_map), defaultdict(list)
    paths = sorted(directory.glob("*_oncologist.nrrd"))
    for path in paths:
        first, second = (
            construct_mandibular_landmarks(read_mandible(mask_path), template)
            for mask_path in (path, path.with_name(path.name.replace("oncologist", "radiographer")))
        )
        for key in MANDIBLE_RULES:
            is_found = key in first and key in second
            distance_mm = math.dist(first[key], second[key]) if is_found else math.nan
            distances_mm[get_pair_id(key)].append(distance_mm)
    print(f"{len(paths)} mandibles, {time.process_time():.0f} CPU s")
    print("landmark: found on both outlines; median and 90th percentile of their distance, mm")
    for pair_id, values in distances_mm.items():
        median, high = np.nanpercentile(values, [50, 90])
        print(f"{pair_id}: {np.isfinite(values).sum()} of {len(values)}; {median:.1f}; {high:.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
