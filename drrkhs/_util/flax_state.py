"""Let `flax.serialization` store this package's pytrees, where Flax is installed."""

from typing import Any

import jax

try:
    from flax import serialization
except Exception:  # absent, or at odds with this version of JAX
    serialization = None  # type: ignore[assignment]


def register_with_flax(kind: type) -> None:
    if serialization is not None:
        serialization.register_serialization_state(kind, _state, _restored)


def _children(node: Any) -> tuple[dict[str, Any], Any]:
    pairs, structure = jax.tree.flatten_with_path(node, is_leaf=lambda each: each is not node)
    return {path[0].name: child for path, child in pairs}, structure


def _state(node: Any) -> dict[str, Any]:
    return serialization.to_state_dict(_children(node)[0])


def _restored(node: Any, state: dict[str, Any]) -> Any:
    children, structure = _children(node)
    return structure.unflatten(serialization.from_state_dict(children, state).values())
