"""The one way to write a file: claim its name, write a draft, and put it in place when it is whole."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from femtolab.arguments import checked
from femtolab.errors import InputError
from femtolab.folders.locks import in_use, is_claimed
from femtolab.folders.names import CannotWrite, NameClaim
from femtolab.folders.sharing import is_pinned, move_over

_ADD_FORCE = "Add --force to replace it."
_QUICK_PATIENCE_SECONDS = 5.0


@checked
def check_output(path: Path, force: bool, *inputs: str | Path, advice: str = _ADD_FORCE) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy something.

    Args:
        path: The file to write.
        force: Whether an older file of that name may be replaced.
        *inputs: Files that are never replaced, under any name.
        advice: The end of the message if the file exists and `force` is not set.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.exists():
        target = _followed(path) if path.is_symlink() else path
        if target.is_symlink():
            raise InputError(f"{path} is a link that leads back to itself.")
        if not target.parent.is_dir():
            raise CannotWrite(f"The folder {target.parent} does not exist.")
        return
    if path.is_fifo() or path.is_char_device():
        return
    if any(path.samefile(source) for source in filter(os.path.exists, inputs)):
        raise InputError(f"{path} is also the input. Give another name for the output.")
    if is_claimed(path):
        raise in_use(path)
    if not force:
        raise InputError(f"{path} exists. {advice}")
    if is_pinned(path):
        raise CannotWrite(f"{path} is open in another program or workspace. Close it, or give another name.")


class Output:
    """A claim on a file's name, taken before the work begins. Write `draft`, then call `publish`.

    Until then an older file of that name stays as it is. A link is followed, the old file's mode is kept, and
    a pipe or device is written into.

    Args:
        path: The file to write.
        force: Replace an older file of that name.
        inputs: Files that are never replaced, under any name.
        advice: The end of the message if the file exists and `force` is not set.
        patience: How long to wait for another job that has the name, in s.
    """

    @checked
    def __init__(
        self,
        path: str | Path,
        *,
        force: bool = False,
        inputs: Iterable[str | Path] = (),
        advice: str = _ADD_FORCE,
        patience: float = 0.0,
    ) -> None:
        asked = Path(path)
        self._name, self._force, self._advice = asked.name, force, advice
        self._inputs = [Path(source).absolute() for source in inputs]
        self._check(asked)
        #: Whether the name is a pipe or a device, which can only be given a finished file.
        self.is_stream = asked.exists() and not asked.is_file()
        self._target = asked.absolute() if self.is_stream else _followed(asked)
        with ExitStack() as held:
            if self.is_stream:
                folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="femtolab-")))
            self._claim = NameClaim(folder / asked.name if self.is_stream else self._target, patience)
            held.callback(self._claim.release)
            self._check(asked)  # the job that had the name may have published meanwhile
            self._held = held.pop_all()

    @property
    def path(self) -> Path:
        """Where the file will be, with links followed. On Linux it follows a folder that is moved."""
        return self._target if self.is_stream else self._claim.folder / self._target.name

    @property
    def draft(self) -> Path:
        """The file to write. It has the name asked for, in a hidden folder that only its owner reads."""
        return self._claim.drafts / self._name

    def publish(self) -> None:
        """Put the draft on the disk and in its place. A descriptor that is open on it stays valid.

        If something has taken the name meanwhile, the draft gets a name beside it, which the error gives.
        """
        if self.is_stream:
            with self.draft.open("rb") as draft, self.path.open("wb") as stream:
                shutil.copyfileobj(draft, stream)
        else:
            try:  # by addresses, since the folder may be moved at any moment
                self._publish(
                    self._claim.drafts_address / self._name, self._claim.address / self._target.name
                )
            except OSError as error:
                if error.filename:  # an address means nothing to the user
                    raise OSError(error.errno, error.strerror, str(self.path)) from error
                raise
        self.close()

    def close(self) -> None:
        """Give up the name, and drop a draft that was not published. `with` does this too."""
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, path: Path) -> None:
        check_output(path, self._force, *self._inputs, advice=self._advice)

    def _publish(self, draft: Path, path: Path) -> None:
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        try:
            self._put_in_place(draft, path)
        except (InputError, PermissionError, FileExistsError):
            raise CannotWrite(
                f"{self.path} has been taken meanwhile, or may not be replaced. "
                f"The new file is {self.path.with_name(_put_aside(draft, path))}."
            ) from None
        finally:
            sync_folder(path.parent)

    def _put_in_place(self, draft: Path, path: Path) -> None:
        self._check(path)
        if path.exists():
            _take_access_of(path, draft)
        elif not (self._force or self._claim.is_certain):
            path.touch(exist_ok=False)  # of two jobs that cannot see each other, this fails for one
        move_over(draft, path)


def _put_aside(draft: Path, path: Path) -> str:
    stem, dot, suffixes = path.name[1:].partition(".")
    for number in itertools.count(2):
        aside = path.with_name(f"{path.name[0]}{stem}-{number}{dot}{suffixes}")
        with suppress(FileExistsError):
            aside.touch(exist_ok=False)
            break
    return draft.replace(aside).name


@contextmanager
def replacing(
    path: str | Path, *, force: bool = True, inputs: Iterable[str | Path] = (), advice: str = _ADD_FORCE
) -> Iterator[Path]:
    """Yield a draft that becomes `path` on success, so that no one sees a half-written file. See `Output`.

    Args:
        path: The file to write.
        force: Replace an older file of that name.
        inputs: Files that are never replaced, under any name.
        advice: The end of the message if the file exists and `force` is not set.
    """
    patience = _QUICK_PATIENCE_SECONDS if force else 0.0
    with Output(path, force=force, inputs=inputs, advice=advice, patience=patience) as output:
        yield output.draft
        output.publish()


def sync_folder(folder: Path) -> None:
    """Make a new name outlast a power cut. Windows and some network file systems cannot, or need not.

    Args:
        folder: The one that holds the name.
    """
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a loop of links


def _take_access_of(old: Path, new: Path) -> None:
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # only a member of the group may give a file to it
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    with suppress(PermissionError):  # FAT and Windows shares have no modes
        new.chmod(stat.S_IMODE(status.st_mode))
