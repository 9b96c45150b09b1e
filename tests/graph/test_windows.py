import math
from itertools import product

import pytest

from modelport.graph import Window


@pytest.mark.parametrize("drops_last", [False, True])
def test_rounding_up_gives_the_count_of_ceil_mode(drops_last):
    for size, kernel, stride, before, after in product(range(4, 10), range(1, 5), range(1, 5), range(3), range(3)):
        if max(before, after) >= kernel:
            continue
        count = math.ceil((size + before + after - kernel) / stride) + 1
        count -= drops_last and (count - 1) * stride >= size + before
        window = Window.make([kernel], [stride], pads=[before, after])
        for sizes in ([size], ["open"], None):
            rounded = window.rounded_up(sizes, drops_last=drops_last)
            assert rounded.output_sizes([size]) == (count,), (size, window, sizes)
            assert not (drops_last and rounded.may_see_only_padding)
