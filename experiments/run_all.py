"""Run every experiment. Usage: python experiments/run_all.py [FOLDER for the figures]"""

import sys
from importlib import import_module
from pathlib import Path

from common import show

for script in sorted(Path(__file__).parent.glob("e[0-9]_*.py")):
    show(import_module(script.stem).run, *sys.argv[1:2])
