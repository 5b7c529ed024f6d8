import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmfapp.anatomy.files.read import read_landmarks
from cmfapp.anatomy.frame import FrameMethod, FrameSettings, fit_head_frame
from cmfapp.cephalometry.analysis import MeasurementOverlay, analyze_landmarks
from cmfapp.cephalometry.demographics import Bite, Demographics
from cmfapp.cephalometry.library import load_builtin_library
from tests.reference_head import (
    LOWER_JAW_IDS,
    UPPER_HEAD_IDS,
    create_asymmetric_head,
    create_reference_head,
    mirror_landmarks,
    rotations,
    seeds,
    transform_landmarks,
    translate_landmarks,
    translations,
)

REFERENCE_VALUES = {
    "SNA": 83.1, "SNB": 80.7, "ANB": 2.4, "SN_GoGn": 31.4, "U1_NA_angle": 20.0,
    "U1_NA_distance": 4.0, "L1_NB_angle": 22.9, "L1_NB_distance": 4.2, "interincisal": 134.7,
    "facial_angle": 88.4, "convexity": 3.4, "AB_plane": -4.4, "Y_axis": 59.6, "FMA": 26.2,
    "IMPA": 89.2, "FMIA": 64.7, "Co_A": 82.9, "Co_Gn": 110.5, "facial_axis": 89.5, "Wits": -0.5,
    "bjork_sum": 393.1, "height_ratio": 65.0, "overjet": 3.2, "overbite": 1.6,
}  # fmt: skip


def create_analysis(points, **options):
    """Return the analysis without soft-tissue and ``is_from_scan`` values, tested elsewhere."""
    library = load_builtin_library()
    definitions = {
        key: definition
        for key, definition in library.definitions.items()
        if definition.group != "Soft tissue" and not definition.is_from_scan
    }
    return analyze_landmarks(points, library=replace(library, definitions=definitions), **options)


def compute_values(points, **options):
    return {
        name: measurement.value
        for name, measurement in create_analysis(points, **options).measurements.items()
    }


@pytest.mark.parametrize("without", [(), ("Fz", "Ju", "GF")])
def test_reference_head_gives_reference_values(without):
    actual = compute_values(create_reference_head(without))
    assert {name: round(actual[name], 1) for name in REFERENCE_VALUES} == REFERENCE_VALUES


def test_advanced_mandible_is_class_iii():
    body_ids = [name for name in LOWER_JAW_IDS if not name.startswith(("Co", "Ar"))]
    actual = create_analysis(
        translate_landmarks(create_reference_head(), body_ids, forward=10)
    ).measurements
    expected = {"ANB": -3.6, "Wits": -10.5, "overjet": -6.7, "convexity": -8.0}
    assert {name: round(actual[name].value, 1) for name in expected} == expected
    assert actual["ANB"].interpretation == "Class III"


def test_validation_patient_is_class_iii(shared_data):
    points = read_landmarks(shared_data / "validation" / "slicer_cbct_landmarks.csv").points
    assert compute_values(points)["ANB"] == pytest.approx(-7.7, abs=0.1)


@given(seeds)
def test_angle_identities_hold(seed):
    values = compute_values(create_asymmetric_head(seed), bite=Bite.CLOSED)
    assert values["FMA"] + values["IMPA"] + values["FMIA"] == pytest.approx(180)
    assert values["SNA"] - values["SNB"] == pytest.approx(values["ANB"])
    assert values["upper_gonial_angle"] + values["lower_gonial_angle"] == pytest.approx(
        values["gonial_angle"]
    )
    sn_to_fh = values["maxillary_depth"] - values["SNA"]
    assert values["bjork_sum"] == pytest.approx(360 + values["FMA"] + sn_to_fh)


@given(seeds, rotations, translations, st.sampled_from([(), UPPER_HEAD_IDS]))
def test_values_are_invariant_under_rigid_transforms(seed, rotation, translation, without):
    points = create_asymmetric_head(seed, without)
    assert compute_values(transform_landmarks(points, rotation, translation)) == pytest.approx(
        compute_values(points), abs=1e-6
    )


@given(seeds)
def test_mirroring_negates_only_left_right_values(seed):
    points = create_asymmetric_head(seed)
    mirrored_values = compute_values(mirror_landmarks(points), bite=Bite.CLOSED)
    for name, measurement in create_analysis(points, bite=Bite.CLOSED).measurements.items():
        sign = -1 if "right" in "".join(measurement.definition.directions) else 1
        stem, _, side = name.rpartition("_")
        contralateral_id = {"left": f"{stem}_right", "right": f"{stem}_left"}.get(side, name)
        assert mirrored_values[contralateral_id] == pytest.approx(
            sign * measurement.value, abs=1e-6
        ), name


def test_direction_phrase_replaces_sign():
    points = translate_landmarks(create_reference_head(), ["Me"], right=-3.1)
    points = translate_landmarks(points, ["U6_R", "L6_R", "Go_R"], up=-4)
    actual = create_analysis(points).measurements
    assert actual["menton_deviation"].value == pytest.approx(-3.1)
    assert actual["menton_deviation"].text == "3.1 mm to the patient's left"
    assert actual["occlusal_cant"].text == "4.4° right side lower"
    assert actual["ramus_difference"].text == "4.0 mm right longer"
    assert actual["upper_midline"].text == "0.0 mm, centred"


def test_chin_deviation_does_not_change_lateral_values():
    actual = compute_values(translate_landmarks(create_reference_head(), LOWER_JAW_IDS, right=8))
    assert {name: round(actual[name], 1) for name in REFERENCE_VALUES} == REFERENCE_VALUES


@pytest.mark.parametrize(
    ("rotation", "rotated_angle"), [((0, 0, -4), "yaw"), ((0, -4, 0), "roll"), ((4, 0, 0), "pitch")]
)
def test_mandible_rotation_changes_only_matching_angle(rotation, rotated_angle):
    before = compute_values(create_reference_head())
    after = compute_values(
        transform_landmarks(create_reference_head(), rotation, landmark_ids=LOWER_JAW_IDS),
        bite=Bite.CLOSED,
    )
    for quantity in ("yaw", "roll", "pitch", "asymmetry"):
        change = after[f"mandible_{quantity}"] - before[f"mandible_{quantity}"]
        assert change == pytest.approx(4 * (quantity == rotated_angle), abs=1e-6)


def test_largest_asymmetry_residual_is_at_displaced_landmark():
    residuals = create_analysis(
        translate_landmarks(create_reference_head(), ["Cr_L"], up=8)
    ).compute_residuals("mandible_asymmetry")
    assert max(residuals, key=residuals.get) == "Cr"
    assert 5 < residuals["Cr"] <= 8


def test_missing_landmark_is_named_and_not_replaced_by_contralateral():
    analysis = create_analysis(create_reference_head(without=("Go_L",)))
    assert analysis.measurements["SN_GoGn"].text == "not available: left gonion missing"
    assert analysis.measurements["ramus_right"].value == pytest.approx(math.hypot(4, 5, 52))
    assert analysis.create_overlay("SN_GoGn") == MeasurementOverlay()
    assert "Go_L" not in analysis.measured_ids
    assert {"Go_R", "A"} <= analysis.measured_ids


@pytest.mark.parametrize("bite", [Bite.OPEN, Bite.BLOCK, Bite.BLOCK_OR_WAFER])
def test_jaws_apart_withholds_exactly_the_bite_dependent_values(bite):
    closed = compute_values(create_asymmetric_head(1))
    opened = transform_landmarks(
        create_asymmetric_head(1), (12, 0, 0), (0, 0, -20), landmark_ids=LOWER_JAW_IDS
    )
    unfiltered, actual = compute_values(opened, bite=Bite.CLOSED), compute_values(opened, bite=bite)
    assert actual["ANB"] is actual["menton_deviation"] is actual["overbite"] is None
    assert None not in (actual["SNA"], actual["IMPA"], actual["gonial_angle"], actual["ramus_left"])
    for name, value in actual.items():
        if value is None:
            assert unfiltered[name] != pytest.approx(closed[name], abs=1e-6), name
        else:
            assert value == pytest.approx(closed[name], abs=0.1), name


def test_open_mouth_is_detected_but_anterior_open_bite_is_measured():
    open_mouth = create_analysis(translate_landmarks(create_reference_head(), LOWER_JAW_IDS, up=-8))
    assert open_mouth.measurements["ANB"].text == "not available: mouth seems open"
    open_bite = create_analysis(
        translate_landmarks(create_reference_head(), ["L1E_L", "L1E_R"], up=-13)
    )
    assert open_bite.measurements["overbite"].value < -10


def test_small_field_of_view_keeps_dental_values_and_withholds_asymmetry():
    points = create_reference_head(without=UPPER_HEAD_IDS)
    actual = create_analysis(points).measurements
    assert [round(actual[name].value, 1) for name in ("Wits", "IMPA")] == [-0.5, 89.2]
    assert actual["menton_deviation"].missing_reason == "no midsagittal plane"
    manual = compute_values(points, frame=fit_head_frame(points, FrameSettings(FrameMethod.MANUAL)))
    assert manual["occlusal_cant"] == 0
    assert manual["menton_deviation"] is None


def test_unconfirmed_sides_withhold_side_dependent_values():
    points, unconfirmed_sides = create_asymmetric_head(2), Demographics(sides_known=False)
    actual = compute_values(points, demographics=unconfirmed_sides)
    assert actual["menton_deviation"] is None
    assert None not in (actual["ANB"], actual["Go_width"], actual["mandible_asymmetry"])
    assert compute_values(
        mirror_landmarks(points), demographics=unconfirmed_sides
    ) == pytest.approx(actual, abs=1e-6)


def test_coincident_landmarks_give_no_value():
    points = create_reference_head() | {"A": create_reference_head()["N"]}
    assert (
        create_analysis(points).measurements["SNA"].missing_reason
        == "its landmarks coincide or line up"
    )


def test_overlay_lines_pass_through_landmarks():
    points = transform_landmarks(create_reference_head(), (10, 20, 30), (5, 6, 7))
    analysis = create_analysis(points)
    assert all(analysis.create_overlay(name).lines for name in analysis.measurements)
    overlay = analysis.create_overlay("SNA")
    assert overlay.is_lateral
    assert dict(overlay.points).keys() == {"S", "N", "A"}
    for (start, end), name in zip(np.array(overlay.lines), "SA", strict=True):
        for point in (points["N"], points[name]):
            excess_length = math.dist(start, point) + math.dist(point, end) - math.dist(start, end)
            assert excess_length == pytest.approx(0, abs=1e-6)


def test_uncertainty_matches_theory_and_includes_frame_error():
    def measure_with_unit_sigma(landmark_id):
        points = create_reference_head()
        errors_mm = dict.fromkeys(points, 0.0) | {landmark_id: math.sqrt(8 / math.pi)}
        return create_analysis(points, errors_mm=errors_mm).measurements

    measurements = measure_with_unit_sigma("Me")
    assert measurements["menton_deviation"].uncertainty == pytest.approx(1, rel=0.25)
    assert measurements["SNA"].uncertainty == pytest.approx(0, abs=1e-9)
    assert measure_with_unit_sigma("Po_L")["menton_deviation"].uncertainty > 0.05
