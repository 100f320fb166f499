#!/bin/sh
# Makes the virtual environment VENV anew, with the package and the locked libraries.
# Usage, from the Makefile: UV=PROGRAM install.sh VENV PYTHON_VERSION WHEELS
set -eu
venv=$1
version=$2
wheels=$3
requirements=tools/requirements

fail() {
    echo "$*" >&2
    exit 1
}

install() {
    "$UV" pip install --quiet --python "$venv" --compile-bytecode "$@"
}

# apt builds ROS for the system's Python, whatever comes first on the PATH.
python_of_ros() {
    for python in /usr/bin/python3 python3; do
        "$python" -c 'import sys, rclpy.node; print(sys.executable)' 2>/dev/null && return
    done
    fail "No python3 can import the rclpy of ROS 2 $ROS_DISTRO; put its Python first on the PATH."
}

# pyenv hides each Python but the one that is asked for.
python_of_version() {
    PYENV_VERSION=$version "$UV" python find --system "$version" 2>/dev/null
}

echo "Installing the libraries into $venv"
if [ -n "${ROS_DISTRO:-}" ]; then
    python=$(python_of_ros)
    "$UV" venv --quiet --clear --system-site-packages --python "$python" "$venv"
    # The lock gives the versions alone, since this ROS needs no wheels.
    [ "$ROS_DISTRO" != jazzy ] || wheels=jazzy
    install --constraints "$requirements/$wheels.txt" \
        --requirements "$requirements/checks.in" --requirements setup.py --extra label
else
    python_of_version >/dev/null || "$UV" python install --no-bin "$version" 2>/dev/null ||
        fail "Python $version is missing and could not be downloaded; install it with its headers."
    python=$(python_of_version)
    "$UV" venv --quiet --clear --python "$python" "$venv"
    install --requirements "$requirements/$wheels.txt"
fi
touch "$venv/COLCON_IGNORE"
install --no-deps --no-build-isolation --editable . --config-setting editable_mode=compat
