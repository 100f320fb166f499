"""Fruit detection and 3D location for harvesting robots."""

import os
from pkgutil import extend_path

# The generated msg/ and srv/ lie in colcon's copy of the package, which a source tree or a pip
# installation earlier on the path would otherwise hide.
__path__ = extend_path(__path__, __name__)
os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # or it warns of each tag of each GeoTIFF
