import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from cmfapp.anatomy.bones import BoneLabel, create_bone_segmentation
from cmfapp.anatomy.landmarks import Absence
from cmfapp.anatomy.side import Side
from cmfapp.cephalometry.analysis import analyze_landmarks
from cmfapp.errors import RefusedError
from cmfapp.geometry.sampling import sample_labels
from cmfapp.geometry.transforms import create_rigid_transform, create_rotation, transform_points
from cmfapp.geometry.volume import Volume
from cmfapp.planning.anatomy import PlanningAnatomy
from cmfapp.planning.cuts import LeFortCut, Procedure
from cmfapp.planning.genioplasty import MENTAL_FORAMEN_ID
from cmfapp.planning.movement import Movement
from cmfapp.planning.outcome import PlanOutcome
from cmfapp.planning.plan import PIECES, Segment
from cmfapp.planning.sagittal_split import LINGULA_ID
from cmfapp.planning.segments import cut_segments, propose_cut
from tests.demo_plan import (
    ALL_PROCEDURES,
    create_demo_anatomy,
    create_plan,
    cut_anatomy,
    cut_demo_patient,
)


def compute_volume_mm3(segments, segment):
    voxel_count = np.count_nonzero(segments.label_map.voxels == segment.label_value)
    return voxel_count * segments.anatomy.voxel_volume_mm3


def get_clearances(segments, procedure):
    return {item.name: item for item in segments.osteotomies[procedure].clearances}


def get_segments_of(segments, label):
    values = np.unique(segments.label_map.voxels[segments.anatomy.bones.label_map.voxels == label])
    return {segment for segment in Segment if segment.label_value in values}


@pytest.mark.parametrize("piece_count", [1, 2, 3])
def test_segments_partition_the_bone(piece_count):
    segments = cut_demo_patient(ALL_PROCEDURES, piece_count)
    maxilla = set(PIECES[:piece_count]) if piece_count > 1 else {Segment.MAXILLA}
    bones = segments.anatomy.bones.label_map.voxels
    assert np.array_equal(segments.label_map.voxels > 0, bones > 0)
    assert get_segments_of(segments, BoneLabel.UPPER_TEETH) == maxilla
    assert get_segments_of(segments, BoneLabel.LOWER_TEETH) == {Segment.MANDIBLE}
    midface = get_segments_of(segments, BoneLabel.MIDFACE)
    assert midface == {Segment.SKULL, *maxilla}
    assert get_segments_of(segments, BoneLabel.MANDIBLE) == set(segments.present_segments) - midface


def test_each_jaw_segment_is_one_piece():
    segments = cut_demo_patient()
    for segment in segments.present_segments[1:]:
        components, _ = ndimage.label(segments.label_map.voxels == segment.label_value)
        counts = np.bincount(components[components > 0])
        assert counts.max() > 0.99 * counts.sum(), segment


def test_plan_does_not_depend_on_the_pose_of_the_scan():
    segments = cut_demo_patient()
    anatomy, label_map = segments.anatomy, segments.anatomy.bones.label_map
    pose = create_rigid_transform(create_rotation((1, -2, 3), 117), (310, -45, 80))
    # Swap the first and last array axes too, as another scanner would.
    affine = (pose @ label_map.lps_from_index)[:, [2, 1, 0, 3]]
    bones = create_bone_segmentation(Volume(label_map.voxels.T.copy(), affine))
    points = {
        key: tuple(transform_points(pose, anatomy.frame.head_to_lps(point)))
        for key, point in anatomy.head_points.items()
    }
    posed = cut_anatomy(PlanningAnatomy(bones, analyze_landmarks(points)))
    assert posed.cuts == segments.cuts
    assert np.array_equal(posed.label_map.voxels.T, segments.label_map.voxels)
    plan = create_plan(
        segments, maxilla=Movement(1, 4, 2, 2, 3, 4), mandible=Movement(0, -3, 1, yaw_deg=-2)
    )
    expected, actual = (PlanOutcome(item, plan).displacements_mm for item in (segments, posed))
    assert np.allclose(list(actual.values()), list(expected.values()), atol=1e-6)


def test_raising_the_le_fort_cut_adds_bone_and_root_clearance():
    segments = cut_demo_patient()
    cut = segments.cuts[Procedure.LE_FORT]
    raised_cut = replace(cut, height_mm=cut.height_mm + 3)
    raised = cut_segments(segments.anatomy, {Procedure.LE_FORT: raised_cut})
    before, after = (
        get_clearances(item, Procedure.LE_FORT)["Upper roots"] for item in (segments, raised)
    )
    assert after.distance_mm == pytest.approx(before.distance_mm + 3)
    assert compute_volume_mm3(raised, Segment.MAXILLA) > compute_volume_mm3(
        segments, Segment.MAXILLA
    )


@pytest.mark.parametrize("piece_count", [2, 3])
def test_each_plane_follows_its_parameter(piece_count):
    segments = cut_demo_patient(ALL_PROCEDURES, piece_count)
    procedures = ALL_PROCEDURES if piece_count == 2 else [Procedure.LE_FORT]
    for procedure in procedures:
        cut, planes = segments.cuts[procedure], segments.osteotomies[procedure].planes
        changes = {plane.parameter: getattr(cut, plane.parameter) + 2 for plane in planes}
        edited = cut_segments(segments.anatomy, {procedure: replace(cut, **changes)})
        for plane, moved in zip(planes, edited.osteotomies[procedure].planes, strict=True):
            distance_mm = (moved.corners - plane.corners).mean(axis=0) @ plane.direction
            assert 0.8 < distance_mm < 3.1, plane.name


@pytest.mark.parametrize(
    ("procedure", "absences", "expected"),
    [
        (Procedure.LE_FORT, {"ANS": Absence.UNREADABLE}, "Unreadable: anterior nasal spine"),
        (Procedure.LE_FORT, {"U0": Absence.OUTSIDE}, "Outside the scan: upper dental"),
        (Procedure.SAGITTAL_SPLIT, {"Co_L": Absence.OUTSIDE}, "left condylion"),
        (Procedure.SAGITTAL_SPLIT, {"L6_R": Absence.UNREADABLE}, "Unreadable: right lower"),
        (Procedure.GENIOPLASTY, {"Me": Absence.OUTSIDE}, "menton"),
    ],
)
def test_missing_landmark_is_refused_by_name(procedure, absences, expected):
    anatomy = create_demo_anatomy(absences)
    with pytest.raises(RefusedError, match=expected):
        propose_cut(anatomy, procedure)
    with pytest.raises(RefusedError, match=expected):
        cut_segments(anatomy, {procedure: cut_demo_patient().cuts[procedure]})


def test_invalid_cut_parameter_is_refused():
    with pytest.raises(RefusedError, match="height_mm must be from 0 to 25"):
        LeFortCut(height_mm=float("nan"))
    with pytest.raises(RefusedError, match="1, 2 or 3 pieces"):
        LeFortCut(piece_count=4)


def test_estimates_are_labeled_and_landmarks_replace_them():
    pair_ids = (LINGULA_ID, MENTAL_FORAMEN_ID)
    absences = {side.get_id(key): Absence.UNREADABLE for side in Side for key in pair_ids}
    procedures = (Procedure.SAGITTAL_SPLIT, Procedure.GENIOPLASTY)
    estimated = cut_anatomy(create_demo_anatomy(absences | {"L6_L": Absence.ABSENT}), procedures)
    notes = " ".join(estimated.osteotomies[Procedure.SAGITTAL_SPLIT].notes)
    assert "right lingula is estimated" in notes
    assert "left lower first molar is absent" in notes
    for procedure in procedures:
        texts = [item.text for item in estimated.osteotomies[procedure].clearances]
        assert texts.count("nerve not checked") == 2

    frame, points = estimated.anatomy.frame, estimated.anatomy.head_points
    placed = {
        "Lin_R": tuple(frame.head_to_lps(points["Sig_R"] + (-4, 0, -22))),
        "MF_R": tuple(frame.head_to_lps(points["Me"] + (23, -12, 17))),
    }
    known = cut_anatomy(create_demo_anatomy(points=placed), procedures)
    assert "right lingula" not in " ".join(known.osteotomies[Procedure.SAGITTAL_SPLIT].notes)
    volumes = [compute_volume_mm3(item, Segment.PROXIMAL_RIGHT) for item in (estimated, known)]
    assert volumes[1] > volumes[0]
    assert get_clearances(known, Procedure.GENIOPLASTY)["Mental foramen, right"].distance_mm > 7.6


def test_traced_canal_gives_a_clearance():
    segments = cut_demo_patient()
    plane = segments.osteotomies[Procedure.GENIOPLASTY].planes[0]
    canal = plane.corners + 2 * plane.direction
    anatomy = replace(segments.anatomy, canals={Side.LEFT: canal})
    chin = cut_segments(anatomy, {Procedure.GENIOPLASTY: segments.cuts[Procedure.GENIOPLASTY]})
    clearance = get_clearances(chin, Procedure.GENIOPLASTY)["Mandibular canal, left"]
    assert clearance.distance_mm == pytest.approx(2)
    assert clearance.is_too_small

    path_ids = ("Sig_L", "Go_L", "Me")
    through_plate = anatomy.frame.head_to_lps([anatomy.head_points[key] for key in path_ids])
    anatomy = replace(anatomy, canals={Side.LEFT: through_plate})
    split = cut_anatomy(anatomy, [Procedure.SAGITTAL_SPLIT])
    clearances = get_clearances(split, Procedure.SAGITTAL_SPLIT)
    assert clearances["Mandibular canal, left split"].is_too_small
    assert clearances["Mandibular canal, right split"].text == "nerve not checked"


def test_proposed_split_passes_above_and_behind_a_traced_canal():
    anatomy = cut_demo_patient().anatomy
    default = propose_cut(anatomy, Procedure.SAGITTAL_SPLIT)
    condyle, notch, angle, menton = (
        anatomy.head_points[key] for key in ("Co_L", "Sig_L", "Gos_L", "Me")
    )
    down = (angle - condyle) / np.linalg.norm(angle - condyle)
    foramen = notch + 12.5 * down + 6.5 * np.cross(down, (1, 0, 0))
    canal = anatomy.frame.head_to_lps([foramen, menton])
    actual = propose_cut(replace(anatomy, canals={Side.LEFT: canal}), Procedure.SAGITTAL_SPLIT)
    assert (actual.left_medial_mm, actual.left_lingual_mm) == pytest.approx((6, 9), abs=1)
    assert (actual.right_medial_mm, actual.right_lingual_mm) == (
        default.right_medial_mm,
        default.right_lingual_mm,
    )


@cache
def load_labeled_head(directory, name):
    """Return the reference mask at 0.7 mm, with its landmarks."""
    image = sitk.ReadImage(directory / f"{name}_mask.nii.gz")
    size = (np.multiply(image.GetSize(), image.GetSpacing()) / 0.7).astype(int).tolist()
    geometry = image.GetOrigin(), [0.7] * 3, image.GetDirection()
    image = sitk.Resample(image, size, sitk.Transform(), sitk.sitkNearestNeighbor, *geometry)
    affine = create_rigid_transform(0.7 * np.reshape(geometry[2], (3, 3)), geometry[0])
    label_map = Volume(sitk.GetArrayFromImage(image).astype(np.uint8), affine)
    with (directory / f"{name}_landmarks.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    points = {
        row["id"]: tuple(float(row[axis]) for axis in "lps")
        for row in rows
        if row["status"] == "present"
    }
    absences = {row["id"]: Absence(row["status"]) for row in rows if row["status"] in Absence}
    return PlanningAnatomy(create_bone_segmentation(label_map), analyze_landmarks(points), absences)


@pytest.mark.parametrize(
    ("directory", "name", "height_mm", "has_warning", "volumes_cm3"),
    [
        ("validation", "slicer_cbct", 7.7, True, (25.0, 7.1, 7.3, 4.2)),
        ("shapes", "bodyparts3d", 7.9, True, (40.0, 10.5, 10.5)),
        ("heads", "visible_male", 4.0, False, (30.1, 9.0, 9.4, 9.4)),
    ],
)
def test_worked_cuts(shared_data, directory, name, height_mm, has_warning, volumes_cm3):
    anatomy = load_labeled_head(shared_data / directory, name)
    procedures = ALL_PROCEDURES[: len(volumes_cm3) - 1]
    if Procedure.GENIOPLASTY not in procedures:
        with pytest.raises(RefusedError, match="less than 6 mm of chin"):
            propose_cut(anatomy, Procedure.GENIOPLASTY)
    segments = cut_anatomy(anatomy, procedures)
    assert segments.cuts[Procedure.LE_FORT].height_mm == pytest.approx(height_mm, rel=0.1)
    assert get_clearances(segments, Procedure.LE_FORT)["Upper roots"].is_too_small == has_warning
    measured = [s for s in segments.present_segments if s not in (Segment.SKULL, Segment.MANDIBLE)]
    actual_cm3 = [compute_volume_mm3(segments, segment) / 1000 for segment in measured]
    assert actual_cm3 == pytest.approx(volumes_cm3, rel=0.1)


def test_three_pieces_divide_between_the_numbered_teeth(shared_data):
    anatomy = load_labeled_head(shared_data / "shapes", "bodyparts3d")
    label_map = cut_anatomy(anatomy, [Procedure.LE_FORT], 3).label_map
    image = sitk.ReadImage(shared_data / "shapes/bodyparts3d_teeth.nii.gz")
    numbers = sitk.GetArrayFromImage(image)
    indices = np.argwhere(numbers)
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    positions = indices[:, ::-1] @ axes.T + image.GetOrigin()
    labels = sample_labels(label_map, positions)
    right, left, anterior = PIECES
    for number, piece in {13: right, 12: anterior, 22: anterior, 23: left}.items():
        actual = labels[(numbers[tuple(indices.T)] == number) & (labels > 0)]
        assert np.mean(actual == piece.label_value) > 0.95, number
