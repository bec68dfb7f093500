"""The guided search with one stage left out, to measure what that stage adds."""

from featwalk.searches import Agent, BestRanking, Guided, Prune, Restore, Swap
from featwalk.searches._guided.agent import Policy


class Memory(Policy):
    """Samples as the agent does at first, and remembers the best subsets in place of learning."""

    best = ()

    def learn(self, subsets, penalised_losses):
        seen = [*self.best, *zip(penalised_losses, subsets, strict=True)]
        self.best = sorted(seen, key=lambda each: each[0])[: Agent.N_FINALISTS]


class CountingPolicy(Policy):
    n_batches = 0

    def learn(self, subsets, penalised_losses):
        self.n_batches += 1
        super().learn(subsets, penalised_losses)


class RandomSampler(Agent):
    """In place of the agent, with as many episodes. The agent trains first, only to count them."""

    def train(self, run, policy, start, n_rounds):
        counter = CountingPolicy(run, start)
        yield from super().train(run, counter, start, n_rounds)
        memory = Memory(run, start)
        for _ in range(counter.n_batches):
            yield from self.play_batch(run, memory, self.EPISODES_PER_BATCH)
        return [subset for _, subset in memory.best]


WITHOUT = {
    None: Guided(),
    "advisors": Guided(start=BestRanking(rivals=False)),
    "agent": Guided(max_rounds=0),
    "learning": Guided(improve=[RandomSampler(), Swap(), Prune(), Restore()]),
    "swaps": Guided(improve=[Agent(), Prune(), Restore()]),
    "pruning": Guided(improve=[Agent(), Swap(), Restore()]),
}
