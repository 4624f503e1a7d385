"""What environment variables and an organisation's managed settings say about tool search."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from toolcrib_actors.errors import ConfigError
from toolcrib_actors.tools.modes import ModeRules

SWITCH = "ENABLE_TOOL_SEARCH"
NO_BETAS = "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"
MANAGED_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

_YES = ("true", "1", "yes", "on")
_NO = ("false", "0", "no", "off")


def managed_env() -> dict[str, str]:
    """The two variables above, where managed settings set them. Later files win."""
    env: dict[str, str] = {}
    extra = sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))
    for path in filter(Path.is_file, [MANAGED_FOLDER / "managed-settings.json", *extra]):
        try:
            found = json.loads(path.read_bytes()).get("env", {})
            env |= {name: str(found[name]) for name in (SWITCH, NO_BETAS) if name in found}
        except (OSError, ValueError, AttributeError, TypeError) as error:
            raise ConfigError(
                f"The managed settings in {path} can't be read: {error}. Tell their owner."
            ) from None
    return env


def betas_disabled(env: Mapping[str, str]) -> bool:
    value = env.get(NO_BETAS, "").strip().lower()
    if value and value not in (*_YES, *_NO):
        raise ConfigError(f"{NO_BETAS} is {env[NO_BETAS]!r}. Use 1 or 0, or leave it unset.")
    return value in _YES


def mode_rules(
    env: Mapping[str, str],
    managed: Mapping[str, str],
    *,
    provider: str,
    proxied: bool,
    fallback: Literal["portable", "upfront"] | None,
) -> ModeRules:
    env = {**env, **managed}
    value = env.get(SWITCH, "").strip().lower()
    auto = re.fullmatch(r"auto(?::(\d{1,2}|100))?", value, re.ASCII)
    if not (auto or value in ("", *_YES, *_NO) or (value == "force" and SWITCH in managed)):
        raise ConfigError(
            f"{SWITCH} is {env[SWITCH]!r}. Use true, false, auto, or auto:N with N from 0 to 100, "
            "or leave it unset."
        )
    percent = int(auto[1] or 10) if auto else None
    restored = bool(managed.get(SWITCH)) and provider == "anthropic"
    off = ""
    if betas_disabled(env) and not restored:
        off = f"{NO_BETAS} is set"
    elif value in _NO or percent == 100:
        off = f"{SWITCH} is {value}"
    return ModeRules(off, percent, distrusts_host=proxied and not value, fallback=fallback)
