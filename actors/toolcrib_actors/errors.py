"""Errors. Each message names the cause and, where there is one, the remedy."""


class ClaudeSDKError(Exception):
    """The base of every error that toolcrib raises, under the Claude Agent SDK's name."""


class ConfigError(ClaudeSDKError, ValueError):
    """An option, variable or file that can't be used as given."""


class StoreError(ClaudeSDKError):
    """The event log can't be read or written."""


class SessionNotFoundError(StoreError):
    """No such session, or it belongs to another owner."""


class SessionBusyError(StoreError):
    """Someone else is writing this session."""


class DamagedLogError(StoreError):
    """A log holds something that is not the next event."""


class ModelError(ClaudeSDKError):
    """A model call failed, after any retries."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class PromptTooLongError(ModelError):
    """The request doesn't fit the context window."""


class ReferencesRejectedError(ModelError):
    """This deployment doesn't accept deferred tools or references to them."""


class ThinkingRejectedError(ModelError):
    """A thinking block no longer matches what precedes it."""


class MediaRejectedError(ModelError):
    """An image or document in the history can't be processed."""


def first_error(error: Exception) -> Exception:
    """Nurseries wrap errors in groups, which are of no use to a user."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
