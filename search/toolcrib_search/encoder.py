"""Which embedding model to use. Cheap to import; `embedder` runs it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class EncoderUnavailableError(Exception):
    """The model can't be found, downloaded or run. Search still works, on words alone."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Encoder:
    """A sentence encoder in ONNX format, with its `tokenizer.json` at the top level."""

    repo: str | None = None
    """A Hugging Face repository. Give either this or `folder`."""
    revision: str = "main"
    """A commit hash keeps rankings repeatable."""
    folder: str | Path | None = None
    file: str = "onnx/model_quantized.onnx"
    pooling: Literal["mean", "cls"] = "mean"
    query_prefix: str = ""
    tool_prefix: str = ""
    baseline: float = 0.0
    """The cosine of unrelated texts: near 0 for most models, about 0.7 for the E5 family."""

    def __post_init__(self) -> None:
        if (self.repo is None) == (self.folder is None):
            raise ValueError("An Encoder needs exactly one of repo= and folder=.")
        if self.pooling not in ("mean", "cls"):
            raise ValueError(f"Encoder pooling must be 'mean' or 'cls', not {self.pooling!r}.")
        if not 0 <= self.baseline < 1:
            raise ValueError(f"Encoder baseline must be from 0 to below 1, not {self.baseline}.")


DEFAULT_ENCODER = Encoder(
    repo="Xenova/all-MiniLM-L6-v2", revision="751bff37182d3f1213fa05d7196b954e230abad9"
)
