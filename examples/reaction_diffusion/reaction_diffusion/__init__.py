"""Every femtolab command imports this module, so NumPy and Qt wait until they are needed."""

from importlib import import_module

from femtolab.hooks import WorkspaceOffer, hookimpl


@hookimpl
def femtolab_workspaces() -> list[WorkspaceOffer]:
    return [WorkspaceOffer("reaction", "Reaction", lambda bench: import_module(".gui", __name__).Lab(bench))]
