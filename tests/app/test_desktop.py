import configparser
import sys
from xml.etree import ElementTree


def test_the_entry_starts_this_environment_and_can_be_removed(femtolab, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my $5 env/100%/python")
    assert femtolab("desktop-entry").returncode == 0
    entry = configparser.RawConfigParser()
    entry.read(tmp_path / "applications" / "femtolab.desktop")
    assert entry["Desktop Entry"]["Exec"] == r'"/my \\$5 env/100%%/python" -P -m femtolab window %F'
    icon = tmp_path / "icons/hicolor/scalable/apps" / f"{entry['Desktop Entry']['Icon']}.svg"
    assert ElementTree.parse(icon).getroot().tag.endswith("svg")
    assert femtolab("desktop-entry", "--remove").stdout.count("Removed") == 2
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
