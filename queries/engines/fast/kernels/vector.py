"""Finds multipliers for the quadratic certificate, by a low-rank semidefinite relaxation.

Every variable becomes a short vector, whose first entry is its mean; products become dot products.
With q = h − z, a neuron's Lagrangian is

    μ·h − γ h·q + ρ (u h₀ − h·h) + σ (−l q₀ − q·q) + a h₀ + b q₀,

and an input's is w·d + τ (1 − d·d). Each has a closed-form maximiser. Each quadratic constraint
puts h in a ball, and its multiplier grows by the factor by which h overshoots that ball. Forward
and backward sweeps then act as a power iteration, which settles in some tens of steps.
"""

import numpy as np

from networks.arrays import Float32, Ints
from queries.engines.fast.kernels.shared import (
    HALF,
    ONE,
    TINY,
    TWO,
    ZERO,
    blend,
    compiled,
    pull,
    push,
)

FOUR = np.float32(4)


@compiled()
def _respond(
    vectors: Float32,
    bounds: Float32,
    multipliers: Float32,
    start: int,
    end: int,
    updates: int,
    tune,
) -> float:
    """Updates the rows' multipliers, h and ν, given z and μ. Returns their constraints' slack."""
    z, h, mu, nu = vectors[0], vectors[1], vectors[2], vectors[3]
    total = ZERO
    FLOOR, CAP, ETA = tune[0], tune[1], tune[2]
    for i in range(start, end):
        low, high, z0, mu0 = bounds[0, i], bounds[1, i], z[i, 0], mu[i, 0]
        zz = mm = mz = ZERO
        for k in range(z.shape[1]):
            zz += z[i, k] * z[i, k]
            mm += mu[i, k] * mu[i, k]
            mz += mu[i, k] * z[i, k]
        force = np.sqrt(mm) + np.float32(1e-7)
        length = zz + TINY
        zz, mm, mz = zz - z0 * z0, mm - mu0 * mu0, mz - mu0 * z0
        gamma, rho, sigma = multipliers[0, i], multipliers[1, i], multipliers[2, i]
        for update in range(updates + 1):
            inverse = HALF / (gamma + rho + sigma)
            slope = (gamma + TWO * sigma) * inverse
            free = (mu0 + rho * high - sigma * low) * inverse + slope * z0
            h0 = max(free, max(z0, ZERO))
            hz = inverse * mz + slope * zz
            hh = inverse * (inverse * mm + slope * mz) + slope * hz + h0 * h0
            hz += h0 * z0
            qq = hh - TWO * hz + length
            hq, over_h, over_q = hh - hz, hh - high * h0, qq + low * (h0 - z0)
            if update == updates:
                break
            gamma *= np.sqrt(max(ONE + FOUR * hq / length, ZERO))
            rho *= np.sqrt(max(ONE + ETA * FOUR * over_h / (high * high + TINY), np.float32(0.01)))
            sigma *= np.sqrt(max(ONE + ETA * FOUR * over_q / (low * low + TINY), np.float32(0.01)))
            least, most = FLOOR * force, CAP * force
            gamma = min(max(gamma, least), most)
            rho, sigma = min(max(rho, least), most), min(max(sigma, least), most)
            # γ² ≥ 4ρσ keeps the neuron convex in z, without which the sweeps oscillate.
            excess = min(gamma * gamma / (FOUR * rho * sigma), ONE)
            rho, sigma = (rho * excess, sigma) if rho < sigma else (rho, sigma * excess)
        lift = (h0 - free) / inverse
        on_h, on_q = (lift, ZERO) if z0 < 0 else (ZERO, lift)
        multipliers[0, i], multipliers[1, i], multipliers[2, i] = gamma, rho, sigma
        multipliers[3, i], multipliers[4, i] = on_h, on_q
        for k in range(z.shape[1]):
            h[i, k] = inverse * mu[i, k] + slope * z[i, k]
            nu[i, k] = (gamma + TWO * sigma) * h[i, k] - TWO * sigma * z[i, k]
        h[i, 0] = h0
        nu[i, 0] = gamma * h0 + sigma * (TWO * (h0 - z0) + low) - on_q
        total -= gamma * hq + rho * over_h + sigma * over_q
    return total


@compiled()
def _turn(d: Float32, weights: Float32, tau: Float32, inertia: float) -> None:
    """Turns each input's unit vector towards the weights on it."""
    for j in range(len(d)):
        square = product = ZERO
        for k in range(d.shape[1]):
            square += weights[j, k] * weights[j, k]
            product += weights[j, k] * d[j, k]
        length = np.sqrt(square) + np.float32(1e-15)
        tau[j] = HALF * length
        scale = ONE / np.sqrt(max(ONE + inertia * (inertia + TWO * product / length), TINY))
        old, new = scale * inertia, scale / length
        for k in range(d.shape[1]):
            d[j, k] = old * d[j, k] + new * weights[j, k]


@compiled("f4(M, V, I, V, M, T, M, M, V, V, i8, i8, V)")
def iterate(
    inputs: Float32,
    hidden: Float32,
    levels: Ints,
    bias: Float32,
    bounds: Float32,
    vectors: Float32,
    d: Float32,
    multipliers: Float32,
    tau: Float32,
    weights: Float32,
    first: int,
    last: int,
    tune: Float32,
) -> float:
    """Runs sweeps `first` to `last`, and returns the Lagrangian: an estimate of the bound on 0.

    `vectors` holds z, h, μ, ν and work space; `multipliers` holds γ, ρ, σ, a and b; `weights` are
    the multipliers of the conditions, which are the last level.
    """
    z, h, mu, nu, work = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    depth = len(levels) - 2
    neurons = levels[depth]
    on_inputs = np.empty_like(d)
    estimate = ZERO
    for sweep in range(first, last):
        np.dot(inputs, d, z)
        for i in range(len(z)):
            z[i, 0] += bias[i]
        estimate = ZERO
        for level in range(depth):
            push(hidden, levels, level, h, z, work)
            updates = int(tune[3]) if sweep else 0
            estimate += _respond(
                vectors, bounds, multipliers, levels[level], levels[level + 1], updates, tune
            )
        push(hidden, levels, depth, h, z, work)
        margin = total = ZERO
        for i in range(len(weights)):
            margin += weights[i] * z[neurons + i, 0]
        estimate += margin
        for i in range(len(weights)):
            if weights[i] > 0 and sweep > tune[7]:
                shortfall = min(max(margin - z[neurons + i, 0], -tune[8]), tune[8])
                weights[i] = max(weights[i] * np.exp(tune[4] * shortfall), np.float32(1e-4))
            total += weights[i]
        for i in range(len(weights)):
            weights[i] /= total
            nu[neurons + i, 0] = weights[i]
        mu.fill(0)
        pull(hidden, levels, depth, nu, mu, work)
        for level in range(depth - 1, -1, -1):
            _respond(
                vectors, bounds, multipliers, levels[level], levels[level + 1], int(tune[5]), tune
            )
            pull(hidden, levels, level, nu, mu, work)
        np.dot(inputs.T, nu, on_inputs)
        _turn(d, on_inputs, tau, tune[6])
    return estimate
