from pathlib import Path

import pytest

from mtl.serving.versions import oldest_first


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("v1.pb v10.pb v9.pb", "v1.pb v9.pb v10.pb"),
        ("r/10/m2.pb r/9/m2.pb", "r/9/m2.pb r/10/m2.pb"),
        ("v1.10.pb v1.9.pb v2.0.pb", "v1.9.pb v1.10.pb v2.0.pb"),
        ("first.pb v10.pb v9.pb", "first.pb v9.pb v10.pb"),
        ("r10/v10.pb r9/v9.pb", "r9/v9.pb r10/v10.pb"),
        ("march.pb april.pb", "march.pb april.pb"),
        ("12-2025.pb 01-2026.pb", "12-2025.pb 01-2026.pb"),
    ],
)
def test_names_that_differ_only_in_a_number_are_ordered_by_it(given, expected):
    assert list(map(str, oldest_first(list(map(Path, given.split()))))) == expected.split()
