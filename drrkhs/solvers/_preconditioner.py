"""One diagonalised Hessian, which preconditions every λ."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from drrkhs._util.arrays import eigh, matmul
from drrkhs._util.pytree import Pytree, replace
from drrkhs.solvers._objective import Features


class Preconditioner(Pytree):
    """The Hessian of R̂ at a reference fit, as `basis` diag(`spectrum`) `basis`ᵀ."""

    basis: Array
    spectrum: Array
    mass: Array  # the sum of the reference fit's curvatures

    @classmethod
    def at(cls, features: Features, curvatures: Array) -> Self:
        spectrum, basis = eigh(lax.stop_gradient(features.gram(curvatures)))
        return cls(basis, jnp.abs(spectrum), jnp.sum(curvatures))

    def matched(self, mass: Array) -> Self:
        """Rescaled for a fit with another total curvature: a sharper fit has a flatter risk."""
        factor = jnp.where(self.mass > 0, mass / self.mass, 1)
        return replace(self, spectrum=self.spectrum * factor, mass=mass)

    def solve(self, lam: Array, vector: Array) -> Array:
        """(H + λ)⁻¹ vector."""
        return matmul(matmul(vector, self.basis) / (self.spectrum + lam), self.basis.T)
