"""From a start to a fitted model: either the start that was given, or the best of several."""

import math
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import cast

import numpy as np

from fcmseg.base.image import Array
from fcmseg.base.settings.methods import METHODS, MethodName
from fcmseg.engine.clusters import Clusters, squared_distances
from fcmseg.engine.model import Iteration, Model
from fcmseg.engine.points import Points, RowPoints
from fcmseg.engine.selection.fuzzifier import centers_coincide
from fcmseg.engine.solver.iteration import Schedule, solve
from fcmseg.engine.solver.minibatch import QUICK_STEPS, STEPS, minibatch_descent
from fcmseg.engine.solver.updates import from_memberships, is_degenerate, objective_on, specialize
from fcmseg.engine.starts.seeding import kmeans_plusplus, require_distinct
from fcmseg.engine.starts.swaps import candidate_swaps, split_merge_search


@dataclass(frozen=True)
class SearchParameters:
    """Work is counted as points × clusters × (features + 4). Spread is the data's RMS radius."""

    sample_size: int = 2048  # Points on which starts compete, unless c asks for more.
    sample_growth: int = 24  # How much larger the second sample is than the first.
    rough_tol: float = 1e-2  # In spreads: enough to tell one local minimum from another.
    start_work: int = 1 << 20  # What one pass of all starts together may take.
    max_starts: int = 8
    max_swapped_starts: int = 3  # Of those, how many are the best fit with one center swapped.
    few_clusters: int = 8  # With more, fresh starts seldom find every cluster, and swaps do.
    many_clusters: int = 64  # Above this, one start is about as good as another.
    expensive_point: int = 1 << 10  # The work for one point from which mini-batches can pay.
    minibatch_work: int = 1 << 27  # The work of a full pass from which they do.
    clear_loss: float = 0.25  # Of an average cluster's objective: a swap that fails by so much.
    radii_per_spread: float = 3.0  # In data with few clusters, for which the lengths here are set.
    sample_noise: float = 0.03  # Fits whose objectives are this close are compared on more points.
    same_place: float = 0.05  # In spreads: fits whose centers are this close are the same minimum.


PARAMETERS = SearchParameters()
_objective = attrgetter("objective")


def _rough(schedule: Schedule, scale: float = 1.0) -> Schedule:
    return replace(schedule, tol=max(schedule.tol, PARAMETERS.rough_tol * scale))


def is_expensive(points: Points, c: int, least_work: int) -> bool:
    """Whether each point takes much work, and a pass at least this much."""
    work = c * (points.dimension + 4)
    return work >= PARAMETERS.expensive_point and work * points.count >= least_work


def cluster_scale(sample: Points, centers: Array) -> float:
    """What lengths in units of the data's spread are scaled by, where clusters are far smaller."""
    radius = math.sqrt(objective_on(sample, Clusters(m=1, centers=centers)) / sample.survey.weight)
    scale = PARAMETERS.radii_per_spread * radius / sample.survey.unit
    return min(max(scale, PARAMETERS.rough_tol**2), 1.0)


@dataclass(frozen=True)
class GivenStart:
    """The fit goes from the user's centers or memberships, on all the data."""

    points: Points
    init: Array
    are_centers: bool
    schedule: Schedule

    def rough_fit(self, m: float) -> Model:
        points, size = self.points, PARAMETERS.sample_size * PARAMETERS.sample_growth
        if points.count > 3 * size:
            points = points.sample(size, 0)
        return solve(points, self._start("fcm", m), _rough(self.schedule))

    def fit(self, method: MethodName, m: float) -> Model:
        start = self._start(method, m)
        if self.are_centers:
            return solve(self.points, start, self.schedule)
        first = Iteration(start.centers, objective_on(self.points, start))
        return solve(self.points, start, self.schedule, (first,))

    def _start(self, method: MethodName, m: float) -> Clusters:
        if not self.are_centers:
            return from_memberships(method, m, self.init, self.points)
        centers = np.array(self.init, np.float64, order="C")
        return specialize(method, Clusters(m=m, centers=centers), self.points)


@dataclass(frozen=True)
class MultiStart:
    """Several starts compete on a small sample; the winner converges on ever more of the data.

    Attributes
    ----------
    stages
        From the smallest sample to all the points.
    starts
        Sets of centers.
    swapped_starts
        How many more starts are made by swapping one center of the best fit so far.
    scale
        See `cluster_scale`.
    """

    stages: list[Points]
    starts: list[Array]
    schedule: Schedule
    seed: int = 0
    swapped_starts: int = 0
    scale: float = 1.0
    minibatch_steps: int = STEPS
    _rough_fits: dict[float, list[Model]] = field(default_factory=dict)

    @classmethod
    def over(
        cls,
        stages: list[Points],
        method: MethodName,
        n_init: int | None,
        seed: int,
        schedule: Schedule,
    ) -> "MultiStart":
        """Draw the starts."""
        c, p = len(schedule.free), PARAMETERS
        sample, points = cast(RowPoints, stages[0]), stages[-1]
        affordable = p.start_work // (sample.count * c * (sample.dimension + 4) + 1)
        count = n_init or min(max(affordable, 1 if c > p.many_clusters else 3), p.max_starts)
        swapped = min((count - 1) // 2, p.max_swapped_starts) if 2 < c <= p.many_clusters else 0
        if starts := kmeans_plusplus(sample, c, count - swapped, seed):
            search = cls(stages, starts, schedule, seed, swapped)
            if c <= p.few_clusters:
                return search
            return search._after_split_merge(keep_others=bool(n_init) or METHODS[method].is_shaped)

        # Nearly all rows are copies of a few. The solver relocates one empty cluster in each pass.
        require_distinct(points, c)
        at_mean = Clusters(m=1, centers=np.tile(points.survey.mean, (c, 1)))
        relocated = solve(points, at_mean, Schedule(p.rough_tol, 2 * c, schedule.free))
        return cls([points], [relocated.centers], schedule)

    @property
    def _is_quick(self) -> bool:
        """Whether the caller asks for less than a rough fit."""
        return self.schedule.tol > PARAMETERS.rough_tol

    def rough_fit(self, m: float) -> Model:
        return self._fuzzy_fits(m)[0]

    def fit(self, method: MethodName, m: float) -> Model:
        (first, *later), points = self.stages, self.stages[-1]
        fits = self._fuzzy_fits(m)
        if METHODS[method].is_shaped:
            starts = [specialize(method, fit, first) for fit in fits]
            starts += self._start_from_gustafson_kessel(starts[0])
            fits = self._ranked([self._fit_sample(start) for start in starts])
            fits = [fit for fit in fits if not is_degenerate(fit, first)] or fits
        if later:
            model = solve(points, self._warm_start(_best_on(later[0], fits)), self.schedule)
        else:
            model = solve(points, fits[0], self.schedule, fits[0].history)
        if METHODS[method].gives_typicalities:  # Eta is defined by the converged fuzzy partition.
            return solve(points, specialize(method, model, points), self.schedule)
        return model

    def _warm_start(self, best: Clusters) -> Clusters:
        """Take the winner as far as it goes before the passes over all the points."""
        (sample, stage, *_), points = self.stages, self.stages[-1]
        if best.traits.is_plain and is_expensive(points, best.c, PARAMETERS.minibatch_work):
            rows = stage.gathered(best.c)
            steps = QUICK_STEPS if self._is_quick else self.minibatch_steps
            return minibatch_descent(rows, sample, best, self.seed, steps)
        if stage is points:
            return best
        return solve(stage, best, Schedule(PARAMETERS.rough_tol / 10, 100, self.schedule.free))

    def _fuzzy_fits(self, m: float) -> list[Model]:
        if m not in self._rough_fits:
            drawn = [self._fit_sample(Clusters(m=m, centers=start)) for start in self.starts]
            fits = self._ranked(drawn + self._swapped_fits(min(drawn, key=_objective)))
            self._rough_fits[m] = [fit for fit in fits if not centers_coincide(fit)] or fits
        return self._rough_fits[m]

    def _after_split_merge(self, *, keep_others: bool) -> "MultiStart":
        """Improve the first start by swaps at m=1, whose passes are cheapest. It serves every m.

        Where every further swap fails clearly, the clusters are distinct and need no other start.
        """
        sample = cast(RowPoints, self.stages[0])
        search = replace(self, scale=cluster_scale(sample, self.starts[0]))
        refit = search._fit_sample
        first = refit(Clusters(m=1, centers=self.starts[0]))
        best, *failed = split_merge_search(sample, first, refit, only_sure=self._is_quick)
        bound = best.objective * (1 + PARAMETERS.clear_loss / best.c)
        close = [fit for fit in failed if fit.objective <= bound and not search._alike(fit, best)]
        if not (close or keep_others):
            return replace(search, starts=[best.centers], swapped_starts=0)
        others = self.starts if best.c <= PARAMETERS.many_clusters else self.starts[1:]
        return replace(search, starts=[best.centers, *others])

    def _swapped_fits(self, best: Model) -> list[Model]:
        """Fits from the best so far, with one center replaced by a center of any start."""
        sample, candidates = cast(RowPoints, self.stages[0]), np.concatenate(self.starts)
        fits: list[Model] = []
        starts = candidate_swaps(sample, best, candidates)
        while len(fits) < self.swapped_starts and (start := next(starts, None)) is not None:
            fits.append(fit := self._fit_sample(Clusters(m=best.m, centers=start)))
            if fit.objective < best.objective and not self._alike(fit, best):
                best, starts = fit, candidate_swaps(sample, fit, candidates)
        return fits

    def _start_from_gustafson_kessel(self, start: Clusters) -> list[Clusters]:
        """One more start for a mixture: k-means cuts across long clusters, but "gk" finds them."""
        if start.priors is None:
            return []
        fuzzy = replace(start, method="gk", m=2.0, priors=None)
        fit = solve(self.stages[0], fuzzy, Schedule(PARAMETERS.rough_tol, 50, self.schedule.free))
        equal = np.full(start.c, 1 / start.c)
        return [replace(start, centers=fit.centers, covariances=fit.covariances, priors=equal)]

    def _fit_sample(self, start: Clusters) -> Model:
        schedule = _rough(self.schedule, self.scale)
        if len(self.stages) > 1:  # `max_iter` counts only passes over all the points.
            schedule = replace(schedule, max_iter=200)
        return solve(self.stages[0], start, schedule)

    def _ranked(self, fits: list[Model]) -> list[Model]:
        """The different local minima, best first."""
        kept: list[Model] = []
        for fit in sorted(fits, key=_objective):
            if not any(self._alike(fit, other) for other in kept):
                kept.append(fit)
        return kept

    def _alike(self, one: Model, other: Model) -> bool:
        squared = squared_distances(one.centers, other.centers).min(axis=1).max()
        tolerance = PARAMETERS.same_place * self.scale * self.stages[0].survey.spread
        return bool(squared <= tolerance**2)


def sample_stages(points: Points, c: int, seed: int) -> list[Points]:
    """Up to two nested samples, and then all the points. The first stage is in memory."""
    size = max(PARAMETERS.sample_size, 32 * c)
    if points.count <= 3 * size and not isinstance(points, RowPoints):
        points = points.gathered(c)
    stages, larger = [points], size * PARAMETERS.sample_growth
    # Mini-batches hold their stage whole, so they take a sample sooner.
    slack = 1.5 if is_expensive(points, c, PARAMETERS.minibatch_work) else 3
    if points.count > slack * larger:
        stages.insert(0, points.sample(larger, seed, clusters=c))
    if stages[0].count > 3 * size or not isinstance(stages[0], RowPoints):
        stages.insert(0, stages[0].sample(size, seed, clusters=c))
    return stages


def _best_on(points: Points, fits: list[Model]) -> Model:
    """The best of a sample's ranked fits. It cannot rank those that are close, so `points` do."""
    leader = fits[0]
    unit = points.survey.weight if leader.traits.is_mixture else leader.objective
    bound = leader.objective + PARAMETERS.sample_noise * unit
    close = [fit for fit in fits if fit.objective <= bound]
    return leader if len(close) <= 1 else min(close, key=lambda fit: objective_on(points, fit))
