"""Proposes the cuts, and applies them to the label map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cmfapp.anatomy.catalog import load_catalog
from cmfapp.anatomy.segmentation import Segmentation
from cmfapp.anatomy.structures import Jaw, Structure, Tissue
from cmfapp.errors import RefusedError
from cmfapp.geometry.mesh import Mesh, extract_mesh
from cmfapp.geometry.vectors import ZeroVectorError
from cmfapp.geometry.volume import Volume
from cmfapp.planning.anatomy import PlanningAnatomy
from cmfapp.planning.cuts import Cut, GenioplastyCut, LeFortCut, Procedure, SagittalSplitCut
from cmfapp.planning.genioplasty import cut_genioplasty, propose_genioplasty
from cmfapp.planning.le_fort import cut_le_fort, propose_le_fort
from cmfapp.planning.osteotomy import CondylarHinge, Osteotomy
from cmfapp.planning.plan import PIECES, Plan, Segment
from cmfapp.planning.sagittal_split import cut_sagittal_split, propose_sagittal_split

SEGMENT_COLORS = {
    Segment.SKULL: "#e6d9bf",
    Segment.MAXILLA: "#f0a860",
    Segment.MAXILLA_RIGHT: "#f0a860",
    Segment.MAXILLA_LEFT: "#e58f8f",
    Segment.MAXILLA_ANTERIOR: "#ecd05e",
    Segment.MANDIBLE: "#8fbfe0",
    Segment.PROXIMAL_RIGHT: "#93cf9f",
    Segment.PROXIMAL_LEFT: "#93cf9f",
    Segment.CHIN: "#bf9fe0",
}
_TOOTH_COLOR = "#fffdf7"
_TOOTH_LABEL_OFFSET = 16
_UNCUT_SEGMENTS = {Jaw.UPPER: Segment.SKULL, Jaw.LOWER: Segment.MANDIBLE}


@dataclass(frozen=True, eq=False)
class BoneSegments:
    """The bones after cutting and before moving. Valid for every plan with the same ``cuts``."""

    anatomy: PlanningAnatomy
    cuts: Mapping[Procedure, Cut]
    label_map: Volume
    """``Segment.label_value`` of every voxel of ``anatomy.bones``, on the same grid."""
    osteotomies: Mapping[Procedure, Osteotomy]

    @cached_property
    def present_segments(self) -> list[Segment]:
        """The segments that have bone."""
        segments = {Segment.SKULL, Segment.MANDIBLE, *Plan(self.cuts).movable_segments}
        if not segments.isdisjoint(PIECES):
            segments.remove(Segment.MAXILLA)
        return [segment for segment in Segment if segment in segments]

    @cached_property
    def landmark_segments(self) -> Mapping[str, Segment]:
        """The segment of each landmark on a bone or a tooth."""
        segments = {
            landmark_id: _UNCUT_SEGMENTS[landmark.structure.jaw]
            for landmark_id, landmark in load_catalog().items()
            if landmark.structure.jaw and landmark.structure.tissue in (Tissue.BONE, Tissue.TOOTH)
        }
        for osteotomy in self.osteotomies.values():
            segments |= osteotomy.landmark_segments
        return {key: value for key, value in segments.items() if key in self.anatomy.head_points}

    @cached_property
    def voxel_indices(self) -> Mapping[Segment, NDArray[np.intp]]:
        """The ``(n, 3)`` indices ``(i, j, k)`` of each segment except the skull."""
        labels = self.label_map.voxels
        flat_indices = np.flatnonzero(labels > Segment.SKULL.label_value)
        array_indices = np.unravel_index(flat_indices, labels.shape)
        values, indices = labels[array_indices], np.column_stack(array_indices[::-1])
        return {key: indices[values == key.label_value] for key in self.present_segments[1:]}

    @property
    def hinges(self) -> Mapping[Segment, CondylarHinge]:
        osteotomy = self.osteotomies.get(Procedure.SAGITTAL_SPLIT)
        return osteotomy.hinges if osteotomy else {}

    @cached_property
    def display_segmentation(self) -> Segmentation:
        """A colored structure for each segment's bone, and one for its teeth.

        ``get_structure_segment`` gives the segment of each.
        """
        bones, plan = self.anatomy.bones, Plan(self.cuts)
        offsets = np.zeros(256, np.uint8)
        for label, structure in bones.structures.items():
            offsets[label] = _TOOTH_LABEL_OFFSET * structure.is_tooth
        structures = {}
        for segment in self.present_segments:
            name, color = plan.get_segment_name(segment), SEGMENT_COLORS[segment]
            structures[segment.label_value] = Structure(
                f"{segment}.bone", name, segment.jaw,
                color=color, outline_color=color, report_color=color,
            )  # fmt: skip
            structures[segment.label_value + _TOOTH_LABEL_OFFSET] = Structure(
                f"{segment}.teeth", f"{name}, teeth", segment.jaw, Tissue.TOOTH,
                color=_TOOTH_COLOR, outline_color=color, report_color=_TOOTH_COLOR,
            )  # fmt: skip
        labels = self.label_map.voxels + offsets[bones.label_map.voxels]
        return Segmentation(Volume(labels, self.label_map.lps_from_index), structures)

    def extract_mesh(self, segment: Segment, *, step: int = 1) -> Mesh | None:
        """Return the closed surface of a segment with its teeth, in its original position."""
        return extract_mesh(self.label_map, segment.label_value, step=step)


def get_structure_segment(structure: Structure) -> Segment:
    """Return the segment of a structure of ``BoneSegments.display_segmentation``."""
    return Segment(structure.id.partition(".")[0])


def propose_cut(anatomy: PlanningAnatomy, procedure: Procedure, piece_count: int = 1) -> Cut:
    """Return a cut from the landmarks, or raise ``RefusedError`` with the reason against one."""
    try:
        if procedure is Procedure.LE_FORT:
            return propose_le_fort(anatomy, piece_count)
        if procedure is Procedure.SAGITTAL_SPLIT:
            return propose_sagittal_split(anatomy)
        return propose_genioplasty(anatomy)
    except ZeroVectorError:
        raise _create_degenerate_error(procedure) from None


def cut_segments(anatomy: PlanningAnatomy, cuts: Mapping[Procedure, Cut]) -> BoneSegments:
    """Partition the bones. Raise ``RefusedError`` if a cut lacks a landmark or bone."""
    lookup = np.zeros(256, np.uint8)
    for label, structure in anatomy.bones.structures.items():
        lookup[label] = _UNCUT_SEGMENTS[structure.jaw or Jaw.UPPER].label_value
    labels = lookup[anatomy.bones.label_map.voxels]
    osteotomies = {}
    for procedure in Procedure:
        try:
            match cuts.get(procedure):
                case LeFortCut() as cut:
                    osteotomies[procedure] = cut_le_fort(anatomy, cut, labels)
                case SagittalSplitCut() as cut:
                    osteotomies[procedure] = cut_sagittal_split(anatomy, cut, labels)
                case GenioplastyCut() as cut:
                    osteotomies[procedure] = cut_genioplasty(anatomy, cut, labels)
        except ZeroVectorError:
            raise _create_degenerate_error(procedure) from None
    label_map = Volume(labels, anatomy.bones.label_map.lps_from_index)
    return BoneSegments(anatomy, dict(cuts), label_map, osteotomies)


def _create_degenerate_error(procedure: Procedure) -> RefusedError:
    return RefusedError(f"{procedure.label} cannot be planned: its landmarks coincide or line up.")
