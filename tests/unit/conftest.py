import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def without_tensorflow(request):
    """Run by themselves, as `make test` runs them, these tests must not start TensorFlow."""
    yield
    if all(item.path.is_relative_to(Path(__file__).parent) for item in request.session.items):
        assert "tensorflow" not in sys.modules, "a test that needs it belongs in tests/integration"
