"""python -m benchmarks.feeds chart|speed"""

import argparse

from benchmarks.feeds import chart, speed

PARTS = {"chart": chart.main, "speed": speed.main}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=PARTS)
PARTS[parser.parse_args().part]()
