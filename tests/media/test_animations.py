"""How the frames of animations are stacked and timed."""

import re
import struct
import zlib
from fractions import Fraction

import numpy as np
import pytest
from clips import greys, pan, save_animation
from hypothesis import given
from hypothesis import strategies as st
from pictures import chunk, file_bytes, with_chunks

from farm import InputError
from farm.media.clip import Clip
from farm.media.gif_reader import GifLayers

KEEP, CLEAR, RESTORE = range(3)
SCREEN = 6, 7


def plain_screens(layers):
    """The screen after each (RGBA, left, top, disposal, blends), premultiplied, pixel by pixel."""
    screen = np.zeros((*SCREEN, 4))
    for pixels, left, top, disposal, blends in layers:
        after = screen.copy()
        for y, x in np.ndindex(pixels.shape[:2]):
            if top + y < SCREEN[0] and left + x < SCREEN[1]:
                through = 1 - pixels[y, x, 3] / 255 if blends else 0
                place = top + y, left + x
                screen[place] = premultiplied(pixels[y, x]) + through * screen[place]
                after[place] = (screen[place], 0, after[place])[disposal]
        yield screen
        screen = after


def premultiplied(pixels):
    alpha = pixels[..., 3:] if pixels.shape[-1] == 4 else np.full((*SCREEN, 1), 255)
    return np.concatenate([pixels[..., :3] * (alpha / 255), alpha], axis=-1)


def assert_shows(path, content, layers):
    path.write_bytes(content)
    shown = [premultiplied(frame.pixels) for frame in Clip(path).frames()]
    np.testing.assert_allclose(shown, list(plain_screens(layers)), atol=1.5)


def random_box(rng):
    height, width = rng.integers(1, SCREEN, endpoint=True)
    return height, width, rng.integers(SCREEN[1] - width + 1), rng.integers(SCREEN[0] - height + 1)


def lzw(indices):
    """Codes of 3 bits, with a clear code before each so that the table never grows."""
    codes = [code for index in indices.flat for code in (4, int(index))] + [5]
    data = sum(code << 3 * at for at, code in enumerate(codes)).to_bytes(len(codes), "little")
    return bytes([2, len(data)]) + data + b"\0"


@given(st.integers(0, 10**6))
def test_gif_frames_stack_as_in_a_browser(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    table, layers = rng.integers(256, size=(4, 3), dtype=np.uint8), []
    content = b"GIF89a" + struct.pack("<HHBBB", *SCREEN[::-1], 0x81, 1, 0) + table.tobytes()
    for number in range(5):
        height, width, left, top = random_box(rng)
        left += rng.integers(9) if number and rng.random() < 0.3 else 0  # It overhangs the screen.
        indices, disposal, keyed = rng.integers(4, size=(height, width)), *rng.integers([4, 2])
        if rng.random() < 0.8:
            content += b"!\xf9\4" + struct.pack("<BHBB", disposal << 2 | keyed, 5, 3, 0)
        else:
            disposal = keyed = 0
        content += b"," + struct.pack("<4HB", left, top, width, height, 0) + lzw(indices)
        pixels = np.dstack([table[indices], 255 * ((indices != 3) | (not keyed))])
        layers.append((pixels, left, top, (KEEP, KEEP, CLEAR, RESTORE)[disposal], True))
    assert_shows(path := tmp_path_factory.getbasetemp() / "in.gif", content + b";", layers)

    copy = GifLayers(path, 100).copy()
    assert_shows(path, copy, layers)
    assert len(copy) == len(content) + 1
    assert {flags[0] >> 2 for flags in re.findall(rb"!\xf9\x04(.)", copy, re.DOTALL)} <= {1, 2, 3}


@pytest.mark.parametrize(("kind", "depth"), [(2, 8), (3, 8), (4, 8), (6, 8), (6, 16)])
@given(seed=st.integers(0, 10**6), default_image=st.booleans())
def test_apng_frames_stack_as_in_a_browser(tmp_path_factory, kind, depth, seed, default_image):
    rng = np.random.default_rng(seed)
    table, layers = rng.choice([0, 77, 128, 255], (256, 4)).astype(np.uint8), []

    def random_image(height, width):
        samples = rng.choice([0, 77, 160, 255], (height, width, {2: 3, 3: 1, 4: 2, 6: 4}[kind]))
        rows = samples.astype(np.uint8).repeat(depth // 8, axis=2)
        padded = np.dstack([samples, np.full((height, width), 255)])
        pixels = (
            table[samples[..., 0]]
            if kind == 3
            else padded[..., [0, 0, 0, 1] if kind == 4 else range(4)]
        )
        return pixels, zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))

    chunks = [(b"IHDR", struct.pack(">IIBB3x", *SCREEN[::-1], depth, kind))]
    chunks += [(b"acTL", struct.pack(">II", 4, 0))]
    chunks += [(b"PLTE", table[:, :3].tobytes()), (b"tRNS", table[:, 3].tobytes())] * (kind == 3)
    chunks += [(b"IDAT", random_image(*SCREEN)[1])] * default_image
    for number in range(4):
        is_image = not (number or default_image)
        height, width, left, top = (*SCREEN, 0, 0) if is_image else random_box(rng)
        (pixels, data), modes = random_image(height, width), rng.integers([3, 2])
        order = max(0, 2 * number - 1 + default_image)
        chunks += [(b"fcTL", struct.pack(">5I2H2B", order, width, height, left, top, 1, 9, *modes))]
        chunks += [(b"IDAT", data) if is_image else (b"fdAT", (order + 1).to_bytes(4) + data)]
        layers.append((pixels, left, top, *modes))
    content = b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*pair) for pair in [*chunks, (b"IEND", b"")])
    assert_shows(tmp_path_factory.getbasetemp() / "in.png", content, layers)


@pytest.mark.parametrize("kind", ["gif", "png", "webp"])
def test_delays_of_10_ms_or_less_are_a_tenth_of_a_second(tmp_path, kind):
    path = save_animation(tmp_path / f"in.{kind}", greys(3), duration=[10, 20, 0], lossless=True)
    assert [100 * frame.end for frame in Clip(path).frames()] == [10, 12, 22]


def test_an_animated_avif_keeps_its_colours_and_its_alpha(tmp_path):
    frames = np.full((3, 32, 32, 4), (200, 0, 0, 255), np.uint8)
    frames[:, :, 16:, 3] = 0
    shown = list(
        Clip(save_animation(tmp_path / "in.avif", frames, duration=200, speed=10)).frames()
    )
    assert [frame.end for frame in shown] == [Fraction(number, 5) for number in (1, 2, 3)]
    np.testing.assert_allclose(shown[2].pixels[8, [4, 28]], [(200, 0, 0, 255), [0] * 4], atol=3)


@pytest.mark.parametrize("source", ["in.png", "still.png", "frames"])
def test_a_png_frames_cicp_is_applied(tmp_path, source):
    frames = np.full((2, 4, 4, 3), (200, 30, 30), np.uint8)
    frames[1, 1] = 0
    animation = save_animation(tmp_path / "in.png", frames).read_bytes()
    (tmp_path / "frames").mkdir()
    still = file_bytes(frames[0])
    for name, content in {"in.png": animation, "still.png": still, "frames/1.png": still}.items():
        (tmp_path / name).write_bytes(with_chunks(content, (b"cICP", b"\x0c\x0d\0\1")))
    for frame in Clip(tmp_path / source).frames():
        assert frame.pixels[0, 0].tolist() == [219, 0, 0]


@pytest.mark.parametrize("kind", ["gif", "png"])
def test_a_zeroed_block_is_refused(tmp_path, kind):
    path = save_animation(tmp_path / f"in.{kind}", pan(12), duration=40)
    content = path.read_bytes()
    for at in range(len(content) // 4, len(content) - 5000, 3001):
        path.write_bytes(content[:at] + bytes(4096) + content[at + 4096 :])
        with pytest.raises(InputError, match="damaged"):
            list(Clip(path).frames())
