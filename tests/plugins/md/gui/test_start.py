import subprocess
import sys


def test_the_workspace_imports_no_slow_library():
    script = "import sys, femtolab.plugins.md.gui.workspace; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"scipy", "sympy", "h5py", "PIL"} & set(modules.split())
