"""`orchard run` on a bag and on one ten times as long, and the time of `orchard --help`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import heading, run_command, table
from versus import drive_with

from orchard_perception.simulation.recording import write_bag

if __name__ == "__main__":
    heading("orchard run with OrchardNet and the map, 640x480")
    rows, drive = [], drive_with((640, 480), 50)
    for frames in (4, 4, 300, 3000):  # the first fills the caches; the second times the start
        with tempfile.TemporaryDirectory() as folder:
            write_bag(replace(drive, frames=frames), bag := Path(folder, "bag"))
            options = "--model", "orchardnet", "--target-frame", "odom", "--out", folder
            rows.append((frames, *run_command("run", bag, *options)[:2]))
    table(("frames", "seconds", "memory (MB)"), rows[1:])
    table(("--help (s)",), [(float(np.median([run_command("--help")[0] for _ in range(9)])),)])
