"""Labels' names and codes, from the table that the node uses for imported models."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _terms() -> list[dict[str, Any]]:
    return list(tomllib.loads((Path(__file__).parents[2] / "config/labels.toml").read_text())["terms"])


def term(name: str) -> dict[str, Any] | None:
    words = " ".join(re.findall("[a-z0-9]+", name.lower()))
    unsided = re.sub(r"\b(left|right)\b", "", words).strip()
    return next(
        (term for text in (words, unsided) for term in _terms() if re.search(term["written"], text)), None
    )


def match(name: str, labels: tuple[str, ...]) -> str:
    """The one of `labels` that a site's `name` means, or else that name itself."""
    same_name = [label for label in labels if label.lower() == name.lower()]
    same_term = [label for label in labels if term(label) == term(name)]
    return same_name[0] if same_name else same_term[0] if len(same_term) == 1 else name
