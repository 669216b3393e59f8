"""femtolab's own folders, and the one way in which any file is written."""

from femtolab.folders.locks import Handle, WriteLock, check_free_space, is_claimed
from femtolab.folders.names import NameClaim, NameTaken, clear_dead_claims, despite_moves
from femtolab.folders.output import Output, check_output, replacing, sync_folder
from femtolab.folders.own import cache_folder, data_folder
from femtolab.folders.patterns import files_matching
from femtolab.folders.sharing import open_replaceable

__all__ = [
    "Handle",
    "NameClaim",
    "NameTaken",
    "Output",
    "WriteLock",
    "cache_folder",
    "check_free_space",
    "check_output",
    "clear_dead_claims",
    "data_folder",
    "despite_moves",
    "files_matching",
    "is_claimed",
    "open_replaceable",
    "replacing",
    "sync_folder",
]
