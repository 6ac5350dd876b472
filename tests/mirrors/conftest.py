import pytest

from tests.mirrors.scene import Scene


@pytest.fixture
def scene(hub, plane, prefix):
    return Scene(hub, plane, prefix)
