import sys
from pathlib import Path

# The tests import this folder's modules as write_pins.py does, which runs without pytest.
sys.path.append(str(Path(__file__).parent))
