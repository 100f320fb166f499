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
    python_requires=">=3.10",
    packages=find_packages(include=["orchard_perception*"]),
    package_data={"orchard_perception.reporting": ["templates/*"]},
    data_files=[(f"share/orchard_perception/{path.parent}", [str(path)]) for path in shared],
    entry_points={"console_scripts": ["orchard = orchard_perception.cli.main:main"]},
    extras_require={"label": ["transformers>=4.56"]},
    install_requires=[
        "huggingface-hub>=0.25",
        "imagesize>=2",
        "jinja2>=3",
        "lxml>=5",
        "mcap>=1.2",
        "numba>=0.60",
        "numpy>=1.24",
        "onnx>=1.16",
        "opencv-python-headless>=4.8",
        "openvino>=2025.1",
        "pillow>=9.4",
        "pycocotools>=2.0.8",
        "pydantic>=2.7",
        "pyyaml>=6",
        "pyshp>=2.3",
        "rasterio>=1.4",
        "rich>=13",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scikit-learn>=1.3",
        "scipy>=1.10",
        "timm>=1.0.10",
        "torch>=2.5",
        "torchvision>=0.20",
        "typer>=0.15",
        "zstandard>=0.22",
    ],
)
