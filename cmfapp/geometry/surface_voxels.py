"""The surface voxels of a label map."""

import numpy as np
from numpy.typing import NDArray

_SLICES_PER_CHUNK = 8


def find_surface_indices(
    voxels: NDArray[np.uint8], *, is_padded_with_background: bool = False
) -> NDArray[np.intp]:
    """Return the flat indices of the labeled voxels that share a face with the background.

    With ``is_padded_with_background``, the labeled voxels on the array's border are included.
    """
    chunks = []
    for start in range(0, len(voxels), _SLICES_PER_CHUNK):
        overlap = min(start, 1)
        mask = voxels[start - overlap : start + _SLICES_PER_CHUNK + 1] > 0
        interior = mask.copy()
        for axis in range(3):
            rows, interior_rows = np.moveaxis(mask, axis, 0), np.moveaxis(interior, axis, 0)
            interior_rows[1:] &= rows[:-1]
            interior_rows[:-1] &= rows[1:]
            if is_padded_with_background:
                interior_rows[[0, -1]] = False
        is_surface = (mask ^ interior)[overlap : overlap + _SLICES_PER_CHUNK]
        chunks.append(np.flatnonzero(is_surface) + start * voxels[0].size)
    return np.concatenate(chunks)
