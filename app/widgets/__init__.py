"""Reusable widgets, icons and the theme. They do not depend on projects or images."""
