import pytest

from femtolab.compute.buffers import allocate
from femtolab.errors import DeviceError


def test_a_buffer_may_be_empty_and_one_too_large_is_refused_with_advice(device):
    assert allocate(device, 0).size > 0
    with pytest.raises(DeviceError, match=r"allows [\d,]+ MiB\. Use less\.$"):
        allocate(device, device.cl.max_mem_alloc_size + 1, "Use less.")
