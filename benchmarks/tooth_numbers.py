"""Checks tooth numbers against reference landmarks.

    python -m benchmarks.tooth_numbers DIRECTORY...

Each directory holds scans with landmark files. A present dental landmark is correct if the nearest
numbered tooth of its jaw, within 3 mm, has its number. An absent cusp is correct if no erupted
tooth has that number.
"""

import sys
from pathlib import Path

import numpy as np

from cmfapp.anatomy.landmarks import Absence
from cmfapp.anatomy.teeth import (
    LOWER_ARCH,
    TEETH,
    UNERUPTED_NOTE,
    UPPER_ARCH,
    get_number_doubts,
    get_tooth_landmark_ids,
    list_tooth_numbers,
)
from cmfapp.detection.cascade.engine import run_cascade
from cmfapp.detection.loading import load_model
from cmfapp.training.references import SubjectPaths, find_subjects

MAX_DISTANCE_MM = 3.0


def measure_subject(subject: SubjectPaths) -> tuple[list[bool], list[bool]]:
    """Print the subject's row, and return the results at its present and absent landmarks."""
    reference = subject.read_reference()
    teeth = run_cascade(load_model(), reference.scan.volume).segmentations[TEETH]
    indices, numbers = np.argwhere(teeth.label_map.voxels), list_tooth_numbers(teeth)
    points = teeth.label_map.index_to_lps(indices[:, ::-1])
    labels = teeth.label_map.voxels[tuple(indices.T)]
    present, absent = {}, {}
    for arch in (UPPER_ARCH, LOWER_ARCH):
        is_in_arch = np.isin(labels, arch)
        for number in arch:
            cusp_id, apex_id = get_tooth_landmark_ids(number)
            for landmark_id in reference.landmarks.keys() & {cusp_id, apex_id}:
                landmark = reference.landmarks[landmark_id]
                if landmark.position:
                    distances_mm = np.linalg.norm(points - landmark.position, axis=1)
                    is_near = is_in_arch & (distances_mm < MAX_DISTANCE_MM)
                    present[landmark_id] = bool(
                        is_near.any() and labels[is_near][distances_mm[is_near].argmin()] == number
                    )
                elif landmark.absence is Absence.ABSENT and landmark_id == cusp_id:
                    is_unerupted = UNERUPTED_NOTE in teeth.notes.get(number, ())
                    absent[landmark_id] = number not in numbers or is_unerupted
    upper_count = sum(number in UPPER_ARCH for number in numbers)
    print(
        f"{subject.name}: {upper_count} upper and {len(numbers) - upper_count} lower teeth, "
        f"{sum(bool(get_number_doubts(teeth, number)) for number in numbers)} uncertain; "
        f"{sum(present.values())} of {len(present)} present, "
        f"{sum(absent.values())} of {len(absent)} absent; "
        f"wrong: {[key for key, is_correct in (present | absent).items() if not is_correct]}",
        flush=True,
    )
    return list(present.values()), list(absent.values())


def main(*directories: str) -> None:
    subjects = [subject for directory in directories for subject in find_subjects(Path(directory))]
    results = [measure_subject(subject) for subject in subjects]
    for name, column in zip(("Present", "Absent"), zip(*results, strict=True), strict=True):
        values = [value for row in column for value in row]
        print(f"{name}: {sum(values)} of {len(values)} correct")


if __name__ == "__main__":
    main(*sys.argv[1:])
