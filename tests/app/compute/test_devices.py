import gc
import os
import weakref
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from femtolab.compute import devices, find_device, list_devices
from femtolab.compute.programs import ProgramCache
from femtolab.compute.workloads import PlanKey, remember_plan, tuned_plan
from femtolab.errors import BuildError, DeviceError

SOURCE = "kernel void fill(global int *x) { x[0] = VALUE; }"


def filled(device, program):
    queue, result = device.new_queue(), np.zeros(1, np.int32)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 4)
    program.kernel("fill")(queue, (1,), None, buffer)
    cl.enqueue_copy(queue, result, buffer)
    return result[0]


def test_gpus_come_first_and_a_device_is_chosen_by_index_or_name(device):
    kinds = [found.is_gpu for found in list_devices()]
    assert kinds == sorted(kinds, reverse=True)
    assert find_device(str(device.index)).name == device.name
    assert device.name[2:12].lower() in find_device(device.name[2:12].upper()).name.lower()
    for choice in ("no such device", 99):
        with pytest.raises(DeviceError, match="No device matches"):
            find_device(choice)


@pytest.mark.kernels
def test_programs_are_cached_by_source_and_defines(device):
    first = device.build(SOURCE, {"VALUE": 3})
    assert device.build(SOURCE, {"VALUE": 3}) is first
    assert [filled(device, program) for program in (first, device.build(SOURCE, {"VALUE": True}))] == [3, 1]
    with pytest.raises(BuildError, match="VALUE"):
        device.build(SOURCE)


def test_a_context_outlives_its_device_once_it_has_had_work(device, monkeypatch):
    parents = device.context
    # As in a forked child, which has no context yet.
    monkeypatch.setattr(devices, "os", SimpleNamespace(getpid=lambda: 0, environ=os.environ))
    monkeypatch.setattr(devices, "_worked_in", set())
    probed = find_device(device.index)
    assert probed.context != parents
    program = weakref.ref(probed.build(SOURCE, {"VALUE": 5}))
    assert find_device(device.index).build(SOURCE, {"VALUE": 5}) is program()
    del probed
    gc.collect()
    assert program() is None

    used = find_device(device.index)
    program = weakref.ref(used.build(SOURCE, {"VALUE": 5}))
    used.new_queue()
    del used
    gc.collect()
    later = find_device(device.index)
    assert later.build(SOURCE, {"VALUE": 5}) is program()
    assert filled(later, program()) == 5


def test_a_later_job_sees_a_header_that_was_edited(device, tmp_path):
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        later = find_device(device.index)
        program = later.build(f'#include "value.h"\n{SOURCE}', options=[f"-I{tmp_path.as_posix()}"])
        assert filled(later, program) == value


def test_a_damaged_cached_program_is_built_again(device, tmp_path, monkeypatch):
    monkeypatch.setenv("FEMTOLAB_HOME", str(tmp_path))
    ProgramCache(device.context, device.fingerprint).build(SOURCE, ("-DVALUE=7",))
    for path in tmp_path.glob("cache/programs/*"):
        path.write_bytes(path.read_bytes()[:200])
    assert filled(device, ProgramCache(device.context, device.fingerprint).build(SOURCE, ("-DVALUE=7",))) == 7


def test_a_plan_is_remembered_for_its_source_and_size_only(device):
    remember_plan(device, PlanKey("demo", "source", "small"), {"size": 64})
    assert tuned_plan(device, PlanKey("demo", "source", "small")) == {"size": 64}
    assert tuned_plan(device, PlanKey("demo", "edited", "small")) is None
    assert tuned_plan(device, PlanKey("demo", "source", "large")) is None


def test_a_plan_that_its_owner_refuses_is_passed_over(device, caplog):
    key = PlanKey("demo", "source", "small")
    remember_plan(device, key, {"size": 64, "colour": "red"})
    assert tuned_plan(device, key, lambda plan: (lambda size: size)(**plan)) is None
    assert "colour" in caplog.text
