"""Small immutable objects that JAX can trace, differentiate and batch."""

import dataclasses
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from drrkhs._util.flax_state import register_with_flax

T = TypeVar("T")


def static(**options: Any) -> Any:
    """Declare a field that is part of the compiled program, and not an input to it."""
    return dataclasses.field(metadata={"static": True}, **options)


class _Label(str):
    """Text in the place of a leaf, as in the labels of `optax.multi_transform`."""


def _is_setting(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, _Label)


_BUILDING: set[int] = set()  # the ids of the nodes whose __init__ is running


def _building(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def __init__(self: object, *args: Any, **kwargs: Any) -> None:
        outermost = {id(self)} - _BUILDING
        _BUILDING.update(outermost)
        try:
            init(self, *args, **kwargs)
        finally:
            _BUILDING.difference_update(outermost)

    return __init__


@dataclass_transform(eq_default=False, field_specifiers=(static, dataclasses.field))
class Pytree:
    """Subclasses are dataclasses and pytrees. Only `__init__` can set attributes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherits_init = "__init__" in vars(cls) or not cls.__annotations__
        # A written __repr__ is inherited; a generated one would list only the parent's fields.
        needs_repr = cls.__repr__ is object.__repr__ or hasattr(cls.__repr__, "__wrapped__")
        decorate = dataclasses.dataclass(eq=False, init=not inherits_init, repr=needs_repr)
        fields = dataclasses.fields(decorate(cls))  # type: ignore[arg-type]
        declared = {field.name for field in fields if field.metadata.get("static")}
        source = next(base for base in cls.__mro__ if "__init__" in vars(base))
        if source is cls or not (source is object or issubclass(source, Pytree)):  # or a mixin's
            cls.__init__ = _building(cls.__init__)  # type: ignore[method-assign]

        def flatten(node: Pytree) -> tuple[list[Any], Any]:
            items = sorted(vars(node).items())
            fixed = {key: v for key, v in items if key in declared or _is_setting(v)}
            children = [(jax.tree_util.GetAttrKey(key), v) for key, v in items if key not in fixed]
            return children, (tuple(key.name for key, _ in children), tuple(fixed.items()))

        def unflatten(layout: Any, children: Iterable[Any]) -> Pytree:
            node = object.__new__(cls)  # JAX passes placeholders, which no check should see
            labelled = (_Label(child) if type(child) is str else child for child in children)
            vars(node).update(zip(layout[0], labelled, strict=True))
            vars(node).update(layout[1])
            return node

        # register_dataclass would let classes with equal fields collide in the jit cache.
        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
        register_with_flax(cls)

    def __setattr__(self, name: str, value: object) -> None:
        if id(self) not in _BUILDING:
            self.__delattr__(name)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: build a new one.")

    def __getstate__(self) -> tuple[dict[str, Any], int]:
        return vars(self), _float64_arrays(self)

    def __setstate__(self, state: tuple[dict[str, Any], int]) -> None:
        vars(self).update(state[0])
        if _float64_arrays(self) < state[1]:  # JAX unpickles them as float32 in silence
            raise ValueError(
                f"The pickled {type(self).__name__} is in float64, and float32 would change its "
                'results. Call jax.config.update("jax_enable_x64", True) first.'
            )


def _float64_arrays(node: Pytree) -> int:
    arrays = (leaf for leaf in jax.tree.leaves(node) if isinstance(leaf, jax.Array))
    return sum(array.dtype == np.float64 for array in arrays)


def replace(node: T, **changes: Any) -> T:
    """A copy of a pytree with some attributes changed."""
    copy = object.__new__(type(node))
    vars(copy).update(vars(node), **changes)
    return copy


def same_structure(first: object, second: object) -> bool:
    """Whether two pytrees differ in nothing but the values of their leaves."""
    return len({jax.tree.structure(first), jax.tree.structure(second)}) == 1


class Function(Pytree):
    """A user's callable. Its arrays, such as a network's weights, are traced; the rest is not."""

    arrays: list[Any]
    others: tuple[Any, ...] = static()
    structure: Any = static()

    @classmethod
    def wrap(cls, function: Callable[..., Any]) -> Self:
        if isinstance(function, cls):
            return function
        leaves, structure = jax.tree.flatten(function)
        traced = [isinstance(leaf, jax.Array | np.ndarray | np.floating | float) for leaf in leaves]
        pairs = list(zip(leaves, traced, strict=True))
        arrays = [leaf if is_traced else None for leaf, is_traced in pairs]
        others = tuple(None if is_traced else leaf for leaf, is_traced in pairs)
        return cls(arrays, others, structure)

    def unwrap(self) -> Callable[..., Any]:
        pairs = zip(self.arrays, self.others, strict=True)
        return self.structure.unflatten(array if other is None else other for array, other in pairs)

    def __call__(self, *args: Any) -> Any:
        return self.unwrap()(*args)

    def __repr__(self) -> str:
        function = self.unwrap()
        name = getattr(function, "__name__", None)  # an Equinox module has a placeholder there
        return name if isinstance(name, str) else type(function).__name__


def cast(tree: T, dtype: DTypeLike) -> T:
    """Give every float leaf one dtype, so that no parameter promotes the samples."""

    def cast_leaf(leaf: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, dtype) if is_float else leaf

    return jax.tree.map(cast_leaf, tree)
