"""A digest of all that a sweep's results depend on, so that stale ones are never reused."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from femtolab.plugins.tuner.targets import Command, SourceTarget
from femtolab.plugins.tuner.trials.runner import Subject, pickled

_INCLUDE = re.compile(rb"""(?im)^[ \t]*\#?[ \t]*include[ \t]*["<']([^">'\n]+)""")
_SOURCE = re.compile(r"(?i)\.(py|sh|pl|rb|jl|r|js|lua|jar|c|cc|cpp|h|cu|cl|f|f90|toml|ya?ml|ini|cfg)$")


def identity_of(subject: Subject, machine: str) -> str:
    """The budget, strategy, seed and timing settings are left out: a sweep may resume with others."""
    problem = subject.problem
    portable = problem.with_files(lambda file: Path(file.name))
    described = portable.model_dump_json(exclude={"search", "measurement", "title"})
    digest = hashlib.sha256(repr((described, machine, problem.search.objective)).encode())
    for file in [*problem.files(), *dependencies(subject)]:
        if not file.is_dir():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    for function in (subject.function, subject.reference):
        if function is not None:
            digest.update(pickled(function))
            # A function of an importable module is pickled as no more than its name.
            source = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
            if source.is_file() and function.__module__ != "__main__":
                digest.update(source.read_bytes())
    digest.update(pickled(dict(subject.arrays)))
    if subject.workload is not None:
        digest.update(repr((asdict(subject.workload.key), dict(subject.workload.parameters))).encode())
    return digest.hexdigest()[:32]


def dependencies(subject: Subject) -> Iterator[Path]:
    """The files that a trial reads although the problem does not name them."""
    target = subject.problem.target
    if isinstance(target, SourceTarget):
        options = " ".join(target.options)
        folders = [target.file.parent / folder for folder in [".", *re.findall(r"-I\s*(\S+)", options)]]
        files = [target.file.resolve()]
        for file in files:  # grows as it goes
            for name in map(os.fsdecode, _INCLUDE.findall(file.read_bytes())):
                places = [(folder / name).resolve() for folder in (file.parent, *folders)]
                files += [place for place in dict.fromkeys(places) if place.is_file() and place not in files]
        yield from files[1:]
    elif isinstance(target, Command):
        # The program, and its scripts and sources. Other files that it names may be its outputs.
        program, *words = shlex.split(target.command)
        folder = target.folder or Path.cwd()
        found = folder / program if os.sep in program else Path(shutil.which(program) or "")
        scripts = [folder / word for word in words if _SOURCE.search(word)]
        yield from filter(os.path.isfile, [found, *scripts])
