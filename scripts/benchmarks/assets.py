"""Images with transparency: the installed icon themes, and cut-outs and cards made from photos."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

THEMES = Path("/usr/share/icons/Tango"), Path("/usr/share/icons/Adwaita")
SIZE = 480, 360


def icons(theme):
    return [path for path in sorted(theme.rglob("*.png")) if not path.is_symlink()]


def cut_out(photo, number):
    """An oval of a photo with a feathered edge, above its shadow."""
    mask = Image.new("L", SIZE)
    ImageDraw.Draw(mask).ellipse((50, 35, 420, 305), 255)
    front = ImageOps.fit(photo, SIZE)
    front.putalpha(mask.filter(ImageFilter.GaussianBlur((2, 5, 10)[number % 3])))
    return _above_shadow(front, mask, 12, 0.55)


def card(photo, number):
    """A rounded card with a drop shadow. It has text, a button, and a photo or a gradient."""
    front = Image.new("RGB", SIZE, ("#ffffff", "#f4f1ea", "#23272f")[number % 3])
    if number % 2:
        ends = [photo.getpixel((x, 200)) for x in (100, 400)]
        photo = ImageOps.colorize(Image.linear_gradient("L").rotate(90), *ends)
    front.paste(ImageOps.fit(photo, (360, 150)), (60, 45))
    draw = ImageDraw.Draw(front)
    draw.text((80, 208), "A weekend away", "#71798a", font_size=24)
    draw.rounded_rectangle((80, 250, 190, 282), 8, "#2f6fed")
    draw.text((98, 257), "Read more", "white", font_size=15)
    large = Image.new("L", (4 * SIZE[0], 4 * SIZE[1]))
    ImageDraw.Draw(large).rounded_rectangle((240, 180, 1679, 1199), 70, 255)
    front.putalpha(mask := large.reduce(4))
    return _above_shadow(front, mask, (10, 16)[number // 2 % 2], (0.35, 0.6)[number // 3 % 2])


def _above_shadow(front, mask, blur, opacity):
    shadow = Image.new("RGBA", SIZE)
    moved = Image.fromarray(np.roll(np.asarray(mask), (10, 5), (0, 1)))
    shadow.putalpha(moved.filter(ImageFilter.GaussianBlur(blur)).point(lambda v: v * opacity))
    return Image.alpha_composite(shadow, front)
