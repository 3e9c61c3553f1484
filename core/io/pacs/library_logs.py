"""Disabling the loggers of the network libraries, which write query keys, URLs and headers as plain text."""

import logging


def disable_loggers(*logger_names: str) -> None:
    """Discard all records of the named loggers and of their descendants."""
    for logger in map(logging.getLogger, logger_names):
        logger.setLevel(logging.CRITICAL + 1)
        logger.propagate = False
