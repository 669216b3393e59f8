"""The observables that every run records."""

from femtolab.compute import read_source
from femtolab.plugins.md.engine.piece import Columns, Piece, System


def thermodynamics(system: System) -> Piece:
    """Energies and the virial are totals. The virial is the sum of r.f over the dimensions."""
    dimensions, units = system.dimensions, system.units
    freedom, tail_energy, tail_virial = system.degrees_of_freedom, system.tail_energy, system.tail_virial

    def observe(sums: Columns) -> Columns:
        energy, virial = sums["energy"], sums["pair_virial"] / dimensions
        if tail_energy or tail_virial:
            energy, virial = energy + tail_energy / sums["volume"], virial + tail_virial / sums["volume"]
        return {
            "potential_energy": energy,
            "kinetic_energy": sums["twice_kinetic"] / 2,
            "virial": virial,
            "temperature": sums["twice_kinetic"] / (freedom * units.boltzmann),
            "pressure": (virial + sums["twice_kinetic"] / dimensions) / sums["volume"] * units.pressure,
        }

    source = read_source(__file__, "thermodynamics.cl")
    return Piece(
        "thermodynamics", source, records=("energy", "pair_virial", "twice_kinetic"), observe=observe
    )
