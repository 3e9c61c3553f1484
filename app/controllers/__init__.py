"""Application logic between the widgets and `core.workflows`. Controllers are QObjects without widgets."""
