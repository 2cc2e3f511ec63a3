"""One diagonalised Hessian, which preconditions every λ."""

from typing import Self

import jax.numpy as jnp
from jax import lax

from drrkhs._util import Pytree, eigh, matmul, replace
from drrkhs._util.shapes import Matrix, PerCenter, PerRow, Scalar
from drrkhs.solvers._objective import Features


class Preconditioner(Pytree):
    """The Hessian of R̂ at a reference fit, as `basis` diag(`spectrum`) `basis`ᵀ."""

    basis: Matrix
    spectrum: PerCenter
    mass: Scalar  # the sum of the reference fit's curvatures

    @classmethod
    def of(cls, hessian: Matrix, mass: Scalar) -> Self:
        spectrum, basis = eigh(lax.stop_gradient(hessian))
        return cls(basis, jnp.abs(spectrum), mass)

    @classmethod
    def at(cls, features: Features, curvatures: PerRow) -> Self:
        return cls.of(*features.gram(lambda _, part: part, curvatures))

    def matched(self, mass: Scalar) -> Self:
        """Rescaled for a fit with another total curvature: a sharper fit has a flatter risk."""
        factor = jnp.where(self.mass > 0, mass / self.mass, 1)
        return replace(self, spectrum=self.spectrum * factor, mass=mass)

    def solve(self, lam: Scalar, vector: PerCenter) -> PerCenter:
        """(H + λ)⁻¹ vector."""
        return matmul(matmul(vector, self.basis) / (self.spectrum + lam), self.basis.T)
