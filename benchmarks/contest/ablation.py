"""The guided search with one part left out, to measure what that part adds."""

from contextlib import nullcontext
from unittest.mock import patch

from featwalk.searches._guided import learn, search, settings, start
from featwalk.searches._guided.agent import Agent


class RandomSampler(Agent):
    """Samples as the agent does at first, and remembers the best subsets in place of learning."""

    best = ()

    def learn(self, subsets, penalised_losses):
        seen = [*self.best, *zip(penalised_losses, subsets, strict=True)]
        self.best = sorted(seen, key=lambda each: each[0])[: settings.N_FINALISTS]


def _sample_at_random(self, problem, scorer, elimination, first, rng):
    """In place of the agent, with as many episodes. The agent runs first, only to count them."""
    with patch.object(learn, "play_batch", wraps=learn.play_batch) as counter:
        yield from IMPROVE(self, problem, scorer, elimination, first, rng)
    size = int(first.subset.sum())
    sampler = RandomSampler(problem, first.priority, elimination.importance, size)
    for _ in range(counter.call_count):
        yield from learn.play_batch(problem, scorer, sampler, settings.EPISODES_PER_BATCH, rng)
    finalists = [subset for _, subset in sampler.best]
    return (yield from learn.confirm(problem, scorer, first.subset, finalists))


def _returning(choose):
    """A stage that asks for nothing, and returns ``choose(*its arguments)``."""

    def stage(*arguments):
        yield from ()
        return choose(*arguments)

    return stage


IMPROVE = search.Guided._improve
_KEEP_THE_START = _returning(lambda self, problem, scorer, elimination, first, rng: first.subset)
_KEEP_THE_SUBSET = _returning(lambda problem, scorer, subset, *_: subset)

# Each is a context in which the search lacks that part.
WITHOUT = {
    None: nullcontext(),
    "advisors": patch.object(start, "_other_rankings", _returning(lambda *_: [])),
    "agent": patch.object(search.Guided, "_improve", _KEEP_THE_START),
    "learning": patch.object(search.Guided, "_improve", _sample_at_random),
    "swaps": patch.object(search, "swap", _KEEP_THE_SUBSET),
    "pruning": patch.multiple(
        search, drop_unused=_KEEP_THE_SUBSET, drop_idle=_KEEP_THE_SUBSET, prune=_KEEP_THE_SUBSET
    ),
}
