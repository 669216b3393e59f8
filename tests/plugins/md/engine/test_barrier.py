"""The barrier across work-groups, which lets one resident kernel take many steps."""

from unittest.mock import Mock

import pyopencl as cl
import pytest

from femtolab.plugins import md
from femtolab.plugins.md.engine import step_kernel
from tests.plugins.md.engine.support import CPU_SHAPE, liquid, same_bits

ATTEMPTS = 12


def run_with(plan, device):
    """Every step adds sums across the groups, and the lists are rebuilt several times."""
    run, thermostat = md.Run(timeblocks=1, steps_per_timeblock=30), md.NVT(temperature=1.0)
    simulation = md.Simulation(
        liquid(), [md.LennardJones()], thermostat, run, plan=plan.replace(skin=0.15), device=device
    )
    simulation.run()
    return simulation


@pytest.fixture
def cpu(device):
    if device.kind != "cpu":
        pytest.skip("needs a CPU device")
    return device


@pytest.mark.kernels
def test_two_resident_groups_finish_with_the_bits_of_launches(cpu, caplog):
    if cpu.cl.max_compute_units < 2:
        pytest.skip("needs two cores")
    plan = CPU_SHAPE.replace(work_groups=2)
    expected = run_with(plan, cpu).configuration
    # On a busy machine one group may start too late, and the run then falls back to launches.
    for _ in range(ATTEMPTS):
        caplog.clear()
        simulation = run_with(plan.replace(resident=True), cpu)
        assert same_bits(simulation.configuration, expected)
        if simulation.plan.resident and not caplog.text:
            return
    pytest.fail(f"None of {ATTEMPTS} runs stayed resident: {caplog.text}")


def test_a_stalled_barrier_falls_back_to_launches_with_the_same_bits(cpu, caplog, monkeypatch):
    plan = CPU_SHAPE.replace(work_groups=cpu.cl.max_compute_units + 1)
    expected = run_with(plan, cpu).configuration
    monkeypatch.setattr(type(cpu.cl), "max_compute_units", plan.work_groups)  # one more than can run at once
    simulation = run_with(plan.replace(resident=True), cpu)
    assert "did not run together" in caplog.text
    assert same_bits(simulation.configuration, expected)


@pytest.fixture
def lingering(cpu):
    if not step_kernel.lingers(Mock(shape="cpu", resident=False, batched=False), cpu):
        pytest.skip("needs several x86 cores")
    return cpu


@pytest.mark.kernels
@pytest.mark.parametrize("groups", [2, 7])
def test_launches_that_linger_give_the_bits_of_a_launch_for_each_phase(lingering, monkeypatch, groups):
    plan = CPU_SHAPE.replace(work_groups=groups)
    runs = [run_with(plan, lingering).configuration for _ in range(5)]  # each is cut short elsewhere
    monkeypatch.setattr(step_kernel, "lingers", lambda plan, device: False)
    expected = run_with(plan, lingering).configuration
    assert all(same_bits(run, expected) for run in runs)


def test_a_launch_whose_groups_never_wait_takes_many_steps(lingering, monkeypatch):
    run, plan = md.Run(timeblocks=1, steps_per_timeblock=300), CPU_SHAPE.replace(work_groups=1)
    simulation = md.Simulation(
        liquid(), [md.LennardJones()], md.NVT(temperature=1.0), run, plan=plan, device=lingering
    )
    simulation.burst_steps = 100
    bursts = simulation.run_bursts()
    next(bursts)
    first_step, launch = simulation.step, Mock(wraps=cl.enqueue_nd_range_kernel)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", launch)
    next(bursts)
    assert launch.call_count < (simulation.step - first_step) / 4
