"""The bars around the current screen: top bar, notification bar and status bar."""

import html
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QLabel, QSizePolicy, QToolButton, QWidget

from cmfapp.case.review import Review
from cmfapp.gui.formatting import format_patient_name, get_time_point_labels, list_patient_details
from cmfapp.gui.models.worklist import Worklist
from cmfapp.gui.models.worklist_item import WorklistItem, WorklistState
from cmfapp.gui.translation import tr
from cmfapp.gui.widgets import (
    ActionButton,
    ProgressBar,
    configure_menu_button,
    create_button,
    create_column,
    create_label,
    create_row,
    create_tool_button,
)

_FIELD_SEPARATOR = " · "
_MIN_BANNER_WIDTH_PX = 220
"""Keeps the patient's name legible when the step bar competes for width."""


class ElidedLabel(QLabel):
    """A single-line label that elides its text instead of widening the window.

    Its tooltip has the full text.
    """

    def __init__(self, variant: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("variant", variant)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(text and f"<p>{html.escape(text)}</p>")

    def minimumSizeHint(self) -> QSize:
        return QSize(60, self.fontMetrics().height())

    def get_displayed_text(self) -> str:
        return self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideMiddle, self.width()
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), self.get_displayed_text())


class FieldListLabel(ElidedLabel):
    """Omits whole fields from the end, because a partial ID or date can be misread."""

    def get_displayed_text(self) -> str:
        text, metrics = self.text(), self.fontMetrics()
        fields = text.split(_FIELD_SEPARATOR)
        while metrics.horizontalAdvance(text) > self.width() and len(fields) > 1:
            fields.pop()
            text = f"{_FIELD_SEPARATOR.join(fields)} …"
        return metrics.elidedText(text, Qt.TextElideMode.ElideRight, self.width())


class PatientBanner(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name, self.details = ElidedLabel("title"), FieldListLabel("muted")
        self.setLayout(create_column(self.name, self.details, spacing=0))
        self.setMinimumWidth(_MIN_BANNER_WIDTH_PX)

    def show_review(self, review: Review) -> None:
        identity, time_point = review.identity, review.edit_state.time_point
        self.name.setText(format_patient_name(identity))
        fields = list_patient_details(identity)
        # The time point distinguishes two scans of one patient, so it precedes the dates.
        if time_point:
            fields.insert(1, get_time_point_labels()[time_point])
        if identity.patient.is_synthetic:
            fields.insert(1, tr("Synthetic"))
        self.details.setText(_FIELD_SEPARATOR.join(fields))


class WorklistButton(QToolButton):
    """Opens a menu that switches between the worklist's items."""

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        configure_menu_button(
            self, "format-list-checks", tr("Switch between scans"), tr("Worklist")
        )
        self.menu().aboutToShow.connect(self._populate_menu)

    def refresh(self) -> None:
        item_count = len(self._worklist.items)
        self.setText(tr("Worklist ({count})").format(count=item_count))
        self.setVisible(item_count > 0)

    def _populate_menu(self) -> None:
        menu, worklist = self.menu(), self._worklist
        menu.clear()
        for item in worklist.items:
            text = f"{item.title}\t{item.status_text}".replace("&", "&&")
            action = menu.addAction(text, partial(worklist.set_current_item, item))
            action.setCheckable(True)
            action.setChecked(item is worklist.current_item)
        menu.addSeparator()
        menu.addAction(tr("Patient list"), partial(worklist.set_current_item, None))


class TopBar(QFrame):
    def __init__(
        self, menu_button: QWidget, worklist_button: QWidget, export_action: QAction
    ) -> None:
        super().__init__()
        self.setObjectName("top_bar")
        self.setMinimumHeight(48)
        self._title = create_label("cmfapp", "title")
        self._export_button = ActionButton(export_action)
        self._row = create_row(
            menu_button, self._title, worklist_button, self._export_button, spacing=10
        )
        self._row.setContentsMargins(8, 2, 12, 2)
        self._row.setStretch(1, 1)
        self.setLayout(self._row)

    def add_case_widgets(self, banner: QWidget, step_bar: QWidget) -> None:
        """Insert the widgets of a case screen, which deletes them when it shuts down."""
        self._row.insertWidget(1, banner, 1)
        self._row.insertWidget(2, step_bar)

    def set_case_open(self, is_open: bool) -> None:
        self._title.setVisible(not is_open)
        self._export_button.setVisible(is_open)


class NotificationBar(QFrame):
    """A dismissible message with an optional action button."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("notification_bar")
        self.message = create_label()
        self._on_action: Callable[[], object] | None = None
        self.action_button = create_button("", lambda: self._on_action and self._on_action())
        layout = create_row(
            self.message, self.action_button, create_tool_button("close", tr("Dismiss"), self.hide)
        )
        layout.setContentsMargins(12, 4, 6, 4)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.hide()

    def show_message(
        self, message: str, action_text: str = "", on_action: Callable[[], object] | None = None
    ) -> None:
        self.message.setText(message)
        self.action_button.setText(action_text)
        self.action_button.setVisible(bool(action_text))
        self._on_action = on_action
        self.setVisible(bool(message))


class StatusBar(QFrame):
    def __init__(self, on_cancel: Callable[[], object], on_detect: Callable[[], object]) -> None:
        super().__init__()
        self.setObjectName("status_bar")
        self.status_label = create_label(wrap=False)
        self.save_label = ElidedLabel("muted")
        self._progress_bar = ProgressBar()
        self.save_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._progress_bar.setFixedWidth(220)
        self.cancel_button = create_button(tr("Cancel"), on_cancel, variant="slim")
        self.detect_button = create_button(
            tr("Detect bones and landmarks"), on_detect, variant="slim"
        )
        layout = create_row(
            self._progress_bar,
            self.cancel_button,
            self.detect_button,
            self.status_label,
            self.save_label,
            spacing=10,
        )
        layout.setContentsMargins(12, 0, 12, 0)
        self.setLayout(layout)
        self.setFixedHeight(self.fontMetrics().height() + 10)

    def show_item(self, item: WorklistItem) -> None:
        if item.case is None:
            return
        review, is_busy = item.case.review, item.state is not WorklistState.READY
        self._progress_bar.setVisible(is_busy)
        self.cancel_button.setVisible(is_busy)
        self.detect_button.setVisible(not is_busy and review.bones is None)
        self._progress_bar.set_fraction(
            item.progress_fraction if item.state is WorklistState.DETECTING else 0
        )
        version_template = (
            tr("Draft, version {n}") if review.is_draft else tr("Signed, version {n}")
        )
        progress_message = item.progress_message if item.state is WorklistState.DETECTING else ""
        self.status_label.setText(
            (progress_message or item.status_text)
            if is_busy
            else version_template.format(n=review.version)
        )
        if item.is_saving:
            self.save_label.setText(tr("Saving…"))
        elif item.case.path:
            self.save_label.setText(
                tr("Every change is saved in {path}").format(path=item.case.path)
            )
        else:
            self.save_label.setText(tr("Not saved") if item.source else tr("The demo is not saved"))
