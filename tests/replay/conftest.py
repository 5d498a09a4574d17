import pytest

from tests.replay.support import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
