"""Wavelet sub-bands, the series read from them, and paper A's heavy-tail gate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pywt

from skinnb._kernels import define_kernel
from skinnb.errors import InputError, format_option, require_choice
from skinnb.moments import moments

Scan = Literal["rows", "columns"]
Gate = Literal["gaussian", "excess_3", "none"]

# LH responds to horizontal edges, HL to vertical ones, HH to diagonal ones.
ORIENTATIONS = ("LH", "HL", "HH")
# Three GARCH parameters cannot be estimated from fewer.
MIN_COEFFICIENTS = 32
_WAVELET_NAMES = pywt.wavelist(kind="discrete")


@dataclass(frozen=True)
class Band:
    """The detail coefficients of one level and orientation, and which of them are in the region."""

    level: int
    orientation: str
    coefficients: np.ndarray
    inside: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"L{self.level}_{self.orientation}"

    def series(self, scan: Scan = "rows") -> np.ndarray:
        """Return the region's coefficients in ``scan`` order, as float64."""
        require_choice("scan", scan, Scan)
        axes = (0, 1) if scan == "rows" else (1, 0)
        grid = self.coefficients.transpose(axes)
        selected = grid.ravel() if self.inside is None else grid[self.inside.transpose(axes)]
        return selected.astype(float)


def decompose(
    plane: np.ndarray, mask: np.ndarray | None = None, *, wavelet: str = "db4", levels: int = 3
) -> list[Band]:
    """Compute the three detail bands of each level, finest first, with symmetric padding.

    Parameters
    ----------
    plane : (height, width) array
    mask : (height, width) array of bool, optional
        Selects the coefficients centred on it, or the 32 nearest if it covers fewer. Zeroing the
        background instead would add an edge and long runs of zeros to every band.
    wavelet : str
        The name of one of PyWavelets' discrete wavelets.
    levels : int

    Returns
    -------
    list of Band
        Each has a ``name``, 2-D ``coefficients``, and ``series()`` to read those in the mask.

    Examples
    --------
    >>> bands = decompose(np.array([[4, 4], [0, 0]]), wavelet="haar", levels=1)
    >>> {band.name: round(band.coefficients.item()) for band in bands}
    {'L1_LH': 4, 'L1_HL': 0, 'L1_HH': 0}
    """
    require_wavelet(wavelet)
    filters = np.array(pywt.Wavelet(wavelet).filter_bank[:2], np.float32)[:, ::-1].copy()
    tap_count = filters.shape[1]
    approximation = plane.astype(np.float32, order="C")
    bands = []
    for level in range(1, levels + 1):
        rows, columns = (
            np.pad(np.arange(n), (tap_count - 2, tap_count - 1), "symmetric")
            for n in approximation.shape
        )
        approximation, *details = _compute_dwt2(approximation, filters, rows, columns)
        inside = (
            None if mask is None else _downsample_mask(mask, approximation.shape, level, tap_count)
        )
        bands += [Band(level, o, d, inside) for o, d in zip(ORIENTATIONS, details, strict=True)]
    return bands


def has_heavy_tails(series: np.ndarray, *, gate: Gate = "gaussian") -> bool:
    """Apply paper A's kurtosis test "K > 3", which decides whether a band gets a GARCH model.

    Parameters
    ----------
    series : (n,) array
    gate : {"gaussian", "excess_3", "none"}
        An excess kurtosis above 0 follows the paper's words, and above 3 its equation 4.
        ``"none"`` passes every series.

    Examples
    --------
    >>> has_heavy_tails(np.array([0, 0, 0, 0, 0, 0, 9]))
    True
    """
    require_choice("gate", gate, Gate)
    return gate == "none" or moments(series).kurtosis > (3 if gate == "excess_3" else 0)


def require_wavelet(name: str) -> None:
    """Raise InputError unless ``name`` is one of PyWavelets' discrete wavelets."""
    if name not in _WAVELET_NAMES:
        raise InputError(
            f"{format_option('wavelet')} must name a discrete wavelet, such as 'haar', 'db4' or "
            f"'sym8', got {name!r}."
        )


@define_kernel(fastmath={"contract"})
def _compute_dwt2(
    plane: np.ndarray, filters: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the approximation and three detail bands, as ``pywt.dwt2`` does but faster.

    ``rows`` and ``columns`` are indices into ``plane`` that include the symmetric padding.
    """
    tap_count = filters.shape[1]
    height, width = (len(rows) - tap_count) // 2 + 1, (len(columns) - tap_count) // 2 + 1
    bands = np.zeros((4, height, width), np.float32)
    line = np.empty(plane.shape[1], np.float32)
    # With even and odd pixels separated, every loop has unit stride and is vectorised.
    phases = np.empty((2, len(columns) // 2 + 1), np.float32)
    for y in range(height):
        for vertical in range(2):
            line.fill(0)
            for tap in range(tap_count):
                _add_scaled(line, filters[vertical, tap], plane[rows[2 * y + tap]])
            for x in range(len(columns)):
                phases[x & 1, x >> 1] = line[np.uintp(columns[x])]
            for horizontal in range(2):
                for tap in range(tap_count):
                    pixels = phases[tap % 2, tap // 2 :]
                    _add_scaled(
                        bands[2 * horizontal + vertical, y], filters[horizontal, tap], pixels
                    )
    return bands


@define_kernel(inline="always")
def _add_scaled(total: np.ndarray, weight: float, values: np.ndarray) -> None:
    for x in range(len(total)):
        total[x] += weight * values[x]


def _downsample_mask(
    mask: np.ndarray, shape: tuple[int, ...], level: int, tap_count: int
) -> np.ndarray:
    """Return which coefficients of a band of ``shape`` at ``level`` are centred on ``mask``."""
    # At each level, coefficient k is a sum over inputs 2k + 2 - taps to 2k + 1.
    first = (2**level - 1) * (3 - tap_count) // 2
    rows, columns = (first + 2**level * np.arange(n) for n in shape)
    in_rows = (rows >= 0) & (rows < len(mask))
    in_columns = (columns >= 0) & (columns < mask.shape[1])
    inside = mask.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    inside &= in_rows[:, None] & in_columns
    if np.count_nonzero(inside) < MIN_COEFFICIENTS:
        row, column = np.argwhere(mask).mean(axis=0)
        distance = np.hypot(rows[:, None] - row, columns - column)
        nearest = np.argsort(distance, axis=None, kind="stable")[:MIN_COEFFICIENTS]
        inside.flat[nearest] = True
    return inside
