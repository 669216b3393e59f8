"""The main window and the widgets that plugins share."""

from femtolab.gui.qt_binding import import_pyqtgraph

import_pyqtgraph()
