import pytest

from tests.expression.support import UNKNOWN, value


@pytest.mark.parametrize("text", ["", "May", "éa", "a😀"])
def test_substring_is_a_slice_up_to_the_very_end(text):
    for start in range(-1, len(text) + 2):
        for end in range(-1, len(text) + 2):
            right = text[start:end] if 0 <= start <= end <= len(text) else UNKNOWN
            assert value("t.substring(a, b)", t=text, a=start, b=end) == right
