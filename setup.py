"""For pip: the `orchard` command and the Python API, which need no ROS. colcon uses CMake."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
shared = [path for top in ("config", "resource") for path in Path(top).rglob("*") if path.is_file()]

setup(
    name="orchard_perception",
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    python_requires=">=3.12",  # Jazzy's, which its nodes must run in
    packages=find_packages(include=["orchard_perception*"]),
    package_data={"orchard_perception.reporting": ["templates/*"]},
    data_files=[(f"share/orchard_perception/{path.parent}", [str(path)]) for path in shared],
    entry_points={"console_scripts": ["orchard = orchard_perception.cli.main:main"]},
    extras_require={"label": ["transformers>=5.27"]},
    install_requires=[
        "huggingface-hub>=2.9",
        "imagesize>=2.0",
        "jinja2>=3.1",
        "lxml>=6.2",
        "mcap>=1.7",
        "numba>=0.68",
        "onnx>=1.24",
        "onnxscript>=0.7",
        "openvino>=2026.5",
        "pillow>=13.1",
        "pycocotools>=2.0.11",
        "pydantic>=2.14",
        "pyshp>=3.2",
        "pyyaml>=6.0",
        "rich>=15.0",
        "rosbags>=0.11.11",
        "safetensors>=0.8",
        "scikit-learn>=1.10",
        "timm>=1.1",
        "typer>=0.37",
        "zstandard>=0.26",
        # Jazzy's NumPy, and the last releases that work with it.
        "numpy>=1.26",
        "opencv-python-headless>=4.11",
        "rasterio>=1.4.4",
        "scipy>=1.17",
        # NVIDIA's builds for Jetson are pre-releases. Without the a0, pip would replace them.
        "torch>=2.8.0a0",
        "torchvision>=0.22.0a0",
    ],
)
