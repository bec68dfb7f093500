"""What the agent's learning buys: others take its place, with its start and its episodes."""

from dataclasses import dataclass

import numpy as np
from common import load_table, print_row, remembered
from scipy.stats import gmean

from contest.forest_track.peers import N_SPLITS, TABLES, split_table, support_of
from contest.forest_track.report import default_run, mean_losses
from featwalk import SubsetSelector
from featwalk._core.trial import Choice
from featwalk.searches import Genetic, _guided
from featwalk.searches._agent import Agent
from featwalk.searches._elimination import consult_advisor
from featwalk.searches._referee import Referee

RIVALS = ["advisor alone", "random sampling", "genetic"]


class Unlearning:
    """It samples as the agent does at first. If it breeds, it does so from its best episodes."""

    def __init__(self, problem, agent, breeds):
        self.problem, self.agent, self.breeds = problem, agent, breeds
        self.seen, self.ranked = [], []

    def explore(self, rng):
        if self.breeds and self.ranked:
            return Genetic()._child(self.problem, self.ranked, rng)
        return self.agent.explore(rng)

    def learn(self, subsets, costs):
        self.seen += zip(costs, subsets, strict=True)
        self.seen = sorted(self.seen, key=lambda each: each[0])[: len(subsets)]
        self.ranked = [subset for _, subset in self.seen]


@dataclass
class Rival:
    name: str
    n_episodes: int

    def propose(self, problem, rng):
        referee = Referee(problem)
        yield from _guided._open(problem, referee, rng)
        advice = yield from consult_advisor(problem, _guided.RANKED)
        subset = yield from _guided._choose_start(problem, referee, advice)
        if self.name == "advisor alone":
            return Choice(subset)
        agent = Unlearning(problem, Agent(problem, advice, subset.sum()), self.name == "genetic")
        for _ in range(-(-self.n_episodes // _guided.EPISODES)):
            yield from _guided._play(problem, agent, referee, _guided.EPISODES, rng)
        subset = yield from _guided._final(problem, referee, subset, agent.ranked)
        subset = yield from _guided._grow(problem, referee, advice, subset)
        subset = yield from _guided._drop_idle(problem, referee, subset)
        return Choice((yield from _guided._prune(problem, referee, subset)))


def rival_run(flags, rival, name, split):
    X, _, y, _ = split_table(flags, name, split)
    search = Rival(rival, remembered(flags, default_run, name, split)["n_episodes"])
    return SubsetSelector(search=search, random_state=split).fit(X, y).support_.tolist()


def report(flags):
    print_row("table", "episodes", *RIVALS, header=True)
    ratios = []
    for name in flags.tables or TABLES:
        n_columns = load_table(flags.data, name)[0].shape[1]
        runs = [remembered(flags, default_run, name, split) for split in range(N_SPLITS)]
        ours = mean_losses(flags, "forest", name, [support_of(run, n_columns) for run in runs])
        ratios.append([])
        for rival in RIVALS:
            supports = np.array(
                [remembered(flags, rival_run, rival, name, i) for i in range(N_SPLITS)]
            )
            ratios[-1].append(gmean(ours / mean_losses(flags, "forest", name, supports)))
        n_episodes = np.mean([run["n_episodes"] for run in runs])
        print_row(name, f"{n_episodes:.0f}", *(f"{each:.3f}" for each in ratios[-1]))
    print_row("geometric mean", "", *(f"{each:.3f}" for each in gmean(ratios)))
