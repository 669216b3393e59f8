"""The built-in plugins. They use only the hooks that an outside plugin has."""
