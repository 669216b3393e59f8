"""Minima, sums, histograms and percentiles of arrays on the host or on a device."""

from femtolab.compute.reductions.reducer import Reducer
from femtolab.compute.reductions.results import Histogram, Summary
from femtolab.compute.reductions.streaming import Statistics, stream_percentiles
from femtolab.compute.reductions.workload import ReductionWorkload

__all__ = ["Histogram", "Reducer", "ReductionWorkload", "Statistics", "Summary", "stream_percentiles"]
