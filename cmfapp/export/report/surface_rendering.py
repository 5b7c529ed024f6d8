"""Shaded surface rendering of a segmentation by point splatting, without meshes or OpenGL."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageFilter

from cmfapp.anatomy.segmentation import Segmentation
from cmfapp.geometry.boxes import unravel_homogeneous_indices
from cmfapp.geometry.surface_voxels import find_surface_indices
from cmfapp.reformat.projection import ProjectionPlane

type _Float32Array = NDArray[np.float32]

_LIGHT_DIRECTION = np.array([-0.3, -0.42, 0.856], np.float32)
"""Toward the upper left, along the image's right, down and toward-viewer axes."""
_DEPTH_STEPS_PER_MM = 32
_DEPTH_OFFSET_MM = 2000.0
"""Keeps the depth of every voxel above the background's 0."""
_LABEL_BITS = 8
_SMOOTHING_ITERATION_COUNT = 7
_MAX_SMOOTHED_SLOPE = 4
"""A steeper depth step between pixels is a silhouette edge."""
_OCCLUSION_RADIUS_MM = 5
_CONTOUR_SIGMA_PIXELS = 0.6
_SHADES_PER_UNIT = 230
"""8-bit steps per unit of brightness, which highlights exceed."""


class SurfaceRenderer:
    """Renders each structure in its ``report_color``. Depth increases toward the viewer."""

    def __init__(self, segmentation: Segmentation) -> None:
        self._label_map = segmentation.label_map
        voxels = self._label_map.voxels
        flat_indices = find_surface_indices(voxels, is_padded_with_background=True)
        self._indices = unravel_homogeneous_indices(flat_indices, voxels.shape)
        self._labels = voxels.take(flat_indices)
        # [label, shade]: RGB and a padding byte, so that one lookup moves a whole pixel.
        palette = np.full((1 << _LABEL_BITS, 256, 4), 255, np.uint8)
        brightness = np.arange(256)[:, None] / _SHADES_PER_UNIT
        for label, structure in segmentation.structures.items():
            color = ImageColor.getrgb(structure.report_color)
            palette[label, :, :3] = (brightness * color).clip(0, 255)
        self._palette = palette.view(np.uint32).ravel()

    def render(self, plane: ProjectionPlane, pixel_spacing_mm: float = 0.15) -> Image.Image:
        """Return an RGB image on white that covers ``plane`` exactly.

        The surface is rasterized at the voxel size, and its contours and shading are interpolated.
        """
        column_count, row_count = plane.compute_image_size(float(self._label_map.spacing.max()))
        depth_mm, labels = self._rasterize(plane, column_count, row_count)
        pixel_size_mm = plane.size_mm[0] / column_count
        shading = _compute_shading(_smooth_depth(depth_mm, pixel_size_mm), pixel_size_mm)
        size = plane.compute_image_size(pixel_spacing_mm)
        shades = Image.fromarray(np.rint(shading * _SHADES_PER_UNIT).clip(0, 255).astype(np.uint8))
        palette_indices = _upsample_labels(labels, size).astype(np.uint16) << 8
        palette_indices |= np.asarray(shades.resize(size, Image.Resampling.BICUBIC))
        pixels = self._palette.take(palette_indices)
        return Image.frombytes("RGB", size, pixels.data, "raw", "RGBX").filter(ImageFilter.SMOOTH)

    def _rasterize(
        self, plane: ProjectionPlane, column_count: int, row_count: int
    ) -> tuple[_Float32Array, NDArray[np.int32]]:
        """Return the depth (mm) and the label of the nearest surface voxel at each pixel."""
        pixel_from_index = plane.compute_plane_from_index(self._label_map)
        pixel_from_index[2, 3] += _DEPTH_OFFSET_MM
        width_mm, height_mm = plane.size_mm
        scale = [column_count / width_mm, row_count / height_mm, _DEPTH_STEPS_PER_MM]
        pixel_from_index *= np.array(scale)[:, None]
        # A border of one pixel collects the voxels outside the plane.
        pixel_from_index[:2, 3] += 1
        x, y, depth = (pixel_from_index.astype(np.float32) @ self._indices).astype(np.int32)
        pixel_indices = y.clip(0, row_count + 1) * (column_count + 2) + x.clip(0, column_count + 1)
        # The label is packed into the low bits, so that one maximum selects depth and label.
        z_buffer = np.zeros((row_count + 2) * (column_count + 2), np.int32)
        np.maximum.at(z_buffer, pixel_indices, depth << _LABEL_BITS | self._labels)
        packed = _close_holes(z_buffer.reshape(row_count + 2, column_count + 2)[1:-1, 1:-1])
        depth_mm = np.divide(packed >> _LABEL_BITS, _DEPTH_STEPS_PER_MM, dtype=np.float32)
        return depth_mm, packed & ((1 << _LABEL_BITS) - 1)


def _close_holes(z_buffer: NDArray[np.int32]) -> NDArray[np.int32]:
    """Fill the single-pixel holes of a rotated voxel grid by a 2 × 2 morphological closing."""
    result = np.pad(z_buffer, 1, mode="edge")
    for operation in (np.maximum, np.minimum):
        result = operation(result[1:], result[:-1])
        result = operation(result[:, 1:], result[:, :-1])
    return result


def _upsample_labels(labels: NDArray[np.int32], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Resample to ``(width, height)`` with smooth contours: each label's mask is interpolated."""
    # As in the z-buffer, one maximum selects the coverage and the label.
    packed = np.zeros(size[::-1], np.uint16)
    for label in np.flatnonzero(np.bincount(labels.ravel())).tolist():
        coverage = (
            Image.fromarray(labels == label)
            .convert("L")
            .filter(ImageFilter.GaussianBlur(_CONTOUR_SIGMA_PIXELS))
            .resize(size, Image.Resampling.BICUBIC)
        )
        np.maximum(packed, np.asarray(coverage, np.uint16) << _LABEL_BITS | label, out=packed)
    return packed.astype(np.uint8)


def _smooth_depth(depth_mm: _Float32Array, pixel_size_mm: float) -> _Float32Array:
    """Remove voxel staircase artifacts by edge-preserving diffusion."""
    depth_mm = depth_mm.copy()
    for _ in range(_SMOOTHING_ITERATION_COUNT):
        for rows in (depth_mm, depth_mm.T):
            flux = rows[1:] - rows[:-1]
            flux *= 0.25 * (np.abs(flux) < _MAX_SMOOTHED_SLOPE * pixel_size_mm).astype(np.float32)
            rows[:-1] += flux
            rows[1:] -= flux
    return depth_mm


def _compute_shading(depth_mm: _Float32Array, pixel_size_mm: float) -> _Float32Array:
    """Return each pixel's brightness: ambient, diffuse, headlight, specular and occlusion."""
    y_slope, x_slope = (slope.clip(-5, 5) for slope in np.gradient(depth_mm, pixel_size_mm))
    normal_length = np.sqrt(1 + x_slope**2 + y_slope**2)
    light_x, light_y, light_z = _LIGHT_DIRECTION
    diffuse = ((light_z - light_x * x_slope - light_y * y_slope) / normal_length).clip(0, 1)
    # Ambient occlusion: a pixel darkens with its distance behind its neighborhood.
    distance = ((depth_mm.max() - depth_mm) * 2).clip(0, 255).astype(np.uint8)
    blur = ImageFilter.GaussianBlur(_OCCLUSION_RADIUS_MM / pixel_size_mm)
    mean_distance = np.asarray(Image.fromarray(distance).filter(blur))
    occlusion = ((distance.astype(np.float32) - mean_distance) / 90).clip(0, 0.4)
    brightness = 0.4 + 0.5 * diffuse + 0.14 / normal_length + 0.05 * diffuse**20
    return np.asarray(brightness * (1 - occlusion))
