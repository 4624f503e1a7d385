"""The same names as `toolcrib`. The Claude Agent SDK's documentation imports some from here."""

from toolcrib.api.public import *  # noqa: F403
