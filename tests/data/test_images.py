import io
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from matplotlib.image import imsave
from PIL import ExifTags, Image, ImageCms, ImageOps
from scipy import ndimage, special

from skinnb.data.dataset import Case
from skinnb.data.images import read_file_properties, read_image, read_image_size, read_mask
from skinnb.errors import InputError

MASK = np.zeros((48, 64), bool)
MASK[5:21, 9:30] = True
IMAGE = np.where(MASK[..., None], (90, 50, 30), (220, 180, 160)).astype(np.uint8)


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def write_case(directory, mask, name="a_mask.png", orientation=1, **options):
    Image.fromarray(IMAGE).save(directory / "a.png", exif=make_exif(orientation))
    mask.save(directory / name, **options)
    return Case("a", directory / "a.png", directory / name)


@pytest.mark.parametrize(
    "name, mode", [("a.bmp", "RGB"), ("a.png", "RGBA"), ("a.png", "P"), ("a.tif", "CMYK")]
)
def test_colour_modes_give_the_same_image(tmp_path, name, mode):
    Image.fromarray(IMAGE).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.uint8 and image.flags.c_contiguous and image.flags.writeable
    np.testing.assert_array_equal(image, IMAGE)


def test_cmyk_jpeg_from_a_stream():
    stream = io.BytesIO()
    Image.fromarray(IMAGE).convert("CMYK").save(stream, "JPEG", quality=100)
    np.testing.assert_allclose(read_image(stream), IMAGE, atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bits_are_scaled(tmp_path, name):
    deep = IMAGE.astype(np.uint16) * 257
    cv2.imwrite(str(tmp_path / name), deep[..., ::-1])
    np.testing.assert_array_equal(read_image(tmp_path / name), IMAGE)
    cv2.imwrite(str(tmp_path / name), deep[..., 0])
    np.testing.assert_array_equal(read_image(tmp_path / name), IMAGE[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "name, mode", [("a.jpg", "RGB"), ("a.png", "RGB"), ("a.tif", "RGB"), ("a.tif", "L")]
)
def test_orientation_is_applied_once(tmp_path, name, mode, orientation):
    stored = Image.fromarray(IMAGE).convert(mode)
    options = {"quality": 100, "subsampling": 0} if name == "a.jpg" else {}
    stored.save(tmp_path / name, exif=make_exif(orientation), **options)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    expected = np.array(ImageOps.exif_transpose(stored).convert("RGB"))
    np.testing.assert_allclose(read_image(tmp_path / name), expected, atol=4)
    assert read_image_size(tmp_path / name) == expected.shape[:2]


@pytest.mark.parametrize("at_least, width", [(None, 800), (100, 100), (101, 200), (900, 800)])
def test_reduced_decoding_keeps_the_longer_side(tmp_path, at_least, width):
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg", at_least=at_least).shape == (width // 2, width, 3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif", "a.webp"])
@pytest.mark.parametrize("at_least", [None, 20])
def test_truncated_file_is_named(tmp_path, photo, name, at_least):
    path = tmp_path / name
    photo(0).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_image(path, at_least=at_least)


def test_absent_file_and_non_image_are_named(tmp_path):
    with pytest.raises(InputError, match="a.jpg cannot be opened"):
        read_image(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(InputError, match="a.jpg is not an image"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_999, 10_000, 30_000])
def test_limit_is_applied_to_the_header(tmp_path, side):
    path = tmp_path / "a.bmp"
    Image.new("RGB", (1, 1)).save(path)
    data = path.read_bytes()
    path.write_bytes(data[:18] + struct.pack("<ii", side, side) + data[26:])
    if side < 10_000:
        assert read_image_size(path) == (side, side)
    else:
        with pytest.raises(InputError, match="a.bmp has 100 megapixels or more"):
            read_image(path)


@pytest.mark.parametrize(
    "name, pixels",
    [
        ("bool.png", MASK),
        ("ones.png", MASK.astype(np.uint8)),
        ("ones16.png", MASK.astype(np.uint16)),
        ("float.tif", MASK.astype(np.float32)),
        ("white.bmp", MASK * np.uint8(255)),
        ("blurred.jpg", MASK * np.uint8(255)),
        ("red.png", MASK[..., None] * np.uint8([255, 0, 0])),
        ("black-on-clear.png", MASK[..., None] * np.uint8([0, 0, 0, 255])),
        ("double-size.png", MASK.repeat(2, 0).repeat(2, 1)),
    ],
)
def test_mask_encodings_give_the_same_mask(tmp_path, name, pixels):
    mask = read_mask(write_case(tmp_path, Image.fromarray(pixels), name))
    assert mask.dtype == bool
    np.testing.assert_array_equal(mask, MASK)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("drawn_on", ["stored", "upright", "stored and tagged"])
def test_mask_follows_a_rotated_image(tmp_path, orientation, drawn_on):
    lesion = read_image(write_case(tmp_path, Image.fromarray(MASK), orientation=orientation).path)
    lesion = lesion[..., 0] < 128
    mask = Image.fromarray(lesion if drawn_on == "upright" else MASK)
    options = {"exif": make_exif(orientation)} if "tagged" in drawn_on else {}
    case = write_case(tmp_path, mask, orientation=orientation, **options)
    np.testing.assert_array_equal(read_mask(case), lesion)


def test_isic_masks_follow_the_stored_pixels_whatever_they_cover(tmp_path):
    mask = Image.fromarray(MASK[::-1, ::-1])
    case = write_case(tmp_path, mask, "ISIC_0000001_segmentation.png", orientation=3)
    np.testing.assert_array_equal(read_mask(case), MASK)


def test_unusable_masks_are_refused(tmp_path, photo):
    with pytest.raises(InputError, match="is 20x20, but its image is 64x48"):
        read_mask(write_case(tmp_path, Image.new("L", (20, 20))))
    with pytest.raises(InputError, match="a_mask.png is named like a mask"):
        read_mask(write_case(tmp_path, photo(0)))
    with pytest.raises(InputError, match="has no mask"):
        read_mask(Case("a", tmp_path / "a.png"))


def test_a_path_may_start_with_a_tilde(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_case(tmp_path, Image.fromarray(MASK))
    np.testing.assert_array_equal(read_image("~/a.png"), IMAGE)
    np.testing.assert_array_equal(read_mask(Case("a", Path("~/a.png"), Path("~/a_mask.png"))), MASK)


def test_file_properties_give_the_quality_that_libjpeg_used(tmp_path):
    for quality in range(1, 101):
        Image.fromarray(IMAGE).save(tmp_path / "a.jpg", quality=quality, exif=make_exif(6))
        assert read_file_properties(tmp_path / "a.jpg") == ((64, 48), "JPEG", quality)


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "BMP"])
def test_file_properties_name_the_format_whatever_the_suffix(tmp_path, file_format):
    Image.fromarray(IMAGE).save(tmp_path / "a.jpg", file_format)
    assert read_file_properties(tmp_path / "a.jpg") == ((48, 64), file_format, None)


def test_first_frame_of_an_animation(tmp_path):
    frames = [Image.fromarray(pixels) for pixels in (IMAGE, IMAGE[::-1])]
    for name in ("a.gif", "a.png", "a.tif"):
        frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
        np.testing.assert_array_equal(read_image(tmp_path / name), IMAGE)


def test_a_cut_out_is_refused_only_if_its_skin_is_erased(tmp_path):
    pixels = np.dstack([IMAGE, MASK * np.uint8(255)])
    pixels[0, 0, 0] = 219
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), pixels[..., :3])
    Image.fromarray(pixels * MASK[..., None]).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="a.png is mostly transparent"):
        read_image(tmp_path / "a.png")


# Depths and TIFF layouts


def scale_pixels(white, dtype, pixels=IMAGE):
    exact = pixels / 255 * white
    return (exact if np.dtype(dtype).kind == "f" else np.rint(exact)).astype(dtype)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm", "a.jp2"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_fewer_bits_in_16(tmp_path, name, bits):
    deep = scale_pixels(2**bits - 1, np.uint16)
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (name == "a.jp2")
    cv2.imwrite(str(tmp_path / name), deep[..., ::-1], lossless)  # a TIFF gets LZW
    np.testing.assert_array_equal(read_image(tmp_path / name), IMAGE)
    grey = tmp_path / name.replace("ppm", "pgm")
    cv2.imwrite(str(grey), deep[..., 0], lossless)
    np.testing.assert_array_equal(read_image(grey), IMAGE[..., [0, 0, 0]])


@pytest.mark.parametrize("bits", [*range(8, 15), 16])
@pytest.mark.parametrize("exposure", [0.6, 0.8, 1.0])
def test_the_brightest_sample_gives_the_true_bit_depth_or_an_error(tmp_path, bits, exposure):
    expected = np.rint(IMAGE * exposure)
    tifffile.imwrite(tmp_path / "a.tif", scale_pixels(2**bits - 1, np.uint16, expected))
    if bits % 2:
        with pytest.raises(InputError, match="a.tif holds values"):
            read_image(tmp_path / "a.tif")
    else:
        np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), expected)


def test_full_alpha_does_not_set_the_depth(tmp_path):
    opaque = np.full(MASK.shape, 65535, np.uint16)
    cv2.imwrite(
        str(tmp_path / "a.png"), np.dstack([scale_pixels(4095, np.uint16)[..., ::-1], opaque])
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), IMAGE)


def add_hot_pixel(samples):
    samples[0, 0] = 65535
    return samples


@pytest.mark.parametrize(
    "samples",
    [
        scale_pixels(2**13 - 1, np.uint16),
        add_hot_pixel(scale_pixels(4095, np.uint16)),
        scale_pixels(2, np.float32) - 1,
        scale_pixels(7, np.float32),
        (scale_pixels(65535, np.int32) - 32768).astype(np.int16),
    ],
)
def test_an_unclear_scale_is_refused(tmp_path, samples):
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb")
    with pytest.raises(InputError, match="a.tif holds values from .* 8 bits"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "white, dtype",
    [(255, "u1"), (4095, "u2"), (65535, "u2"), (32767, "i2"), (2**32 - 1, "u4")]
    + [(1, "f2"), (1, "f4"), (255, "f4"), (1, "f8")],
)
def test_tiff_layouts(tmp_path, white, dtype):
    path, samples = tmp_path / "a.tif", scale_pixels(white, dtype)
    extra = np.dstack([samples, samples[..., 0]])
    for pixels, options in [
        (samples, {"tile": (32, 32), "compression": "zlib"}),
        (samples, {"byteorder": ">", "bigtiff": dtype != "u1"}),
        (np.moveaxis(samples, 2, 0), {"planarconfig": "separate"}),
        (extra, {"extrasamples": ["unspecified"]}),
        (np.rot90(samples), {"extratags": [(274, "H", 1, 6)]}),
    ]:
        tifffile.imwrite(path, pixels, photometric="rgb", **options)
        np.testing.assert_array_equal(read_image(path), IMAGE, err_msg=str(options))
        assert read_image_size(path) == MASK.shape

    with tifffile.TiffWriter(path) as file:
        file.write(samples[::4, ::4], photometric="rgb", subfiletype=1)  # a thumbnail first
        file.write(samples, photometric="rgb")
    np.testing.assert_array_equal(read_image(path), IMAGE)
    assert read_image_size(path) == MASK.shape


@pytest.mark.parametrize("white, dtype", [(255, "u1"), (65535, "u2"), (1, "f4")])
def test_tiff_in_which_zero_is_white(tmp_path, white, dtype):
    samples = scale_pixels(white, dtype, 255 - IMAGE[..., 0])
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="miniswhite")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), IMAGE[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_lzw_tiff_is_rotated_once(tmp_path, orientation):
    deep = Image.fromarray(scale_pixels(4095, np.uint16)[..., 0])
    deep.save(tmp_path / "a.tif", compression="tiff_lzw", exif=make_exif(orientation))
    Image.fromarray(IMAGE[..., 0]).save(tmp_path / "a.png", exif=make_exif(orientation))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), read_image(tmp_path / "a.png"))


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "jpeg"])
def test_tiff_compressions(tmp_path, compression):
    options = {"quality": 100} if compression == "jpeg" else {}
    Image.fromarray(IMAGE).save(tmp_path / "a.tif", compression=compression, **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), IMAGE, atol=2 * bool(options))


def test_colours_as_pages_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(IMAGE, 2, 0), photometric="minisblack")
    with pytest.raises(InputError, match="a.tif has several greyscale pages"):
        read_image(tmp_path / "a.tif")


# Colour profiles, written here from the standards' primaries

D65, D50 = (0.3127, 0.3290), (0.3457, 0.3585)
SRGB = [(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)], D65
SPACES = {  # the primaries and white, and the gamma if the curve is not sRGB's
    "Display P3": (([(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)], D65), None),
    "Adobe RGB": (([(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)], D65), 563 / 256),
    "ProPhoto": (([(0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)], D50), 1.8),
}


def convert_chromaticity(x, y):
    return np.array([x, y, 1 - x - y]) / y


def compute_xyz_matrix(primaries, white):
    """From linear RGB to XYZ under D50, by Bradford's adaptation."""
    matrix = np.array([convert_chromaticity(*primary) for primary in primaries]).T
    matrix = matrix * np.linalg.solve(matrix, convert_chromaticity(*white))
    cones = np.array(
        [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
    )
    gain = np.diag(cones @ convert_chromaticity(*D50) / (cones @ convert_chromaticity(*white)))
    return np.linalg.inv(cones) @ gain @ cones @ matrix


def decode_gamma(values, gamma=None):
    if gamma:
        return values**gamma
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def encode_gamma(intensity, gamma=None):
    return np.rint(
        np.interp(intensity, decode_gamma(np.arange(256) / 255, gamma), np.arange(256))
    ).astype("u1")


def convert_to_space(name):
    space, gamma = SPACES[name]
    intensity = (
        decode_gamma(IMAGE / 255)
        @ np.linalg.solve(compute_xyz_matrix(*space), compute_xyz_matrix(*SRGB)).T
    )
    return Image.fromarray(encode_gamma(intensity, gamma))


def pack_fixed_point(values):
    return np.rint(np.multiply(values, 65536)).astype(">i4").tobytes()


def pack_curve(gamma):
    table = np.rint(65535 * decode_gamma(np.linspace(0, 1, 1024), gamma)).astype(">u2")
    return b"curv" + struct.pack(">II", 0, len(table)) + table.tobytes()


def pack_profile(space, tags, kind=b"mntr", connection=b"XYZ "):
    start = 132 + 12 * len(tags)
    index = data = b""
    for name, tag in tags.items():
        index += struct.pack(">4sII", name.encode(), start + len(data), len(tag))
        data += tag
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", start + len(data), 2 << 24, kind, space, connection, b"acsp"
    )
    return (
        (header + pack_fixed_point(convert_chromaticity(*D50))).ljust(128, b"\0")
        + struct.pack(">I", len(tags))
        + index
        + data
    )


def make_rgb_profile(space, gamma=None):
    columns = zip("rgb", compute_xyz_matrix(*space).T, strict=True)
    tags = {f"{name}XYZ": b"XYZ \0\0\0\0" + pack_fixed_point(column) for name, column in columns}
    return pack_profile(b"RGB ", tags | {f"{name}TRC": pack_curve(gamma) for name in "rgb"})


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", ["a.png", "a.tif", "deep.tif", "a.webp", "a.jpg"])
def test_profiles_are_converted_to_srgb(tmp_path, space, name):
    stored, profile, path = (
        convert_to_space(space),
        make_rgb_profile(*SPACES[space]),
        tmp_path / name,
    )
    assert np.abs(np.array(stored, int) - IMAGE).max() > 5
    if name == "deep.tif":
        tifffile.imwrite(path, np.array(stored, np.uint16) * 257, iccprofile=profile)
    elif name == "a.jpg":  # eight times as large, and decoded at an eighth
        large = stored.resize((512, 384), Image.Resampling.NEAREST)
        large.save(path, icc_profile=profile, quality=100, subsampling=0)
    else:
        stored.save(path, icc_profile=profile, lossless=True)
    np.testing.assert_allclose(read_image(path, at_least=64), IMAGE, atol=3)


def test_srgb_and_left_over_profiles_change_no_pixel(tmp_path, rng):
    pixels = rng.integers(0, 256, (64, 64, 3), np.uint8)
    built_in = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (
        built_in,
        make_rgb_profile(SRGB),
        pack_profile(b"GRAY", {"kTRC": pack_curve(1.8)}),
    ):
        Image.fromarray(pixels).save(tmp_path / "a.png", icc_profile=profile)
        np.testing.assert_array_equal(read_image(tmp_path / "a.png"), pixels)


def test_grey_profile(tmp_path):
    stored = Image.fromarray(encode_gamma(decode_gamma(IMAGE[..., 0] / 255), 1.8))
    stored.save(tmp_path / "a.png", icc_profile=pack_profile(b"GRAY", {"kTRC": pack_curve(1.8)}))
    np.testing.assert_allclose(read_image(tmp_path / "a.png"), IMAGE[..., [0, 0, 0]], atol=1)


def test_cmyk_profile(tmp_path):
    """A press whose cyan prints a neutral grey of L* 50, which is 119 in sRGB."""
    lab = np.full((2, 2, 2, 2, 3), (0, 128, 128), np.uint8)
    lab[0, 0, 0, 0, 0], lab[1, 0, 0, 0, 0] = 255, 128
    ramp = bytes(range(256))
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + pack_fixed_point(np.eye(3))
    profile = pack_profile(
        b"CMYK", {"A2B0": table + 4 * ramp + lab.tobytes() + 3 * ramp}, b"prtr", b"Lab "
    )
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.jpg", icc_profile=profile)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), 119, atol=2)


@pytest.mark.parametrize(
    "profile", [b"nonsense", make_rgb_profile(SRGB)[:400]], ids=["text", "cut"]
)
def test_damaged_profile_is_refused_in_a_photograph_only(tmp_path, profile):
    case = write_case(tmp_path, Image.fromarray(MASK), icc_profile=profile)
    np.testing.assert_array_equal(read_mask(case), MASK)
    Image.fromarray(IMAGE).save(tmp_path / "a.jpg", icc_profile=profile)
    with pytest.raises(InputError, match="a.jpg has a damaged colour profile"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "space, index, is_adobe", [(0xFFFF, "R03", True), (0xFFFF, None, False), (1, "R98", False)]
)
def test_adobe_rgb_marked_only_in_exif(tmp_path, space, index, is_adobe):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: space} | (
        {ExifTags.IFD.Interop: {1: index}} if index else {}
    )
    stored = convert_to_space("Adobe RGB") if is_adobe else Image.fromarray(IMAGE)
    stored.save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), IMAGE, atol=5)


# Masks in other colours


def draw_disc(radius, x=80, y=60):
    return np.hypot(*np.ogrid[-y : 120 - y, -x : 160 - x]) < radius


def write_and_read_mask(directory, drawing, name="a_mask.png"):
    Image.new("RGB", (160, 120)).save(directory / "a.png")
    drawing = drawing if isinstance(drawing, Image.Image) else Image.fromarray(np.uint8(drawing))
    drawing.save(directory / name)
    return read_mask(Case("a", directory / "a.png", directory / name))


BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 160, 0)


@pytest.mark.parametrize("radius", [20, 92], ids=["small", "to every edge"])
@pytest.mark.parametrize(
    "colours", [(BLACK, WHITE), (WHITE, BLACK), (WHITE, RED), (GREEN, RED), (90, 160), (0, 128)]
)
def test_any_colour_on_any_background(tmp_path, colours, radius):
    lesion = draw_disc(radius)
    pixels = np.uint8(colours)[lesion.astype(int)]
    np.testing.assert_array_equal(write_and_read_mask(tmp_path, pixels), lesion)
    for drawing, name in [(cv2.GaussianBlur(pixels, (0, 0), 1), "b.png"), (pixels, "b.jpg")]:
        assert np.sum(write_and_read_mask(tmp_path, drawing, name) != lesion) < 0.03 * lesion.sum()


@pytest.mark.parametrize(
    "lesion", [draw_disc(15, 0, 0), draw_disc(110, 50), draw_disc(999), draw_disc(0)]
)
def test_white_on_black_is_never_inverted(tmp_path, lesion):
    np.testing.assert_array_equal(write_and_read_mask(tmp_path, lesion * 255), lesion)


@pytest.mark.parametrize(
    "colours",
    [(0, 1, 2), (0, 2, 1), (0, 1, 255), (0, 127, 255), (WHITE, RED, BLACK), (BLACK, RED, GREEN)],
)
def test_a_structure_in_the_lesion_is_part_of_it(tmp_path, colours):
    labels = draw_disc(40).astype(int) + draw_disc(25)
    np.testing.assert_array_equal(
        write_and_read_mask(tmp_path, np.uint8(colours)[labels]), draw_disc(40)
    )


@pytest.mark.parametrize("form", ["labels", "palette", "RGB"])
def test_voc_border_is_not_lesion(tmp_path, form):
    drawing = Image.fromarray(np.uint8(np.select([draw_disc(30), draw_disc(35)], [1, 255])))
    if form != "labels":
        drawing.putpalette([0, 0, 0, 128, 0, 0] + [0] * 759 + [224, 224, 192])
    drawing = drawing.convert("RGB") if form == "RGB" else drawing
    np.testing.assert_array_equal(write_and_read_mask(tmp_path, drawing), draw_disc(30))


@pytest.mark.parametrize(
    "pixels, cause",
    [
        (draw_disc(25, 50) + 2 * draw_disc(12, 130), "several labels"),
        (255 * ~draw_disc(30, 0, 0), "which of its colours"),
        (255 * (draw_disc(40) & ~draw_disc(37)), "an outline"),
        (np.pad(255 * draw_disc(6)[8:-8, 8:-8], 8, constant_values=255), "a frame"),
    ],
    ids=["lesion and ruler", "corner or all but it", "outline", "margin of a figure"],
)
def test_masks_that_are_ambiguous_are_refused(tmp_path, pixels, cause):
    with pytest.raises(InputError, match=f"a_mask.png .*{cause}.* Save the lesion"):
        write_and_read_mask(tmp_path, pixels)


@pytest.mark.parametrize("value", [1, 255])
def test_the_corner_colour_never_inverts_a_lesion_on_black(tmp_path, rng, value):
    """Random discs of every size and position, half of them with a notch in the top edge."""
    read_count = 0
    for index in range(80):
        x, y, notch_x = rng.integers((160, 120, 160))
        radius, notch_radius = rng.integers((5, 3), (220, 60))
        lesion = draw_disc(radius, x, y) & ~draw_disc(notch_radius * (index % 2), notch_x, 0)
        try:
            mask = write_and_read_mask(tmp_path, lesion * value)
        except InputError:
            lesion[[0, 0, -1, -1], [0, -1, 0, -1]] = False  # the remedy in the message
            if lesion[30:90, 40:120].mean() < lesion.mean():
                continue
            mask = write_and_read_mask(tmp_path, lesion * value)
        np.testing.assert_array_equal(mask, lesion)
        read_count += 1
    assert read_count > 60


@pytest.mark.parametrize(
    "lesion", [draw_disc(0), draw_disc(30), ~draw_disc(10, 80, 0), ~draw_disc(30, 0, 0)]
)
@pytest.mark.parametrize("name", ["a_mask.png", "a_mask.jpg"])
def test_yellow_is_the_lesion_in_a_colour_mapped_mask(tmp_path, lesion, name):
    Image.new("RGB", (160, 120)).save(tmp_path / "a.png")
    imsave(tmp_path / name, lesion)
    mask = read_mask(Case("a", tmp_path / "a.png", tmp_path / name))
    assert np.sum(mask != lesion) <= (0.05 * lesion.sum() if name.endswith("jpg") else 0)


@pytest.mark.parametrize("edge_width", [1, 3, 10, 20])
@pytest.mark.parametrize("colour_map", ["viridis", "gray"])
def test_a_probability_map_is_cut_at_one_half_or_refused(tmp_path, edge_width, colour_map):
    radius = ndimage.distance_transform_edt(~draw_disc(1))
    probabilities = special.expit((40.2 - radius) / edge_width)
    imsave(tmp_path / "map.png", probabilities, cmap=colour_map, vmin=0, vmax=1)
    drawing = Image.open(tmp_path / "map.png")
    if colour_map == "gray" and edge_width >= 10:
        with pytest.raises(InputError, match="a_mask.png"):
            write_and_read_mask(tmp_path, drawing)
    else:
        np.testing.assert_array_equal(write_and_read_mask(tmp_path, drawing), probabilities > 0.5)


def test_a_central_black_lesion_may_touch_an_edge(tmp_path):
    lesion = draw_disc(50, 80, 45)
    np.testing.assert_array_equal(write_and_read_mask(tmp_path, ~lesion * 255), lesion)


def test_a_single_colour_that_is_not_grey_is_refused(tmp_path):
    with pytest.raises(InputError, match="a_mask.png has one colour"):
        write_and_read_mask(tmp_path, Image.new("RGB", (160, 120), (0, 0, 127)))
