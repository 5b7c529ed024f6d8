import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cmfapp.anatomy.catalog import get_contralateral_id, load_catalog
from cmfapp.anatomy.files.read import read_landmarks
from cmfapp.anatomy.head_scale import ScaleStatus, fit_head_scale
from cmfapp.anatomy.mean_shape import load_mean_shape
from cmfapp.anatomy.plausibility import Implausibility, find_implausible_landmarks
from tests.deformed_heads import DEFORMITIES, deformed_heads, scale_landmarks
from tests.reference_head import (
    LOWER_JAW_IDS,
    create_asymmetric_head,
    create_reference_head,
    mirror_landmarks,
    rotations,
    seeds,
    transform_landmarks,
    translate_landmarks,
    translations,
)

HEAD = create_reference_head()
landmark_ids = st.sampled_from(list(HEAD))
left_ids = st.sampled_from([key for key in HEAD if key.endswith("_L")])
sizes = st.floats(0.7, 1.1)


@st.composite
def posed_heads(draw):
    points = scale_landmarks(create_asymmetric_head(draw(seeds)), draw(sizes))
    return transform_landmarks(points, draw(rotations), draw(translations))


def exchange_landmarks(points, first_id, second_id):
    return points | {first_id: points[second_id], second_id: points[first_id]}


def test_every_catalog_landmark_has_a_mean_position():
    assert load_mean_shape().keys() == load_catalog().keys()


@pytest.mark.parametrize("name", DEFORMITIES)
def test_severe_deformity_passes(name):
    points = DEFORMITIES[name](create_asymmetric_head(0), 1)
    assert not find_implausible_landmarks(points)
    assert fit_head_scale(points).get_status() is ScaleStatus.PLAUSIBLE


@given(deformed_heads(), sizes, rotations, translations, st.booleans())
def test_deformity_passes_in_any_pose_and_size(points, size, rotation, translation, is_mirrored):
    points = scale_landmarks(mirror_landmarks(points) if is_mirrored else points, size)
    assert not find_implausible_landmarks(transform_landmarks(points, rotation, translation))


@given(posed_heads(), st.sets(landmark_ids))
def test_any_subset_passes(points, ids):
    assert not find_implausible_landmarks({key: points[key] for key in sorted(ids)})


@given(posed_heads(), landmark_ids, st.floats(45, 5000), seeds)
def test_displaced_landmark_alone_is_named(points, landmark_id, distance_mm, seed):
    direction = np.random.default_rng(seed).normal(size=3)
    position = points[landmark_id] + distance_mm * direction / np.linalg.norm(direction)
    assert find_implausible_landmarks(points | {landmark_id: tuple(position)}).keys() == {
        landmark_id
    }


@given(st.sets(landmark_ids, min_size=1, max_size=8), st.sampled_from([-1, 0, 999, -9999]), seeds)
def test_placeholders_are_named_even_with_the_origin_inside_the_head(ids, value, seed):
    points = transform_landmarks(create_asymmetric_head(seed), (0, 0, 0), (0, -65, 55))
    placeholders = dict.fromkeys(ids, (float(value),) * 3)
    assert find_implausible_landmarks(points | placeholders).keys() == ids


@given(posed_heads(), st.sets(left_ids, min_size=1, max_size=4))
def test_swapped_pairs_are_named(points, ids):
    expected = {}
    for left_id in ids:
        right_id = get_contralateral_id(left_id)
        assume(np.linalg.norm(np.subtract(points[left_id], points[right_id])) > 3.5)
        points = exchange_landmarks(points, left_id, right_id)
        expected |= dict.fromkeys((left_id, right_id), Implausibility.SWAPPED)
    assert find_implausible_landmarks(points) == expected


def test_one_of_two_pairs_is_found_swapped_by_the_anatomy():
    for pair_id in ("Go", "Po"):
        ids = ("S", "N", "A", "B", "Me", "Po_L", "Po_R", "Go_L", "Go_R")
        points = exchange_landmarks({key: HEAD[key] for key in ids}, f"{pair_id}_L", f"{pair_id}_R")
        assert find_implausible_landmarks(points).keys() == {f"{pair_id}_L", f"{pair_id}_R"}


@pytest.mark.parametrize(
    "ids",
    [
        ("A", "B"),
        ("ANS", "PNS"),
        ("S", "N"),
        ("Pog", "Me"),
        ("U1E_L", "U1A_L"),
        ("L1E_L", "L1A_L"),
        ("U3_L", "U6_L"),
    ],
)
def test_exchanged_labels_are_named(ids):
    assert find_implausible_landmarks(exchange_landmarks(HEAD, *ids)).keys() == set(ids)


@pytest.mark.parametrize("ids", [("Pog", "B"), ("Me", "Pog"), ("Co_L", "Po_L"), ("Go_R", "Gos_R")])
def test_landmark_copied_from_its_neighbor_is_named(ids):
    reasons = find_implausible_landmarks(HEAD | {ids[0]: HEAD[ids[1]]})
    assert reasons == dict.fromkeys(ids, Implausibility.DUPLICATED)


def test_touching_incisal_edges_pass():
    assert not find_implausible_landmarks(HEAD | {"L1E_L": HEAD["U1E_L"]})


def test_slip_is_named_in_a_short_list():
    points = {key: HEAD[key] for key in ("S", "N", "A", "B", "Pog", "Me", "Go_L", "Go_R")}
    assert list(find_implausible_landmarks(translate_landmarks(points, ["A"], 0, -48))) == ["A"]


def test_soft_tissue_landmark_is_checked():
    assert not find_implausible_landmarks(HEAD | {"st_Prn": (0, -34, -40)})
    assert list(find_implausible_landmarks(HEAD | {"st_Prn": (0, -34, -4)})) == ["st_Prn"]


def test_mandible_from_another_coordinate_frame_is_named():
    points = translate_landmarks(HEAD, LOWER_JAW_IDS, up=-80)
    expected = dict.fromkeys(LOWER_JAW_IDS, Implausibility.DETACHED)
    assert find_implausible_landmarks(points) == expected


def test_coincident_points_raise_no_error():
    points = dict.fromkeys(HEAD, (1.0, 2.0, 3.0))
    assert fit_head_scale(points).get_status() is ScaleStatus.IMPLAUSIBLE
    assert find_implausible_landmarks(points).keys() <= points.keys()


def test_real_landmark_files_pass(shared_data):
    paths = [[path] for path in shared_data.glob("*/*_landmarks.csv")]
    paths.append(sorted(shared_data.glob("landmark-files/q3dc_*.mrk.json")))
    assert len(paths) > 10
    for files in paths:
        points = read_landmarks(files).points
        assert not find_implausible_landmarks(points), files
        assert fit_head_scale(points).get_status() is ScaleStatus.PLAUSIBLE, files
