"""The cascade's inference pipeline, from a volume to a ``Detection``."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cmfapp.anatomy.catalog import has_standard_landmarks, is_optional_landmark
from cmfapp.anatomy.landmarks import Proposal, get_present_points
from cmfapp.anatomy.segmentation import BONES, Segmentation
from cmfapp.anatomy.teeth import TEETH
from cmfapp.detection.calibration import load_calibration
from cmfapp.detection.cascade.config import TargetLandmark
from cmfapp.detection.cascade.estimate import MIN_PRESENCE_WEIGHT, LandmarkEstimate
from cmfapp.detection.cascade.localization import locate_landmarks
from cmfapp.detection.cascade.model import CascadeModel
from cmfapp.detection.cascade.proposals import create_proposals
from cmfapp.detection.cascade.refinement import refine_landmarks
from cmfapp.detection.cascade.segmentation import SegmentationScores, predict_segmentation
from cmfapp.detection.cascade.teeth import predict_tooth_logits, segment_teeth
from cmfapp.detection.field_of_view import FieldOfView
from cmfapp.detection.geometric_refinement import propose_optional_landmarks, refine_geometrically
from cmfapp.detection.patch_sampling import transform_points
from cmfapp.detection.pose import MeanShape
from cmfapp.detection.postprocessing import postprocess_labels
from cmfapp.detection.preprocessing import NormalizedVolume, crop_volume, preprocess_volume
from cmfapp.detection.result import Detection
from cmfapp.errors import NoHeadError
from cmfapp.geometry.volume import Volume
from cmfapp.parallel import run_concurrently
from cmfapp.progress import ProgressCallback, ignore_progress, scale_progress
from cmfapp.scan.intensity import get_intensity_levels

_HEAD_BOX_CORNERS = torch.cartesian_prod(
    torch.tensor([-88.0, 88]), torch.tensor([-28.0, 195]), torch.tensor([-150.0, 112])
)
"""A box in the mean shape's frame (mm) that contains any skull with an open jaw."""
_MIN_HEAD_SCALE, _MAX_HEAD_SCALE = 0.5, 1.5
_MAX_FIT_ERROR_MM = 12.0
"""Far above any deformity. A larger error indicates a wrong voxel spacing."""
_MAX_CONFIDENT_SPREAD_MM = 4.5
_MIN_CONFIDENT_COUNT = 5
_MIN_CONFIDENT_FRACTION = 0.4


@dataclass(frozen=True)
class CascadeEngine:
    """The ``Engine`` implementation for a cascade model."""

    model: CascadeModel

    @property
    def targets(self) -> tuple[TargetLandmark, ...]:
        return self.model.config.targets

    @property
    def description(self) -> str:
        return self.model.description

    def detect(self, volume: Volume, progress: ProgressCallback = ignore_progress) -> Detection:
        return run_cascade(self.model, volume, progress)


@dataclass(frozen=True)
class CascadePrediction:
    """The raw landmark estimates of both stages, before presence is thresholded."""

    coarse_estimate: LandmarkEstimate
    refined_estimate: LandmarkEstimate
    pose: Tensor
    """4 × 4 similarity transform from the mean shape to LPS."""
    volume: NormalizedVolume
    """The head, cropped and resampled to the refiner's spacing."""
    field_of_view: FieldOfView
    fit_error_mm: float
    """Mean distance of the skull's landmarks from the posed mean shape."""

    @property
    def has_head(self) -> bool:
        """Whether the pose is plausible and enough landmarks have sharp heatmaps."""
        is_present = (self.coarse_estimate.log_odds > 0) & (self.refined_estimate.log_odds > 0)
        is_confident = is_present & (self.refined_estimate.spreads < _MAX_CONFIDENT_SPREAD_MM)
        min_count = max(_MIN_CONFIDENT_COUNT, _MIN_CONFIDENT_FRACTION * int(is_present.sum()))
        return (
            _MIN_HEAD_SCALE < float(self.pose[:3, 0].norm()) < _MAX_HEAD_SCALE
            and self.fit_error_mm < _MAX_FIT_ERROR_MM
            and int(is_confident.sum()) >= min_count
        )


@torch.inference_mode()
def predict_landmarks(
    model: CascadeModel, volume: Volume, progress: ProgressCallback = ignore_progress
) -> CascadePrediction:
    """Run the locator and the refiner's landmark head, without segmentation."""
    progress(0, "Finding the head")
    levels, mean_shape = get_intensity_levels(volume), MeanShape(model.config.targets)
    coarse = locate_landmarks(model, preprocess_volume(volume, levels, model.locator.stage.spacing))
    progress(0.25, "Placing landmarks")
    corners = transform_points(mean_shape.fit(coarse.points, coarse.weights), _HEAD_BOX_CORNERS)
    head = preprocess_volume(crop_volume(volume, corners), levels, model.refiner.stage.spacing)
    refined = refine_landmarks(model, head, coarse, scale_progress(progress, 0.4, 1))
    weights = refined.weights * coarse.log_odds.sigmoid().add(MIN_PRESENCE_WEIGHT)
    pose = mean_shape.fit(refined.points, weights)
    is_skull_point = (mean_shape.weights == 1) & (coarse.log_odds > 0)
    residuals = (transform_points(pose, mean_shape.points) - refined.points).norm(dim=1)
    fit_error_mm = float((residuals * is_skull_point).sum() / is_skull_point.sum().clamp(min=1))
    return CascadePrediction(coarse, refined, pose, head, FieldOfView(volume, levels), fit_error_mm)


@torch.inference_mode()
def run_cascade(
    model: CascadeModel, volume: Volume, progress: ProgressCallback = ignore_progress
) -> Detection:
    """Detect landmarks and bones. Raise ``RefusedError`` if ``volume`` contains no head."""
    prediction = predict_landmarks(model, volume, scale_progress(progress, 0, 0.5))
    if not prediction.has_head:
        raise NoHeadError(
            "No head was found in this scan. It must show the jaws or the midface, with its "
            "orientation and voxel size stated correctly."
        )
    config, field_of_view, calibration = model.config, prediction.field_of_view, load_calibration()
    scores = predict_segmentation(
        model, prediction.volume, prediction.pose, scale_progress(progress, 0.5, 0.85)
    )
    progress(0.85, "Smoothing bones")
    pose, estimated_points = prediction.pose, prediction.refined_estimate.points
    postprocessed, tooth_logits = run_concurrently(
        lambda: _postprocess_predictions(model, prediction, scores),
        lambda: predict_tooth_logits(model, prediction.volume, pose, estimated_points, scores),
    )
    proposals, label_map = postprocessed
    progress(0.92, "Constructing landmarks")
    custom_ids = {target.id for target in config.targets if target.has_custom_convention}
    proposals = refine_geometrically(proposals, custom_ids, label_map, field_of_view, calibration)
    segmentations = {BONES: Segmentation(label_map, config.structures)}
    reported_ids = [target.id for target in config.targets if target.is_reported]
    # A model with its own list of landmarks reports only those.
    reports_optional = has_standard_landmarks(reported_ids)

    def number_teeth() -> dict[str, Proposal]:
        if not model.tooth_network:
            return proposals
        segmentations[TEETH], reconciled = segment_teeth(
            model, pose, estimated_points, field_of_view, label_map, proposals, tooth_logits
        )
        return reconciled | {landmark_id: proposals[landmark_id] for landmark_id in custom_ids}

    def propose_optional() -> dict[str, Proposal]:
        if not reports_optional:
            return {}
        return propose_optional_landmarks(proposals, label_map, field_of_view, calibration)

    # No rule of an optional landmark has a dental landmark as its input.
    reconciled, optional = run_concurrently(number_teeth, propose_optional)
    reported = {landmark_id: reconciled[landmark_id] for landmark_id in reported_ids} | optional
    if reports_optional:
        reported |= {key: value for key, value in reconciled.items() if is_optional_landmark(key)}
    progress(1, "Done")
    return Detection(reported, segmentations, model.description)


@torch.inference_mode()
def propose_landmarks_and_bones(
    model: CascadeModel, prediction: CascadePrediction
) -> tuple[dict[str, Proposal], Volume]:
    """Return the networks' proposals, before any geometric rule, and the bone label map."""
    scores = predict_segmentation(model, prediction.volume, prediction.pose, ignore_progress)
    return _postprocess_predictions(model, prediction, scores)


def _postprocess_predictions(
    model: CascadeModel, prediction: CascadePrediction, scores: SegmentationScores
) -> tuple[dict[str, Proposal], Volume]:
    head, field_of_view = prediction.volume, prediction.field_of_view
    proposals = create_proposals(
        model.config, prediction.coarse_estimate, prediction.refined_estimate, head, field_of_view
    )
    scan, levels, points = field_of_view.volume, field_of_view.levels, get_present_points(proposals)
    return proposals, postprocess_labels(scores.log_odds, scores.labels, head, scan, levels, points)
