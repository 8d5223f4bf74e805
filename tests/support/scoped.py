"""A model of two scoped twins with a second init step, whose manifest release 1.2 pinned."""

from torch import nn

import sameseed


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 16, padding_idx=0), nn.LayerNorm(16)
        self.hidden, self.out = nn.Linear(16, 32), nn.Linear(32, 1)

    def init_weights(self):
        nn.init.trunc_normal_(self.out.weight, std=0.01)


def deferred():
    twins = {s: sameseed.torch.defer(Critic, init=Critic.init_weights, scope=s) for s in "ab"}
    return nn.ModuleDict(twins)
