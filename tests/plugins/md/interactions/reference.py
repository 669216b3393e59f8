"""Every energy, written out again in float64. Forces and virials are its numerical derivatives."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import erfc

from benchmarks import interaction_cases as cases
from femtolab.plugins import md

STEP = 1e-4


@dataclass
class Result:
    energy: float
    forces: np.ndarray
    virial: float  #: the sum of r.f
    laplacian: float

    def __add__(self, other):
        return Result(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


def derivatives(function, step=STEP):
    """The first and second at 0, from five points."""
    far_low, low, middle, high, far_high = (function(k * step) for k in range(-2, 3))
    first = (far_low - far_high + 8 * (high - low)) / (12 * step)
    return first, (16 * (high + low) - far_low - far_high - 30 * middle) / (12 * step**2)


def nearest(particles, vectors):
    fractions = vectors @ np.linalg.inv(particles.box.matrix)
    return (fractions - np.rint(fractions)) @ particles.box.matrix


def summed(particles, members, places, energy, step=STEP):
    """`energy` takes the (members, terms, D) places, and gives one value for each term."""
    result = Result(energy(places).sum(), np.zeros(particles.positions.shape), 0.0, 0.0)
    for member, axis in np.ndindex(len(places), particles.dimensions):
        direction = np.zeros((len(places), 1, particles.dimensions))
        direction[member, 0, axis] = 1
        slope, curvature = derivatives(lambda h, direction=direction: energy(places + h * direction), step)
        np.add.at(result.forces[:, axis], members[member], -slope)
        result.laplacian += curvature.sum()
    result.virial = -derivatives(lambda h: energy(places * (1 + h)), STEP / 2)[0].sum()
    return result


def along_bonds(particles, members):
    steps = nearest(particles, np.diff(particles.positions[members], axis=0))
    return np.cumsum([0 * steps[0], *steps], axis=0)


def length(places):
    return np.linalg.norm(places[1] - places[0], axis=-1)


def bare_law(potential, i, j):
    """u(r) for the types i and j, before any cutoff."""

    def of(name):
        value = np.array(getattr(potential, name, 1.0))
        return value[i, j] if value.ndim else value

    sigma, epsilon = of("sigma"), of("epsilon")

    def mie(r):
        m, n = potential.m, potential.n
        lowest = sigma * (m / n) ** (1 / (m - n))
        return epsilon * (n * (lowest / r) ** m - m * (lowest / r) ** n) / (m - n)

    def saap(r):
        x, a = r / sigma, [of(f"a{k}") for k in range(6)]
        return epsilon * (a[0] * np.exp(a[1] * x) / x + a[2] * np.exp(a[3] * x) + a[4]) / (1 + a[5] * x**6)

    def zbl(r):
        parts = (0.18175, 3.19980), (0.50986, 0.94229), (0.28022, 0.40290), (0.02817, 0.20162)
        return epsilon * sigma / r * sum(c * np.exp(-b * r / sigma) for c, b in parts)

    def typed(r):
        a, b = -cases.EPSILON[i, j], cases.SIGMA[i, j]
        wave = np.cos(2 * r) ** 2 / 5 * (r < 0.75 * np.pi)
        return a * erfc(b * r) / r + wave + np.minimum(r, 1.3) ** -3.3 + (b / r) ** (2 * b)

    def morse(r):
        return epsilon * (
            np.exp(-2 * of("alpha") * (r - of("r0"))) - 2 * np.exp(-of("alpha") * (r - of("r0")))
        )

    charges = np.array(list(cases.CHARGES.values()))
    return {
        "lj": lambda r: 4 * epsilon * ((sigma / r) ** 12 - (sigma / r) ** 6),
        "wca": lambda r: 4 * epsilon * ((sigma / r) ** 12 - (sigma / r) ** 6),
        "mie": mie,
        "inverse_power": lambda r: epsilon * (sigma / r) ** potential.exponent,
        "yukawa": lambda r: epsilon * sigma / r * np.exp(-r / sigma),
        "gaussian": lambda r: epsilon * np.exp(-((r / sigma) ** 2)),
        "exponential": lambda r: epsilon * np.exp(-r / sigma),
        "harmonic": lambda r: epsilon / 2 * (1 - r / sigma) ** 2,
        "hertzian": lambda r: epsilon * np.maximum(1 - r / sigma, 0) ** potential.exponent,
        "morse": morse,
        "saap": saap,
        "zbl": zbl,
        "coulomb": lambda r: charges[i] * charges[j] / r,
        "formula": typed,
        "table": lambda r: cases.tabulated_energy(r, np.where(i == j, 1.0, 0.4)),
    }[potential.potential]


def cutoff_of(potential, i, j):
    reach = {"wca": 2 ** (1 / 6), "harmonic": 1, "hertzian": 1}.get(potential.potential)
    value = (
        reach * np.array(potential.sigma)
        if reach
        else np.array(potential.cutoff or (cases.TABLE_RANGE[1] if potential.potential == "table" else 2.5))
    )
    return value[i, j] if value.ndim else value + 0.0 * i


def ended_law(potential, i, j):
    """The law inside its cutoff. The smooth endings are solved for from the conditions that define them."""
    law, cutoff = bare_law(potential, i, j), cutoff_of(potential, i, j)
    usual = {"coulomb": "force", "table": "none"}.get(potential.potential, "potential")
    shift = getattr(potential, "shift", None) or usual
    if shift in ("none", "potential"):
        return lambda r: law(r) - law(cutoff) * (shift == "potential")
    slope, curvature = derivatives(lambda h: law(cutoff + h), 1e-3)
    if shift == "force":
        return lambda r: law(r) - law(cutoff) - slope * (r - cutoff)
    inner = potential.inner_cutoff
    width, base = cutoff - inner, law
    if shift == "spline":
        first, curvature = derivatives(lambda h: law(inner + h), 1e-3)
        slope = first + curvature * width

        def base(r):
            return np.where(
                r < inner, law(r), law(inner) + first * (r - inner) + curvature * (r - inner) ** 2 / 2
            )

    cubic, quartic = np.linalg.solve([[3, 4], [6, 12]], [-slope * width, -curvature * width**2])

    def whole(r):
        t = np.maximum(r - inner, 0) / width
        return base(r) + cubic * t**3 + quartic * t**4

    return lambda r: whole(r) - whole(cutoff)


def pairs(particles, potential, excluded=frozenset()):
    members = np.array([pair for pair in combinations(range(len(particles)), 2) if pair not in excluded]).T
    size = np.ones(members.shape[1])
    if potential.diameters:
        first, second = particles.diameters[members]
        size = (first + second) / 2 * (1 - potential.nonadditivity * abs(first - second))
    near = length(along_bonds(particles, members)) < size * cutoff_of(potential, *particles.types[members])
    members, size = members[:, near], size[near]
    law = ended_law(potential, *particles.types[members])
    return summed(particles, members, along_bonds(particles, members), lambda x: law(length(x) / size))


def terms_of(particles, potential):
    return getattr(particles.topology, f"{potential.LISTED_AS}s")


def bonded(particles, potential):
    terms = terms_of(particles, potential)

    def of(name):
        return np.broadcast_to(getattr(potential, name), 2)[terms[:, -1]]

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def theta(x):
        a, b = unit(x[0] - x[1]), unit(x[2] - x[1])
        return 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))

    def fene(x):
        ratio = of("sigma") / length(x)
        core = (4 * (ratio**12 - ratio**6) + 1) * of("epsilon") * (ratio > 2 ** (-1 / 6))
        return core - of("stiffness") / 2 * of("max_length") ** 2 * np.log(
            1 - (length(x) / of("max_length")) ** 2
        )

    def dihedral(x):
        axis = unit(x[2] - x[1])
        a, b = (unit(arm - axis * (arm * axis).sum(-1, keepdims=True)) for arm in (x[0] - x[1], x[3] - x[2]))
        series = np.array(potential.coefficients)[terms[:, -1]]
        return (series * (-(a * b).sum(-1, keepdims=True)) ** np.arange(6)).sum(-1)

    energy = {
        md.HarmonicBond: lambda x: of("stiffness") / 2 * (length(x) - of("length")) ** 2,
        md.FENE: fene,
        md.HarmonicAngle: lambda x: of("stiffness") / 2 * (theta(x) - np.radians(of("angle"))) ** 2,
        md.CosineAngle: lambda x: (
            of("stiffness") / 2 * (np.cos(theta(x)) - np.cos(np.radians(of("angle")))) ** 2
        ),
        md.BendingAngle: lambda x: of("stiffness") * (1 + np.cos(theta(x))),
        md.RyckaertBellemans: dihedral,
    }[type(potential)]
    members = terms[:, :-1].T
    return summed(particles, members, along_bonds(particles, members), energy)


def external(particles, field, start):
    """`start` is the configuration at which the run began. Walls and anchors scale with the box."""
    names = field.types or particles.type_names
    own = np.flatnonzero(np.isin(np.array(particles.type_names)[particles.types], names))
    x, growth = particles.box.wrap(particles.positions)[0][own], particles.box.lengths / start.box.lengths
    if isinstance(field, md.BodyForce):
        forces = np.zeros(particles.positions.shape)
        forces[own] = field.force
        return Result(0.0, forces, 0.0, 0.0)
    if isinstance(field, md.Gravity):
        weights = np.outer(particles.masses[own], field.acceleration[: particles.dimensions])
        return summed(particles, [own], x[None], lambda x: -(weights * x[0]).sum(-1))
    if isinstance(field, md.Tether):
        stretch = nearest(particles, x - start.box.wrap(start.positions)[0][own] * growth)
        return summed(particles, [own], stretch[None], lambda x: field.stiffness / 2 * (x[0] ** 2).sum(-1))
    law, reach = {
        "lj93": (lambda x: 2 / 15 * x**-9 - x**-3, 2.5),
        "lj": (lambda x: 4 * (x**-12 - x**-6), 2.5),
        "wca": (lambda x: 4 * (x**-12 - x**-6), 2 ** (1 / 6)),
        "harmonic": (lambda x: (1 - x) ** 2 / 2, 1),
    }[field.potential]
    reach, axis = field.cutoff / field.sigma if field.cutoff else reach, "xyz".index(field.axis)
    sides = []
    for plane, sign in ((field.low, 1), (field.high, -1)):
        offsets = x - plane * growth[axis]
        near = sign * offsets[:, axis] < reach * field.sigma

        def energy(x, sign=sign):
            return field.epsilon * (law(sign * x[0, :, axis] / field.sigma) - law(reach))

        sides.append(summed(particles, [own[near]], offsets[None, near], energy))
    return sides[0] + sides[1]


def eam(particles):
    """The made-up Finnis-Sinclair alloy. Embedding energies are linear in the densities, to first order."""
    elements = np.array([list(cases.EAM_MASSES).index(name) for name in particles.type_names])[
        particles.types
    ]
    members = np.array(np.triu_indices(len(particles), 1))
    members = members[:, length(along_bonds(particles, members)) < cases.EAM_CUTOFF]
    places, (i, j) = along_bonds(particles, members), members
    _, to_i, pair = cases.eam_functions(elements[j], elements[i])
    _, to_j, _ = cases.eam_functions(elements[i], elements[j])
    density = np.bincount(i, to_i(length(places)), len(particles)) + np.bincount(j, to_j(length(places)))
    embedding = cases.eam_functions(elements, 0)[0]
    slope = derivatives(lambda h: embedding(density + h), 1e-3)[0]

    def linear(x):
        return pair(length(x)) + slope[i] * to_i(length(x)) + slope[j] * to_j(length(x))

    result = summed(particles, members, places, linear)
    result.energy = pair(length(places)).sum() + embedding(density).sum()
    return result


def exclusions(particles, interactions):
    excluding = [potential for potential in interactions if getattr(potential, "exclude", False)]
    rows = (sorted(row[:-1]) for potential in excluding for row in terms_of(particles, potential).tolist())
    return {pair for row in rows for pair in combinations(row, 2)}


def total(particles, interactions, start):
    excluded = exclusions(particles, interactions)

    def one(interaction):
        if isinstance(interaction, md.EAM):
            return eam(particles)
        if interaction.LISTED_AS == "pair":
            return pairs(particles, interaction, excluded)
        if interaction.LISTED_AS == "external":
            return external(particles, interaction, start)
        return bonded(particles, interaction)

    first, *others = map(one, interactions)
    return sum(others, first)
