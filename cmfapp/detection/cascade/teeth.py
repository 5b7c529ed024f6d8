"""Tooth numbering with the refiner's tooth head."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cmfapp.anatomy.arch_curve import ArchCurve
from cmfapp.anatomy.bones import TEETH_LABELS, BoneLabel
from cmfapp.anatomy.landmarks import Absence, Proposal
from cmfapp.anatomy.segmentation import Segmentation
from cmfapp.anatomy.teeth import UNERUPTED_NOTE, create_teeth_segmentation, get_tooth_landmark_ids
from cmfapp.detection.cascade.model import CascadeModel
from cmfapp.detection.cascade.segmentation import SegmentationScores, ToothLogits
from cmfapp.detection.field_of_view import FieldOfView
from cmfapp.detection.patch_sampling import (
    create_affine,
    create_sampling_grid,
    sample_volume,
    transform_points,
)
from cmfapp.detection.pose import extract_rotation
from cmfapp.detection.preprocessing import NormalizedVolume
from cmfapp.detection.teeth.landmarks import (
    EDGE_DISTANCE_MM,
    LocatedTooth,
    locate_cusp_and_apex,
    reconcile_landmarks,
)
from cmfapp.detection.teeth.numbering import ArchVoxels, number_teeth
from cmfapp.geometry import transforms
from cmfapp.geometry.boxes import find_voxel_indices
from cmfapp.geometry.vectors import find_nearest_points
from cmfapp.geometry.volume import Floats, Volume
from cmfapp.parallel import run_concurrently

_JAW_TEETH_LABELS = {"U": BoneLabel.UPPER_TEETH, "L": BoneLabel.LOWER_TEETH}
_CONTEXT_VOXELS = 4
_ARCH_SAMPLES = slice(20, -20, 5)
"""Of ``ArchCurve.points``: from third molar to third molar."""
_MAX_ARCH_DISTANCE_MM = 32.0


class _DentalArches:
    """The arches in the mean shape's frame, fitted to the network's ``estimated_points``."""

    def __init__(self, model: CascadeModel, pose: Tensor, estimated_points: Tensor) -> None:
        estimates = transform_points(pose.inverse(), estimated_points).double().numpy()
        self.positions = dict(zip(model.config.landmark_ids, estimates, strict=True))
        self.curves = {jaw: ArchCurve(jaw, self.positions) for jaw in _JAW_TEETH_LABELS}

    def is_near(self, head_points: Floats) -> NDArray[np.bool_]:
        """Dense bone or metal far from the jaws can be segmented as tooth."""
        samples = np.concatenate([curve.points[_ARCH_SAMPLES] for curve in self.curves.values()])
        return find_nearest_points(head_points, samples)[0] < _MAX_ARCH_DISTANCE_MM


@torch.inference_mode()
def predict_tooth_logits(
    model: CascadeModel,
    volume: NormalizedVolume,
    pose: Tensor,
    estimated_points: Tensor,
    scores: SegmentationScores,
) -> list[ToothLogits]:
    """Return the logits in ``scores``, or run the separate tooth network on their teeth."""
    if model.tooth_network in (None, model.refiner):
        return scores.tooth_logits
    is_tooth = (scores.labels.numpy() >= min(TEETH_LABELS).value) & (scores.log_odds.numpy() > 0)
    indices = torch.from_numpy(find_voxel_indices(is_tooth)).flip(1).float()
    points = transform_points(volume.lps_from_index, indices)
    head_points = transform_points(pose.inverse(), points).double().numpy()
    is_near = _DentalArches(model, pose, estimated_points).is_near(head_points)
    points = points[torch.from_numpy(is_near)]
    return [run_tooth_network(model, volume, pose, points)] if len(points) else []


def run_tooth_network(
    model: CascadeModel, volume: NormalizedVolume, pose: Tensor, lps_points: Tensor
) -> ToothLogits:
    """Run the tooth network once, on the bounding box of ``lps_points`` aligned with ``pose``."""
    assert model.tooth_network is not None
    network, size_divisor = model.tooth_network, model.tooth_network.size_divisor
    linear = extract_rotation(pose) * network.stage.spacing
    low, high = (lps_points @ linear.inverse().T).aminmax(dim=0)
    size = ((high - low + 2 * _CONTEXT_VOXELS) / size_divisor).ceil().long() * size_divisor
    lps_from_patch = create_affine(linear, linear @ ((low + high - size + 1) / 2))
    index_from_patch = volume.lps_from_index.inverse() @ lps_from_patch
    patch = sample_volume(
        volume.voxels, create_sampling_grid(index_from_patch, size.tolist()[::-1])
    )
    feature_maps = network(
        patch[None].to(model.device), (pose.inverse() @ lps_from_patch)[None].to(model.device)
    )
    return ToothLogits(network.predict_tooth_logits(feature_maps)[0].float().cpu(), lps_from_patch)


def sample_position_probabilities(
    tooth_logits: Sequence[ToothLogits], lps_points: Tensor
) -> Floats:
    """Return ``(n, 8)`` probabilities of the positions in a quadrant, at ``(n, 3)`` points."""
    # Each box is sampled with zero padding, so the sum interpolates across adjacent boxes.
    logits = torch.stack(
        [
            sample_volume(
                box.logits, transform_points(box.lps_from_index.inverse(), lps_points)[None, None]
            )[0, :, 0]
            for box in tooth_logits
        ]
    ).sum(0)
    return logits.softmax(0).T.contiguous().double().numpy()


def segment_teeth(
    model: CascadeModel,
    pose: Tensor,
    estimated_points: Tensor,
    field_of_view: FieldOfView,
    bones: Volume,
    proposals: Mapping[str, Proposal],
    tooth_logits: Sequence[ToothLogits],
) -> tuple[Segmentation, dict[str, Proposal]]:
    """Number the teeth of the label map ``bones``; return them and the reconciled ``proposals``.

    ``estimated_points`` are the network's landmarks, with the expected positions of missing ones.
    """
    lps_from_head = pose.double().numpy()
    arches = _DentalArches(model, pose, estimated_points)
    indices = find_voxel_indices(bones.voxels >= min(TEETH_LABELS).value)
    points = bones.index_to_lps(indices[:, ::-1])
    head_points = transforms.transform_points(np.linalg.inv(lps_from_head), points)
    is_near = arches.is_near(head_points)
    indices, points, head_points = indices[is_near], points[is_near], head_points[is_near]
    if not (len(points) and tooth_logits):
        empty = Volume(np.zeros((2, 2, 2), np.uint8), bones.lps_from_index)
        return create_teeth_segmentation(empty), reconcile_landmarks(proposals, {}, field_of_view)

    probabilities = sample_position_probabilities(tooth_logits, torch.from_numpy(points).float())
    jaw_labels, start = bones.voxels[tuple(indices.T)], np.maximum(indices.min(0) - 1, 0)
    indices -= start
    lps_from_index = bones.lps_from_index.copy()
    lps_from_index[:3, 3] = bones.index_to_lps(start[::-1])
    shape = np.minimum(indices.max(0) + 2, bones.voxels.shape - start)
    label_map = Volume(np.zeros(shape, np.uint8), lps_from_index)
    presence_probabilities = {
        landmark_id: proposal.probability
        for landmark_id, proposal in proposals.items()
        if proposal.probability is not None and proposal.absence is not Absence.OUTSIDE
    }
    present_positions = {key: x for key, x in arches.positions.items() if proposals[key].position}
    voxel_mm3 = float(bones.spacing.prod() / np.linalg.det(lps_from_head))

    def locate_teeth(jaw: str) -> dict[int, LocatedTooth]:
        teeth: dict[int, LocatedTooth] = {}
        rows = np.flatnonzero(jaw_labels == _JAW_TEETH_LABELS[jaw].value)
        if not len(rows):
            return teeth
        arch = arches.curves[jaw]
        voxels = ArchVoxels(jaw, indices[rows], head_points[rows], probabilities[rows], voxel_mm3)
        for tooth in number_teeth(voxels, arch, presence_probabilities, present_positions):
            number, tooth_rows = tooth.fdi_number, rows[tooth.rows]
            ends = locate_cusp_and_apex(head_points[tooth_rows], number, arch, tooth.arc_length_mm)
            cusp, apex = transforms.transform_points(lps_from_head, ends)
            teeth[number] = LocatedTooth(points[tooth_rows], cusp, apex, tooth.notes)
            label_map.voxels[tuple(indices[tooth_rows].T)] = number
        return {n: _revise_notes(n, tooth, proposals, field_of_view) for n, tooth in teeth.items()}

    upper, lower = run_concurrently(lambda: locate_teeth("U"), lambda: locate_teeth("L"))
    teeth = upper | lower
    notes = {number: tooth.notes for number, tooth in teeth.items() if tooth.notes}
    return (
        create_teeth_segmentation(label_map, notes),
        reconcile_landmarks(proposals, teeth, field_of_view),
    )


def _revise_notes(
    fdi_number: int, tooth: LocatedTooth, proposals: Mapping[str, Proposal], field: FieldOfView
) -> LocatedTooth:
    """Doubt the number of a tooth without its crown, or whose cusp is absent to the networks."""
    if field.is_near_edge(tooth.cusp, EDGE_DISTANCE_MM):
        notes = [note for note in tooth.notes if note != UNERUPTED_NOTE]
        return replace(tooth, notes=(*notes, "its crown is cut by the edge of the scan"))
    cusp = proposals.get(get_tooth_landmark_ids(fdi_number)[0])
    if cusp and cusp.absence is Absence.ABSENT and UNERUPTED_NOTE not in tooth.notes:
        return replace(tooth, notes=(*tooth.notes, "its landmark was judged absent"))
    return tooth
