from collections.abc import Iterator

from femtolab.gui.field_view import FieldView
from femtolab.gui.form import SettingsPanel
from femtolab.gui.workspace import Workbench, Workspace
from reaction_diffusion.model import Dish, Reaction, State

SCRIPT = """from femtolab.compute import find_device
from femtolab.jobs import finish
from reaction_diffusion.model import Dish, Reaction

v = finish(Dish({!r}).run(find_device())).v
"""


class Lab(Workspace):
    def __init__(self, workbench: Workbench) -> None:
        super().__init__(workbench)
        self.panel = SettingsPanel({"Coral": Reaction(), "Spots": Reaction(feed=0.03, kill=0.062)})
        self.view = FieldView("v")

    def workload(self) -> Dish:
        return Dish(self.panel.form.value())

    def make_job(self) -> Iterator[State]:
        return self.workload().run(self.workbench.device)

    def show_result(self, result: State) -> None:
        self.view.show_values(result.v)

    def script(self) -> str:
        return SCRIPT.format(self.panel.form.value())
