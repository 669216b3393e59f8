"""The observables that every run records."""

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Columns, Piece, System


def thermodynamics(system: System) -> Piece:
    """Energies and the virial are totals. The virial is the sum of r.f over the dimensions."""
    dimensions, units = system.dimensions, system.units
    freedom, tail_energy, tail_virial = system.degrees_of_freedom, system.tail_energy, system.tail_virial

    def observe(sums: Columns) -> Columns:
        virial = sums["pair_virial"] / dimensions + tail_virial / sums["volume"]
        return {
            "potential_energy": sums["energy"] + tail_energy / sums["volume"],
            "kinetic_energy": sums["twice_kinetic"] / 2,
            "virial": virial,
            "temperature": sums["twice_kinetic"] / (freedom * units.boltzmann),
            "pressure": (virial + sums["twice_kinetic"] / dimensions) / sums["volume"] * units.pressure,
        }

    source = read_source(__file__, "thermodynamics.cl")
    return Piece(
        "thermodynamics", source, records=("energy", "pair_virial", "twice_kinetic"), observe=observe
    )
