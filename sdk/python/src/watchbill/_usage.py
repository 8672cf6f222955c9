"""A model call's tokens, as the server counts them."""

from typing import TypedDict


class Tokens(TypedDict, total=False):
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int


def tokens(
    input: int | None, output: int | None, *, cached: int | None, written: int | None, reasoning: int | None
) -> Tokens:
    """Empty if the provider gave no counts."""
    input, output = input or 0, output or 0
    cached, written, reasoning = cached or 0, written or 0, reasoning or 0
    # Parts that exceed their total were counted beside it, as some providers do.
    if cached + written > input:
        input += cached + written
    if reasoning > output:
        output += reasoning
    if not (input or output):
        return {}
    counts: Tokens = {"input_tokens": input, "output_tokens": output}
    if cached:
        counts["cached_input_tokens"] = cached
    if written:
        counts["cache_write_tokens"] = written
    if reasoning:
        counts["reasoning_tokens"] = reasoning
    return counts
