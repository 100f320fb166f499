# Every target first sets up whatever is missing. Needs Python 3.10+, CMake and a C++ compiler.
PYTHON ?= python3
OUT ?= out/demo
# Its own domain keeps the bag's /tf and /clock away from a robot on this machine.
DEMO_DOMAIN ?= 86
BIN := .venv/bin
WALL := out/simulated-wall
# These run several processes each, so they get the machine to themselves.
DDS_TESTS := test/nodes test/launch_files test/cli/test_up.py test/cli/test_doctor.py

ifdef ROS_DISTRO
# A sourced ROS 2 is used as it is.
VENV_OPTIONS := --system-site-packages
RUN := . .venv/workspace/install/local_setup.sh && PYTHONPATH="$(CURDIR):$$PYTHONPATH"
else
ROS_WHEELS := -r tools/ros/requirements.txt
endif

.PHONY: setup demo test bench
setup: .venv/built

.venv/installed: setup.py tools/requirements.txt tools/ros/requirements.txt
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	touch .venv/COLCON_IGNORE
	$(BIN)/pip install --quiet -r tools/requirements.txt $(ROS_WHEELS) \
		--editable . --config-settings editable_mode=compat
	touch $@

.venv/built: .venv/installed CMakeLists.txt package.xml $(wildcard msg/* srv/* scripts/* tools/ros/*.*)
	$(BIN)/python tools/ros/build.py
	touch $@

$(WALL): | setup
	$(BIN)/orchard simulate --out $@

demo: setup $(if $(BAG),,$(WALL))
	$(RUN) ROS_DOMAIN_ID=$(DEMO_DOMAIN) $(BIN)/orchard up yolofuse --local --no-loop \
		--bag "$${BAG:-$(WALL)}" --camera "$${CAMERA:-generic}" --out "$(OUT)"

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	export ORCHARD_TEST_CACHE=$$(mktemp -d) && trap 'rm -rf "$$ORCHARD_TEST_CACHE"' EXIT && \
	$(RUN) OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(DDS_TESTS:%=--ignore %) && \
	$(RUN) $(BIN)/pytest $(DDS_TESTS)

bench: setup
	for name in $${ONLY:-speed node versus locating models mapping closed_loop lengths aerial}; do \
		$(RUN) $(BIN)/python benchmarks/$$name.py || exit; done
