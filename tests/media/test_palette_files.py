import numpy as np
import pytest
from pictures import file_bytes, photo
from PIL import Image

from farm import InputError
from farm.media.palettes import encode_palette, read_palette

COLORS = [[255, 136, 0], [0, 0, 0], [17, 34, 51]]
GIMP = "GIMP Palette\nName: Café\nColumns: 3\n# note\n255 136 0 Orange 2\n  0 0\t0\n\n17 34 51\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        GIMP,
        GIMP.replace("\n", "\r\n"),
        "JASC-PAL\r\n0100\r\n3\r\n255 136 0\r\n0 0 0 255\r\n17 34 51\r\n\r\n",
        "ff8800\n000000\n112233",
        "#f80 orange\n#000\n#123 night\n",
        "#FF8800, #000000; 0x112233\r\n",
        '["#f80", "#000", "#123"]',
        "# Café colours\n#ff8800 bright orange\n\n#000000 // ink\n#112233ff # night\n",
        "; paint.net Palette File\nFFFF8800\nFF000000\nFF112233\n",
    ],
)
def test_text_as_people_write_it(text, encoding):
    assert read_palette(text.encode(encoding)).tolist() == COLORS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no colours"),
        (b"#ff8800\n#ff880\n", "line 2: expected a hex colour"),
        (b"#ff8800 #gg0000\n", "line 1: expected a hex colour"),
        (b"100 200 150\n", "line 1: expected a hex colour"),
        (b"ff880000\n", "first or last"),
        (b"GIMP Palette\n0 0 256\n", "line 2: expected 3 numbers"),
        (b"#2024 brand colours\nff0000\n00ff00\n", "line 1: #2024 may be a colour or a comment"),
        (b"#ff0000 red\n#2024\n#00ff00 green\n", "line 2: #2024 may be"),
        (b"#add more here\n#ff0000\n", "#add may be"),
        (b"#facade colours\nff0000\n", "#facade may be"),
        (b"#20240101\nff0000\n", "#20240101 may be"),
        (b"#a1b2 revision\nff0000\n", "#a1b2 may be"),
        (b"#ff0000 #2024\n#00ff00\n", "#2024 may be"),
        (b"RIFF\x10\0\0\0PAL data", "a palette is an image, a GIMP or JASC palette"),
        (b"JASC-PAL\n0100\n3\n0 0 0\n", "says that it has 3 colours, but it has 1"),
        (b"JASC-PAL\n0 0 0\n", "number of colours"),
        (b"JASC-PAL\n0100\n1\n0 0 300\n", "line 4: expected 3 numbers"),
        (b"GIMP Palette\n0 0\n", "line 2: expected 3 numbers"),
        (b"#000000\n" * 257, "more than 256"),
        pytest.param(file_bytes(photo()), "more than 256", id="photo"),
    ],
)
def test_refusals(content, cause):
    with pytest.raises(InputError, match=cause):
        read_palette(content)


def test_swatches_count_in_the_order_they_appear():
    swatches = np.array([COLORS], np.uint8).repeat(4, axis=0).repeat(4, axis=1)
    assert read_palette(file_bytes(swatches)).tolist() == COLORS


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP"])
@pytest.mark.parametrize("padding", [0, 253])
def test_an_indexed_image_gives_its_table_without_padding(kind, padding):
    image = Image.new("P", (2, 2), 1)
    image.putpalette(np.array(COLORS + [[0, 0, 0]] * padding, np.uint8).tobytes())
    assert read_palette(file_bytes(image, kind, optimize=False)).tolist() == COLORS


def test_a_gimp_palette_has_its_name_on_the_second_line():
    content = encode_palette(np.array(COLORS, np.uint8), "gpl", "sea\n1 2 3")
    assert content.splitlines()[:2] == [b"GIMP Palette", b"Name: sea1 2 3"]


@pytest.mark.parametrize("kind", ["gpl", "pal", "hex", "txt", "png"])
@pytest.mark.parametrize("channels", [3, 4])
def test_round_trip(kind, channels):
    palette = np.random.default_rng(0).integers(256, size=(256, channels), dtype=np.uint8)
    np.testing.assert_array_equal(read_palette(encode_palette(palette, kind)), palette)
