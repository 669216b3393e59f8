"""Spectrometers' own formats, as tables: JCAMP-DX, Bruker's OPUS and Galactic's SPC."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from femtolab.errors import InputError
from femtolab.plugins.spectra.jcamp_rows import MOST_POINTS, expanded
from femtolab.plugins.spectra.table import MAX_BYTES

_DECADIC = "Absorbance (log10)"  # in all three formats
_OPUS_AXES = {"WN": "Wavenumber (cm-1)", "LGW": "Wavenumber (cm-1)", "MI": "Wavelength (um)"}
_OPUS_BLOCKS = {"a": _DECADIC, "t": "Transmittance", "sm": "Sample", "rf": "Reference", "e": "Emission"}
_SPC_AXES = {
    "XWAVEN": "Wavenumber (cm-1)",
    "XUMETR": "Wavelength (um)",
    "XNMETR": "Wavelength (nm)",
    "XGHERTZ": "Frequency (GHz)",
    "XMHERTZ": "Frequency (MHz)",
    "XKHERTZ": "Frequency (kHz)",
    "XHERTZ": "Frequency (Hz)",
    "XARB": "",
}
_SPC_VALUES = {"YABSRB": _DECADIC, "YTRANS": "Transmittance", "YEMISN": "Emission"}
_SPC_SECONDS = {"XSECS": 1.0, "XMINUTS": 60.0, "XHOURS": 3600.0, "XMSEC": 1e-3, "XUSEC": 1e-6, "XNSEC": 1e-9}
_SPC_LABELS = slice(218, 248)  # of the axes, in the header, each ended by a zero
_JCAMP_AXES = {"1/CM": "Wavenumber (cm-1)", "MICROMETERS": "Wavelength (um)", "NANOMETERS": "Wavelength (nm)"}


class Trace(NamedTuple):
    axis: str  #: like the next, as a column's heading would say it
    heading: str
    x: np.ndarray
    y: np.ndarray
    time: float | None = None  #: s


class InstrumentTable:
    """What `Table` is for text. The first column stands for each trace's own positions."""

    has_commas = False

    def __init__(self, path: Path, read: Callable[[Path], list[Trace]]) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is over {MAX_BYTES >> 20} MiB, too large for a measured spectrum.")
        if not (traces := read(path)):
            raise InputError(f"{path.name} holds no spectrum over wavenumber, wavelength or frequency.")
        self.name = self.place = path.name
        self._traces = [trace for trace in traces if trace.axis == traces[0].axis]
        self.titles: list[str] = []
        self.headings = [traces[0].axis, *(trace.heading for trace in self._traces)]

    def numbers(self, columns: tuple[int, int]) -> np.ndarray:
        """Two rows of finite numbers."""
        if columns[0]:
            raise InputError(f"{self.name} has its own positions, so leave out the axis column.")
        trace = self._traces[columns[1] - 1]
        if len(trace.x) != len(trace.y):
            raise InputError(f"{self.name} has {len(trace.y):,} values for {len(trace.x):,} positions.")
        rows = np.array([trace.x, trace.y], float)
        rows = rows[:, np.isfinite(rows).all(axis=0)]
        if rows.shape[1] < 3:
            raise InputError(f"{self.name} has fewer than three distinct points.")
        return rows

    def time_of(self, column: int) -> float | None:
        return self._traces[column - 1].time


def reader_for(path: Path) -> Callable[[Path], list[Trace]] | None:
    """Mostly by the file's first bytes."""
    with path.open("rb") as file:
        start = file.read(2**16)
    if start.startswith(b"\n\n\xfe\xfe"):
        return _opus
    if path.suffix.lower() == ".spc" and b"\0" in start[:64]:  # it has no signature
        return _spc
    is_jcamp = re.match(rb"(\xef\xbb\xbf)?\s*##TITLE *=", start, re.IGNORECASE)
    return _jcamp if is_jcamp and re.search(rb"##XY(DATA|POINTS) *=", start, re.IGNORECASE) else None


@contextmanager
def _library(path: Path, kind: str) -> Iterator[None]:
    """Around another project's parser alone. These raise whatever a damaged file leads them into."""
    try:
        with np.errstate(all="ignore"):
            yield
    except OSError:
        raise
    except Exception as error:
        raise InputError(f"{path.name} cannot be read as {kind}: {str(error)[:200]}") from None


def _jcamp(path: Path) -> list[Trace]:
    import jcamp

    text = path.read_text(encoding="utf-8-sig", errors="replace").partition("\x1a")[0]  # DOS's end of file
    if any(
        len(count) > 8 or int(count) > MOST_POINTS for count in re.findall(r"(?i)##NPOINTS *= *(\d+)", text)
    ):
        raise InputError(f"{path.name} names over {MOST_POINTS:,} points.")
    rows = list(expanded([row.partition("$$")[0].strip() for row in text.splitlines()], path.name))
    with _library(path, "JCAMP-DX"), redirect_stdout(io.StringIO()) as remarks:
        document = jcamp.read(rows)
    if failure := re.search(r"Mismatch.*", remarks.getvalue()):
        raise InputError(f"{path.name} fails the checks of JCAMP-DX: {failure[0]}")
    traces = []
    for block in document.get("children") or [document]:
        if len(block["y"]) and "peak table" not in block:
            axis, values = (str(block.get(key, "")).strip() for key in ("xunits", "yunits"))
            heading = _DECADIC if values.upper() == "ABSORBANCE" else values
            traces.append(Trace(_JCAMP_AXES.get(axis.upper(), axis), heading, block["x"], block["y"]))
    return traces


def _opus(path: Path) -> list[Trace]:
    from brukeropus.file import read_opus

    with _library(path, "OPUS"):
        file = read_opus(str(path))
        blocks: list[Any] = [(b.key, b.label, b.params.dxu, b.x, b.y, b.params) for b in file.iter_all_data()]
    traces = []
    for key, label, unit, x, y, parameters in blocks:
        if unit in _OPUS_AXES:
            heading = _OPUS_BLOCKS.get(key.partition("_")[0], label)
            x = np.exp(x) if unit == "LGW" else x
            rows, keys = np.atleast_2d(y), parameters.keys()
            rows = (
                rows * parameters.csf if y.ndim > 1 and "csf" in keys else rows
            )  # as it does for one spectrum
            started = parameters.srt if "srt" in keys else file.srt
            times = np.broadcast_to(started, len(rows)).tolist()
            times = [time if isinstance(time, float | int) else None for time in times]
            traces += [Trace(_OPUS_AXES[unit], heading, x, *each) for each in zip(rows, times, strict=True)]
    return traces


def _spc(path: Path) -> list[Trace]:
    content = path.read_bytes()
    if content[1:2] in (b"L", b"M"):
        layout = "the big-endian layout" if content[1:2] == b"L" else "the layout from before 1996"
        raise InputError(
            f"{path.name} is an SPC file in {layout}. Save it again as SPC, or export it as text."
        )
    with _library(path, "SPC"):
        raw = _parsed_spc(content)
        header = raw.main_header
        axis, values, order = str(header.fxtype), str(header.fytype), str(header.fztype)
        shared = np.ctypeslib.as_array(raw._xarray) if raw._xarray is not None else None
        parts = [(sub.xarray if shared is None else shared, sub.yarray) for sub in raw.subs]
        # Some writers flag the subfiles as evenly spaced, and give each its own time all the same.
        own = [sub.header.subfirst for sub in raw.subs]
        times = own if len(own) > 1 and (np.diff(own) > 0).all() else [sub.z for sub in raw.subs]
    labels = content[_SPC_LABELS].decode("latin-1").split("\0") if header.ftflgs.TALABS else []
    x_label, y_label, *_ = *labels, "", ""
    if axis == "XRAMANS":
        raise InputError(
            f"{path.name} holds a Raman spectrum, and only absorption and emission are computed."
        )
    if axis not in _SPC_AXES:
        return []
    return [
        Trace(
            _SPC_AXES[axis] or x_label,
            _SPC_VALUES.get(values, y_label or "Signal"),
            np.linspace(header.ffirst, header.flast, len(y)) if x is None else x,
            y,
            z * _SPC_SECONDS[order] if z is not None and order in _SPC_SECONDS else None,
        )
        for (x, y), z in zip(parts, times, strict=True)
    ]


def _parsed_spc(content: bytes) -> Any:
    """spc-io is shown a header without what would make it refuse a sound spectrum."""
    from spc_io.low_level import SpcRaw
    from spc_io.low_level.headers.spchdr import SpcHdr

    logging.getLogger("spc_io").setLevel(logging.ERROR)  # it would warn of the bytes that are left unread
    header = SpcHdr.from_buffer_copy(content)
    flags, start = header.ftflgs, len(bytes(header))
    body = content[start : header.flogoff if header.flogoff > start else None]
    header.flogoff = 0  # a log may be padded or cut short
    if flags.TXYXYS:
        header.fnpts = 0  # here the place of a directory, which may lie behind the log
    if flags.TRANDM:
        flags.TRANDM, flags.TORDRD = 0, 1  # either way each subfile has its own time
    header.fnsub = header.fnsub or 1
    raw = SpcRaw.from_bytes_io(io.BytesIO(bytes(header) + body))
    if not flags.TMULTI:
        raw.subs[0].header.subexp = header.fexp  # the format has it there, and spc-io looks only here
    return raw
