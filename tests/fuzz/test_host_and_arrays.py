import numpy as np

from femtolab.plugins.arrays import open_array, regions, statistics
from femtolab.session import Session, follow_move
from tests.fuzz.mutation import fuzz_file, fuzz_text


def test_sessions(tmp_path):
    def read(path):
        session = Session.load(path)
        for file in session.missing_files(session.workspaces):
            follow_move(file, session.folder, tmp_path)

    state = {"settings": {"limit": 3}, "file": "/gone/run.h5"}
    Session(workspaces={"a": state}, files={"a": ["/gone/run.h5"]}).save(tmp_path / "session.json")
    fuzz_file(tmp_path / "session.json", read)


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6, dtype=">f4").reshape(2, 3))
    fuzz_file(tmp_path / "a.npy", lambda path: statistics(open_array(path)))


def test_regions():
    fuzz_text("0:10, :, -5", lambda text: regions.parse(text, (20, 30, 40)))
