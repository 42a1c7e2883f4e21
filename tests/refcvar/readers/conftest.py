import pytest


@pytest.fixture
def write_model(tmp_path):
    def write(text, name="model.nm"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write
