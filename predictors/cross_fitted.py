"""Out-of-fold predictions, so that an agent never trains on stays that its predictor has learned."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..cohorts import Cohort, folds
from .base import Memory, Prediction, Predictor, restart
from .record import PredictorInput


class CrossFitted(Predictor):
    """Sends each stay to a member that was not fitted on it.

    Args:
        members: Predictors of one kind and the same labs.
        member_of: By patient id, a position in `members`. By default it is the training patient's fold.
    """

    def __init__(self, members: Sequence[Predictor], member_of: Mapping[str, int] | None = None) -> None:
        first = members[0]
        super().__init__(first.options, first.catalogue, first.reward, first.device)
        self.members, self.forecasts_costs = members, first.forecasts_costs
        self.member_of = member_of

    def context(self, episodes: Cohort) -> np.ndarray:
        """Give each draw's fold, followed by the context from that fold's member."""
        if self.member_of is None:
            member = folds(episodes, len(self.members))
        else:
            member = np.array([self.member_of[patient] for patient in episodes.stays["patient_id"]], np.intp)
        fold = np.repeat(member, episodes.draws.lengths)[:, None]
        contexts = [member.context(episodes) for member in self.members]
        if contexts[0] is None:
            return fold.astype(np.float32)
        return np.hstack([fold, np.choose(fold, contexts)], dtype=np.float32)  # pyright: ignore[reportArgumentType, reportCallIssue]

    def memory(self, stays: int) -> Memory:
        """Make the memory of new stays, which has the same shapes for every member."""
        return self.members[0].memory(stays)

    def step(
        self, known: PredictorInput, memory: Memory, interval: bool = False
    ) -> tuple[Prediction, Memory]:
        """Predict each stay's coming draw with the member of its fold."""
        fold, known = known.context[:, 0], known._replace(context=known.context[:, 1:])
        fields: dict[str, np.ndarray] = {}
        next_memory = self.memory(len(fold))
        for number in np.unique(fold):
            stays = np.flatnonzero(fold == number)
            member = self.members[int(number)]
            prediction, its_memory = member.step(known.at(stays), [part[stays] for part in memory], interval)
            for name, field in prediction._asdict().items():
                if field is not None:
                    fields.setdefault(name, np.empty_like(known.last))[stays] = field
            restart(next_memory, stays, its_memory)
        return Prediction(**fields), next_memory
