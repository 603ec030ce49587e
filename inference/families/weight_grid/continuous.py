"""The limit of a grid of weights: the same network with continuous weights, by Pyro's approximate tools."""

import copy
from dataclasses import dataclass
from typing import Any

import pyro
import torch
from pyro.infer import MCMC, NUTS, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution

from epicurus.models.bound import BoundModel
from epicurus.models.distributions import mixture
from epicurus.models.errors import EpicurusError
from epicurus.models.families.weight_grid import WeightPrior
from epicurus.models.model import bayes_net
from epicurus.models.runtime import private_run
from epicurus.models.settings import check_whole
from epicurus.models.specification import Model


@dataclass(frozen=True, eq=False)
class Approximation:
    """Continuous weights, draws × weights: one row for a MAP. Nothing here is exact, and `method` says why."""

    problem: BoundModel
    weights: Tensor
    method: str
    approximate = True

    def parameters(self) -> dict[str, Tensor]:
        """The mean of each of the module's parameters."""
        return self.problem.hypotheses.parameters(self.weights.mean(0))  # type: ignore[attr-defined]

    def module(self, draw: int = 0) -> nn.Module:
        module = copy.deepcopy(self.problem.model.space.module)  # type: ignore[attr-defined]
        module.load_state_dict(self.problem.hypotheses.parameters(self.weights[draw]), strict=False)  # type: ignore[attr-defined]
        return module

    @torch.no_grad()
    def predict(self, x: Any) -> Distribution:
        """The average over the draws."""
        inputs = self.problem.encode(x)
        each = self.problem.predictive(self.weights, inputs)
        if isinstance(each, Tensor):
            return Categorical(logits=each.logsumexp(0))
        return mixture(len(inputs), lambda: [(torch.zeros_like(self.weights[:, :1]).log_softmax(0), each)])

    def __repr__(self) -> str:
        means = "; ".join(
            f"{name} {' '.join(f'{w:.4g}' for w in each.flatten().tolist())}"
            for name, each in self.parameters().items()
        )
        return f"Approximate ({self.method}): {means}"


class Continuous:
    """A `WeightGrid` model without its grid. Calling it runs the Pyro model, whose site h is the vector of weights."""

    def __init__(self, model: Model, x: Any, y: Any) -> None:
        if not isinstance(getattr(model, "prior", None), WeightPrior):
            raise EpicurusError("the continuous limit needs a Model of a WeightGrid with a Gaussian or Laplace prior")
        self.problem: Any = model.bind(x, y)
        self.prior: Any = model.prior
        self.problem.labels.require_settled()

    def __call__(self) -> None:
        problem: Any = self.problem
        bayes_net(self.prior.density(problem.hypotheses).to_event(1), problem.pairs(lambda weights: weights))

    def _start(self) -> Any:
        weights = nn.utils.parameters_to_vector(
            each for each in self.problem.hypotheses.module.parameters() if each.requires_grad
        )
        return init_to_value(values={"h": weights.detach().clone()})

    def map(self, steps: int = 2000) -> Approximation:
        """A mode, from the module's own weights: `AutoDelta` and L-BFGS. With hidden layers it may be a local one."""
        check_whole("steps", steps, 1)
        with private_run(), pyro.get_param_store().scope(), torch.random.fork_rng([]):
            guide, elbo = AutoDelta(self, self._start()), Trace_ELBO()
            guide()
            optimiser: Any = torch.optim.LBFGS(
                guide.parameters(),
                max_iter=steps,
                tolerance_grad=1e-10,
                tolerance_change=1e-14,
                line_search_fn="strong_wolfe",
            )

            def loss() -> Tensor:
                optimiser.zero_grad()
                value = elbo.differentiable_loss(self, guide)
                value.backward()
                return value

            optimiser.step(loss)
            loss()
            if max(each.grad.abs().max() for each in guide.parameters()) > 1e-5:
                # L-BFGS stalls at the kinks of the lasso and the hinge, where ever smaller steps still make way.
                optimiser = torch.optim.Adam(guide.parameters(), 3e-3)
                for _ in range(steps // 2):
                    optimiser.step(loss)
                    optimiser.param_groups[0]["lr"] *= 1e-4 ** (2 / steps)
            return Approximation(self.problem, guide()["h"].detach()[None], "a mode, by AutoDelta")

    def sample(self, draws: int = 500, *, warmup: int = 300, seed: int | None = None) -> Approximation:
        """Draws by NUTS, from one chain, which may stay in one mode."""
        check_whole("draws", draws, 1)
        with private_run(), pyro.get_param_store().scope(), torch.random.fork_rng([]):
            torch.default_generator.seed() if seed is None else torch.default_generator.manual_seed(seed)
            chain = MCMC(NUTS(self, init_strategy=self._start()), draws, warmup, disable_progbar=True)
            chain.run()
        return Approximation(self.problem, chain.get_samples()["h"], f"{draws} draws by NUTS")
