"""Print the largest error of each inline elementary function, in units of the last place.

The reference is the C library's long double, which on x86-64 has 11 bits more than f64.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests/compiler"))

from ulps import FLOATS, largest_errors

if __name__ == "__main__":
    single, double = (largest_errors(dtype, "host", 1 << 17) for dtype in FLOATS)
    for name in single:
        print(f"{name:10} f32 {single[name]:5.2f}  f64 {double[name]:5.2f}")
