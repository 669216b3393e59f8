"""Replicas are right, and nothing that happens beside one changes a bit of it."""

import numpy as np
import pytest

from femtolab.errors import InputError
from femtolab.plugins import md
from femtolab.plugins.md.engine import batch, buffers
from femtolab.plugins.md.engine.control import Phase
from tests.plugins.md.engine.support import assert_exact_forces, jittered, liquid, same_bits, symmetric

LJ = md.LennardJones(cutoff=2.5)
RUN = md.Run(timeblocks=4, steps_per_timeblock=30)
MIRRORED = md.ComputePlan(work_group_size=64, rebuild="all_pairs")


def add(ensemble, temperature=1.0, run=RUN, start=None, potential=LJ, **options):
    start = start or liquid(seed=round(10 * temperature))
    return ensemble.add(start, [potential], md.NVT(temperature=temperature), run, **{"seed": 1} | options)


def alone(device, *arguments, **options):
    replica = add(ensemble := md.Ensemble(device), *arguments, **options)
    ensemble.run()
    return replica


def test_replicas_follow_single_runs_and_share_a_launch(device, monkeypatch):
    cases = [(0.8, 0.8442, 1.0), (1.5, 0.7, 1.0), (2.0, 0.95, 0.6)]
    parts = [
        (
            md.Configuration.from_lattice("fcc", (4, 4, 4), density, temperature=2.0, seed=k),
            [md.LennardJones(cutoff=2.5, epsilon=epsilon)],
            md.NVT(temperature=temperature),
            md.Run(timeblocks=4, steps_per_timeblock=16),
        )
        for k, (temperature, density, epsilon) in enumerate(cases)
    ]
    ensemble, launched, run = md.Ensemble(device), [], batch.Batch.run
    for each in parts:
        ensemble.add(*each)
    monkeypatch.setattr(batch.Batch, "run", lambda *a: launched.append(len(a[1])) or run(*a))
    blocks = list(ensemble.run_timeblocks())
    assert set(launched) == {3}
    assert [(block.index, block.replicas) for block in blocks] == [(k, [0, 1, 2]) for k in range(4)]
    for replica, each in zip(ensemble, parts, strict=True):
        single = md.Simulation(*each, device=device)
        for block, known in zip(blocks, single.run_timeblocks(), strict=True):
            rows = block.scalars[replica.index]
            assert rows.steps.tolist() == known.scalars.steps.tolist()
            assert rows.times == pytest.approx(known.scalars.times)
            for name, column in known.scalars.values.items():
                assert rows[name] == pytest.approx(column, rel=1e-4, abs=2e-2), name
        assert replica.summary().means == pytest.approx(single.summary().means, rel=1e-4, abs=2e-2)
        assert replica.status()["pressure"] == pytest.approx(single.status()["pressure"], abs=1e-3)
        assert replica.configuration.positions == pytest.approx(single.configuration.positions, abs=1e-4)


@pytest.mark.parametrize(
    "plan",
    [pytest.param(md.ComputePlan(), marks=pytest.mark.modest_gpu), MIRRORED],
    ids=["default", "mirrored"],
)
def test_neither_neighbours_nor_groups_nor_bursts_change_a_bit(device, plan):
    known = alone(device, plan=plan.replace(work_groups=1))
    ensemble = md.Ensemble(device)
    add(ensemble, 3.0, plan=plan)
    beside = add(ensemble, plan=plan)
    add(ensemble, 0.5, md.Run(timeblocks=2, steps_per_timeblock=30), plan=plan)
    shared_out = add(ensemble, plan=plan.replace(work_groups=3))
    for burst in ensemble.run_bursts(seconds=1e-3):
        beside.snapshot()
        if burst.ends_block and len(ensemble) == 4:
            late = add(ensemble, plan=plan)
    for replica in (beside, shared_out, late):
        assert same_bits(replica.configuration, known.configuration)
        assert replica.summary().means == pytest.approx(known.summary().means, rel=1e-12)
    assert [replica.step for replica in ensemble] == [120, 120, 60, 120, 120]


def test_mirrored_lists_miss_no_pair_and_grow_alone(device):
    """The first two have all their particles in a corner, and so far more neighbours than expected."""
    rng, ensemble, potentials = np.random.default_rng(3), md.Ensemble(device), []
    run = md.Run(timeblocks=1, steps_per_timeblock=25)
    for lengths, box in [((7, 7, 8), (14, 15, 16)), ((8, 8, 7), (20, 21, 22)), ((9, 8, 7), None)]:
        start = jittered(rng, lengths, types=2)
        places = start.positions[:251] % lengths
        start = md.Configuration(places, box or lengths, types=start.types[:251], type_names="AB")
        start.draw_velocities(2.0, 1)
        potentials.append(md.LennardJones(sigma=symmetric(rng, 2, 0.6, 0.7), cutoff=2.5))
        add(ensemble, 2.0, run, start, potentials[-1], plan=MIRRORED)
    ensemble.run()
    for replica, potential in zip(ensemble, potentials, strict=True):
        assert_exact_forces(replica.snapshot(), potential, replica.configuration)


def test_lists_made_from_coarse_places_miss_no_pair(device):
    """Pairs close in head-on along the diagonal, where rounding their places matters most."""
    rng, ensemble, weak = np.random.default_rng(1), md.Ensemble(device), 1e-9
    sites = 1.4 * np.indices((5, 5, 5)).reshape(3, -1).T + rng.uniform(0, 0.05, (125, 3))
    start = md.Configuration([*sites, *sites + rng.uniform(3.29, 3.33, (125, 1)) / 3**0.5], (7, 7, 7))
    start.velocities[:125], start.velocities[125:] = 0.6, -0.6
    options = {"plan": MIRRORED.replace(skin=0.11), "save": md.Save(every=1)}  # the least that is listed so
    parts = (
        [md.InversePower(exponent=1, epsilon=weak, cutoff=3.2, shift="none")],
        md.NVT(temperature=0.36, dt=0.005),
    )
    ensemble.add(start, *parts, RUN.replace(timeblocks=1), **options)
    frames = [frame for burst in ensemble.run_bursts() for frame in burst.frames(0)]
    assert len(frames) == 30
    for frame in frames:
        apart = frame.positions[:, None].astype(float) - frame.positions
        apart -= frame.box.lengths * np.rint(apart / frame.box.lengths)
        r = np.linalg.norm(apart, axis=2) + 9 * np.eye(len(frame))
        errors = frame.forces / weak - (((r < 3.2) / r**3)[..., None] * apart).sum(axis=1)
        assert abs(errors[abs(r - 3.2).min(axis=1) > 1e-5]).max() < 1e-3


def test_one_that_blows_up_stops_alone(device, caplog):
    ensemble = md.Ensemble(device)
    wild, calm = add(ensemble), add(ensemble)
    present = []
    for block in ensemble.run_timeblocks():
        present.append(block.replicas)
        if block.index == 1 and not wild.error:
            wild.integrator = md.NVT(temperature=1.0, dt=0.09)
    assert present == [[0, 1], [0, 1], [1], [1]]
    assert ensemble.failed == [wild] and isinstance(wild.error, md.SimulationError)
    assert "Replica 0 has stopped. The run blew up" in caplog.text
    assert [summary and summary.steps for summary in ensemble.run()] == [None, 120]
    known = alone(device).configuration
    assert same_bits(calm.configuration, known)
    wild.integrator, wild.error = md.NVT(temperature=1.0), None
    ensemble.run()
    assert same_bits(wild.configuration, known)


def test_files_resume_bit_for_bit_with_others_or_alone(device, tmp_path):
    paths, options = [tmp_path / f"{k}.h5" for k in range(3)], {"save": md.Save(every=10)}
    known = [alone(device, 1.0 + k, output="memory", **options) for k in range(3)]
    with md.Ensemble(device) as ensemble:
        for k, path in enumerate(paths):
            add(ensemble, 1.0 + k, output=path, **options)
        for burst in ensemble.run_bursts(seconds=1e-4):
            if burst.progress.done > 60:
                break
    with md.Ensemble.resume(paths[:2], device=device) as resumed:
        assert [replica.finished_blocks for replica in resumed] == [2, 2]
        resumed.run()
    md.Simulation.resume(paths[2], device=device).run()
    for path, replica in zip(paths, known, strict=True):
        with md.open_trajectory(path) as found, replica.trajectory() as expected:
            assert [frame.step for frame in found] == list(range(0, 121, 10))
            assert all(np.array_equal(a.positions, b.positions) for a, b in zip(found, expected, strict=True))
    assert resumed[1].summary().means == pytest.approx(known[1].summary().means, rel=1e-12)


def test_ctrl_c_takes_all_back_to_the_start_of_the_block(device, monkeypatch):
    ensemble, run = md.Ensemble(device), batch.Batch.run
    replicas = add(ensemble), add(ensemble, 2.0)

    def interrupted(*arguments):
        output = run(*arguments)
        if replicas[0].step > 60:
            raise KeyboardInterrupt
        return output

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch.Batch, "run", interrupted)
        ensemble.run()
    assert [replica.step for replica in ensemble] == [60, 60]
    ensemble.run()
    known = alone(device)
    assert same_bits(replicas[0].configuration, known.configuration)
    assert replicas[0].summary().means == pytest.approx(known.summary().means, rel=1e-12)


def test_stages_ramps_and_minimisers_go_as_in_a_lone_run(device):
    def parts(k):
        stages = [
            md.Stage(integrator=md.FIRE(tolerance=0.5 * 10**-k), timeblocks=3, steps_per_timeblock=40),
            md.Stage(temperature=md.Ramp(start=1.0 + k, end=0.5), timeblocks=2),
        ]
        start = liquid()
        start.positions += np.random.default_rng(k).normal(0, 0.03, start.positions.shape)
        return (start, [LJ], md.NVT(temperature=1.0), RUN), {"stages": stages, "seed": k}

    ensemble = md.Ensemble(device)
    for k in range(3):
        ensemble.add(*parts(k)[0], **parts(k)[1])
    blocks = list(ensemble.run_timeblocks())
    for k, replica in enumerate(ensemble):
        single = md.Simulation(*parts(k)[0], **parts(k)[1], plan=md.ComputePlan(batched=True), device=device)
        known = [step for block in single.run_timeblocks() for step in block.scalars.steps]
        assert [step for block in blocks if k in block.scalars for step in block.scalars[k].steps] == known
        assert same_bits(replica.configuration, single.configuration)


class Exchanger:
    every = 20

    def __init__(self):
        self.met = []

    def meet(self, meeting):
        self.met.append((meeting.step, meeting.observable("potential_energy")))
        if meeting.step == 60:
            meeting.exchange([1, 0, 2], [2.0, 0.5, 1.0])


def test_a_coupling_meets_the_replicas_and_exchanges_their_particles(device):
    ends = []
    for every in (20, 40):
        ensemble = md.Ensemble(device)
        for k in range(3):
            add(ensemble, 1.0 + k, md.Run(timeblocks=2, steps_per_timeblock=30))
        ensemble.coupling = Exchanger()
        if every == 40:
            ensemble.coupling.meet = lambda _: None
        steps = [step for block in ensemble.run_timeblocks() for step in block.scalars[0].steps]
        assert steps == [0, 16, 30, 32, 48, 60]
        ends.append(ensemble)
    exchanged, plain = ends
    assert [step for step, _ in exchanged.coupling.met] == [20, 40, 60]
    energies = [replica.status()["potential_energy"] for replica in plain]
    assert exchanged.coupling.met[-1][1] == pytest.approx(energies, rel=1e-6)
    for taker, giver, factor in [(0, 1, 2.0), (1, 0, 0.5), (2, 2, 1.0)]:
        found, known = exchanged[taker].configuration, plain[giver].configuration
        assert np.array_equal(found.positions, known.positions)
        assert np.array_equal(found.velocities, factor * known.velocities)
        assert_exact_forces(exchanged[taker].snapshot(), LJ, found)


def test_unlike_particles_are_not_exchanged(device):
    ensemble, heavy = md.Ensemble(device), liquid()
    heavy.masses[0] = 2
    for start in (heavy, liquid(), liquid()):
        add(ensemble, start=start)
    ensemble.coupling = Exchanger()
    with pytest.raises(InputError, match="Replicas 1 and 0 cannot exchange"):
        ensemble.run()


def test_a_stall_is_made_good_with_ordinary_launches(device, monkeypatch, caplog):
    if device.cl.max_compute_units < 2:
        pytest.skip("needs two cores")
    known, carry_out = alone(device), batch.Batch._carry_out

    def stalling(self, seats, agenda, *others):
        waits, self._numbers["resides"] = self._numbers["resides"] and self._numbers["groups"] > 1, 2
        self._set_numbers(resides=int(self._numbers["groups"] == 1))  # busy cores might really stall
        rows = carry_out(self, seats, agenda, *others)
        if waits and self.controls["step"][seats[0]] > 40:
            self.controls["phase"][seats] = Phase.STALLED
        return rows

    monkeypatch.setattr(batch.Batch, "_carry_out", stalling)
    found = alone(device, plan=md.ComputePlan(resident=True, work_groups=2))
    assert "did not run together" in caplog.text
    assert same_bits(found.configuration, known.configuration)


def test_a_replica_does_not_run_by_itself(device):
    with pytest.raises(InputError, match="runs with its ensemble"):
        add(md.Ensemble(device)).run()


def test_seeds_that_change_nothing_do_not_pass_for_independent_replicas(device):
    ensemble, start = md.Ensemble(device), liquid()
    for seed in np.arange(2):
        add(ensemble, start=start, seed=seed, output="memory")
    with pytest.raises(InputError, match="Replicas 0 and 1 would be one and the same run"):
        ensemble.run()
    ensemble[1].configuration.draw_velocities(1.0, seed=2)
    first, second = (summary.means["pressure"] for summary in ensemble.run())
    assert first != second

    ensemble, stages = md.Ensemble(device), [md.Stage(), md.Stage(initial_temperature=1.0)]
    for seed in (1, 2):
        add(ensemble, start=start, seed=seed, stages=stages)
    add(ensemble, 2.0, start=start, seed=3)
    assert len({summary.means["pressure"] for summary in ensemble.run()}) == 3


def test_frames_that_are_fetched_together_are_each_replicas_own(device, monkeypatch):
    def positions():
        ensemble, save = md.Ensemble(device), md.Save(schedule="logarithmic")
        for temperature in (1.0, 2.0, 3.0):
            add(ensemble, temperature, md.Run(timeblocks=1, steps_per_timeblock=16), save=save)
        bursts = list(ensemble.run_bursts())
        return [[frame.positions for burst in bursts for frame in burst.frames(k)] for k in (2, 0, 1)]

    together = positions()
    monkeypatch.setattr(buffers, "_LARGEST_SHARE", 0)
    assert len(together[0]) == 5
    np.testing.assert_array_equal(together, positions())
