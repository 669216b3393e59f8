"""Statistics, projections and pictures of any array in an HDF5 or .npy file, however large."""

from femtolab.lazy import exports

__getattr__, __all__ = exports(
    __name__,
    {
        "files": ["open_array", "list_arrays"],
        "stored": ["StoredArray"],
        "scanning": ["Scan", "statistics", "scan_statistics", "percentiles"],
        "projecting": ["project"],
        "pictures": ["Picture", "picture"],
        "view": ["View"],
    },
)
