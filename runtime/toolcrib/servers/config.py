"""Server configuration, in the dialects that MCP clients save. One bad entry spoils only itself."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolcrib.servers import credentials
from toolcrib_actors.errors import ConfigError

MAX_FILE_CHARS = 1_000_000

_SECTIONS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp")
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TYPES = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "streamable": "http",
    "remote": "http",
    "sse": "sse",
    "sdk": "sdk",
}
_VARIABLE = re.compile(r"\$\{(?:env:)?((?:input:[\w.-]+)|[A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True, slots=True)
class Stdio:
    command: str
    args: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None


@dataclass(frozen=True, slots=True)
class Remote:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    auth: Any = field(repr=False)
    sse: bool


@dataclass(frozen=True, slots=True)
class InProcess:
    instance: object = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerConfig:
    name: str
    transport: Stdio | Remote | InProcess
    secrets: frozenset[str] = field(repr=False)
    always_load: bool | None
    hints: Mapping[str, str]
    disabled_tools: frozenset[str]
    legacy: bool
    """Open with the `initialize` handshake, without first probing for the stateless protocol."""
    connect_timeout: float
    """In seconds, as is `call_timeout`."""
    call_timeout: float

    @property
    def starts_process(self) -> bool:
        return isinstance(self.transport, Stdio)


@dataclass(frozen=True, slots=True)
class Broken:
    name: str
    error: str


def read_servers(
    source: Mapping[str, Any] | str | Path, env: Mapping[str, str], *, expand: bool
) -> dict[str, ServerConfig | Broken]:
    """Reads a mapping, a file or JSON text. Disabled entries are left out."""
    if isinstance(source, Mapping):
        document, where = source, ""
    elif isinstance(source, str) and source.lstrip().startswith("{"):
        document, where = _parse(source, "The MCP configuration"), ""
    else:
        document, where = _parse(_read(Path(source)), str(source)), f" in {source}"
    entries = _entries(document)
    if where and entries is document and entries and not any(map(_is_entry, entries.values())):
        raise ConfigError(f'There are no servers{where}. List them by name under "mcpServers".')
    return {
        name: read_server(name, raw, env, expand=expand, where=where)
        for name, raw in entries.items()
        if not _is_disabled(raw) and not _is_remark(name, raw)
    }


def read_server(
    name: str, raw: object, env: Mapping[str, str], *, expand: bool, where: str = ""
) -> ServerConfig | Broken:
    """With `expand=False`, as for a tenant's entry, `${VAR}` stays as it is written."""
    connect_timeout = _seconds(env.get("MCP_TIMEOUT") or 30_000, "MCP_TIMEOUT")
    call_timeout = _seconds(env.get("MCP_TOOL_TIMEOUT") or 600_000, "MCP_TOOL_TIMEOUT")
    try:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError("its name must be text, and not empty.")
        if not isinstance(raw, Mapping):
            raise ConfigError('it must be an object with a "command" or a "url".')
        if _is_disabled(raw):
            raise ConfigError("it is disabled.")
        entry = _Entry(raw, env if expand else None)
        transport = entry.transport()
        if raw.get("protocol") not in (None, "auto", "legacy"):
            raise ConfigError('"protocol" must be "auto" or "legacy".')
        if raw.get("timeout") is not None:
            call_timeout = _seconds(raw["timeout"], '"timeout"')
            if where and call_timeout < 1:
                call_timeout *= 1000  # Cline and Roo Code save seconds under the same key
        return ServerConfig(
            name=name,
            transport=transport,
            secrets=frozenset(filter(None, entry.secrets)),
            always_load=entry.flag("alwaysLoad"),
            hints=entry.hints(),
            disabled_tools=entry.names("disabledTools") | entry.names("excludeTools"),
            legacy=raw.get("protocol") == "legacy",
            connect_timeout=connect_timeout,
            call_timeout=call_timeout,
        )
    except ConfigError as error:
        return Broken(name, f"MCP server {name!r}{where} can't be used: {error}")


def _read(path: Path) -> str:
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            return file.read(MAX_FILE_CHARS + 1)
    except OSError as error:
        raise ConfigError(f"Can't read the MCP configuration {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _parse(text: str, label: str) -> Mapping[str, Any]:
    import json5

    if len(text) > MAX_FILE_CHARS:
        raise ConfigError(f"{label} is over the limit of {MAX_FILE_CHARS:,} characters.")
    try:
        document = json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("<string>:", "line ")
        raise ConfigError(f"{label} is not valid JSON: {reason}") from None
    if not isinstance(document, dict):
        raise ConfigError(f'{label} must hold an object, such as {{"mcpServers": {{...}}}}.')
    return document


def _entries(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """The servers of every section, or the document itself when it has no section."""
    sections = [
        section
        for key in _SECTIONS
        if isinstance(section := document.get(key), Mapping) and not _is_entry(section)
    ]
    if not sections:
        return document
    return {name: raw for section in sections[::-1] for name, raw in _entries(section).items()}


def _is_entry(raw: object) -> bool:
    return isinstance(raw, Mapping) and any(
        key in raw and not isinstance(raw[key], Mapping) for key in ("type", "command", *_URL_KEYS)
    )


def _is_disabled(raw: object) -> bool:
    return isinstance(raw, Mapping) and (
        raw.get("disabled") in (True, "true") or raw.get("enabled") in (False, "false")
    )


def _is_remark(name: str, raw: object) -> bool:
    return isinstance(raw, str) and str(name).startswith(("$", "//", "_", "#"))


def _seconds(milliseconds: Any, label: str) -> float:
    try:
        if not isinstance(milliseconds, bool) and 0 < float(milliseconds) < math.inf:
            return float(milliseconds) / 1000
    except (TypeError, ValueError, OverflowError):
        pass
    raise ConfigError(f"{label} must be a positive number of milliseconds.")


@dataclass
class _Entry:
    """Reads one entry's fields and gathers its secrets. No error quotes a value."""

    raw: Mapping[str, Any]
    variables: Mapping[str, str] | None
    secrets: set[str] = field(default_factory=set)

    def transport(self) -> Stdio | Remote | InProcess:
        written = self.raw.get("type") or self.raw.get("transport") or self.raw.get("transportType")
        kind = _TYPES.get(re.sub(r"[-_ ]", "", str(written)).lower())
        url_key = next((key for key in _URL_KEYS if self.raw.get(key)), None)
        if written and not kind:
            raise ConfigError('"type" must be "stdio", "http", "sse" or "sdk".')
        if not kind and bool(url_key) == bool(self.raw.get("command")):
            raise ConfigError('it needs either a "command" or a "url".')
        if kind == "sdk":
            if isinstance(self.raw.get("instance"), str | Mapping | None):
                raise ConfigError('it needs an "instance", as create_sdk_mcp_server() makes.')
            return InProcess(self.raw["instance"])
        if kind == "stdio" or not (kind or url_key):
            return self._stdio()
        return self._remote(url_key or "url", kind)

    def flag(self, key: str) -> bool | None:
        if not isinstance(value := self.raw.get(key), bool | None):
            raise ConfigError(f'"{key}" must be true or false.')
        return value

    def names(self, key: str) -> frozenset[str]:
        names = self.raw.get(key) or []
        if not isinstance(names, list | tuple) or not all(isinstance(it, str) for it in names):
            raise ConfigError(f'"{key}" must be a list of tool names.')
        return frozenset(names)

    def hints(self) -> dict[str, str]:
        hints = {}
        for tool, hint in self._object("searchHints").items():
            words = hint if isinstance(hint, list | tuple) else [hint]
            if not all(isinstance(word, str) for word in words):
                raise ConfigError('"searchHints" must map tool names to text.')
            hints[str(tool)] = " ".join(words)
        return hints

    def _stdio(self) -> Stdio:
        command, args = self.raw.get("command"), self.raw.get("args") or []
        if not command:
            raise ConfigError('it needs a "command".')
        if not isinstance(args, list | tuple):
            raise ConfigError('"args" must be a list.')
        if isinstance(command, str) and not args and re.match(r"[\w.-]+ ", command):
            try:
                command = shlex.split(command)  # a whole command line, as Cursor saves it
            except ValueError:
                raise ConfigError('"command" has a quote that is never closed.') from None
        words = command if isinstance(command, list | tuple) else [command]
        argv = [self._text(word, "command") for word in words]
        argv += [self._text(arg, "args") for arg in args]
        env = self._texts("environment") | self._texts("env")
        self.secrets.update(credentials.in_arguments(argv[1:]))
        for name, value in env.items():
            self.secrets.update(credentials.in_value(name, value))
        cwd = self._text(self.raw["cwd"], "cwd") if self.raw.get("cwd") else None
        return Stdio(argv[0].strip(), tuple(argv[1:]), env, cwd)

    def _remote(self, key: str, kind: str | None) -> Remote:
        url = self._text(self.raw.get(key) or "", key).strip()
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise ConfigError(f'"{key}" must be a valid http:// or https:// address.') from None
        self.secrets.update(credentials.in_url(url))
        headers = {name: value.strip() for name, value in self._texts("headers").items()}
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ConfigError("a header's name has a character that HTTP doesn't allow.")
            if not re.fullmatch(r"[\t -~]*", value):
                raise ConfigError(f"the header {name} has a character that HTTP doesn't allow.")
            self.secrets.update(credentials.in_header(name, value))
        auth = self.raw.get("auth")
        if not (auth is None or callable(auth) or hasattr(auth, "async_auth_flow")):
            raise ConfigError(
                '"auth" must be an httpx2.Auth or an async function that returns a token. '
                'A fixed token goes in "headers".'
            )
        sse = kind == "sse" or (not kind and parts.path.rstrip("/").endswith("/sse"))
        return Remote(url, headers, auth, sse)

    def _object(self, key: str) -> Mapping[Any, Any]:
        if not isinstance(value := self.raw.get(key) or {}, Mapping):
            raise ConfigError(f'"{key}" must be an object.')
        return value

    def _texts(self, key: str) -> dict[str, str]:
        pairs = self._object(key).items()
        return {str(name): self._text(value, key) for name, value in pairs if value is not None}

    def _text(self, value: object, key: str) -> str:
        if not isinstance(value, str | int | float | Path) or "\0" in str(value):
            raise ConfigError(f'"{key}" has a value that is not text.')
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return text if self.variables is None else _VARIABLE.sub(self._variable, text)

    def _variable(self, match: re.Match[str]) -> str:
        assert self.variables is not None
        name, default = match.groups()
        value = self.variables.get("HOME" if name == "userHome" else name)
        if not value and default is not None:
            return str(default)
        if value is None and name.startswith("input:"):
            raise ConfigError(f"nobody can be asked for {match[0]}. Use ${{VARIABLE}} instead.")
        if value is None:
            raise ConfigError(f"the variable {name} is not set. Set it, or write ${{{name}:-x}}.")
        self.secrets.update(credentials.in_value(name, value))
        return value
