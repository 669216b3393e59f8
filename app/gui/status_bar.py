"""The status bar: what is waited for, device, rate, progress with the time left, and a cancel button."""

import html
import time

from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar, QToolButton

from femtolab.gui import theme
from femtolab.gui.runners import JobRunner
from femtolab.jobs import Progress

_BAR_STEPS = 1000
_NEWS_MS, _UNDISTURBED_SECONDS = 15_000, 8


class StatusBar(QStatusBar):
    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.wait = theme.plain_label(wrap=False)
        self.wait.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.wait.setContentsMargins(6, 0, 6, 0)
        self.addPermanentWidget(self.wait, 1)
        self.wait.hide()
        self._news = "", 0.0
        self._waits: dict[str, str] = {}
        self.rate = theme.plain_label(wrap=False)
        self.bar = QProgressBar()
        self.bar.setFixedWidth(210)
        self.cancel = QToolButton()
        self.cancel.setText("Cancel")
        self.device = theme.plain_label(wrap=False)
        self.device.setContentsMargins(12, 0, 8, 0)
        for widget in (self.rate, self.bar, self.cancel, self.device):
            self.addPermanentWidget(widget)
        self._first_seen: tuple[float, float] | None = None
        self.follow(None)

    def show_news(self, message: str) -> None:
        self.showMessage(message, _NEWS_MS)
        self._news = message, time.monotonic() + _UNDISTURBED_SECONDS

    def show_hint(self, hint: str) -> None:
        """It waits for the news, since the pointer is on the view whenever a file is dropped."""
        message, until = self._news
        if message != self.currentMessage() or time.monotonic() > until:
            self.showMessage(hint)

    def show_wait(self, thread: str, text: str) -> None:
        """Empty text ends the wait of that thread."""
        self._waits = {name: wait for name, wait in (self._waits | {thread: text}).items() if wait}
        shown = next(reversed(self._waits.values()), "")
        self.wait.setText(shown)
        self.wait.setToolTip(f"<p>{html.escape(shown)}</p>")
        self.wait.setVisible(bool(shown))
        self.rate.setVisible(not shown)

    def follow(self, job: JobRunner | None) -> None:
        active = job is not None and job.active
        self.bar.setVisible(active)
        self.cancel.setVisible(active)
        progress = job.progress if job else None
        self.rate.setText("Paused" if job and job.paused else progress.rate_text if progress else "")
        if not (job and active and progress and progress.total):
            self._first_seen = None
            self.bar.setRange(0, 0)
            return
        self.bar.setRange(0, _BAR_STEPS)
        # At 0, Fusion would go on with the animation of an unknown length, and repaint 60 times a second.
        self.bar.setValue(max(round(_BAR_STEPS * progress.done / progress.total), 1))
        if job.paused or self._waits:
            self._first_seen = None
        self.bar.setFormat(f"%p%{self._time_left(progress, progress.total)}")

    def _time_left(self, progress: Progress, total: float) -> str:
        now = time.monotonic()
        if self._first_seen is None or progress.done < self._first_seen[1]:
            self._first_seen = now, progress.done
        then, done_then = self._first_seen
        if now - then < 1 or progress.done <= done_then:
            return ""
        seconds = (total - progress.done) * (now - then) / (progress.done - done_then)
        if progress.per_second:
            seconds = (total - progress.done) / progress.per_second
        if seconds < 100:
            return f", {seconds:.0f} s left"
        return f", {seconds / 60:.0f} min left" if seconds < 6000 else f", {seconds / 3600:.1f} h left"
