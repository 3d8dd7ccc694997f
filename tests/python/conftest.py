"""What several of the test files need."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from trainrt._library import installed_path


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell's background job begins with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    folder, script = (
        tmp_path_factory.mktemp("made") / "files",
        Path(__file__).parents[1] / "manual/stand_ins.py",
    )
    subprocess.run([sys.executable, script, installed_path("command"), folder], check=True)
    return folder


@pytest.fixture
def files(stand_ins, tmp_path, monkeypatch):
    """The test runs in a new folder, with a tiny model and chats under the names that the manual uses."""
    folder = shutil.copytree(stand_ins, tmp_path / "files")
    monkeypatch.chdir(folder)
    return folder
