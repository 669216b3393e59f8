import pytest

from tests.plugins.md.gui.driver import Driver, write_drift


@pytest.fixture
def user(qtbot, window):
    """The Dynamics workspace, showing its first preset."""
    driver = Driver(qtbot, window)
    driver.settle()
    return driver


@pytest.fixture
def drift(tmp_path):
    return write_drift(tmp_path / "drift.h5")


@pytest.fixture
def replay(user, drift):
    user.open(drift)
    return user
