"""The agents' network: one small head, shared by the labs, that corrects a warm start."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import DrawlessError
from ...envs import Layout, Observation

GAIN, FREE, ORDERED = range(3)
"""The first three features of a lab."""
_FEATURES = 23
_CERTAIN = 20.0
Q_UNIT = 100.0
"""DQN's unit of reward. Beyond one unit its Huber loss learns a median, which ignores rare harm."""


def require_finite(numbers: Tensor) -> None:
    """Stop an agent's training, with advice, if its weights or outputs have diverged."""
    if not numbers.isfinite().all():
        raise DrawlessError("the agent's loss became nan; try a lower learning_rate")


def feature_count(layout: Layout) -> int:
    """Count the features of one lab, which end with a one-hot code of the lab itself."""
    return _FEATURES + layout.labs


def lab_features(observation: Observation, gain: np.ndarray, layout: Layout) -> np.ndarray:
    """Compute the (stays, labs, features), given the warm start's gain for omitting each lab."""
    catalogue, sex = layout.catalogue, observation.sex_index
    value = observation.value * catalogue.width[sex] + catalogue.middle[sex]
    to_critical = np.minimum(value - catalogue.critical_low, catalogue.critical_high - value)
    tests = np.maximum(observation.ordered.sum(axis=1), 1)
    squashed_gain = np.tanh(gain)
    p_abnormal = observation.p_abnormal
    by_lab = [gain, observation.free, observation.ordered, squashed_gain, p_abnormal]
    chances = [p_abnormal * (1 - p_abnormal), observation.p_transition, observation.p_critical]
    by_lab += [np.sqrt(chance) for chance in (*chances, observation.p_change)]
    by_lab += [observation.error, np.arcsinh(observation.value)]
    by_lab += [
        np.arcsinh(observation.value - observation.last),
        np.tanh(to_critical / np.maximum(value, 1e-3)),
    ]
    by_lab += [observation.last_abnormal, observation.last_critical, np.minimum(observation.since, 3)]
    times = [np.log1p(observation.days), np.minimum(observation.days, 2) - 1, np.minimum(observation.gap, 2)]
    mean_gain = (squashed_gain * observation.ordered).sum(axis=1) / tests
    by_stay = [*times, observation.sex, observation.age, tests / layout.labs, mean_gain]
    features = np.empty((feature_count(layout), *gain.shape), np.float32)
    features[: len(by_lab)] = by_lab
    features[len(by_lab) : _FEATURES] = np.stack(by_stay)[..., None]
    features[_FEATURES:] = np.eye(layout.labs)[:, None]
    return np.moveaxis(features, 0, -1)


def _perceptron(features: int, width: int, outputs: int) -> nn.Sequential:
    """Its outputs start at zero."""
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last)


def _inputs(features: Tensor) -> Tensor:
    """The unbounded gain is left out: its squashed twin is among the rest."""
    return features[..., GAIN + 1 :]


class OmissionValueNet(nn.Module):
    """A network for the gain from omitting each lab, now and later. Untrained, it gives the warm start's.

    Args:
        features: How many features a lab has.
        width: The units of each hidden layer.
        action_labs: (actions, labs) the labs that each action checks, if actions are by panel.
        bonus: The reward for avoiding a whole draw.
    """

    omits: Tensor

    def __init__(
        self, features: int, width: int, action_labs: np.ndarray | None = None, bonus: float = 0
    ) -> None:
        super().__init__()
        self.features, self.width, self.by_panel, self.bonus = features, width, action_labs is not None, bonus
        self.correction = _perceptron(self.features - 1, width, 2)
        omits = np.zeros((0, 0)) if action_labs is None else ~action_labs
        self.register_buffer("omits", torch.tensor(omits.T, dtype=torch.float32), persistent=False)

    @classmethod
    def for_labs(cls, layout: Layout, width: int) -> Self:
        """Make the network that reads `lab_features`."""
        action_labs = layout.action_labs if layout.by_panel else None
        return cls(feature_count(layout), width, action_labs, layout.rules.reward.draw_avoided)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map (stays, labs, features) to each lab's gain, and the (stays, 1) bonus for avoiding the draw."""
        own, shared = self.correction(_inputs(features)).unbind(-1)
        bonus = (shared * features[..., ORDERED]).mean(-1, keepdim=True) * (self.bonus * self.by_panel)
        return features[..., GAIN] + own, (self.bonus + bonus).relu()

    def of_actions(self, features: Tensor) -> Tensor:
        """Compute the (stays, actions) gain of each subset of the panels. Only free labs count."""
        (gain, bonus), free = self(features), features[..., FREE]
        avoided = free @ self.omits == features[..., ORDERED].sum(-1, keepdim=True)
        return (gain * free) @ self.omits + bonus * avoided


class Critic(nn.Module):
    """The value of a state, as a sum over the labs that its features hold."""

    def __init__(self, omission_net: OmissionValueNet) -> None:
        super().__init__()
        self.each = _perceptron(omission_net.features - 1, omission_net.width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map (stays, labs, features) to (stays, 1) values."""
        return self.each(_inputs(features)).sum(-2)


class Extractor(nn.Module):
    """Gives an actor-critic its logits and its value directly."""

    latent_dim_pi = latent_dim_vf = 1

    def __init__(self, omission_net: OmissionValueNet, temperature: float) -> None:
        super().__init__()
        self.omission_net, self.critic, self.temperature = omission_net, Critic(omission_net), temperature

    def forward(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Map flattened features to the actor's logits and the critic's value."""
        return self.forward_actor(flat), self.forward_critic(flat)

    def forward_actor(self, flat: Tensor) -> Tensor:
        """Compute the logit of each subset of the panels, or of checking each lab."""
        features = flat.unflatten(1, (-1, self.omission_net.features))
        if self.omission_net.by_panel:
            logits = self.omission_net.of_actions(features) / self.temperature
        else:
            # A lab that is not ordered, or that a guard claims, is surely checked: no exploration goes there.
            gain, _ = self.omission_net(features)
            logits = torch.where(features[..., FREE] > 0, -gain / self.temperature, _CERTAIN)
        require_finite(logits)
        return logits

    def forward_critic(self, flat: Tensor) -> Tensor:
        """Compute the (stays, 1) value of each state."""
        return self.critic(flat.unflatten(1, (-1, self.omission_net.features)))


class Dueling(nn.Module):
    """A Q-network in which an action's value is the state's, plus the gain from what the action omits."""

    def __init__(self, omission_net: OmissionValueNet) -> None:
        super().__init__()
        self.omission_net, self.critic = omission_net, Critic(omission_net)

    def forward(self, flat: Tensor) -> Tensor:
        """Map flattened features to (stays, actions) values, in units of `Q_UNIT`."""
        features = flat.unflatten(1, (-1, self.omission_net.features))
        action_gains = self.omission_net.of_actions(features)
        return (self.critic(features) + action_gains - action_gains.amax(1, keepdim=True)) / Q_UNIT
