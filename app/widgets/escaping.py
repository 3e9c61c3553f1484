"""Escaping text for Qt elements that would otherwise interpret it."""

import html


def escape_tooltip(text: str) -> str:
    """Return markup that displays `text` literally. Tooltips have no plain-text mode."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def escape_mnemonics(text: str) -> str:
    """Double each ampersand, which marks a mnemonic in menus, buttons and tabs."""
    return text.replace("&", "&&")
