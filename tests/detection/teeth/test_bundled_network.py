import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from cmfapp.anatomy.bones import TEETH_LABELS
from cmfapp.anatomy.landmarks import Proposal
from cmfapp.anatomy.teeth import LOWER_ARCH, UPPER_ARCH, get_tooth_landmark_ids, list_tooth_numbers
from cmfapp.detection.cascade.model import load_cascade
from cmfapp.detection.cascade.teeth import run_tooth_network, segment_teeth
from cmfapp.detection.demo import load_demo_patient
from cmfapp.detection.field_of_view import FieldOfView
from cmfapp.detection.loading import get_bundled_model_directory, load_model
from cmfapp.detection.pose import MeanShape
from cmfapp.detection.preprocessing import preprocess_volume
from cmfapp.detection.schema import TEETH_WEIGHTS_FILE
from cmfapp.errors import RefusedError
from cmfapp.scan.intensity import estimate_intensity_levels


def number_demo_teeth(label_map):
    demo, model = load_demo_patient(), load_model(device="cpu")
    volume = demo.scan.volume
    levels = estimate_intensity_levels(volume.voxels)
    points = torch.tensor([demo.landmarks[key] for key in model.config.landmark_ids])
    pose = MeanShape(model.config.targets).fit(points, torch.ones(len(points)))
    proposals = {key: Proposal(demo.landmarks[key]) for key in model.config.landmark_ids}
    head, field = preprocess_volume(volume, levels, 0.9), FieldOfView(volume, levels)
    indices = np.argwhere(np.isin(demo.label_map.voxels, TEETH_LABELS))[:, ::-1]
    tooth_points = torch.from_numpy(demo.label_map.index_to_lps(indices)).float()
    with torch.inference_mode():
        logits = [run_tooth_network(model, head, pose, tooth_points)]
        return segment_teeth(model, pose, points, field, label_map, proposals, logits)


def test_demo_teeth_are_numbered_at_their_landmarks():
    demo = load_demo_patient()
    teeth, proposals = number_demo_teeth(demo.label_map)
    numbers = [number for number in UPPER_ARCH + LOWER_ARCH if number % 10 < 7]
    assert set(list_tooth_numbers(teeth)) >= set(numbers)
    indices = np.argwhere(teeth.label_map.voxels)
    points = teeth.label_map.index_to_lps(indices[:, ::-1])
    labels = teeth.label_map.voxels[tuple(indices.T)]
    for number in numbers:
        cusp_id = get_tooth_landmark_ids(number)[0]
        position = proposals[cusp_id].position
        assert position == demo.landmarks.get(cusp_id, position)
        assert np.linalg.norm(points[labels == number] - position, axis=1).min() < 2.5


def test_label_map_without_teeth_gives_none_and_warns_at_dental_landmarks():
    bones = load_demo_patient().label_map
    toothless = replace(bones, voxels=bones.voxels * ~np.isin(bones.voxels, TEETH_LABELS))
    teeth, proposals = number_demo_teeth(toothless)
    assert list_tooth_numbers(teeth) == []
    assert proposals["L6_L"].warnings and "L7_L" not in proposals


def test_tooth_network_is_optional_but_must_be_readable(tmp_path):
    directory = shutil.copytree(get_bundled_model_directory(), tmp_path / "model")
    (directory / TEETH_WEIGHTS_FILE).write_bytes(b"truncated")
    with pytest.raises(RefusedError, match=TEETH_WEIGHTS_FILE):
        load_cascade(directory)
    (directory / TEETH_WEIGHTS_FILE).unlink()
    assert load_cascade(directory).tooth_network is None
