import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import chunk, file_bytes, photo, with_chunks

from farm import InputError
from farm.media.image import read_image

LAYOUTS = [(0, depth) for depth in (1, 2, 4)] + [(3, depth) for depth in (1, 2, 4, 8)]
LAYOUTS += [(kind, depth) for kind in (0, 2, 4, 6) for depth in (8, 16)]
PASS_OF_PIXEL = ["16462646", "77777777", "56565656", "77777777", "36463646"]
PASS_OF_PIXEL = np.array([list(row) for row in PASS_OF_PIXEL + PASS_OF_PIXEL[1:4]], int)


def plain_lines(samples, depth, rng):
    """Scanlines as the PNG specification words them, each with a filter at random."""
    step = max(1, samples.shape[2] * depth // 8)
    lines, above = b"", None
    for pixels in samples:
        bits = pixels.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
        row = [0] * step + np.packbits(bits).tolist()
        above = above or [0] * len(row)
        kind = rng.integers(5)
        lines += bytes([kind])
        for x in range(step, len(row)):
            a, b, c = row[x - step], above[x], above[x - step]
            paeth = sorted((abs(a + b - c - v), n, v) for n, v in enumerate((a, b, c)))[0][2]
            lines += bytes([(row[x] - (0, a, b, (a + b) // 2, paeth)[kind]) % 256])
        above = row
    return lines


def passes(samples):
    numbers = np.tile(PASS_OF_PIXEL, (3, 3))[: samples.shape[0], : samples.shape[1]]
    for number in range(1, 8):
        if (mask := numbers == number).any():
            yield samples[mask.any(axis=1)][:, mask.any(axis=0)]


def png(size, depth, kind, lines, interlaced=False, extra=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, kind, 0, 0, interlaced))
    data = zlib.compress(lines)
    pieces = b"".join(chunk(b"IDAT", data[at : at + 50]) for at in range(0, len(data), 50))
    return b"\x89PNG\r\n\x1a\n" + header + extra + pieces + chunk(b"IEND", b"")


@pytest.mark.parametrize(("kind", "depth"), LAYOUTS)
@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.booleans(), st.integers(0, 99))
def test_every_layout_gives_its_pixels(kind, depth, width, height, interlaced, keyed, seed):
    rng = np.random.default_rng(seed)
    samples = rng.integers(2**depth, size=(height, width, {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]))
    levels = np.rint(samples * 255 / (2**depth - 1))
    expected, extra = (
        levels[..., {2: [0, 1, 2], 4: [0, 0, 0, 1], 6: [0, 1, 2, 3]}.get(kind, [0] * 3)],
        b"",
    )
    if kind == 3:
        table = rng.integers(256, size=(2**depth, 4), dtype=np.uint8)
        table[-1, 3] = 255
        extra = chunk(b"PLTE", table[:, :3].tobytes())
        extra += chunk(b"tRNS", table[:-1, 3].tobytes()) * keyed
        expected = table[samples[..., 0], : 3 + keyed]
    elif keyed and kind in (0, 2):
        extra = chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
        expected = np.dstack([expected, 255 * (samples != samples[0, 0]).any(axis=2)])
    parts = passes(samples) if interlaced else [samples]
    lines = b"".join(plain_lines(part, depth, rng) for part in parts)
    content = png((width, height), depth, kind, lines, interlaced, extra)
    np.testing.assert_array_equal(read_image(content).pixels, expected)


@pytest.mark.parametrize("pixels", [photo(0, 700, 600), np.zeros((900, 700, 3), np.uint8)])
def test_strips_and_pieces_join_up(pixels):
    np.testing.assert_array_equal(read_image(file_bytes(pixels)).pixels, pixels)


def test_no_changed_byte_or_cut_gives_wrong_pixels():
    pixels = photo(0, 5, 6)
    content = file_bytes(pixels)
    refused = 0
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :]):
            try:
                np.testing.assert_array_equal(read_image(damaged).pixels, pixels)
            except InputError:
                refused += 1
    assert refused >= 2 * (len(content) - len(chunk(b"IEND", b"")))


def test_an_unknown_filter_is_refused():
    with pytest.raises(InputError, match="unknown filter"):
        read_image(png((1, 1), 8, 0, b"\5\0"))


def test_the_limit_applies_before_decoding():
    with pytest.raises(InputError, match="30,000 x 20,000 pixels is above the limit"):
        read_image(png((30_000, 20_000), 8, 2, b""))


def test_senseless_colour_chunks_are_ignored():
    chunks = (b"gAMA", bytes(4)), (b"cHRM", bytes(32)), (b"iCCP", b"x\0\0junk"), (b"eXIf", b"?")
    picture = read_image(with_chunks(file_bytes(photo()), *chunks), srgb=True)
    np.testing.assert_array_equal(picture.pixels, photo())
