"""Draws the table of peers in docs/performance.md, with Matplotlib: `python -m benchmarks.md.plot`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[2] / "docs"
SERIES = {"femtolab": "#0072b2", "gamdpy": "#e69f00", "OpenMM": "#009e73", "GROMACS": "#cc79a7"}


def main() -> None:
    text = (DOCS / "performance.md").read_text(encoding="utf-8")
    lines = text[text.index("| Particles | femtolab | gamdpy") :].partition("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)

    def column(start: str) -> np.ndarray:
        index = next(k for k, name in enumerate(header) if name.startswith(start))
        return np.array([float(row[index].replace(",", "") or "nan") for row in rows])

    particles = column("Particles")
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, colour in SERIES.items():
        axes.loglog(particles, particles * column(name) / 1e6, "o-", color=colour, label=name)
    axes.set(
        xlabel="Particles",
        ylabel="Million particle-steps per second",
        title="Lennard-Jones liquid on an H100",
    )
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "images" / "md-speed.png", dpi=110)


if __name__ == "__main__":
    main()
