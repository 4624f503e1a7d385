"""Diagnostics go through structlog to the standard `toolcrib` logger, which the host configures."""

import logging

import structlog


def logger(actor: str, **context: object) -> structlog.stdlib.BoundLogger:
    """Follows the host's structlog setup, if it has one: the default would print to stdout."""
    if structlog.is_configured():
        return structlog.stdlib.get_logger("toolcrib").bind(actor=actor, **context)
    return structlog.stdlib.BoundLogger(
        logging.getLogger("toolcrib"),
        [
            structlog.stdlib.filter_by_level,
            structlog.processors.format_exc_info,
            structlog.processors.KeyValueRenderer(key_order=["event", "actor"]),
        ],
        {"actor": actor, **context},
    )
