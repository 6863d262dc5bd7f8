"""The policies that give Stable-Baselines3's algorithms an agent's own network to train."""

import copy
from typing import Any

from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from .networks import Dueling, Extractor, OmissionValueNet


class SharedActorCritic(ActorCriticPolicy):
    """The Stable-Baselines3 policy of PPO and A2C, whose actor is the agent's `OmissionValueNet`."""

    def __init__(self, *args: Any, omission_net: OmissionValueNet, temperature: float, **kwargs: Any) -> None:
        self._parts = omission_net, temperature
        super().__init__(*args, ortho_init=False, **kwargs)
        self.action_net = self.value_net = nn.Identity()  # pyright: ignore[reportAttributeAccessIssue]

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = Extractor(*self._parts)  # pyright: ignore[reportAttributeAccessIssue]


class SharedQ(DQNPolicy):
    """The Stable-Baselines3 policy of DQN, whose Q-network is built on the agent's `OmissionValueNet`."""

    def __init__(self, *args: Any, omission_net: OmissionValueNet, **kwargs: Any) -> None:
        # The first network that is made learns; the second is its target.
        self._omission_nets = iter([omission_net, copy.deepcopy(omission_net)])
        super().__init__(*args, net_arch=[], **kwargs)

    def make_q_net(self) -> QNetwork:
        """Make the learning network on the first call, and its target on the second."""
        network = super().make_q_net()
        network.q_net = nn.Sequential(Dueling(next(self._omission_nets))).to(self.device)
        return network
