"""The forecaster's network."""

import torch
from torch import Tensor, nn

from . import signs
from .backbone import Backbone
from .history import FORMAT_1_LAB_FEATURES, LAB_FEATURES, STAY_FEATURES
from .neural import apply_linear


class Embedding(nn.Module):
    """One layer that joins all that is known before a draw.

    A lab or a sign that is absent has features of 0. So its weights can be taken out, and those of a new one
    put in, without any change to the rest.
    """

    def __init__(self, labs: int, units: int) -> None:
        super().__init__()
        self.by_lab = nn.Parameter(torch.randn(labs, LAB_FEATURES, units) / (12 * LAB_FEATURES) ** 0.5)
        self.by_stay = nn.Linear(STAY_FEATURES, units)
        # From zero, a sign that training never saw stays without effect.
        self.by_sign = nn.Parameter(torch.zeros(signs.FEATURES, units))

    def forward(self, by_lab: Tensor, by_stay: Tensor, by_sign: Tensor) -> Tensor:
        """Map (features, draws, stays, labs) and two of (draws, stays, features) to (draws, stays, units)."""
        joined = self.by_stay(by_stay.flatten(0, 1))
        lab_features = by_lab.permute(1, 2, 3, 0).reshape(len(joined), -1)
        joined = torch.addmm(joined, lab_features, self.by_lab.flatten(0, 1))
        if by_sign.shape[-1]:
            joined = torch.addmm(joined, by_sign.flatten(0, 1), self.by_sign)
        return joined.relu_().unflatten(0, by_stay.shape[:2])


class ForecasterNetwork(nn.Module):
    """A backbone over all labs, and a shared head that joins its view of a lab to that lab's own history.

    Args:
        labs: The number of labs.
        embedding: What the backbone reads. Format 1 has none, and reads the labs' features as they are.
        backbone: The recurrent part.
        width: The units of the head.
        components: The size of the mixture.
        dropout: The share of the backbone's output that training drops.
    """

    def __init__(
        self,
        labs: int,
        embedding: Embedding | None,
        backbone: Backbone,
        width: int,
        components: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = embedding
        self.lstm = backbone  # the name under which its weights are stored
        self.dropout = nn.Dropout(dropout)
        # The heads see the embedding too, or in format 1 the features of the stay.
        passed_on = embedding.by_stay.out_features if embedding else STAY_FEATURES
        self.view = nn.Linear(backbone.units + passed_on, labs * width)
        features = LAB_FEATURES if embedding else FORMAT_1_LAB_FEATURES
        self.own = nn.Parameter(torch.randn(features, width) / features**0.5)
        self.own_by_lab = nn.Parameter(torch.zeros(labs, features, width)) if embedding else None
        self.hidden = nn.Linear(width, width)
        self.output = nn.Linear(width, 3 * components)
        with torch.no_grad():
            # It starts at "no change", with components from narrow to wide.
            self.output.weight *= 0.1
            log_scales = torch.linspace(-1.5, 0, components)
            self.output.bias.copy_(torch.cat([-log_scales, 0 * log_scales, log_scales]))

    def forward(
        self,
        by_lab: Tensor,
        by_stay: Tensor,
        by_sign: Tensor,
        state: list[Tensor],
        wanted: Tensor | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        """Compute the parameters of each result's mixture, and the backbone's next state.

        Args:
            by_lab: (features, draws, stays, labs) from `History`.
            by_stay: (draws, stays, features) from `History`.
            by_sign: (draws, stays, features) from `signs_before_draws`, or with no features.
            state: The backbone's state, or `[]` for new stays.
            wanted: (results,) positions among the flattened draws, stays and labs. By default, all of them.

        Returns:
            The (outputs, results) parameters, and the state.
        """
        if self.embedding:
            inputs = passed_on = self.embedding(by_lab, by_stay, by_sign)
        else:
            inputs, passed_on = torch.cat([*by_lab, by_stay], -1), by_stay
        summary, state = self.lstm(inputs, state)
        view = apply_linear(self.view, torch.cat([self.dropout(summary), passed_on], -1).flatten(0, 1))
        own = self.own if self.own_by_lab is None else self.own + self.own_by_lab
        own_history = torch.matmul(by_lab.flatten(1, 2).permute(2, 1, 0), own)  # (labs, rows, width)
        joined = (view.reshape(len(view), len(own_history), -1) + own_history.transpose(0, 1)).flatten(0, 1)
        if wanted is not None:
            joined = joined.index_select(0, wanted)
        hidden = apply_linear(self.hidden, joined.relu_()).relu_()
        return torch.addmm(self.output.bias[:, None], self.output.weight, hidden.T), state
