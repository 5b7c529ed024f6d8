import numpy as np
import pytest
from scipy import ndimage

from cmfapp.geometry.surface_voxels import find_surface_indices


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("slice_count", [1, 8, 9, 17, 21])
def test_surface_equals_mask_minus_its_erosion(slice_count, is_padded):
    voxels = np.random.default_rng(0).integers(0, 9, (slice_count, 7, 6), np.uint8)
    interior = ndimage.binary_erosion(voxels, border_value=not is_padded)
    np.testing.assert_array_equal(
        find_surface_indices(voxels, is_padded_with_background=is_padded),
        np.flatnonzero((voxels > 0) & ~interior),
    )
