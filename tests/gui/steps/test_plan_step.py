import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from cmfapp.anatomy.landmarks import Absence
from cmfapp.anatomy.segmentation import BONES
from cmfapp.anatomy.structures import Jaw
from cmfapp.case import plans
from cmfapp.case.case import Case
from cmfapp.cephalometry.demographics import Bite
from cmfapp.detection.demo import load_demo_patient
from cmfapp.gui.models.planning import session as session_module
from cmfapp.gui.models.viewer import Pane
from cmfapp.planning.cuts import Procedure
from cmfapp.planning.plan import Segment
from tests.gui.planner import SimulatedPlanner
from tests.gui.user import Key, Modifier


@pytest.fixture
def planner(reviewer, monkeypatch):
    """Without the skin, which takes seconds to predict."""
    monkeypatch.setattr(session_module, "predict_skin", lambda *_: None)
    return SimulatedPlanner(reviewer)


def get_stored_plan(user, name="Plan 1"):
    return plans.get_plan(user.review, name).plan


def test_two_jaw_plan_is_moved_by_handles_fields_and_keys(opengl, reviewer):
    user, planner = reviewer, SimulatedPlanner(reviewer)
    session, page, view = planner.session, planner.move_page, user.get_view(Pane.SURFACE)
    assert not plans.get_plans(user.review)
    planner.choose_procedures(*Procedure)
    assert "nerve not checked" in planner.sections[Procedure.SAGITTAL_SPLIT].clearance_label.text()
    planner.open_tab("Move")
    unmoved_plan, profile = session.plan, session.skin.get_profile()

    # A drag is live, and Esc discards it.
    planner.drag_handle("forward_mm", (0, 6, 0), release=False)
    row = planner.results.create_measurement_row("SNA")
    assert row.measurements[1].value > row.measurements[0].value + 3
    assert "forward" in planner.results.create_landmark_row("A").subtitle
    assert page.fields["forward_mm"].value() == pytest.approx(6, abs=0.5)
    assert np.abs(session.skin.get_profile(session.outcome.transforms) - profile).max() > 3
    assert get_stored_plan(user) == unmoved_plan
    user.press_key(Key.Key_Escape)
    user.send_mouse_event(QTest.mouseRelease, view, (5, 5))
    assert (session.plan, page.fields["forward_mm"].value()) == (unmoved_plan, 0)

    planner.click(page.lock_checkbox)
    pixel_size_mm = planner.drag_handle("forward_mm", (0, 9, 2))
    maxilla = planner.get_movement(Segment.MAXILLA)
    assert maxilla.translation_mm == pytest.approx((0, 9, 0), abs=pixel_size_mm)
    assert planner.get_movement(Segment.MANDIBLE).forward_mm == pytest.approx(maxilla.forward_mm)
    planner.type_number(page.fields["up_mm"], 3)
    user.wait_until_idle()
    assert "beyond the usual 8 mm" in planner.results.warning_label.text()
    assert "overlap" in planner.results.gap_label.text()
    assert "Skull and maxilla" in planner.results.overlap_label.text()
    # Undo reaches the case from inside a number field.
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert planner.get_movement(Segment.MAXILLA) == maxilla

    # From the right, a quarter turn of the ring clockwise lowers the front.
    center = planner.get_handle("pivot").pixels[0]
    radius = np.linalg.norm(planner.get_handle("pitch_deg").pixels[0] - center)
    user.drag(view, center - (radius, 0), np.rint([radius, -radius]))
    assert planner.get_movement(Segment.MAXILLA).rotation_deg == pytest.approx((0, 0, 22.5), abs=1)
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    user.press_key(Key.Key_PageDown, Modifier.AltModifier)
    assert planner.get_movement(Segment.MAXILLA).pitch_deg == 0.5

    chin_pixel = view.viewport.camera.lps_to_pixels(
        session.outcome.points["Gn"], view.viewport.size
    )
    user.click(view, chin_pixel - (12, 6))
    assert planner.editor.segment is Segment.CHIN
    for key in (Key.Key_Right, Key.Key_Right, Key.Key_Down):
        user.press_key(key, Modifier.AltModifier)
    assert get_stored_plan(user).movements[Segment.CHIN].translation_mm == (0, 1, -0.5)

    # A typed number belongs to the segment that it was typed for.
    planner.type_number(page.fields["right_mm"], 2, confirm=False)
    planner.select_segment(Segment.PROXIMAL_LEFT)
    assert planner.get_movement(Segment.CHIN).right_mm == 2
    assert not page.fields["forward_mm"].isEnabled()

    user.select_option(page.skin_mode, 2)
    assert "plan/skin" in user.viewer.layers
    assert not user.viewer.layers[BONES].visible
    user.go_to_step("analysis")
    assert not any(layer.name.startswith("plan/") for layer in user.viewer.layers)
    assert user.viewer.layers[BONES].visible
    assert user.viewer.display.maximized_pane is None


def test_cut_is_dragged_on_a_slice_and_the_mandible_autorotates(planner):
    user, session, page = planner.user, planner.session, planner.move_page
    section, procedure = planner.sections[Procedure.LE_FORT], Procedure.LE_FORT
    molar = load_demo_patient().landmarks["U6_R"]
    user.view_model.apply_edit(lambda case: case.move("U6_R", molar))
    planner.choose_procedures(procedure)
    height_mm, clearances = session.plan.cuts[procedure].height_mm, section.clearance_label.text()
    pixel_size_mm = planner.drag_handle((procedure, "Le Fort I"), (0, 0, 4), Pane.SAGITTAL)
    user.wait_until_idle()
    new_height_mm = get_stored_plan(user).cuts[procedure].height_mm
    assert new_height_mm == pytest.approx(height_mm + 4, abs=pixel_size_mm)
    assert section.fields["height_mm"].isVisible()
    assert section.fields["height_mm"].value() == new_height_mm
    assert section.clearance_label.text() != clearances

    planner.open_tab("Move")
    planner.type_number(page.fields["up_mm"], 3)
    assert page.autorotation.fields["angle_deg"].value() < -1
    assert session.outcome.displacements_mm["Pog"][1] > 1
    planner.type_number(page.autorotation.fields["angle_deg"], 2)
    assert not page.autorotation.contact_checkbox.isChecked()
    assert session.outcome.displacements_mm["Pog"][1] < -1

    user.select_option(page.pivot, planner.editor.list_pivots().index("PNS"))
    planner.type_number(page.fields["pitch_deg"], 4)
    assert session.outcome.displacements_mm["PNS"] == pytest.approx((0, 0, 3), abs=1e-6)

    plan = session.plan
    planner.click(page.start_button)
    user.wait_until_idle()
    assert session.plan.movements != plan.movements
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert session.plan == plan


def test_plans_are_compared_signed_exported_and_outdated(planner, tmp_path):
    user, session, panel = planner.user, planner.session, planner.panel
    planner.choose_procedures(Procedure.GENIOPLASTY)
    planner.open_tab("Move")
    planner.type_number(planner.move_page.fields["forward_mm"], 4)
    panel.copy_action.trigger()
    planner.type_number(planner.move_page.fields["forward_mm"], 7)
    panel.rename_action.trigger()
    dialog = user.dialog
    QTest.keyClicks(dialog.name, "Plan 1\r")
    assert "already has a plan" in dialog.error_label.text()
    dialog.name.selectAll()
    QTest.keyClicks(dialog.name, "Larger\r")
    assert session.name == "Larger"
    user.select_option(panel.plan_box, 0)
    assert planner.move_page.fields["forward_mm"].value() == 4

    panel.compare_action.trigger()
    dialog = user.dialog
    user.wait_until_idle()
    table = dialog.table_view.table
    row_index = table.findItems("Pogonion", Qt.MatchFlag.MatchExactly)[0].row()
    cells = [table.item(row_index, column_index).text() for column_index in (2, 3)]
    assert cells == ["4.0 mm forward", "7.0 mm forward"]
    user.click(dialog.close_button)

    planner.open_tab("Sign")
    sign_page = panel.sign_page
    QTest.keyClicks(sign_page.name, "Tester")
    assert not sign_page.sign_button.isEnabled()
    assert sign_page.obstacle_label.isVisible()
    user.view_model.accept_landmarks(user.review.undecided_ids)
    for edit in (Case.confirm_identity, Case.approve_frame, lambda c: c.set_bite(Bite.CLOSED)):
        user.view_model.apply_edit(edit)
    user.wait_until_idle()
    planner.click(sign_page.sign_button)
    user.wait_until_idle()
    assert panel.plan_box.currentText() == "Plan 1 (signed)"
    assert user.case_screen.steps["plan"].is_done(user.review)

    planner.click(sign_page.export_button)
    dialog = user.dialog
    dialog.directory_field.line_edit.setText(str(tmp_path / "export"))
    user.click(dialog.accept_button)
    user.wait_until_idle()
    with (tmp_path / "export" / "movements.csv").open(encoding="utf-8-sig") as file:
        assert {row["id"]: float(row["forward_mm"]) for row in csv.DictReader(file)}["Pog"] == 4
    user.click(dialog.accept_button)
    assert "plan.pdf" in user.dialog.text_label.text()
    user.click(user.dialog.cancel_button)
    user.click(dialog.cancel_button)

    plan = session.plan
    user.view_model.apply_edit(lambda case: case.move("B", user.get_landmark_position("B") + 1))
    user.wait_until_idle()
    assert panel.plan_box.currentText() == "Plan 1 (outdated)"
    assert "B point" in panel.problem_label.text()
    assert session.outcome is session.surfaces is None
    assert not sign_page.export_button.isVisible()
    planner.click(panel.update_button)
    user.wait_until_idle()
    assert (panel.plan_box.currentText(), session.outcome.plan) == ("Plan 1", plan)

    panel.delete_action.trigger()
    assert session.name == "Larger"
    user.press_key(Key.Key_Z, Modifier.ControlModifier)
    assert session.name == "Plan 1"


def test_refused_cut_and_defect_give_their_reasons(planner):
    user, session = planner.user, planner.session
    user.view_model.apply_edit(lambda case: case.mark_missing("Pog", Absence.OUTSIDE))
    planner.choose_procedures(Procedure.GENIOPLASTY)
    section = planner.sections[Procedure.GENIOPLASTY]
    assert not section.checkbox.isChecked()
    assert "Outside the scan: pogonion" in section.refusal_label.text()
    assert not plans.get_plans(user.review)

    defects = planner.panel.cuts_page.defects
    user.viewer.set_cursor(user.get_landmark_position("Me"))
    planner.click(defects.add_button)
    user.wait_until_idle()
    (defect,) = session.plan.defects
    assert defect.jaw is Jaw.LOWER
    assert "crosses the midline" in defects.rows[0].refusal_label.text()
    pixel_size_mm = planner.drag_handle(0, (0, 0, 8), Pane.SAGITTAL)
    offset_mm = user.viewer.axes @ np.subtract(session.plan.defects[0].center, defect.center)
    assert offset_mm == pytest.approx((0, 0, 8), abs=pixel_size_mm)
    planner.click(defects.rows[0].remove_button)
    assert not get_stored_plan(user).defects


def test_step_waits_for_the_detection(user, detector, scan_file):
    detector.can_finish.clear()
    user.drop_files(scan_file)
    user.wait_until(lambda: user.case_screen)
    user.go_to_step("plan")
    panel = user.wait_until(lambda: user.case_screen.steps["plan"].controller).panel
    user.wait_until(panel.isVisible)
    assert "until the bones have been detected" in panel.problem_label.text()
    assert not panel.tabs.isVisible()
    detector.can_finish.set()
    user.wait_until_idle()
    assert panel.tabs.isVisible()
    assert not panel.problem_label.isVisible()
    assert "plan/skull.bone" in user.viewer.layers
    assert not user.viewer.layers[BONES].visible
