"""The window's actions, menus and toolbar."""
