"""The fast colour quantizer: summarise an image, design a palette, and map the pixels."""
