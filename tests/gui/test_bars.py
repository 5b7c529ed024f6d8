from cmfapp.gui.bars import FieldListLabel


def test_narrow_banner_omits_whole_fields_and_keeps_the_id(qtbot):
    label = FieldListLabel()
    qtbot.addWidget(label)
    label.setText("ID 0123456789 · born 1990-12-31 · scanned 2025-06-10")
    min_width = label.fontMetrics().horizontalAdvance("ID 0123456789 …") + 1
    texts = set()
    for width in range(min_width, 6 * min_width, 5):
        label.resize(width, 20)
        texts.add(label.get_displayed_text())
    assert texts == {"ID 0123456789 …", "ID 0123456789 · born 1990-12-31 …", label.text()}
