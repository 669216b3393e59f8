"""Fortran's numbers, parsed a column of characters at a time."""

import numpy as np

_POWERS = 10.0 ** np.arange(309)
_ZERO, _NINE = ord("0"), ord("9")


def parse_numbers(characters: np.ndarray) -> np.ndarray:
    """uint8 (width, rows) to float64 (rows), with NaN for what is blank or no number.

    The exponent's letter may be E or D in either case, or missing as in 2.700-164.
    """
    rows = characters.shape[1]
    mantissa: np.ndarray
    mantissa, power = (
        np.zeros(rows, np.uint32 if len(characters) < 10 else np.float64),
        np.zeros(rows, np.float32),
    )
    # Most columns hold the same kind of character in every row. While the rows agree, their state is
    # kept in arrays of one element, which cost nothing.
    decimals = np.zeros(1, np.uint8)
    flags = np.zeros((10, 1), bool)
    started, ended, has_point, has_digit, in_power, has_power, after_letter, negative, inverse, bad = flags
    for column, low, high in zip(characters, characters.min(axis=1), characters.max(axis=1), strict=True):
        kind = column[:1] if low == high or _ZERO <= low <= high <= _NINE else column
        digit = kind - np.uint8(_ZERO) < 10
        space, point, minus = (kind == ord(mark) for mark in " .-")
        sign = minus | (kind == ord("+"))
        letter = (kind | 0x21) == ord("e")  # d, e, D and E

        stray = _either(~(digit | space | point | sign | letter), _both(ended, ~space))
        no_mantissa_before = _either(in_power, ~has_digit)
        misplaced = _either(_both(point, _either(has_point, in_power)), _both(letter, no_mantissa_before))
        inner_sign = _both(sign, started)
        late_sign = _both(_both(inner_sign, ~after_letter), no_mantissa_before)
        bad = _either(_either(bad, stray), _either(misplaced, late_sign))
        negative = _either(negative, _both(minus, ~started))
        inverse = _either(inverse, _both(minus, started))
        in_power = _either(in_power, _either(letter, inner_sign))
        has_point = _either(has_point, point)
        ended = _either(ended, _both(space, started))
        started = _either(started, ~space)
        after_letter = letter

        of_mantissa, of_power = _both(digit, ~in_power), _both(digit, in_power)
        _append_digit(mantissa, column, of_mantissa)
        _append_digit(power, column, of_power)
        decimals = decimals + _both(of_mantissa, has_point).view(np.uint8)
        has_digit, has_power = _either(has_digit, of_mantissa), _either(has_power, of_power)

    if in_power.any():
        scale = (power.clip(max=999) * (1 - 2 * inverse.view(np.int8))).astype(np.intp) - decimals
        with np.errstate(over="ignore"):
            values = mantissa * _POWERS.take(scale, mode="clip") / _POWERS.take(-scale, mode="clip")
        values[scale < -308] = 0
    else:
        values = mantissa / _POWERS.take(decimals)
    if negative.any():
        values *= 1 - 2 * negative.view(np.int8)
    values[np.broadcast_to(_either(bad, _either(~has_digit, _both(in_power, ~has_power))), rows)] = np.nan
    return values


def _both(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if len(a) == 1:
        return b if a[0] else a
    if len(b) == 1:
        return a if b[0] else b
    return _shortened(a & b)


def _either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if len(a) == 1:
        return a if a[0] else b
    if len(b) == 1:
        return b if b[0] else a
    return _shortened(a | b)


def _shortened(flags: np.ndarray) -> np.ndarray:
    return flags[:1] if np.count_nonzero(flags) in (0, len(flags)) else flags


def _append_digit(number: np.ndarray, column: np.ndarray, where: np.ndarray) -> None:
    if len(where) > 1:
        taken = where.view(np.uint8)
        number *= 1 + 9 * taken
        number += (column - np.uint8(_ZERO)) * taken
    elif where[0]:
        number *= 10
        number += column - np.uint8(_ZERO)
