"""Build the package with colcon, in a workspace inside this virtual environment.

Without a sourced ROS 2 it builds on the environment's wheels. The environment's Python then finds
the source tree and the generated messages with nothing sourced.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
VENV = Path(sys.prefix)
WORKSPACE = VENV / "workspace"
ON_WHEELS = "ROS_DISTRO" not in os.environ

MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Field lists only.</description>
  <maintainer email="maintainers@orchard-perception.example">maintainers</maintainer>
  <license>Apache-2.0</license><buildtool_depend>ament_cmake</buildtool_depend>{depends}
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project({name})
foreach(package ament_cmake rosidl_default_generators {needs})
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES {needs})
ament_export_dependencies(rosidl_default_runtime)
ament_package()
"""


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its date, and so is not built again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # an installed file is a hard link into uv's cache
        path.write_text(text)


def forget_foreign_include_folders() -> None:
    """The wheels' CMake files name folders of the machine that built them."""
    for path in VENV.glob("share/*/cmake/*rosidl_generator_pyExport.cmake"):
        text = re.sub(r'(INTERFACE_INCLUDE_DIRECTORIES) "[^"]*"', r'\1 ""', path.read_text())
        write_if_changed(path, text)


def declare_missing_interfaces() -> None:
    packages = yaml.safe_load(Path(__file__).with_name("interfaces.yaml").read_text())
    for name, messages in packages.items():
        folder = WORKSPACE / "src" / name
        for message, fields in messages.items():
            write_if_changed(folder / "msg" / f"{message}.msg", "\n".join(fields) + "\n")
        needs = sorted(set(re.findall(r"(\w+)/", str(messages))))
        depends = "".join(f"<depend>{need}</depend>" for need in needs)
        files = " ".join(f"msg/{message}.msg" for message in messages)
        write_if_changed(folder / "package.xml", MANIFEST.format(name=name, depends=depends))
        write_if_changed(
            folder / "CMakeLists.txt", CMAKE.format(name=name, files=files, needs=" ".join(needs))
        )


def copy_package() -> None:
    """CMake refuses to export NumPy's headers from a virtual environment inside the source."""
    target = WORKSPACE / "src" / "orchard_perception"
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(
        REPOSITORY, target, ignore=shutil.ignore_patterns(".*", "out", "build", "install")
    )


def build() -> None:
    environment = os.environ | {"PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    if ON_WHEELS:
        environment |= {"AMENT_PREFIX_PATH": str(VENV), "CMAKE_PREFIX_PATH": str(VENV)}
    command = [sys.executable, "-m", "colcon", "build", "--merge-install"]
    command += ["--cmake-args", f"-DPython3_EXECUTABLE={sys.executable}", "-Wno-dev"]
    subprocess.run(command, cwd=WORKSPACE, env=environment, check=True)


def expose() -> None:
    for library in (WORKSPACE / "install" / "lib").glob("*.so"):
        (VENV / "lib" / library.name).unlink(missing_ok=True)
        (VENV / "lib" / library.name).symlink_to(library)
    (generated,) = (WORKSPACE / "install").glob("lib/python*/site-packages")
    # The source tree comes first, so that edits take effect without another build.
    paths = Path(sysconfig.get_path("purelib"), "orchard_workspace.pth")
    paths.write_text(f"{REPOSITORY}\n{generated}\n")


if __name__ == "__main__":
    if ON_WHEELS:
        forget_foreign_include_folders()
        declare_missing_interfaces()
    copy_package()
    build()
    if ON_WHEELS:
        expose()
