"""A digest of all that a sweep's results depend on, so that stale ones are never reused."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import cloudpickle

from femtolab.plugins.tuner.targets import Command, SourceTarget
from femtolab.plugins.tuner.trials.runner import Subject

_INCLUDE = re.compile(rb"""(?im)^[ \t]*\#?[ \t]*include[ \t]*["<']([^">'\n]+)""")


def identity_of(subject: Subject, machine: str) -> str:
    """The budget, strategy, seed and timing settings are left out: a sweep may resume with others."""
    problem = subject.problem
    portable = problem.with_files(lambda file: Path(file.name))
    described = portable.model_dump_json(exclude={"search", "measurement", "title", "version"})
    digest = hashlib.sha256(repr((described, machine, problem.search.objective)).encode())
    for file in [*problem.files(), *_dependencies(subject)]:
        if not file.is_dir():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    for function in (subject.function, subject.reference):
        if function is not None:
            digest.update(cloudpickle.dumps(function))
            # A function of an importable module is pickled as no more than its name.
            source = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
            if source.is_file() and function.__module__ != "__main__":
                digest.update(source.read_bytes())
    digest.update(cloudpickle.dumps(dict(subject.arrays)))
    if subject.workload is not None:
        digest.update(repr((asdict(subject.workload.key), dict(subject.workload.parameters))).encode())
    return digest.hexdigest()[:32]


def _dependencies(subject: Subject) -> Iterator[Path]:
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
        # The program and its script. Other files that a command names may be its outputs.
        program, *words = shlex.split(target.command)
        folder = target.folder or Path.cwd()
        found = folder / program if os.sep in program else Path(shutil.which(program) or "")
        scripts = [folder / word for word in words[:1] if word != target.table]
        yield from filter(os.path.isfile, [found, *scripts])
