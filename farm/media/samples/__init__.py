"""The bundled photographs. CREDITS.md gives their origins."""

from pathlib import Path

ASTRONAUT = Path(__file__).with_name("astronaut.png")
COFFEE = Path(__file__).with_name("coffee.png")
