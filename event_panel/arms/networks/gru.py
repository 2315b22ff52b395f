"""torch's GRU, with its backward pass written out for the CPU.

torch fuses the steps of an LSTM there, and not those of a GRU, whose many small operations then take twice as long.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GRU(nn.GRU):
    def forward(self, x: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        """(steps, runs, d) in and out. Every run starts from a state of zeros."""
        if x.is_cuda:
            return super().forward(x)[0], None
        for input_weight, state_weight, input_bias, state_bias in self.all_weights:
            x = _Recurrence.apply(F.linear(x, input_weight, input_bias), state_weight, state_bias)
        return x, None


class _Recurrence(torch.autograd.Function):
    """From what each step's input gives to the reset gate, the update gate and the candidate, to each step's state."""

    @staticmethod
    def forward(ctx: Any, from_input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        (steps, runs, _), d = from_input.shape, weight.shape[1]
        states, candidates = from_input.new_zeros(steps + 1, runs, d), from_input.new_empty(steps, runs, d)
        sums = from_input + bias
        sums[..., 2 * d :] = bias[2 * d :]  # the candidate takes its input after the reset
        turned = weight.T.contiguous()
        columns = states, states[1:], candidates, from_input[..., 2 * d :], sums, sums[..., : 2 * d], *sums.split(d, 2)
        for before, after, candidate, given, total, gates, reset, update, recalled in zip(*columns, strict=False):
            total.addmm_(before, turned)
            gates.sigmoid_()
            torch.addcmul(given, reset, recalled, out=candidate).tanh_()
            torch.lerp(candidate, before, update, out=after)
        ctx.save_for_backward(weight, states, candidates, sums)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, states, candidates, sums = ctx.saved_tensors
        reset, update, recalled = sums.chunk(3, 2)
        before, taken = states[:-1], 1 - update
        # How a state moves with the sum inside its candidate, and with the three sums that the state before it gives.
        by_candidate = torch.addcmul(taken, taken, candidates.square(), value=-1)
        slopes = sums.new_empty(*candidates.shape[:2], 3, candidates.shape[2])
        by_reset, by_update, by_recalled = slopes.unbind(2)
        torch.mul(by_candidate, reset, out=by_recalled)
        torch.mul(by_recalled * recalled, 1 - reset, out=by_reset)
        torch.mul((before - candidates).mul_(taken), update, out=by_update)
        of_states, of_sums = torch.cat([torch.zeros_like(gradient[:1]), gradient]), slopes.flatten(2)
        columns = of_states, of_states[1:], of_states[1:, :, None], slopes, of_sums, update
        for earlier, own, spread, slope, flat, kept in reversed(list(zip(*columns, strict=False))):
            slope.mul_(spread)
            earlier.addcmul_(own, kept).addmm_(flat, weight)
        of_weight, of_bias = of_sums.flatten(0, 1).T @ before.flatten(0, 1), of_sums.sum((0, 1))
        torch.mul(by_candidate, of_states[1:], out=by_recalled)  # `of_sums` is now that of the input's sums
        return of_sums, of_weight, of_bias
