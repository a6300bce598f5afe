"""vLLM has no interface for edits or for its cache's keys, so the plugin follows a few of its methods."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def after(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Call the decorated function with the result and the arguments. It may return another result."""
    original = getattr(owner, name)

    def attach(follow: Callable[..., Any]) -> None:
        @wraps(original)
        def followed(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            changed = follow(result, *args, **kwargs)
            return result if changed is None else changed

        setattr(owner, name, followed)

    return attach
