"""A processor farm, its simulator, and a colour quantizer.

`__init__.pyi` lists the public names, for editors and for `lazy_loader`, which imports each on its
first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
