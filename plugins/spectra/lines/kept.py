"""Results that belong to one line list, and go when it does."""

import weakref
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def kept_with_list(most: int) -> Callable[[F], F]:
    """`lru_cache` for a function whose first argument is a list. That alone would keep gigabytes alive."""

    def decorate(function: F) -> F:
        caches: weakref.WeakKeyDictionary[Any, Callable] = weakref.WeakKeyDictionary()

        @wraps(function)
        def cached(lines: Any, *arguments: Any) -> Any:
            if (cache := caches.get(lines)) is None:
                held = weakref.ref(lines)
                cache = caches[lines] = lru_cache(most)(lambda *given: function(held(), *given))
            return cache(*arguments)

        return cached  # type: ignore[return-value]

    return decorate
