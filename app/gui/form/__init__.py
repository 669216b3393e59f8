"""Forms generated from `Settings` models."""

from femtolab.gui.form.panel import SettingsForm, SettingsPanel, folded

__all__ = ["SettingsForm", "SettingsPanel", "folded"]
