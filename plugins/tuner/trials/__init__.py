"""Running one configuration, in a process that can be killed."""
