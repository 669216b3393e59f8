"""Importing pyqtgraph on PySide6, in half the time."""

import importlib
import sys

from PySide6 import QtCore, QtGui, QtWidgets


def import_pyqtgraph() -> None:
    """It uses whichever Qt is already imported.

    It copies every class of Qt into modules of its own, which makes PySide6 build them all instead of on
    first use. So it is handed Qt's modules as its own, with nothing listed to copy.
    """
    if "pyqtgraph" in sys.modules:
        return
    modules = (QtCore, QtGui, QtWidgets)
    listings = [module.__dir__ for module in modules]
    for module in modules:
        sys.modules[module.__name__.replace("PySide6", "pyqtgraph.Qt")] = module
        vars(module)["__dir__"] = list
    try:
        importlib.import_module("pyqtgraph")
    finally:
        for module, listing in zip(modules, listings, strict=True):
            vars(module)["__dir__"] = listing
