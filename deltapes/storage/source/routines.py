"""The routines of an exported file, in the small part of Python that ``languages`` translates.

All arrays are flat and count from 0. x holds the positions, and each term adds its energy to
``e[0]`` and its gradient to g. ``e[1]`` counts the signs that x is far from the training data.
The formulas are those of the terms that ``composition`` maps to these routines.
"""

from math import atan2, cos, exp, log, sin, sqrt, tanh

Reals = list[float]
Ints = list[int]


def zeros(count: int) -> Reals:
    """Declare a local array. The translators know this name."""
    return [0.0] * count


def dot(u: Reals, v: Reals) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def cross(u: Reals, v: Reals, w: Reals) -> None:
    w[0] = u[1] * v[2] - u[2] * v[1]
    w[1] = u[2] * v[0] - u[0] * v[2]
    w[2] = u[0] * v[1] - u[1] * v[0]


def arm(x: Reals, i: int, j: int, u: Reals) -> float:
    """Set u to the vector from atom i to atom j, and return its length."""
    for c in range(3):
        u[c] = x[3 * j + c] - x[3 * i + c]
    return sqrt(dot(u, u))


def pull(g: Reals, i: int, j: int, factor: float, u: Reals) -> None:
    """Add a gradient of factor * u by the vector from atom i to atom j."""
    for c in range(3):
        g[3 * i + c] -= factor * u[c]
        g[3 * j + c] += factor * u[c]


def gather(n: int, order: Ints, x: Reals, y: Reals) -> None:
    for i in range(n):
        y[i] = x[order[i]]


def scatter(n: int, order: Ints, h: Reals, g: Reals) -> None:
    for i in range(n):
        g[order[i]] += h[i]


def watch(n: int, pairs: Ints, limits: Reals, x: Reals, e: Reals) -> None:
    """Count the distances that lie outside their limits."""
    u = zeros(3)
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        if r < limits[2 * p] or r > limits[2 * p + 1]:
            e[1] += 1.0


def variables(n: int, pairs: Ints, morse: Reals, x: Reals, nodes: Reals, slopes: Reals) -> None:
    """Set node 0 to 1, and the next to s exp(k r) + m, or to s r + m where k is 0."""
    u = zeros(3)
    nodes[0] = 1.0
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        y = morse[3 * p + 1] * r
        slopes[p] = morse[3 * p + 1] / r
        if morse[3 * p] < 0.0:
            y = morse[3 * p + 1] * exp(morse[3 * p] * r)
            slopes[p] = morse[3 * p] * y / r
        nodes[1 + p] = y + morse[3 * p + 2]


def variables_back(n: int, pairs: Ints, x: Reals, slopes: Reals, adjoints: Reals, g: Reals) -> None:
    u = zeros(3)
    for p in range(n):
        for c in range(3):
            u[c] = x[3 * pairs[2 * p + 1] + c] - x[3 * pairs[2 * p] + c]
        pull(g, pairs[2 * p], pairs[2 * p + 1], adjoints[1 + p] * slopes[p], u)


def multiply(n: int, steps: Ints, nodes: Reals) -> None:
    for s in range(n):
        nodes[steps[3 * s]] += nodes[steps[3 * s + 1]] * nodes[steps[3 * s + 2]]


def multiply_back(n: int, steps: Ints, nodes: Reals, adjoints: Reals) -> None:
    for back in range(n):
        s = 3 * (n - 1 - back)
        adjoint = adjoints[steps[s]]
        adjoints[steps[s + 1]] += adjoint * nodes[steps[s + 2]]
        adjoints[steps[s + 2]] += adjoint * nodes[steps[s + 1]]


def tiles(n: int, panels: Ints, lefts: Ints, c: Reals, nodes: Reals, adjoints: Reals) -> None:
    """Add the derivatives of the dense part of the bilinear form."""
    right = zeros(8)
    sums = zeros(8)
    first = 0
    for p in range(n):
        for k in range(8):
            right[k] = nodes[panels[2 * p] + k]
            sums[k] = 0.0
        for t in range(first, panels[2 * p + 1]):
            left = nodes[lefts[t]]
            total = 0.0
            for k in range(8):
                sums[k] += c[8 * t + k] * left
            for k in range(4):
                total += c[8 * t + k] * right[k] + c[8 * t + k + 4] * right[k + 4]
            adjoints[lefts[t]] += total
        for k in range(8):
            adjoints[panels[2 * p] + k] += sums[k]
        first = panels[2 * p + 1]


def entries(n: int, places: Ints, c: Reals, nodes: Reals, adjoints: Reals) -> None:
    """Add the derivatives of the sparse part of the bilinear form."""
    for p in range(n):
        adjoints[places[2 * p]] += c[p] * nodes[places[2 * p + 1]]
        adjoints[places[2 * p + 1]] += c[p] * nodes[places[2 * p]]


def bilinear(n: int, offset: float, nodes: Reals, adjoints: Reals, e: Reals) -> None:
    """A bilinear form is half the sum of its arguments times its derivatives by them."""
    total = 0.0
    for p in range(n):
        total += nodes[p] * adjoints[p]
    e[0] += 0.5 * total + offset


def inputs(n: int, products: Ints, nodes: Reals, units: Reals) -> None:
    for p in range(n):
        units[products[3 * p]] += nodes[products[3 * p + 1]] * nodes[products[3 * p + 2]]


def inputs_back(n: int, products: Ints, nodes: Reals, slopes: Reals, adjoints: Reals) -> None:
    for p in range(n):
        adjoints[products[3 * p + 1]] += slopes[products[3 * p]] * nodes[products[3 * p + 2]]
        adjoints[products[3 * p + 2]] += slopes[products[3 * p]] * nodes[products[3 * p + 1]]


def layer(rows: int, columns: int, w: Reals, before: Reals, after: Reals) -> None:
    """Set after to 1 and tanh(W before)."""
    after[0] = 1.0
    for i in range(rows):
        total = 0.0
        for j in range(columns):
            total += w[columns * i + j] * before[j]
        after[1 + i] = tanh(total)


def layer_back(rows: int, columns: int, w: Reals, after: Reals, above: Reals, below: Reals) -> None:
    for i in range(rows):
        slope = above[1 + i] * (1.0 - after[1 + i] * after[1 + i])
        for j in range(columns):
            below[j] += slope * w[columns * i + j]


def readout(n: int, w: Reals, offset: float, units: Reals, slopes: Reals, e: Reals) -> None:
    total = 0.0
    for j in range(n):
        total += w[j] * units[j]
        slopes[j] = w[j]
    e[0] += total + offset


def coulomb(n: int, pairs: Ints, c: Reals, rate: float, x: Reals, e: Reals, g: Reals) -> None:
    u = zeros(3)
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        v = c[p] * exp(-rate * r) / r
        e[0] += v
        pull(g, pairs[2 * p], pairs[2 * p + 1], -v * (rate + 1.0 / r) / r, u)


def bonds(n: int, pairs: Ints, c: Reals, x: Reals, e: Reals, g: Reals) -> None:
    """Morse bonds of rest length, force constant and rate c; harmonic where the rate is 0."""
    u = zeros(3)
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        decay = exp(c[3 * p + 2] * (c[3 * p] - r))
        stretch = r - c[3 * p]
        if c[3 * p + 2] > 0.0:
            stretch = (1.0 - decay) / c[3 * p + 2]
        e[0] += 0.5 * c[3 * p + 1] * stretch * stretch
        pull(g, pairs[2 * p], pairs[2 * p + 1], c[3 * p + 1] * stretch * decay / r, u)


def angles(n: int, atoms: Ints, c: Reals, x: Reals, e: Reals, g: Reals) -> None:
    """Harmonic angles of rest angle and force constant c."""
    u = zeros(3)
    v = zeros(3)
    w = zeros(3)
    normal = zeros(3)
    for p in range(n):
        a = arm(x, atoms[3 * p + 1], atoms[3 * p], u)
        b = arm(x, atoms[3 * p + 1], atoms[3 * p + 2], v)
        cross(u, v, normal)
        area = sqrt(dot(normal, normal) + 1e-60)
        bend = atan2(area, dot(u, v)) - c[2 * p]
        e[0] += 0.5 * c[2 * p + 1] * bend * bend
        cross(u, normal, w)
        pull(g, atoms[3 * p + 1], atoms[3 * p], c[2 * p + 1] * bend / (area * a * a), w)
        cross(normal, v, w)
        pull(g, atoms[3 * p + 1], atoms[3 * p + 2], c[2 * p + 1] * bend / (area * b * b), w)


def cosine(x: Reals, i: int, j: int, k: int, factor: float, g: Reals) -> float:
    """Return the cosine of the angle at atom j, and add factor times its gradient."""
    u = zeros(3)
    v = zeros(3)
    a = arm(x, j, i, u)
    b = arm(x, j, k, v)
    c = dot(u, v) / (a * b)
    pull(g, j, i, factor / (a * b), v)
    pull(g, j, i, -factor * c / (a * a), u)
    pull(g, j, k, factor / (a * b), u)
    pull(g, j, k, -factor * c / (b * b), v)
    return c


def dihedrals(n: int, atoms: Ints, m: int, c: Reals, x: Reals, e: Reals, g: Reals) -> None:
    """Fourier series of m cosines and sines c, which fade as either angle straightens."""
    u = zeros(3)
    v = zeros(3)
    axis = zeros(3)
    p = zeros(3)
    q = zeros(3)
    for d in range(n):
        i = atoms[4 * d]
        j = atoms[4 * d + 1]
        k = atoms[4 * d + 2]
        last = atoms[4 * d + 3]
        r = arm(x, i, j, u)
        r = arm(x, k, last, v)
        r = arm(x, j, k, axis)
        cross(u, axis, p)
        cross(axis, v, q)
        pp = dot(p, p) + 1e-60
        qq = dot(q, q) + 1e-60
        phi = atan2(dot(u, q) * r, dot(p, q) + 1e-300)
        energy = 0.0
        slope = 0.0
        for t in range(m):
            a = c[2 * (m * d + t)]
            b = c[2 * (m * d + t) + 1]
            energy += a * cos((t + 1) * phi) + b * sin((t + 1) * phi)
            slope += (t + 1) * (b * cos((t + 1) * phi) - a * sin((t + 1) * phi))
        a = cosine(x, i, j, k, 0.0, g)
        b = cosine(x, j, k, last, 0.0, g)
        wa = max(10.0 * a * a - 9.0, 0.0)
        wb = max(10.0 * b * b - 9.0, 0.0)
        e[0] += energy * (1.0 - wa**3) * (1.0 - wb**3)
        slope *= (1.0 - wa**3) * (1.0 - wb**3) * r
        pull(g, i, j, slope / pp, p)
        pull(g, k, last, slope / qq, q)
        pull(g, k, j, slope / pp * dot(u, axis) / (r * r), p)
        pull(g, k, j, slope / qq * dot(v, axis) / (r * r), q)
        a = cosine(x, i, j, k, -60.0 * a * wa * wa * (1.0 - wb**3) * energy, g)
        b = cosine(x, j, k, last, -60.0 * b * wb * wb * (1.0 - wa**3) * energy, g)


def bends(n: int, atoms: Ints, c: Reals, x: Reals, e: Reals, g: Reals) -> None:
    """The guard's k (cos - rest)^2, of k and rest c."""
    for p in range(n):
        bend = cosine(x, atoms[3 * p], atoms[3 * p + 1], atoms[3 * p + 2], 0.0, g)
        bend -= c[2 * p + 1]
        e[0] += c[2 * p] * bend * bend
        bend = cosine(x, atoms[3 * p], atoms[3 * p + 1], atoms[3 * p + 2], 2.0 * c[2 * p] * bend, g)


def cores(n: int, pairs: Ints, c: Reals, x: Reals, e: Reals, g: Reals) -> None:
    """The guard's repulsion, of strength and reach c."""
    u = zeros(3)
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        gap = 1.0 - r / c[2 * p + 1]
        if gap > 0.0:
            e[0] += c[2 * p] * gap**3 / r
            slope = -c[2 * p] * gap * gap / r * (3.0 / c[2 * p + 1] + gap / r)
            pull(g, pairs[2 * p], pairs[2 * p + 1], slope / r, u)


def bowls(
    n: int,
    pairs: Ints,
    metric: Reals,
    m: int,
    c: Reals,
    softness: float,
    height: float,
    x: Reals,
    e: Reals,
    g: Reals,
) -> None:
    """The guard's soft minimum of m bowls, each a centre, a steepness and a level in c."""
    u = zeros(3)
    z = zeros(n)
    uphill = zeros(n)
    levels = zeros(m)
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        for k in range(n):
            z[k] += metric[n * p + k] * log(r)
    lowest = 1e300
    for b in range(m):
        for k in range(n):
            levels[b] += c[m * n + b] * (z[k] - c[m * k + b]) ** 2
        levels[b] += c[m * (n + 1) + b]
        lowest = min(lowest, levels[b])
    total = 0.0
    for b in range(m):
        weight = exp(max((lowest - levels[b]) / softness, -100.0))
        total += weight
        for k in range(n):
            uphill[k] += weight * c[m * n + b] * (z[k] - c[m * k + b])
    q = max(lowest - softness * log(total), 0.0)
    e[0] += height * q**3 / (1.0 + q**3)
    rise = 6.0 * height * q * q / (1.0 + q**3) ** 2 / total
    for p in range(n):
        r = arm(x, pairs[2 * p], pairs[2 * p + 1], u)
        for k in range(n):
            pull(
                g, pairs[2 * p], pairs[2 * p + 1], rise * metric[n * p + k] * uphill[k] / (r * r), u
            )


def guard(n: int, c: Reals, t: Reals, dt: Reals, u: Reals, du: Reals, e: Reals, g: Reals) -> None:
    """Add zero + U + s(U) clamp(T - zero - U). c is zero, low, its tail, high, its tail, start."""
    residual = t[0] - c[0] - u[0]
    edge = min(max(residual, c[1]), c[3])
    width = c[4]
    if residual < edge:
        width = c[2]
    bend = tanh((residual - edge) / width)
    clamped = edge + width * bend
    s = min(max(u[0] / c[5] - 1.0, 0.0), 1.0)
    kept = 1.0 - s**3 * (10.0 - 15.0 * s + 6.0 * s * s)
    e[0] += c[0] + (u[0] + kept * clamped)
    e[1] += t[1] + bend * bend + s
    kept *= 1.0 - bend * bend
    share = 1.0 - kept - 30.0 * (s * (1.0 - s)) ** 2 / c[5] * clamped
    for i in range(n):
        g[i] += kept * dt[i] + share * du[i]
