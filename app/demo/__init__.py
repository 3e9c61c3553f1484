"""The synthetic sample project and its tutorial."""
