"""Logistic regression on Nyström features of a Gaussian kernel, in plain PyTorch and float32."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 2e-5  # drrkhs's default, on about the same measure
PATIENCE = 8  # steps, which together cost less than a Hessian
ROWS_AT_ONCE = 2**17


def on_device(*arrays):
    return [torch.tensor(array, dtype=torch.float32, device=DEVICE) for array in arrays]


def features(x, centers, scale):
    def gram(rows):
        squares = (rows**2).sum(1)[:, None] + (centers**2).sum(1) - 2 * rows @ centers.T
        return torch.exp(-squares / (2 * scale**2))

    identity = torch.eye(len(centers), device=DEVICE)
    jitter = (len(centers) + 30) * torch.finfo(x.dtype).eps
    factor = torch.linalg.cholesky(gram(centers) + jitter * identity)
    basis = torch.linalg.solve_triangular(factor, identity, upper=False).T
    return torch.cat([gram(rows) @ basis for rows in x.split(ROWS_AT_ONCE)])


def gradient(phi, labels, theta, lam):
    return (torch.sigmoid(phi @ theta) - labels) @ phi / len(phi) + lam * theta


def hessian(phi, theta):
    chances = torch.sigmoid(phi @ theta)
    return (phi.T * (chances * (1 - chances))) @ phi / len(phi)


def factor_of(curvature, lam):
    return torch.linalg.cholesky(curvature + lam * torch.eye(len(curvature), device=DEVICE))


def newton_move(factor, slope):
    return -torch.cholesky_solve(slope[:, None], factor)[:, 0]


def path(phi, labels, lams):
    """Newton's method, warm-started from the largest λ. A Hessian serves until a λ is slow."""
    theta, thetas = torch.zeros(phi.shape[1], device=DEVICE), []
    curvature = hessian(phi, theta)
    for lam in sorted(lams, reverse=True):
        factor = factor_of(curvature, lam)
        for step in range(1, 4 * PATIENCE):
            if step % PATIENCE == 0:
                curvature = hessian(phi, theta)
                factor = factor_of(curvature, lam)
            slope = gradient(phi, labels, theta, lam)
            move = newton_move(factor, slope)
            theta = theta + move
            if -slope @ move < TOLERANCE**2:
                break
        thetas.insert(0, theta)
    return torch.stack(thetas)


def sweep(x, labels, centers, scale, lams, shown):
    """The log-ratios of the first `shown` rows at each λ, for two equally large samples."""
    phi = features(x, centers, scale)
    return (path(phi, labels, lams) @ phi[:shown].T).cpu().numpy()


def tuned(x, labels, centers, scale, lams):
    """The log-ratio at the λ that is best on every tenth row, which is held out."""
    phi, held = features(x, centers, scale), torch.arange(len(x), device=DEVICE) % 10 == 0
    thetas = path(phi[~held], labels[~held], lams)
    risks = torch.nn.functional.softplus((1 - 2 * labels[held]) * (thetas @ phi[held].T)).mean(1)
    best = thetas[int(risks.argmin())]
    return lambda rows: (features(*on_device(rows), centers, scale) @ best).cpu().numpy()


def slope_in_scale(x, labels, centers, scale, lam, shown):
    """Of the mean log-ratio of the first `shown` rows, through a Newton step at the minimum."""
    scale = torch.tensor(scale, device=DEVICE, requires_grad=True)
    phi = features(x, centers, scale)
    with torch.no_grad():
        theta = path(phi, labels, [lam])[0]
        factor = factor_of(hessian(phi, theta), lam)
    theta = theta + newton_move(factor, gradient(phi, labels, theta, lam))
    (phi[:shown] @ theta).mean().backward()
    return float(scale.grad)
