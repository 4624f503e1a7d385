"""Where requests go and as whom, read from the environment that the caller passes."""

import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from toolcrib_actors.errors import ConfigError

FIRST_PARTY_HOST = "api.anthropic.com"
DEFAULT_RETRIES = 6
DEFAULT_IDLE_MS = 300_000
CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key")

_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
)
SECRET_VARIABLES = (*_CREDENTIALS, "ANTHROPIC_CUSTOM_HEADERS")

_URL_VARIABLES = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "foundry": "ANTHROPIC_FOUNDRY_BASE_URL",
}
_SELECTORS = ("vertex", "bedrock", "foundry", "mantle", "anthropic_aws")
_PROJECT_VARIABLES = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
_REGION_VARIABLES = {
    "vertex": ("CLOUD_ML_REGION",),
    "bedrock": ("AWS_REGION", "AWS_DEFAULT_REGION"),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    base_url: str = field(repr=False)
    region: str
    project: str
    headers: Mapping[str, str] = field(repr=False)
    skips_auth: bool
    """A gateway signs in to the provider for us, so only `headers` say who we are."""
    retries: int
    idle_seconds: float

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""


def variable(env: Mapping[str, str], *names: str) -> str:
    """The first that is set. Empty counts as unset, which is how `options.env` removes one."""
    return next((value for name in names if (value := env.get(name, "").strip())), "")


def _is_on(env: Mapping[str, str], name: str) -> bool:
    return variable(env, name).lower() in ("1", "true", "yes", "on")


def selected_providers(env: Mapping[str, str]) -> list[str]:
    chosen = [name for name in _SELECTORS if _is_on(env, f"CLAUDE_CODE_USE_{name.upper()}")]
    return chosen or ["anthropic"]


def is_proxied(env: Mapping[str, str]) -> bool:
    url = variable(env, "ANTHROPIC_BASE_URL")
    direct = not url or _split(url).hostname == FIRST_PARTY_HOST
    return selected_providers(env) == ["anthropic"] and not direct


def secrets(env: Mapping[str, str]) -> list[str]:
    """Every credential for the model that `env` holds, whichever provider is chosen."""
    found = [variable(env, name) for name in _CREDENTIALS]
    for _, value in _header_lines(env):
        found += [value, value.removeprefix("Bearer ").removeprefix("Basic ")]
    proxies = [name for name in env if name.lower().endswith("_proxy")]
    for name in (*_URL_VARIABLES.values(), *proxies):
        url = _split(variable(env, name))
        secret = url.password or url.username or ""
        found += [secret, unquote(secret)]
    return [secret for secret in dict.fromkeys(found) if secret]


def read_endpoint(env: Mapping[str, str]) -> Endpoint:
    """Raises a `ConfigError`, which never quotes a value that could be secret."""
    provider = _provider(env)
    headers = _custom_headers(env)
    if provider == "anthropic":
        has_key = variable(env, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
        skips_auth = not has_key and any(name in headers for name in CREDENTIAL_HEADERS)
    else:
        skips_auth = _is_on(env, f"CLAUDE_CODE_SKIP_{provider.upper()}_AUTH")
    if not skips_auth:
        _check_credentials(env, provider)
    elif token := variable(env, "ANTHROPIC_AUTH_TOKEN"):
        headers.setdefault("authorization", f"Bearer {token}")
    if provider == "bedrock":  # its streams need botocore, whoever signs in
        _check_extra(provider, "boto3")

    region = _name(env, *_REGION_VARIABLES[provider]) if provider in _REGION_VARIABLES else ""
    return Endpoint(
        provider=provider,
        base_url=_base_url(env, provider, region),
        region=region,
        project=_name(env, *_PROJECT_VARIABLES, extra=".:") if provider == "vertex" else "",
        headers=headers,
        skips_auth=skips_auth,
        retries=whole_number(env, "CLAUDE_CODE_MAX_RETRIES", DEFAULT_RETRIES, least=0),
        idle_seconds=whole_number(env, "API_TIMEOUT_MS", DEFAULT_IDLE_MS) / 1000,
    )


def _provider(env: Mapping[str, str]) -> str:
    chosen = selected_providers(env)
    names = " and ".join(f"CLAUDE_CODE_USE_{name.upper()}" for name in chosen)
    if len(chosen) > 1:
        raise ConfigError(f"{names} each choose a provider: keep only one of them set.")
    if chosen[0] not in _URL_VARIABLES:
        raise ConfigError(
            f"{names} is not supported: use the Claude API, Vertex, Bedrock or Foundry."
        )
    return chosen[0]


def _check_credentials(env: Mapping[str, str], provider: str) -> None:
    match provider:
        case "anthropic":
            _credential(env, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
        case "foundry":
            _credential(env, "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN")
        case "vertex":
            _check_extra(provider, "google.auth")


def _credential(env: Mapping[str, str], key: str, token: str) -> None:
    name = token if variable(env, token) else key
    if not variable(env, name):
        raise ConfigError(f"No API key: set {key} (or {token}) in the environment or options.env.")
    if not _fits_a_header(variable(env, name)):
        raise ConfigError(f"{name} holds a character that no key has: copy it again.")


def _check_extra(extra: str, module: str) -> None:
    package = module.partition(".")[0]  # looking for a submodule raises when this is missing
    if not (importlib.util.find_spec(package) and importlib.util.find_spec(module)):
        raise ConfigError(f"{extra.title()} needs an extra: pip install 'toolcrib[{extra}]'")


def _name(env: Mapping[str, str], *names: str, extra: str = "") -> str:
    """A value that becomes part of a URL, and so must not be able to redirect it."""
    value = variable(env, *names)
    if not re.fullmatch(rf"[\w{extra}-]+", value, re.ASCII):
        raise ConfigError(f"Set {names[0]} to a name made of letters, digits and hyphens.")
    return value


def whole_number(env: Mapping[str, str], name: str, default: int, least: int = 1) -> int:
    value = variable(env, name) or str(default)
    if not re.fullmatch(r"[0-9]{1,12}", value) or int(value) < least:
        raise ConfigError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def _base_url(env: Mapping[str, str], provider: str, region: str) -> str:
    name = _URL_VARIABLES[provider]
    url = variable(env, name) or _default_url(env, provider, region)
    parts = _split(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ConfigError(f"{name} must be a URL that starts with http:// or https://.")
    return url.rstrip("/")


def _default_url(env: Mapping[str, str], provider: str, region: str) -> str:
    """The SDK knows these too, but left to itself would prefer a URL in `os.environ`."""
    match provider, region:
        case "vertex", "global":
            return "https://aiplatform.googleapis.com/v1"
        case "vertex", "us" | "eu":
            return f"https://aiplatform.{region}.rep.googleapis.com/v1"
        case "vertex", _:
            return f"https://{region}-aiplatform.googleapis.com/v1"
        case "bedrock", _:
            return f"https://bedrock-runtime.{region}.amazonaws.com"
        case "foundry", _:
            resource = _name(env, "ANTHROPIC_FOUNDRY_RESOURCE")
            return f"https://{resource}.services.ai.azure.com/anthropic"
    return f"https://{FIRST_PARTY_HOST}"


def _split(url: str) -> SplitResult:
    """A malformed URL has no parts."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # only checked when read
    except ValueError:
        return urlsplit("")
    return parts


def _header_lines(env: Mapping[str, str]) -> list[tuple[str, str]]:
    lines = variable(env, "ANTHROPIC_CUSTOM_HEADERS").splitlines()
    pairs = [line.partition(":") for line in lines if line.strip()]
    return [(name.strip().lower() if colon else "", value.strip()) for name, colon, value in pairs]


def _custom_headers(env: Mapping[str, str]) -> dict[str, str]:
    lines = _header_lines(env)
    for number, (name, value) in enumerate(lines, 1):
        if not (_HEADER_NAME.fullmatch(name) and _fits_a_header(value)):
            raise ConfigError(
                f"Line {number} of ANTHROPIC_CUSTOM_HEADERS must read `Name: value`, in ASCII."
            )
    return dict(lines)


def _fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
