"""Runs an encoder on onnxruntime, and keeps what it computes."""

import logging
import os
import textwrap
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from toolcrib_search.arrays import Floats, unit
from toolcrib_search.cache import Cache, content_key
from toolcrib_search.encoder import Encoder, EncoderUnavailableError

TOOL_TOKENS = 64
QUERY_TOKENS = 128
_TOKENIZER = "tokenizer.json"


class Embedder:
    """Cheap to construct. Once `load` has returned, any thread may use it."""

    def __init__(self, encoder: Encoder, cache_dir: Path | None) -> None:
        self.encoder = encoder
        self._cache = Cache(cache_dir, "vectors")
        # Names are made of the same few words, so tools share those words' vectors.
        self._live: WeakValueDictionary[str, Floats] = WeakValueDictionary()
        self._identity = b""
        self._model: _Model | None = None

    @property
    def ready(self) -> bool:
        return self._model is not None

    def fetch(self) -> tuple[Path, Path]:
        """Find or download the weights and the tokenizer. Blocks."""
        with _explained(self.encoder):
            return _locate(self.encoder, self.encoder.file), _locate(self.encoder, _TOKENIZER)

    def load(self) -> None:
        """Find or download the model, and start it. Blocks."""
        if self.ready:
            return
        encoder = self.encoder
        weights, tokenizer = self.fetch()
        with _explained(encoder):
            model = _Model(weights, tokenizer)
            model.run("test", TOOL_TOKENS)
            stat = weights.stat()
        # The hub's folders are named by commit; a local file can be replaced in place.
        version = f"{TOOL_TOKENS} {stat.st_size} {stat.st_mtime_ns if encoder.folder else ''}"
        self._identity = content_key(str(weights), version, encoder.pooling, encoder.tool_prefix)
        self._model = model

    def query(self, text: str) -> tuple[Floats, Floats]:
        """The unit vector of a query, and the raw vectors of its tokens."""
        return self._encode(self.encoder.query_prefix + text, QUERY_TOKENS)

    def cached(self, texts: Sequence[str]) -> dict[str, Floats]:
        """The vectors that `embed` has already made, for those of the texts that have one."""
        found = {text: vector for text in texts if (vector := self._live.get(text)) is not None}
        keys = {self._key(text): text for text in texts if text not in found}
        saved = self._cache.get(list(keys))
        return found | self._unpack({keys[key]: data for key, data in saved.items()})

    def embed(self, texts: Sequence[str]) -> dict[str, Floats]:
        """Unit vectors for tools' texts."""
        found = self.cached(texts)
        # One at a time: in a batch, a quantised model's output depends on the other texts.
        made = {
            text: self._encode(self.encoder.tool_prefix + text, TOOL_TOKENS)[0].astype("<f2")
            for text in set(texts) - found.keys()
        }
        packed = {text: vector.tobytes() for text, vector in made.items()}
        self._cache.put({self._key(text): data for text, data in packed.items()})
        return found | self._unpack(packed)  # so that a cold run ranks as a warm one does

    def _key(self, text: str) -> bytes:
        return content_key(self._identity, text)

    def _unpack(self, packed: Mapping[str, bytes]) -> dict[str, Floats]:
        vectors = {t: np.frombuffer(data, "<f2").astype(np.float32) for t, data in packed.items()}
        self._live.update(vectors)
        return vectors

    def _encode(self, text: str, max_tokens: int) -> tuple[Floats, Floats]:
        assert self._model, "load() comes first"
        tokens = self._model.run(text, max_tokens)
        return unit(tokens[0] if self.encoder.pooling == "cls" else tokens.mean(axis=0)), tokens


class _Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import; there is no option
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session: Any = onnxruntime.InferenceSession(
            str(weights), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [declared.name for declared in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()

    def run(self, text: str, max_tokens: int) -> Floats:
        text = text[: max_tokens * 12].encode(errors="replace").decode()
        ids = self._tokenizer.encode(text, padding=None, truncation=None).ids
        if len(ids) > max_tokens:
            ids = [*ids[: max_tokens - 1], ids[-1]]
        row = np.array([ids], np.int64)
        inputs = {
            "input_ids": row,
            "attention_mask": np.ones_like(row),
            "token_type_ids": np.zeros_like(row),
        }
        outputs = self._session.run(None, {name: inputs[name] for name in self._inputs})
        return np.atleast_2d(np.asarray(outputs[0][0], np.float32))


@contextmanager
def _explained(encoder: Encoder) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub and onnxruntime share no base class
        cause = textwrap.shorten(str(error).partition(". ")[0], 200) or type(error).__name__
        raise EncoderUnavailableError(
            f"The embedding model {encoder.repo or encoder.folder} can't be loaded ({cause}). "
            "Run `toolcrib warm` with network access, or name a folder that holds it with "
            "Encoder(folder=...)."
        ) from error


def _locate(encoder: Encoder, name: str) -> Path:
    if encoder.repo is None:
        return Path(encoder.folder or "", name).expanduser().resolve(strict=True)
    repo_folder = _hub_cache() / f"models--{encoder.repo.replace('/', '--')}"
    branch = repo_folder / "refs" / encoder.revision
    commit = branch.read_text().strip() if branch.is_file() else encoder.revision
    if (path := repo_folder / "snapshots" / commit / name).is_file():
        return path
    return _download(encoder.repo, encoder.revision, name)


def _hub_cache() -> Path:
    """Hugging Face's documented location, found without the cost of importing its client."""
    env = os.environ.get
    home = env("HF_HOME") or Path(env("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(env("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _download(repo: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]

    # The hub warns of each retry. A download that fails is reported once, by our own error.
    ours, retries = threading.get_ident(), logging.getLogger("huggingface_hub.utils._http")

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != ours

    retries.addFilter(is_anothers)
    try:
        cache = _hub_cache()
        return Path(
            hf_hub_download(repo, name, revision=revision, cache_dir=cache, tqdm_class=Silent)
        )
    finally:
        retries.removeFilter(is_anothers)
