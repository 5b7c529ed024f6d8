"""The panoramic view: a slab along the dental arch, unrolled."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageFilter

from cmfapp.anatomy.bones import LOWER_JAW_LABELS
from cmfapp.anatomy.landmarks import Points
from cmfapp.anatomy.segmentation import Segmentation
from cmfapp.geometry.sampling import sample_labels, sample_volume
from cmfapp.geometry.volume import Floats, Volume
from cmfapp.parallel import map_in_threads
from cmfapp.progress import ProgressCallback, ignore_progress
from cmfapp.reformat.arch import DentalArch
from cmfapp.reformat.sampling import Samples, apply_window, create_pixel_centers, estimate_window
from cmfapp.reformat.section import SectionPlane
from cmfapp.reformat.slab import SlabMode

_SPACING_RANGE_MM = (0.4, 0.6)
_SLAB_STEP_MM = 1.25
_SEARCH_OFFSETS_MM = np.arange(-24.0, 24.5, 0.75)
_CENTER_SPACING_MM, _CENTER_SMOOTHING_MM, _CENTER_RAMP_MM = 2.5, 6.0, 14.0
_MARGIN_MM = 10.0
_DEFAULT_HEIGHTS_MM = (-48.0, 48.0)
_SHARPENING_RADIUS_MM = 3.0
_OVERVIEW_MARGIN_MM = 14.0
_OVERVIEW_DEPTHS_MM = np.arange(-24.0, 5.0, 2.0)
_OVERVIEW_SPACING_MM = 0.7


@dataclass(frozen=True)
class PanoramicSurface:
    """Plane coordinates are millimetres along the arch, and down from ``top_mm``."""

    arch: DentalArch
    bottom_mm: float
    top_mm: float
    """Heights above the arch's plane."""
    bones: Segmentation | None = None
    """Below the teeth, the slab is centered on its mandible."""

    @property
    def size_mm(self) -> tuple[float, float]:
        return self.arch.length_mm, self.top_mm - self.bottom_mm

    def lps_to_plane(self, points: ArrayLike) -> Floats:
        coordinates = self.arch.lps_to_arch(points)
        return np.stack([coordinates[..., 0], self.top_mm - coordinates[..., 1]], axis=-1)


def fit_panoramic_surface(
    arch: DentalArch, points: Points, bones: Segmentation | None
) -> PanoramicSurface:
    """Return the surface from below the chin to above the condyles and the nasal floor."""
    bottom_mm, top_mm = _DEFAULT_HEIGHTS_MM
    jaw_ids = ("Co_R", "Co_L", "ANS", "Go_R", "Go_L", "Me")
    if jaw_points := [points[key] for key in jaw_ids if key in points]:
        heights_mm = arch.lps_to_arch(jaw_points)[:, 1]
        top_mm = max(heights_mm.max() + _MARGIN_MM, top_mm)
        if "Me" in points:
            bottom_mm = min(heights_mm.min(), 0) - _MARGIN_MM
    return PanoramicSurface(arch, round(bottom_mm), round(top_mm), bones)


def sample_panoramic(
    volume: Volume,
    surface: PanoramicSurface,
    mode: SlabMode,
    progress: ProgressCallback = ignore_progress,
) -> Samples:
    """Return the ``(rows, columns)`` projection of the slab, over its part inside the scan."""
    spacing_mm = float(np.clip(volume.spacing.min(), *_SPACING_RANGE_MM))
    positions_mm, depths_mm = (create_pixel_centers(size, spacing_mm) for size in surface.size_mm)
    heights_mm = (surface.top_mm - depths_mm)[:, None]
    offsets_mm = create_pixel_centers(mode.thickness_mm, _SLAB_STEP_MM) - mode.thickness_mm / 2
    centers_mm = _find_slab_centers(surface, (len(positions_mm), len(heights_mm)))

    def sample_layer(offset_mm: float) -> Samples:
        points = surface.arch.arch_to_lps(positions_mm, heights_mm, centers_mm + offset_mm)
        return sample_volume(volume, points)

    layers: list[Samples] = []
    for layer in map_in_threads(sample_layer, offsets_mm):
        progress(len(layers) / len(offsets_mm), "Unrolling the jaws")
        layers.append(layer)
    if mode is SlabMode.MAXIMUM:
        return np.asarray(np.fmax.reduce(layers))
    counts = np.isfinite(np.array(layers)).sum(axis=0)
    means = np.nansum(layers, axis=0) / counts.clip(min=1)
    return np.asarray(np.where(counts > len(layers) / 2, means, np.nan), np.float32)


def sample_mandible(
    arch: DentalArch, bones: Segmentation, positions_mm: ArrayLike, heights_mm: ArrayLike
) -> tuple[Floats, Floats]:
    """Return the mandible's thickness along the arch's normals, and its mean buccal offset.

    The arguments are broadcast together. The offset is 0 where the thickness is.
    """
    points = arch.arch_to_lps(
        np.asarray(positions_mm)[..., None], np.asarray(heights_mm)[..., None], _SEARCH_OFFSETS_MM
    )
    labels = bones.get_labels([label.structure for label in LOWER_JAW_LABELS])
    mask = np.isin(sample_labels(bones.label_map, points), labels)
    counts = mask.sum(axis=-1)
    step_mm = _SEARCH_OFFSETS_MM[1] - _SEARCH_OFFSETS_MM[0]
    return counts * step_mm, mask @ _SEARCH_OFFSETS_MM / np.maximum(counts, 1)


def _find_slab_centers(surface: PanoramicSurface, image_size: tuple[int, int]) -> Floats:
    """Return the buccal offset of the slab's center at each pixel.

    A receding chin leaves a vertical slab, and would look like a cavity in the bone.
    """
    from scipy.ndimage import gaussian_filter  # slow to import

    if surface.bones is None:
        return np.zeros(image_size[::-1])
    positions_mm, depths_mm = (
        create_pixel_centers(size, _CENTER_SPACING_MM) for size in surface.size_mm
    )
    heights_mm = (surface.top_mm - depths_mm)[:, None]
    weights, offsets_mm = sample_mandible(surface.arch, surface.bones, positions_mm, heights_mm)
    sigma = _CENTER_SMOOTHING_MM / _CENTER_SPACING_MM
    centers_mm = gaussian_filter(weights * offsets_mm, sigma) / (
        gaussian_filter(weights, sigma) + 1e-3
    )
    centers_mm *= (-heights_mm / _CENTER_RAMP_MM).clip(0, 1)
    image = Image.fromarray(centers_mm.astype(np.float32))
    return np.asarray(image.resize(image_size, Image.Resampling.BICUBIC), np.float64)


def render_panoramic(
    volume: Volume,
    surface: PanoramicSurface,
    mode: SlabMode,
    progress: ProgressCallback = ignore_progress,
) -> Image.Image:
    samples = sample_panoramic(volume, surface, mode, progress)
    image = apply_window(samples, *estimate_window(samples, volume))
    radius = _SHARPENING_RADIUS_MM * image.width / surface.size_mm[0]
    return image.filter(ImageFilter.UnsharpMask(radius, percent=80, threshold=0))


def fit_overview_plane(arch: DentalArch, forward: Floats) -> SectionPlane:
    """Return the arch's plane seen from below, with ``forward`` (LPS) at the top."""
    right = np.cross(arch.up, forward)
    right = right / np.linalg.norm(right)
    axes = np.array([right, np.cross(right, arch.up)])
    coordinates = (arch.curve - arch.curve[0]) @ axes.T
    lower, upper = coordinates.min(axis=0), coordinates.max(axis=0)
    width_mm, height_mm = upper - lower + 2 * _OVERVIEW_MARGIN_MM
    center = arch.curve[0] + (lower + upper) / 2 @ axes
    return SectionPlane(center, axes[0], axes[1], (width_mm, height_mm))


def render_overview(volume: Volume, plane: SectionPlane) -> Image.Image:
    """Return the maximum intensity of a slab that holds the crowns and the mandible's body."""
    grid = plane.create_grid(_OVERVIEW_SPACING_MM)
    layers = [sample_volume(volume, grid - depth * plane.normal) for depth in _OVERVIEW_DEPTHS_MM]
    samples = np.asarray(np.fmax.reduce(layers))
    return apply_window(samples, *estimate_window(samples, volume))
