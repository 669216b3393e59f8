import bz2
import gzip

import pytest

from femtolab.errors import InputError
from femtolab.packed import read_unpacked

TEXT = b"1 2 3\n" * 100


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
@pytest.mark.parametrize("name", ["a.txt", "a.gz"])
def test_the_content_tells_the_packing(pack, name, tmp_path):
    (tmp_path / name).write_bytes(pack(TEXT))
    assert read_unpacked(tmp_path / name, 1000) == TEXT and read_unpacked(tmp_path / name, 5) == TEXT[:5]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
@pytest.mark.parametrize("ending", [b"", b"\xff" * 40])
def test_damage_is_named(pack, ending, tmp_path):
    (tmp_path / "a").write_bytes(pack(TEXT)[:14] + ending)
    with pytest.raises(InputError, match=r"damaged [gb]zip2? file, or was cut short"):
        read_unpacked(tmp_path / "a", 1000)
