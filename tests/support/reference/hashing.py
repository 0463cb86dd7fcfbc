"""Hashing and permuting."""

import functools

MASK = 2**64 - 1


@functools.lru_cache(maxsize=2**16)  # small permutations ask for the same few values many times
def fold(k, v):
    x = ((k + 0x9E3779B97F4A7C15) & MASK) ^ v
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def key(*values):
    k = 0
    for value in values:
        k = fold(k, value)
    return k


def permute(k, n, i):
    if n == 1:
        return 0  # The walk below would take about 128 steps to find this.
    bits = max(8, (n - 1).bit_length())
    lo = bits // 2
    while True:
        a, b = divmod(i, 2**lo)
        for r in (0, 2, 4, 6):
            a = (a + fold(k, r * 2**32 + b)) % 2 ** (bits - lo)
            b = (b + fold(k, (r + 1) * 2**32 + a)) % 2**lo
        i = a * 2**lo + b
        if i < n:
            return i


def spread(k, n, i):
    first = 0
    while n > 1:
        a = (n + (k & 1)) // 2
        side = 1 - (k & 1) if n % 2 and i == n - 1 else (i ^ fold(k, 2 + i // 2)) & 1
        first, n = (first + a, n - a) if side else (first, a)
        i, k = i // 2, fold(k, side)
    return first


def share(k, node, n, weights):
    """How many of the first n places each of the weights gets."""
    if len(weights) == 1 or sum(weights) == 0:
        return [n] + [0] * (len(weights) - 1)
    a, b = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    left = (n * sum(a) + fold(k, node) % sum(weights)) // sum(weights)
    return share(k, 2 * node, left, a) + share(k, 2 * node + 1, n - left, b)


def interleave(k, lists, node=1):
    """The lists' items in the sequence that share() gives, without calling it for each place."""
    if len(lists) == 1:
        return lists[0]
    half = len(lists) // 2
    a, b = interleave(k, lists[:half], 2 * node), interleave(k, lists[half:], 2 * node + 1)
    if not a or not b:
        return a or b
    total = len(a) + len(b)
    phase = fold(k, node) % total
    merged, taken = [], 0
    for n in range(1, total + 1):
        left = (n * len(a) + phase) // total
        merged.append(a[taken] if left > taken else b[n - left - 1])
        taken = left
    return merged


def reversed_bits(value, bits):
    return int(f"{value:0{bits}b}"[::-1], 2)
