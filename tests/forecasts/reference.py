"""The method of docs/forecasts.md in NumPy. It shares only its constants with the SQL.

Arrays have a row for each period and a column for each series, and NaN stands for NULL. A forecast from
a past origin is made the slow way, by fitting again on the rows before it.
"""

from statistics import NormalDist
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.stats import laplace

from insitu.forecasts import method as k


def fill(x, otherwise=0.0):
    return np.where(np.isfinite(x), x, otherwise)


def lag(x, periods):
    return np.vstack([np.full((periods, x.shape[1]), np.nan), x])[: len(x)]


def rolling(function, x, length):
    """Over each row and those just before it."""
    padded = np.vstack([np.full((length - 1, x.shape[1]), np.nan), x])
    return function(sliding_window_view(padded, length, axis=0), axis=-1)


def mean_so_far(x):
    return np.nancumsum(x, axis=0) / np.cumsum(np.isfinite(x), axis=0)


def past(x, memory):
    """The sum of the earlier rows, each discounted by its distance."""
    keep = np.exp(-1 / memory)
    return lfilter([0, keep], [1, -keep], fill(x), axis=0)


def error_weight(s, method):
    return s.age**2 * np.where(s.age <= method.cycle + 1, k.FIRST_CYCLE_WEIGHT, 1)


def fit(actual, definition, events=(), regressors=()):
    """`events` holds a family's name and a mask for each event. Masks and regressors cover the horizon."""
    method, horizon = definition.method, definition.horizon
    actual = np.vstack([actual, np.full((horizon, actual.shape[1]), np.nan)])
    age = np.cumsum(np.cumsum(np.isfinite(actual), axis=0) > 0, axis=0).astype(float)
    age[age == 0] = np.nan
    s = SimpleNamespace(actual=actual, age=age, patterns={}, trust={}, regressors=regressors)
    s.signed = lag(np.fmin.accumulate(actual), 1) < 0
    s.special = np.any([mask for _, mask in events], axis=0) if events else np.zeros(actual.shape, bool)

    span = max([k.SETTLING_PERIODS, *(season.length + 2 for season in method.seasons)])
    low, high = (lag(rolling(function, actual, span), 1) for function in (np.nanmin, np.nanmax))
    margin, s.varies = k.RANGE_LIMIT * (high - low), low < high
    settled = (age > max(k.SETTLING_PERIODS, method.cycle)) & (np.abs(low) + np.abs(high) > 0)
    s.value = np.where(settled, np.clip(actual, low - margin, high + margin), actual)
    s.size = lag(mean_so_far(np.abs(s.value)), 1)

    indexes = [_season(s, season, definition) for season in method.seasons]
    factor, offset = _scaled(indexes, s.signed, s.size)
    ordinary = np.where(np.isfinite(s.value) & ~s.special, 1, np.nan)
    mass = lag(rolling(np.nansum, factor * ordinary, method.baseline), 1)
    baseline = lag(rolling(np.nansum, (s.value - offset) * ordinary, method.baseline), 1) / mass
    baseline[~(mass > 0.05)] = np.nan

    plain, unit = baseline * factor + offset, np.where(s.signed, s.size, baseline * factor)
    s.event_effect = _event_effect(
        events, np.where(age > method.cycle, actual - plain, np.nan), unit, definition
    )
    effect, rest, s.coefficients = s.event_effect, s.value - plain - unit * s.event_effect, []
    for x in regressors:
        x = np.where(age > 0, x, np.nan)
        moved = x - lag(rolling(np.nanmean, x * ordinary, method.baseline), 1)
        push = unit * moved
        count = past(np.isfinite(push + rest) & (np.abs(moved) > 1e-9 * np.abs(x)), method.trend_memory)
        slope = past(push * rest, method.trend_memory) / past(push**2 + 0 * rest, method.trend_memory)
        slope, centre = fill(slope * count / (count + k.REGRESSOR_PRIOR)), lag(mean_so_far(x), 1)
        effect, rest = effect + fill(slope * (x - centre)), rest - fill(slope * push)
        s.coefficients.append((slope, centre))
    s.factor, s.offset = _scaled([*indexes, effect], s.signed, s.size)
    s.spread = np.sqrt(np.maximum(s.factor, k.LEAST_FACTOR))

    surprise = (s.value - baseline * s.factor - s.offset) / s.spread
    sold = past(np.isfinite(surprise) & (s.value != 0), method.error_memory)
    limit = k.OUTLIER_LIMIT * np.sqrt(past(surprise**2, method.error_memory) / sold)
    repeated = np.sign(surprise) * lag(surprise, 1) > limit
    alone = (age > k.SETTLING_PERIODS) & (np.abs(surprise) > limit) & ~repeated
    s.clean = np.where(alone, baseline * s.factor + np.sign(surprise) * limit * s.spread, s.value - s.offset)
    _levels(s, method)
    s.expected = _trend(s, method, 1) * s.factor + s.offset
    return s


def _scaled(indexes, signed, size):
    factor = np.prod([np.maximum(1 + index, 0) for index in indexes], axis=0)
    return np.where(signed, 1.0, factor), np.where(signed, size * sum(indexes), 0.0)


def _season(s, season, definition):
    length, method = season.length, definition.method
    first, finest = s.age <= length, method.seasons[0].patterns[-1]
    mean = rolling(np.nanmean, s.value, length)
    unit = np.where(s.signed | (s.value < 0), s.size, mean)
    mean, unit = (
        np.where(first, np.nanmean(np.where(first, x, np.nan), axis=0), later)
        for x, later in ((s.value, mean), (np.abs(s.value), unit))
    )
    deviation = fill((s.value - mean) / unit, np.nan)
    if definition.period in ("hour", "day"):
        deviation[s.special] = np.nan

    averages = {}
    for pattern in reversed(season.patterns):
        if pattern.shared:
            old = s.age >= length + min(definition.horizon, pattern.reach)
            own = np.where(old, averages[season.patterns[-1]], np.nan)
            averages[pattern] = s.patterns[pattern.name] = np.nanmean(own, axis=1, keepdims=True) + 0 * s.age
            continue
        read = deviation
        if side := pattern.smoothing:
            padded = np.pad(s.value, [(0, side), (0, 0)], constant_values=np.nan)
            read = fill((rolling(np.nanmean, padded, 2 * side + 1)[side:] - mean) / unit, np.nan) + 0 * s.age
        cycles = np.array([lag(read, back) for back in pattern.lags])
        weights = np.array(
            [float(f"{1 if pattern.steady else k.CYCLE_DECAY**n:.3g}") for n in range(len(cycles))]
        )[:, None, None]
        average = np.nansum(weights * cycles, axis=0) / np.sum(weights * np.isfinite(cycles), axis=0)
        if pattern is finest:
            change = lag(mean_so_far(np.abs(s.value - lag(s.actual, length))), 1)
            median, leeway = np.median(cycles[:3], axis=0), lag(k.PATTERN_LIMIT * change / unit, length)
            average = fill(np.clip(average, median - leeway, median + leeway), average)
        averages[pattern] = average
        s.patterns[pattern.name] = average - (s.age >= 2 * length) * fill(
            rolling(np.nanmean, average, length)
        )

    back, memory = season.change_lag, method.season_memory(season)
    seen = deviation - (lag(deviation, back) if back else rolling(np.nanmean, deviation, length))
    index, explained = np.zeros(s.age.shape), 0
    for pattern in season.patterns:
        said = averages[pattern] - lag(averages[pattern], back) if back else s.patterns[pattern.name]
        x, y = said - explained, np.where(first, np.nan, seen) - explained
        slope = (past(x * y, memory) + pattern.prior * 1e-9) / (past(x * x + 0 * y, memory) + 1e-9)
        count, doubt = np.clip(s.age - length - 1, 0, memory), float(f"{season.prior_weight:.4g}")
        trust = (count * np.clip(slope, 0, k.MOST_TRUST) + doubt * pattern.prior) / (count + doubt)
        s.trust[pattern.name] = np.where(s.varies if pattern.shared else s.age > length, trust, 0)
        index = index + fill(s.trust[pattern.name] * (s.patterns[pattern.name] - index))
        explained = explained + fill(pattern.prior * x)
    return index


def _event_effect(events, surplus, unit, definition):
    def learned(masks):
        seen = np.sum(masks, axis=0) * np.isfinite(surplus)
        return [lag(np.nancumsum(seen * x, axis=0), definition.horizon) for x in (surplus, unit, 1.0)]

    effects = [np.full(unit.shape, np.nan)]
    for family, mask in events:
        all_surplus, all_units, count = learned([other for kind, other in events if kind == family])
        own_surplus, own_units, _ = learned([mask])
        one = all_units / count * (24 if definition.period == "hour" else 1)
        start = all_surplus / (all_units + k.FAMILY_PRIOR * one)
        effect = (own_surplus + k.EVENT_PRIOR * one * start) / (own_units + k.EVENT_PRIOR * one)
        effects.append(np.where(mask & (one > 0), effect, np.nan))
    return fill(np.nanmean(effects, axis=0))


def _levels(s, method):
    mass, n = s.factor + 0 * s.value, s.age - 1
    t, tt, x, xx, tx = (
        past(term, method.trend_memory) / past(mass, method.trend_memory)
        for term in (mass * s.age, mass * s.age**2, s.clean, (s.clean / s.spread) ** 2, s.clean * s.age)
    )
    varies = (tt - t * t > 1e-4) & (xx - x * x > 1e-12 * xx)
    correlation = np.where(
        varies, np.minimum(np.abs(tx - t * x) / np.sqrt((tt - t * t) * (xx - x * x)), 1), 0
    )
    s.slope = k.TREND_SHARE * fill((tx - t * x) / (tt - t * t)) * correlation * n / (n + k.TREND_PRIOR)

    fading = np.exp(-np.arange(method.windows[-1] + 1) / method.trend_memory)
    fading[0] = 0
    sums, masses = (
        np.array([lfilter(fading[: w + 1], 1, fill(v), axis=0) for w in method.windows])
        for v in (s.clean, mass)
    )
    lengths = np.minimum(np.array(method.windows)[:, None, None], n)
    longest = (sums[-1] + k.FALLBACK_MASS * x) / (masses[-1] + k.FALLBACK_MASS)
    levels = (sums + k.FALLBACK_MASS * longest) / (masses + k.FALLBACK_MASS)
    levels += s.slope * (1 + k.LAG_SHARE * (lengths - 1) / 2)

    weight, memory = error_weight(s, method), method.error_memory

    def blend(later, prior):
        """Returns the level and its variance. An error counts as of the period in which it was forecast."""
        misses = [(s.clean - s.factor * lag(level + later * s.slope, later)) / s.spread for level in levels]
        made = lag(weight, later) * np.exp(-later / memory)
        losses = np.array([past(made * miss**2, memory) for miss in misses])
        judged = past(made * np.isfinite(misses[0]), memory)
        floored = losses + (1e-18 * xx + 1e-60) * weight
        priors = np.array([float(f"{prior**place:.4g}") for place in range(len(levels))])[:, None, None]
        weights = priors * np.maximum(floored.min(axis=0) / floored, 1e-4) ** k.SHARPNESS
        weights *= np.clip(masses / lengths, 1e-6, 1)
        weights /= weights.sum(axis=0)
        return np.sum(weights * levels, axis=0), np.sum(weights * losses, axis=0) / judged, judged / weight

    s.near, s.near_variance, s.count = blend(0, k.NEAR_PRIOR)
    s.far, s.far_variance, _ = blend(method.far - 1, k.FAR_PRIOR)
    apart = (method.windows[-2] - method.windows[-3]) / 2
    s.momentum = k.MOMENTUM_SHARE * correlation**2 * (levels[-3] - levels[-2]) / apart


def _trend(s, method, step):
    level = s.far + (s.near - s.far) * k.NEAR_LEFT ** ((step - 1) / method.far)
    level += s.slope * np.sum(k.TREND_DAMPING ** np.arange(1, step))
    level += s.momentum * np.sum(k.MOMENTUM_DAMPING ** np.arange(step))
    return np.where(s.signed, level, np.maximum(level, 0))


def anomaly_bounds(s, definition, periods):
    """Returns the lower and the upper bound of so many periods."""
    rate, memory = definition.anomalies.false_alarm_rate, definition.method.error_memory
    weight, error = error_weight(s, definition.method), s.clean + s.offset - s.expected
    is_sold = np.isfinite(error) & (s.actual != 0)
    known, sold = (past(weight * mask, memory) for mask in (np.isfinite(error), is_sold))
    count = k.ERROR_WORTH * sold / weight
    count[~(count >= k.LEAST_ERRORS)] = np.nan

    def width(squared, skew, count=count):
        return (
            np.sqrt(count * np.expm1(squared * (count - 1.5) / (count - 1) ** 2)) + (squared - 1) / 6 * skew
        )

    squared = NormalDist().inv_cdf(rate / 2) ** 2
    scale = np.sqrt(past(weight * (error / s.spread) ** 2, memory) / sold) * np.maximum(s.spread, s.factor)
    scale += 1e-9 * np.abs(s.expected)
    below = width(squared, 0) * scale
    above = width(squared, ~s.signed * np.where(s.expected > scale, scale / s.expected, 1)) * scale

    sales, total, squares = (past(is_sold * s.clean**n, definition.method.trend_memory) for n in range(3))
    size, second = total / sales, squares / sales
    deviation = np.sqrt(np.maximum(second - size**2, (k.LEAST_SIZE_VARIATION * size) ** 2))
    rare = ~s.signed & (sold < k.INTERMITTENT_SHARE * known) & (s.expected < k.INTERMITTENT_SHARE * size)
    rare &= sales >= k.LEAST_ERRORS
    sale = width(np.maximum(squared + 2 * np.log(sold / known / 2), 1), deviation / size, sales)
    below, above = (
        np.where(rare, s.expected, below),
        np.where(rare, size + sale * deviation - s.expected, above),
    )

    beyond = np.sum((s.actual < s.expected - below) | (s.actual > s.expected + above), axis=1, keepdims=True)
    allowed = rate * np.sum(np.isfinite(s.actual + above), axis=1, keepdims=True)
    beyond, allowed = (past(x, np.inf) for x in (np.minimum(beyond, 1 + k.MOST_EXCESS * allowed), allowed))
    widening = np.clip((beyond + k.TAIL_PRIOR) / (allowed + k.TAIL_PRIOR), 1, k.MOST_EXCESS) ** k.TAIL_POWER
    lower = np.maximum(s.expected - widening * below, np.where(s.signed, -np.inf, 0))
    return lower[:periods], (s.expected + widening * above)[:periods]


def forecast(actual, definition, events=(), regressors=()):
    """Returns the forecasts and the scales of their errors, each with a row for each step."""
    first, method, end = len(actual), definition.method, len(actual) + definition.horizon
    s = fit(
        actual, definition, [(family, mask[:end]) for family, mask in events], [x[:end] for x in regressors]
    )
    points, scales = [], []
    for ahead in range(definition.horizon):
        indexes = []
        for season in method.seasons:
            index = 0
            for pattern in season.patterns:
                known = s.patterns[pattern.name][first + min(ahead % pattern.cycle, pattern.reach - 1)]
                index = index + fill(s.trust[pattern.name][first] * (known - index))
            indexes.append(index)
        effect = s.event_effect[first + ahead]
        for x, (slope, centre) in zip(s.regressors, s.coefficients, strict=True):
            effect = effect + fill(slope[first] * (x[first + ahead] - centre[first]))
        factor, offset = _scaled([*indexes, effect], s.signed[first], s.size[first])
        points.append(_trend(s, method, ahead + 1)[first] * factor + offset)

        near, far, age = s.near_variance[first], s.far_variance[first], s.age[first]
        growth = fill(np.maximum(far - near, 0) / (method.far - 1), fill(near))
        variance = (fill(near) + ahead * growth) * (1 + k.FEW_ERRORS / (s.count[first] + 1))
        variance += np.where(age <= 4, (s.near[first] / (2 * (age - 1))) ** 2, 0)
        scales.append(np.sqrt(variance * np.maximum(factor, k.LEAST_FACTOR)))
    return np.array(points), np.array(scales)


def half_widths(actual, definition, spacing, level, **known):
    """Returns how far the interval reaches on either side of each step's forecast."""
    errors = [[] for _ in range(definition.horizon)]
    for origin in range(len(actual) - spacing, 0, -spacing)[: definition.backtests]:
        points, scales = forecast(actual[:origin], definition, **known)
        old = np.sum(np.cumsum(np.isfinite(actual[:origin]), axis=0) > 0, axis=0) >= 4
        for found, seen, point, scale in zip(errors, actual[origin:], points, scales, strict=False):
            usable = old & np.isfinite(seen) & (scale > 1e-6 * np.abs(point) + 1e-20)
            found.extend(np.minimum(np.abs(seen - point) / scale, 50)[usable])
    prior, widths = laplace(scale=np.sqrt(0.5)).ppf(0.5 + level / 200), []
    for found in errors:
        seen = (np.floor(100 * sorted(found)[-(-level * len(found) // 100) - 1]) + 1) / 100 if found else 0
        widths.append((len(found) * seen + k.INTERVAL_PRIOR * prior) / (len(found) + k.INTERVAL_PRIOR))
    return np.array(widths)[:, None] * forecast(actual, definition, **known)[1]
