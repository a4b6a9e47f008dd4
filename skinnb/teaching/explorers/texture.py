"""Explorers of paper A's three feature families."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from scipy.optimize import minimize_scalar

from skinnb import wavelets
from skinnb.errors import InputError
from skinnb.garch import Garch
from skinnb.moments import COLOURS
from skinnb.preprocessing import to_grey
from skinnb.report import plots
from skinnb.teaching.canvas import get_canvas
from skinnb.teaching.course import Course, Sample
from skinnb.teaching.explorer import (
    Drawing,
    Explorer,
    make_checkbox,
    make_dropdown,
    make_selection_slider,
    make_slider,
)
from skinnb.teaching.explorers.plotting import draw_code_histograms
from skinnb.teaching.figures import draw_image, outlined
from skinnb.teaching.snippets import format_call, make_snippet_runner

_TO_GREY = "sk.preprocessing.to_grey"


def histograms(course: Course) -> Explorer:
    """Explore a region's colour histograms and moments."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, region: str, window: int) -> Drawing:
        snippet = run_snippet(
            sample,
            f"region = {region}",
            f"smoothed = sk.preprocessing.average_filter(chosen.image, window={window})",
            "sk.moments.colour_moments(smoothed, region)",
        )
        moments, image, mask = (
            snippet.value,
            snippet.variables["smoothed"],
            snippet.variables["region"],
        )
        figure, (image_ax, histogram_ax) = get_canvas("iP")
        masked = np.where(mask[::2, ::2, None], image[::2, ::2], 255)
        draw_image(image_ax, masked, "The region")
        for index, colour in enumerate(COLOURS):
            line_colour = (plots.RED, plots.GREEN, plots.BLUE)[index]
            counts = np.bincount(image[..., index][mask], minlength=256)
            histogram_ax.plot(
                counts / counts.sum(), plots.DASHES[index], color=line_colour, label=colour
            )
            histogram_ax.axvline(moments[colour].mean, color=line_colour, linewidth=0.7)
        histogram_ax.set(xlabel="Intensity (vertical lines mark the means)", xlim=(0, 255))
        histogram_ax.set(ylabel="Proportion of pixels")
        plots.add_legend_above(histogram_ax)
        summary = " ".join(
            f"{colour.title()}: mean {m.mean:.0f}, standard deviation {m.std:.0f}, "
            f"skewness {m.skewness:z.1f}, kurtosis {m.kurtosis:z.1f}."
            for colour, m in moments.items()
        )
        return Drawing(figure, summary, snippet.code)

    regions = make_dropdown(
        ("lesion", "chosen.mask"),
        ("surroundings", "~chosen.mask"),
        ("whole image", "np.ones_like(chosen.mask)"),
    )
    alt = "The pixels of a region, and the histogram of each colour channel."
    return Explorer(course, draw_frame, alt, region=regions, window=make_slider(1, 1, 41, 2))


def subbands(course: Course) -> Explorer:
    """Explore the distribution of a wavelet sub-band."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, wavelet: str, level: int, band: str) -> Drawing:
        index = wavelets.ORIENTATIONS.index(band) - 3
        bands = format_call(
            "sk.wavelets.decompose", "channel", "chosen.mask", wavelet=wavelet, levels=level
        )
        snippet = run_snippet(
            sample,
            f"channel = {_TO_GREY}(chosen.image)",
            f"detail = {bands}[{index}]",
            "detail.series().size, sk.moments.moments(detail.series())",
        )
        subband, (_, moments) = snippet.variables["detail"], snippet.value
        series = subband.series()
        figure, (image_ax, band_ax, density_ax) = get_canvas("IIP")
        draw_image(image_ax, outlined(sample.image, sample.mask), "The image")
        draw_image(band_ax, subband.coefficients, f"Sub-band {subband.name}")
        z_scores = (series - moments.mean) / moments.std
        # The axes include every coefficient, since the outliers determine the kurtosis.
        limit = max(8, np.abs(z_scores).max())
        counts, edges = np.histogram(z_scores, 48, (-limit, limit), density=True)
        centres = (edges[1:] + edges[:-1]) / 2
        is_nonzero, gaussian = counts > 0, (-(centres**2) - np.log(2 * np.pi)) / 2 / np.log(10)
        log_density = np.log10(counts[is_nonzero])
        density_ax.plot(centres[is_nonzero], log_density, "o", markersize=4, label="lesion")
        density_ax.plot(centres, gaussian, "--", label="Gaussian")
        density_ax.set(xlabel="Coefficient (z-score)")
        density_ax.set(ylabel="log10 of density", ylim=(min(-4.5, log_density.min() - 0.2), 0.5))
        plots.add_legend_above(density_ax)
        test_result = "passes" if wavelets.has_heavy_tails(series) else "fails"
        summary = (
            f"{len(series):,} coefficients with excess kurtosis {moments.kurtosis:.3g}: the "
            f"sub-band {test_result} the kurtosis test."
        )
        return Drawing(figure, summary, snippet.code)

    return Explorer(
        course,
        draw_frame,
        "An image, a wavelet sub-band, and its coefficients' distribution against a Gaussian.",
        wavelet=make_dropdown("db4", "haar", "sym8", "coif1", "bior4.4"),
        level=make_slider(3, 1, 4),
        band=make_dropdown(*wavelets.ORIENTATIONS),
    )


def volatility(course: Course) -> Explorer:
    """Explore GARCH's alpha and beta on a wavelet sub-band."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(
        sample: Sample, alpha: float, beta: float, scan: Any, show_best_fit: bool
    ) -> Drawing:
        if round(alpha + beta, 6) >= 1:
            raise InputError(
                "Equation 6 needs alpha + beta < 1 for a finite long-run variance, got "
                f"{alpha:g} + {beta:g}."
            )
        setup_lines = (
            f"subband = sk.wavelets.decompose({_TO_GREY}(chosen.image), chosen.mask)[3]",
            f"signal = subband.series({scan!r})",
            "best_fit = sk.garch.fit(signal)",
            "baseline = sk.garch.Garch(signal.var(), 0, 0).log_likelihood(signal)",
        )
        series = run_snippet(sample, *setup_lines, "signal").value
        omega = _estimate_omega(series, alpha, beta)
        snippet = run_snippet(
            sample,
            *setup_lines,
            f"manual_fit = {format_call('sk.garch.Garch', omega=omega, alpha=alpha, beta=beta)}",
            "[model.log_likelihood(signal) - baseline for model in (manual_fit, best_fit)]"
            + ", best_fit" * show_best_fit,
        )
        subband, best_fit = snippet.variables["subband"], snippet.variables["best_fit"]
        manual_ratio, best_ratio = snippet.value[0] if show_best_fit else snippet.value
        summary = (
            f"Log-likelihood relative to a constant variance: yours is {manual_ratio:z.0f}, "
            f"and the maximum is {best_ratio:z.0f}."
        )
        models = {"your model": snippet.variables["manual_fit"]}
        if show_best_fit:
            models["best fit"] = best_fit
            summary += f" The best fit has alpha {best_fit.alpha:.2f} and beta {best_fit.beta:.2f}."
            if round(best_fit.alpha, 2) + round(best_fit.beta, 2) > 0.995:
                summary += " Their sum is just under the limit, so round one of them down."

        start = max(len(series) // 2 - 150, 0)
        window = slice(start, start + 300)
        figure, (image_ax, band_ax, series_ax) = get_canvas("iiP")
        draw_image(image_ax, outlined(sample.image, sample.mask), "The image")
        draw_image(band_ax, subband.coefficients, f"{subband.name} (orange: plotted)")
        rows, columns = (
            replace(subband, coefficients=indices).series(scan)[window]
            for indices in np.indices(subband.coefficients.shape)
        )
        band_ax.plot(columns, rows, "s", color=plots.ORANGE, markersize=1, markeredgewidth=0)
        _draw_envelopes(series_ax, series, window, models)
        return Drawing(figure, summary, snippet.code)

    return Explorer(
        course,
        draw_frame,
        "An image, a wavelet sub-band, and some of its coefficients in a GARCH model's envelope.",
        alpha=make_slider(0.05, 0, 0.99, 0.01),
        beta=make_slider(0.05, 0, 0.99, 0.01),
        scan=make_dropdown("rows", "columns"),
        show_best_fit=make_checkbox(False),
    )


def _draw_envelopes(ax: Axes, series: np.ndarray, window: slice, models: dict[str, Garch]) -> None:
    """Draw ``series[window]`` between two conditional standard deviations of each of ``models``."""
    centred = series[window] - series.mean()
    ax.plot(centred, color=plots.GREY, linewidth=0.7)
    for (name, model), style in zip(models.items(), ("C0-", "C1--"), strict=False):
        width = 2 * np.sqrt(model.variance(series)[window])
        ax.plot(width, style, linewidth=1, label=name)
        ax.plot(-width, style, linewidth=1)
    limit = 1.5 * max(np.abs(centred).max(), 2 * series.std())
    ax.set(xlabel="Position in the series", ylabel="Coefficient", ylim=(-limit, limit))
    plots.add_legend_above(ax)


def _estimate_omega(series: np.ndarray, alpha: float, beta: float) -> float:
    """Return the maximum-likelihood omega for ``alpha`` and ``beta``, to three digits."""

    def compute_negative_log_likelihood(exponent: float) -> float:
        return -Garch(series.var() * 10**exponent, alpha, beta).log_likelihood(series)

    exponent = minimize_scalar(
        compute_negative_log_likelihood, bounds=(-6, 0.5), options={"xatol": 0.001}
    ).x
    return float(f"{series.var() * 10**exponent:.3g}")


def neighbourhood(course: Course) -> Explorer:
    """Explore the LBP and DRLBP codes of one pixel."""
    ring = ((1, 2), (0, 2), (0, 1), (0, 0), (1, 0), (2, 0), (2, 1), (2, 2))
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, row: int, column: int, quarter_turns: int) -> Drawing:
        grey_patch = np.rot90(to_grey(sample.patch(32)), quarter_turns)
        for _ in range(quarter_turns):  # The selected pixel rotates with the patch.
            row, column = len(grey_patch) - 1 - column, row
        patch = grey_patch[row - 1 : row + 2, column - 1 : column + 2]
        snippet = run_snippet(
            None,
            f"pixels = np.array({patch.tolist()}, dtype=np.uint8)",
            "sk.drlbp.codes(pixels, direction='fixed').item(), sk.drlbp.codes(pixels).item()",
        )
        lbp_code, code = snippet.value
        differences = [abs(int(patch[position]) - int(patch[1, 1])) for position in ring]
        # Among tied directions, D is the one that gives the code.
        tied = [n for n in range(8) if differences[n] == max(differences)]
        direction = next(n for n in tied if (lbp_code >> n | lbp_code << 8 - n) & 255 == code)
        figure, (patch_ax, values_ax, bits_ax, weights_ax) = get_canvas("iiii")
        draw_image(patch_ax, grey_patch, "The lesion, close up")
        outline: dict[str, Any] = {"fill": False, "color": plots.ORANGE}
        patch_ax.add_patch(Rectangle((column - 1.5, row - 1.5), 3, 3, linewidth=2, **outline))
        shades = np.full((3, 3), 0.4)
        for n, (y, x) in enumerate(ring):
            shades[y, x] = bit = lbp_code >> n & 1
            texts = {values_ax: patch[y, x], bits_ax: bit, weights_ax: 2 ** ((n - direction) % 8)}
            for ax, text in texts.items():
                ax.text(x, y, str(text), ha="center", va="center")
        values_ax.text(1, 1, str(patch[1, 1]), ha="center", va="center", weight="bold")
        titles = ("Grey levels", "Bits: at least the centre?", f"Weights from D = {direction}")
        for ax, title in zip((values_ax, bits_ax, weights_ax), titles, strict=True):
            draw_image(ax, shades, title, cmap="Blues", vmin=-0.2, vmax=2.2)
        y, x = ring[direction]
        weights_ax.add_patch(Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, linewidth=3, **outline))
        summary = f"The LBP code is {lbp_code}, and the DRLBP code is {code}."
        return Drawing(figure, summary, snippet.code)

    alt = "A pixel's eight neighbours, their bits, and their weights from the dominant direction."
    return Explorer(
        course,
        draw_frame,
        alt,
        row=make_slider(16, 1, 30),
        column=make_slider(16, 1, 30),
        quarter_turns=make_slider(0, 0, 3),
    )


def rotation(course: Course) -> Explorer:
    """Explore the rotation invariance of LBP and DRLBP."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, angle: int, add_stripes: bool, radius: int) -> Drawing:
        stripes_line = "texture = np.uint8(np.clip(texture + 25 * np.sin(dy / 2), 0, 255))"
        histogram_call = format_call(
            "sk.drlbp.histogram",
            "view",
            "disc",
            "direction=kind",
            radius=radius,
            sampling="bilinear",
        )
        snippet = run_snippet(
            sample,
            f"texture = {_TO_GREY}(chosen.patch(160))",
            "dy, dx = np.indices(texture.shape) - (len(texture) - 1) / 2",
            "disc = np.hypot(dy, dx) < len(texture) / 2 - 5",
            *[stripes_line] * add_stripes,
            f"views = texture, sk.augmentation.transform(texture, rotation={angle})",
            f"pairs = [[{histogram_call} for view in views] for kind in ('fixed', 'dominant')]",
            "[np.abs(original - rotated).sum() / 2 for original, rotated in pairs]",
        )
        figure, (image_ax, *axes) = get_canvas("ipp")
        rotated = np.ma.masked_array(snippet.variables["views"][1], ~snippet.variables["disc"])
        draw_image(image_ax, rotated, f"Rotated by {angle}°")
        for ax, name, pair in zip(axes, ("LBP", "DRLBP"), snippet.variables["pairs"], strict=True):
            draw_code_histograms(ax, name, dict(zip(("original", "rotated"), pair, strict=True)))
        plots.add_legend_above(axes[0])
        summary = "Rotation moves {:.0%} of the LBP histogram and {:.0%} of the DRLBP histogram."
        return Drawing(figure, summary.format(*snippet.value), snippet.code)

    alt = "A rotated texture, with its LBP and DRLBP histograms before and after the rotation."
    return Explorer(
        course,
        draw_frame,
        alt,
        angle=make_slider(90, 0, 360, 15),
        add_stripes=make_checkbox(True),
        radius=make_slider(1, 1, 4),
    )


def resolution(course: Course) -> Explorer:
    """Explore the effect of resolution on the DRLBP histogram."""
    run_snippet = make_snippet_runner(course)

    def draw_frame(sample: Sample, detail: int) -> Drawing:
        snippet = run_snippet(
            sample,
            f"before = sk.drlbp.histogram({_TO_GREY}(chosen.image), chosen.mask)",
            f"reduced = sk.preprocessing.to_working_scale(chosen.image, detail={detail})",
            "reduced_mask = sk.preprocessing.resize_mask(chosen.mask, reduced.shape)",
            f"after = sk.drlbp.histogram({_TO_GREY}(reduced), reduced_mask)",
            "np.abs(before - after).sum() / 2",
        )
        reduced, mask = snippet.variables["reduced"], snippet.variables["reduced_mask"]
        figure, (image_ax, patch_ax, histogram_ax) = get_canvas("iip")
        draw_image(image_ax, outlined(reduced, mask), f"Saved at {detail} pixels, then enlarged")
        draw_image(patch_ax, Sample(sample.name, reduced, mask).patch(96), "Close up")
        draw_code_histograms(
            histogram_ax,
            "DRLBP",
            {"original": snippet.variables["before"], "downsampled": snippet.variables["after"]},
        )
        plots.add_legend_above(histogram_ax)
        summary = (
            f"The lesion is the same, yet {snippet.value:.0%} of its DRLBP histogram has moved."
        )
        return Drawing(figure, summary, snippet.code)

    alt = "A lesion saved at a lower resolution, and what that does to its DRLBP histogram."
    return Explorer(
        course, draw_frame, alt, detail=make_selection_slider(256, [64, 128, 256, 384, 512, 768])
    )
