"""Pytrees: `equinox.Module`, with what users' programs ask of ours."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

try:
    from flax import serialization
except Exception:  # absent, or at odds with this version of JAX
    serialization = None  # type: ignore[assignment]

T = TypeVar("T")
TRACED = jax.Array | np.ndarray | np.floating | float


class Module(eqx.Module):
    """An `equinox.Module` that `jax.jit` takes as a function, and `flax.serialization` stores."""

    __hash__ = object.__hash__  # Equinox hashes the fields, and arrays have no hash
    __eq__ = object.__eq__

    def __init_subclass__(cls) -> None:
        if serialization is not None:
            serialization.register_serialization_state(cls, _state, _restored)


def _children(node: Module) -> tuple[dict[str, Any], Any]:
    pairs, structure = jax.tree.flatten_with_path(node, is_leaf=lambda each: each is not node)
    return {path[0].name: child for path, child in pairs}, structure


def _state(node: Any) -> dict[str, Any]:
    return serialization.to_state_dict(_children(node)[0])


def _restored(node: Any, state: dict[str, Any]) -> Any:
    children, structure = _children(node)
    return structure.unflatten(serialization.from_state_dict(children, state).values())


class PlainModule(Module):
    """Its bound methods are not pytrees. Making them so would slow a loop in NumPy by a tenth."""

    __getattribute__ = object.__getattribute__


def replace(node: T, **changes: Any) -> T:
    """A copy of a pytree with some attributes changed."""
    copy = object.__new__(type(node))
    vars(copy).update(vars(node), **changes)
    return copy


def same_structure(first: object, second: object) -> bool:
    """Whether two pytrees differ in nothing but the values of their leaves."""
    return len({jax.tree.structure(first), jax.tree.structure(second)}) == 1


class Function(Module):
    """A callable whose arrays and floats, such as a network's weights, are traced, and no more."""

    arrays: list[Any]
    others: tuple[Any, ...] = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    @classmethod
    def wrap(cls, function: Callable[..., Any]) -> Self:
        if isinstance(function, cls):
            return function
        leaves, structure = jax.tree.flatten(function)
        arrays, others = eqx.partition(leaves, lambda leaf: isinstance(leaf, TRACED))
        return cls(arrays, tuple(others), structure)

    def unwrap(self) -> Callable[..., Any]:
        return self.structure.unflatten(eqx.combine(self.arrays, list(self.others)))

    def __call__(self, *args: Any) -> Any:
        return self.unwrap()(*args)

    def __repr__(self) -> str:
        function = self.unwrap()
        name = getattr(function, "__name__", None)  # an Equinox module has a placeholder there
        return name if isinstance(name, str) else type(function).__name__


def cast(tree: T, dtype: DTypeLike, xp: Any = jnp) -> T:
    """Give every float leaf one dtype, so that no parameter promotes the samples."""
    return jax.tree.map(
        lambda leaf: (
            xp.asarray(leaf, dtype) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating) else leaf
        ),
        tree,
    )
