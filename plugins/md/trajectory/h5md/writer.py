"""Writing H5MD that outlasts a kill, a full disk and a power cut."""

import errno
import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from h5py import h5d, h5f, h5i, h5p, h5s
from numpy.typing import ArrayLike

from femtolab.errors import FemtolabError, InputError
from femtolab.folders import Output, WriteLock
from femtolab.plugins.md.model.frame import Frame
from femtolab.plugins.md.trajectory.base import DAMAGE, Trajectory
from femtolab.plugins.md.trajectory.h5md import superblock
from femtolab.plugins.md.trajectory.h5md.appending import Appender
from femtolab.plugins.md.trajectory.h5md.blanks import Blank, blank_key, kept_blank
from femtolab.plugins.md.trajectory.h5md.checksums import SYNCED, Mark, stamp
from femtolab.plugins.md.trajectory.h5md.columns import frame_columns, scalar_columns
from femtolab.plugins.md.trajectory.h5md.layout import (
    FINISHED,
    LOG,
    METADATA,
    PAGE,
    Counts,
    Layout,
    file_entry,
    fixed_text,
    values_of,
)
from femtolab.plugins.md.trajectory.h5md.reader import H5mdTrajectory
from femtolab.plugins.md.trajectory.h5md.restart import Restart
from femtolab.plugins.md.trajectory.h5md.restart_slots import Slots, TwoSlots
from femtolab.plugins.md.trajectory.h5md.resumption import Resumption
from femtolab.plugins.md.trajectory.h5md.syncing import Syncer

_INDEX_MARGIN = 2**17  # room for HDF5's own indices to grow during one write
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CREATION = {"libver": ("v110", "v110"), "fs_strategy": "page", "fs_page_size": PAGE, "rdcc_nbytes": 0}


class TrajectoryWriter:
    """Append frames and scalars, then `commit`. Use it from one thread at a time.

    Appended arrays must not change before the commit. What is not committed is dropped on closing.
    """

    def __init__(self) -> None:
        """Use `create` or `resume`."""
        self.metadata: dict[str, Any] = {}
        self.events: list[dict[str, Any]] = []
        self.files: dict[str, bytes] = {}
        #: After `resume`: the state stored by the last commit that had one.
        self.restart: Restart | None = None
        self._committed = Mark(Counts(), 0, {})
        self._appender: Appender
        self._synced_address: int | None = None
        self._slots: Slots | TwoSlots = Slots()
        self._bytes_at_commit = self._bytes_at_restart = 0
        self._resumption: Resumption | None = None
        self._syncer: Syncer | None = None
        self._output: Output | None = None  # until the file has its name
        self._spares_old_file = False
        self._claim: WriteLock | None = None
        self._file: Any = None
        self._frames: dict[str, str] = {}
        self._is_new = self._closed = False

    @classmethod
    def create(
        cls,
        target: Output | Path | None,
        first: Frame,
        layout: Layout,
        metadata: Mapping[str, Any] | None = None,
    ) -> Self:
        """A file for frames like `first`, which is not itself appended. With no target it lives in memory.

        It takes its name at the first commit. Given an `Output`, it replaces a file only with a block.
        """
        writer = cls()
        writer.metadata, writer._is_new = dict(metadata or {}), True
        writer._output = Output(target, force=True) if isinstance(target, Path) else target
        writer._spares_old_file = isinstance(target, Output)
        with writer._closing_on_failure():
            if writer._output is None:
                writer._file = h5py.File(uuid.uuid4().hex, "w", "core", backing_store=False, **_CREATION)
                blank = Blank.made_in(writer._file, first, layout)
            else:
                blank = writer._begin_draft(writer._output.draft, first, layout)
            text = fixed_text(json.dumps(writer.metadata))
            stamp(writer._file.create_dataset(METADATA, data=text), text)
            writer._frames, writer._scalars, contents = blank.frames, blank.scalars, blank.contents
            writer._committed = Mark(Counts(), 0, dict.fromkeys(contents.series, 0))
            writer._appender = Appender(contents, writer._committed, blank.forms)
            writer._attach()
        return writer

    def _begin_draft(self, draft: Path, first: Frame, layout: Layout) -> Blank:
        draft.touch()
        self._claim = claim = WriteLock(draft)
        fixed = [first.positions, first.ids, *first.extras.values(), *vars(first.topology).values()]
        size = 2 * _INDEX_MARGIN + 2 * sum(a.nbytes for a in fixed if a is not None)
        claim.reserve(0, size)  # HDF5 empties a new file, so for that this only finds a full disk early
        if blank := kept_blank(key := blank_key(first, layout)):
            claim.write(0, blank.image)
        else:
            self._file = h5py.File(draft, "w", locking=False, **_CREATION)
            claim.reserve(0, size)
            blank = Blank.made_in(self._file, first, layout)
            self._file.close()
            if key:
                blank.keep(key, claim.read(0, superblock.stated_length(claim.read(0, superblock.SIZE))))
        self._file = h5py.File(draft, "r+", locking=False, libver=_CREATION["libver"], rdcc_nbytes=0)
        claim.reserve(0, size)
        return blank

    @classmethod
    def resume(cls, path: Path, most_blocks: int | None = None) -> Self:
        """Reopen a finished, killed or starved run, cut back to its last whole commit of so many blocks."""
        writer = cls.claim(path, most_blocks)
        writer.cut_back()
        return writer

    @classmethod
    def claim(cls, path: Path, most_blocks: int | None = None) -> Self:
        """The first half of `resume`: lock the file and read where it would go on, but change nothing."""
        writer = cls()
        writer._claim = WriteLock(path)
        try:
            writer._resumption = found = Resumption(writer._claim, path, most_blocks)
        except BaseException:
            writer._claim.release()
            raise
        writer.metadata, writer.events = found.metadata | found.later_metadata, found.events
        writer.files, writer.restart = found.files, found.restart
        writer._committed, writer._slots = found.mark, found.slots
        writer._appender = Appender(found.contents, found.mark)
        return writer

    def cut_back(self) -> None:
        """The second half of `resume`."""
        assert self._resumption
        found, self._resumption = self._resumption, None
        with self._closing_on_failure():
            found.repair()
            self._open_shared()
            self.drop_uncommitted()
        if found.later_metadata:
            self.update_metadata(found.later_metadata)
            self.commit(self.finished_blocks)

    def reopened(self) -> Self:
        """A new writer for the file that this one closed, wherever it is now, if it is as it was left."""
        if not self.is_published:
            raise InputError(f"The run was closed before it replaced {self.path}. Start a new Simulation.")
        writer = self.claim(self._present_name())
        if writer.finished_blocks != self.finished_blocks:
            writer.close()
            raise InputError(
                f"{self.path} holds {writer.finished_blocks} blocks, and this simulation has finished "
                f"{self.finished_blocks}. Go on from the file, with Simulation.resume."
            )
        writer.cut_back()
        return writer

    def hand_back(self) -> Output | Path | None:
        """Close, and give the target with which `create` makes a file in this one's place."""
        output, self._output = self._output, None
        self.close()
        return output or (self._present_name() if self._claim else None)

    @property
    def path(self) -> Path | None:
        """The file's present name, or the one that it is going to take. None in memory."""
        if self._output:
            return self._output.path
        return self._claim.handle.path if self._claim else None

    @property
    def is_on_disk(self) -> bool:
        return self._claim is not None

    @property
    def is_published(self) -> bool:
        """Whether the file has taken its name."""
        return self._claim is not None and self._output is None

    def _present_name(self) -> Path:
        assert self._claim
        if self._claim.handle.is_lost:
            raise self._lost()
        return self._claim.handle.path

    def _lost(self) -> InputError:
        return InputError(
            f"This run's file, {self.path}, was deleted, replaced or moved to another disk. "
            "If you have a copy, resume that."
        )

    @property
    def finished_blocks(self) -> int:
        return self._committed.counts.blocks

    def append_frames(
        self,
        steps: ArrayLike,
        times: ArrayLike | None,
        edges: ArrayLike | None,
        elements: Mapping[str, ArrayLike],
    ) -> None:
        """F frames. `edges` is (F, D) or (F, D, D); `elements` has (F, N, ...) for each one in the layout."""
        given = {"step": steps, "time": times, "box/edges": edges, **elements}
        if "box/edges" in self._frames:
            boxes, rank = np.asarray(edges), len(self._appender.columns[self._frames["box/edges"]].row_shape)
            if boxes.ndim == 3 and rank == 1:
                given["box/edges"] = np.diagonal(boxes, axis1=1, axis2=2)
            elif boxes.ndim == 2 and rank == 2:
                given["box/edges"] = boxes[:, :, None] * np.eye(boxes.shape[1])
        self._append("frames", self._frames, given, np.size(steps))

    def append(self, frames: Sequence[Frame]) -> None:
        """The same from `Frame`s."""
        boxes = [frame.box for frame in frames if frame.box]
        elements: dict[str, Any] = {"box/offset": [box.origin for box in boxes]}
        for name in self._frames.keys() - {"step", "time", "box/edges", "box/offset"}:
            rows = [values_of(frame, name) for frame in frames]
            if name == "image":
                rows = [np.zeros(frames[0].positions.shape, np.int32) if r is None else r for r in rows]
            if any(row is None for row in rows):
                raise InputError(f"Some frames have '{name}' and some do not.")
            elements[name] = rows
        times: Any = [frame.time for frame in frames]
        self.append_frames([frame.step for frame in frames], times, [box.matrix for box in boxes], elements)

    def append_scalars(
        self, steps: ArrayLike, times: ArrayLike | None, values: Mapping[str, ArrayLike]
    ) -> None:
        """R rows: `values` has (R,) for each observable in the layout."""
        given = {"step": steps, "time": times} | {f"/{name}": column for name, column in values.items()}
        self._append("rows", self._scalars, given, np.size(steps))

    def log(self, event: Mapping[str, Any]) -> None:
        """Record a change made during the run. It is stored by the next commit."""
        self._append_log({"event": event})
        self.events.append(dict(event))

    def keep_files(self, files: Mapping[str, bytes]) -> None:
        """Store, from the next commit on, those of the files that the run depends on which are new."""
        for name in sorted(files.keys() - self.files.keys()):
            self._append_log(file_entry(name, files[name]))
            self.files[name] = files[name]

    def update_metadata(self, changes: Mapping[str, Any]) -> None:
        """Replace top-level entries, such as the settings of a run made longer, from the next commit on."""
        self._append_log({"metadata": changes})
        self.metadata |= changes

    def end_block(self, finished_blocks: int) -> None:
        """Note the end of a block that a later commit covers. A file that loses its tail ends at one."""
        self._appender.mark(finished_blocks)

    def commit(self, finished_blocks: int, restart: Restart | None = None, is_last: bool = False) -> None:
        """Make all that was appended permanent and visible. With no `restart`, the stored one stays.

        After one that `is_last`, the writer can only be closed.
        """
        with self._closing_on_failure():
            if self._claim and not self._claim.status.st_nlink and self._claim.handle.is_lost:
                raise self._lost()
            appender, slot = (
                self._appender,
                (self._committed.counts.restart_slot, self._committed.restart_sum),
            )
            if restart is not None:
                if self._claim and not (self._is_new or self._slots.exist):
                    raise ValueError("a file that is to hold restart states needs one at its first commit")
                needed = self._syncer.needed_slots() if self._syncer else {slot[0]}
                grown = appender.appended_bytes - self._bytes_at_restart
                slot = self._slots.store(restart, needed, grown, self._reserve)
                self._bytes_at_restart = appender.appended_bytes
            appender.mark(finished_blocks, *slot)
            appender.flush(self._reserve)
            h5f.flush(self._file.id)
            counts = np.array(appender.end.counts[: self._finished.shape[0]], np.int64)
            self._finished.write(h5s.ALL, h5s.ALL, counts)
            self._finished.flush()
            self._committed = appender.end
            if self._syncer:
                self._syncer.add(appender.end.counts, appender.appended_bytes - self._bytes_at_commit)
            self._bytes_at_commit = appender.appended_bytes
            if self._output:
                self._leave_draft(self._output, is_last)
            self._is_new = False

    def drop_uncommitted(self) -> None:
        self._appender.go_back_to(self._committed)
        h5f.flush(self._file.id)

    def trajectory(self) -> Trajectory:
        """A reader of what is committed, with `refresh` for later commits. It outlives the writer."""
        return H5mdTrajectory(self._present_name() if self._claim else self._file)

    def close(self) -> None:
        """When it returns, the file is on the disk."""
        if self._closed:
            return
        self._closed = True
        with ExitStack() as closing:
            if self._output:
                closing.callback(self._output.close)
            if self._claim:
                closing.callback(self._claim.release)
            if self._file and self._claim:
                closing.callback(self._close_file, self._claim, sync=self.is_published)
            if self._file and not self._is_new:
                self.drop_uncommitted()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_file(self, claim: WriteLock, sync: bool) -> None:
        syncer, self._syncer = self._syncer, None
        error = syncer.stop() if syncer else None
        _close(self._file)
        claim.resize(superblock.stated_length(claim.read(0, superblock.SIZE)))  # give back what was set aside
        if error:
            raise error
        if sync:
            _sync(claim, self._synced_address, self._committed.counts)

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        if self._closed:
            raise FemtolabError(f"{self.path or 'The recording'} is closed.")
        try:
            yield
        except BaseException as error:
            with suppress(*DAMAGE):
                self.close()
            if isinstance(error, OSError):
                cause = os.strerror(error.errno) if error.errno else str(error)
                kept = f" Its {self.finished_blocks} finished blocks are safe, and it can be resumed."
                is_kept = self.is_published and error.errno in _NO_ROOM
                raise FemtolabError(f"Cannot write {self.path}: {cause}.{kept * is_kept}") from error
            raise

    def _reserve(self, size: int) -> None:
        """HDF5 does not recover from a failed write, so a full disk must be met here first."""
        if self._claim:
            self._claim.reserve(self._file.id.get_filesize(), size + _INDEX_MARGIN)

    def _append(self, field: str, paths: Mapping[str, str], given: Mapping[str, Any], rows: int) -> None:
        if rows:
            with self._closing_on_failure():
                self._appender.append(field, {path: given[name] for name, path in paths.items()}, rows)
                if self._appender.is_full:
                    self._appender.flush(self._reserve)

    def _append_log(self, entry: Mapping[str, Any]) -> None:
        line = np.frombuffer(json.dumps(entry).encode() + b"\n", np.uint8)
        self._append("log_bytes", {"log": LOG}, {"log": line}, len(line))

    def _leave_draft(self, output: Output, is_last: bool) -> None:
        def publish() -> Path:
            output.publish()
            return output.path

        assert self._claim
        waits = self._spares_old_file and not self.finished_blocks and output.path.exists()
        if self._is_new or not waits:
            self._close_file(self._claim, sync=False)  # publishing does
            if not waits:
                self._claim, self._output = self._claim.moved(publish), None
            if is_last and not waits:
                _note_sync(self._claim, self._synced_address, self._committed.counts)
            else:
                self._open_shared()

    def _open_shared(self) -> None:
        """Open in HDF5's single-writer mode, which orders its writes so that a kill leaves the file whole."""
        assert self._claim
        access = h5p.create(h5p.FILE_ACCESS)
        access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
        access.set_file_locking(False, True)
        access.set_cache(0, 1, 0, 0.75)
        address = os.fsencode(self._claim.handle.address)
        self._file = h5py.File(h5f.open(address, h5f.ACC_RDWR | h5f.ACC_SWMR_WRITE, access))
        self._attach()
        if self.is_published:  # then it has just been synced
            _note_sync(self._claim, self._synced_address, self._committed.counts)
            self._syncer = Syncer(partial(_sync, self._claim, self._synced_address), self._committed.counts)

    def _attach(self) -> None:
        if not self._frames:
            self._frames, self._scalars = frame_columns(self._file), scalar_columns(self._file)
        self._appender.attach(self._file, list(self._frames.values()), list(self._scalars.values()))
        self._slots.attach(self._file)
        self._finished = h5d.open(self._file.id, FINISHED.encode())
        with suppress(KeyError):  # format version 1 has none
            self._synced_address = h5d.open(self._file.id, SYNCED.encode()).get_offset()


def _close(file: h5py.File) -> None:
    """h5py's own way visits every object of every open file, which is slow beside hundreds of others."""
    if file:
        parts = h5f.OBJ_LOCAL | h5f.OBJ_DATASET | h5f.OBJ_GROUP | h5f.OBJ_DATATYPE | h5f.OBJ_ATTR
        for part in (*h5f.get_obj_ids(file.id, parts), file.id):
            while part.valid:
                h5i.dec_ref(part)


def _sync(claim: WriteLock, address: int | None, counts: Counts) -> None:
    claim.sync()
    _note_sync(claim, address, counts)


def _note_sync(claim: WriteLock, address: int | None, counts: Counts) -> None:
    """It spares a reader the checking of those blocks, and need not reach the disk itself."""
    if address is not None:
        claim.write(address, counts.marks.to_bytes(8, "little"))
