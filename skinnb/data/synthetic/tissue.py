"""Skin colour, from how much light melanin and blood absorb."""

from functools import partial

import numpy as np

from skinnb.data.synthetic.fields import (
    COARSE_SHAPE,
    FINE_SHAPE,
    apply_smoothstep,
    compute_transmittance,
    generate_noise,
    resize_field,
)
from skinnb.data.synthetic.lesion import Lesion, make_rng
from skinnb.data.synthetic.structures import draw_outline, draw_pigment_network, draw_spots

# Red, green and blue, shaped to broadcast over planes.
BLOOD = np.array([0.08, 0.80, 0.62], np.float32)[:, None, None]
MELANIN = np.array([0.16, 0.78, 1.95], np.float32)[:, None, None]
DENSE_MELANIN = np.array([0.33, 0.30, 0.10], np.float32)[:, None, None]
TAN = np.array([0.95, 1.42, 2.05], np.float32)[:, None, None]
VEIL = np.array([0.37, 0.41, 0.51], np.float32)[:, None, None]
KERATIN = np.array([0.90, 0.80, 0.60], np.float32)[:, None, None]


def compute_reflectance(lesion: Lesion) -> tuple[np.ndarray, np.ndarray]:
    """Return the red, green and blue reflectance of ``lesion``, and the depth into it."""
    rng = make_rng(lesion.seed, "tissue")
    coarse_noise = partial(generate_noise, rng, shape=COARSE_SHAPE)
    upsample = partial(resize_field, shape=FINE_SHAPE)
    darkness, softness, redness, skin_pigment = rng.random(4).tolist()
    grain, mottle = generate_noise(rng, 170, FINE_SHAPE), generate_noise(rng, 56, FINE_SHAPE)
    coarse_depth, position = draw_outline(lesion)
    ridges = draw_pigment_network(lesion) * (1 - 0.8 * lesion.keratosis)
    depth = upsample(coarse_depth) + (0.008 + 0.01 * lesion.border) * mottle
    edge_width = upsample((0.14 + 0.16 * softness + 0.05 * coarse_noise(5)).clip(0.06, 1))
    edge_width *= 1 - 0.8 * lesion.keratosis
    relative_depth = (depth + 0.008 * grain) / edge_width + 0.5 * lesion.network * ridges
    inside = apply_smoothstep(relative_depth, -0.65, 1)

    blotch, veil, regression = _draw_colour_zones(lesion, coarse_depth, position)
    variation = 0.10 * coarse_noise(9) + 0.10 * coarse_noise(26)
    dome = 0.7 + 0.65 * apply_smoothstep(coarse_depth, 0, 0.8) + 0.25 * lesion.asymmetry * position
    pigment = (0.45 + 0.45 * darkness + 0.25 * lesion.colours) * (dome + variation)
    melanin = upsample((pigment + 1.1 * blotch) * (1 - 0.8 * regression))
    network_density = coarse_noise(10) + 1.5 * lesion.network - 1.5 * coarse_depth
    patches = apply_smoothstep(network_density, -1.6, 1.2)
    network = upsample(lesion.network * patches * (1 - veil)) * ridges * (1 + 0.4 * mottle)
    melanin *= 1 + 1.2 * network + 0.07 * mottle + 0.05 * grain
    dots = draw_spots(make_rng(lesion.seed, "globules"), 2000 * lesion.globules, 3.1, blur=0.9)
    clusters = apply_smoothstep(coarse_noise(7) + lesion.globules, -1.2, 1.0)
    melanin += dots * upsample(clusters * (1 - 0.6 * regression)) * (1.35 + 0.35 * grain)
    freckles = draw_spots(rng, 90, 4.0, blur=1.6) + 0.1 * upsample(coarse_noise(12))
    melanin = melanin * inside + 0.016 * grain + 0.009 * mottle + 0.12 * freckles
    melanin += 0.16 * skin_pigment

    halo = apply_smoothstep(coarse_depth, -0.35, 0.1) * (0.04 + 0.1 * lesion.colours)
    blood = 0.03 + 0.17 * redness + halo + 0.17 * regression + 0.022 * coarse_noise(7)
    blood = upsample(blood + 0.012 * coarse_noise(28))
    tan = lesion.skin_tone * (0.55 + 0.65 * lesion.skin_tone)
    absorbance = BLOOD * blood + (MELANIN + DENSE_MELANIN * melanin) * melanin + TAN * tan
    reflectance = compute_transmittance(absorbance)
    haze = upsample(veil) * (1 + 0.08 * mottle - 0.5 * dots)
    reflectance += haze * (VEIL * (1 - 0.5 * lesion.skin_tone) - reflectance)
    if lesion.keratosis:
        _add_keratin(reflectance, lesion, inside, mottle)
    # Flakes of dry skin scatter light back before it reaches any pigment.
    dryness = upsample(0.45 * coarse_noise(10)) + grain + 0.5 * mottle
    flakes = apply_smoothstep(dryness, 2.2, 4.2)
    reflectance += (1.1 - reflectance) * flakes * (0.35 - 0.2 * lesion.skin_tone)
    return reflectance, depth


def _draw_colour_zones(
    lesion: Lesion, depth: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the blotches, blue-white veil and regression, which grow with ``lesion.colours``."""
    noise = partial(generate_noise, make_rng(lesion.seed, "colours"), shape=COARSE_SHAPE)
    first, second, third = (0.8 * noise(6) + 0.35 * noise(15) + 0.18 * noise(40) for _ in range(3))
    colours = lesion.colours
    blotch = colours * apply_smoothstep(first + 0.6 * position + depth, -0.4, 1.8)
    blotch *= apply_smoothstep(depth, -0.1, 0.3)
    veil = apply_smoothstep(0.6 * (first + second) + 0.4 * position + 2.6 * colours, 0.7, 3.3)
    veil_opacity = 0.64 * colours * veil * apply_smoothstep(depth, 0.05, 0.45)
    regression = apply_smoothstep(third - 0.6 * position + 2.4 * colours, 1.3, 3.5)
    regression *= apply_smoothstep(depth, 0, 0.3)
    return blotch, veil_opacity, regression * (1 - veil)


def _add_keratin(
    reflectance: np.ndarray, lesion: Lesion, inside: np.ndarray, mottle: np.ndarray
) -> None:
    """Add a seborrheic keratosis's plaque, cysts, fissures and openings to ``reflectance``."""
    amount, seed = lesion.keratosis, lesion.seed
    fissure_noise = generate_noise(make_rng(seed, "fissures"), 44, FINE_SHAPE)
    fissures = apply_smoothstep(fissure_noise + 0.6 * mottle, -0.2, 2.2)
    openings = draw_spots(make_rng(seed, "openings"), 260 * amount, 5.2, blur=1.1)
    cysts = draw_spots(make_rng(seed, "cysts"), 260 * amount, 3.8, blur=1.5)
    plaque = KERATIN * (0.62 + 0.5 * cysts - 0.35 * lesion.skin_tone)
    reflectance += inside * (0.33 * amount + 0.75 * cysts).clip(0, 1) * (plaque - reflectance)
    pigment = inside * (0.3 * amount * fissures + openings * (0.75 + 0.25 * mottle))
    reflectance *= compute_transmittance(TAN * pigment)
