import numpy as np
import pytest

from femtolab.compute import Kernel, WorkQueue, declare_structs, struct_packer
from femtolab.errors import DeviceError, InputError

INNER = np.dtype([("wide", "i8"), ("narrow", "u1")], align=True)
OUTER = np.dtype([("first", "i2"), ("inner", INNER, 2), ("grid", "f4", (2, 2)), ("last", "i1")], align=True)
SOURCE = """
kernel void unpack(Outer s, global float *out) {
    out[0] = sizeof(Outer), out[1] = s.first, out[2] = s.inner[1].wide, out[3] = s.inner[1].narrow;
    out[4] = s.grid[1][0], out[5] = s.last;
}
kernel void shift(global float *x, int whole, float part, float2 pair) {
    x[get_global_id(0)] += whole + part + pair.y;
}"""


@pytest.fixture
def program(device):
    return device.build(declare_structs(Inner=INNER, Outer=OUTER) + SOURCE)


def test_a_named_buffer_is_made_again_only_to_grow(device):
    work = WorkQueue(device, "Ask for less.")
    first = work.upload("a", range(100), np.int32)
    assert work.zeroed("a", 8) is first
    assert work.download(first, (3,), np.int32, start=4).tolist() == [0, 2, 3]
    assert work.buffer("a", 404).size == work.buffer_bytes == 404
    with pytest.raises(DeviceError, match="Ask for less"):
        work.buffer("a", device.cl.max_mem_alloc_size + 1)


def test_later_launches_take_python_numbers_and_are_timed_on_request(device, program):
    work, shift = WorkQueue(device), Kernel(program.kernel("shift"))
    x, pair = work.write("x", np.zeros(4, np.float32)), np.array([0, 10], np.float32)
    work.run(shift, (4,), (1,), x, np.int32(1), np.float32(0.5), pair)
    work.set_timed(True)
    work.stage = "second"
    work.run(shift, (4,), (1,), x, 2, 0.25, 2 * pair)
    assert work.read(x, np.empty(4, np.float32)).tolist() == [33.75] * 4
    assert work.take_stage_ms()["second"] > 0
    work.set_timed(False)
    work.scramble()
    assert np.isnan(work.read(x, np.empty(4, np.float32))).all()
    assert not work.take_stage_ms()


def test_the_device_sees_a_padded_struct_as_it_was_packed(device, program):
    work = WorkQueue(device)
    out, packed = work.buffer("out", 24), struct_packer(OUTER).pack(-1, 2, 3, -4, 5, 6, 7, 8.5, 9, -10)
    work.run(Kernel(program.kernel("unpack")), (1,), (1,), packed, out)
    assert work.download(out, (6,), np.float32).tolist() == [OUTER.itemsize, -1, -4, 5, 8.5, -10]


@pytest.mark.parametrize(
    ("dtype", "cause"),
    [
        (np.dtype([("a", "u1"), ("b", "f4")]), "align=True"),
        (np.dtype([("a", "c8")], align=True), "complex64"),
    ],
)
def test_a_struct_that_a_kernel_would_misread_is_refused(dtype, cause):
    with pytest.raises(InputError, match=cause):
        declare_structs(Bad=dtype)
