"""SyncBatchNorm on the CPU. Like torch's, it makes one collective each way."""

from typing import Any

import torch
import torch.distributed as dist


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, group: Any) -> torch.Tensor:
        context.group, total = group, tensor.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        total = gradient.contiguous().clone()
        dist.all_reduce(total, group=context.group)
        return total, None


def forward(original: Any, layer: Any, batch: torch.Tensor) -> torch.Tensor:
    if not (
        layer.training and dist.is_initialized() and dist.get_world_size(layer.process_group) > 1
    ):
        return original(layer, batch)
    columns = batch.transpose(0, 1).flatten(1).double()
    own = [columns.sum(1), columns.square().sum(1), torch.full((len(columns),), columns.shape[1])]
    sums, squares, count = _Summed.apply(torch.stack(own), layer.process_group)
    mean = sums / count
    variance = squares / count - mean.square()
    if layer.track_running_stats:
        with torch.no_grad():
            layer.num_batches_tracked += 1
            step = (
                1 / layer.num_batches_tracked.item() if layer.momentum is None else layer.momentum
            )
            layer.running_mean.lerp_(mean.to(layer.running_mean), step)
            layer.running_var.lerp_((variance * count / (count - 1)).to(layer.running_var), step)
    shape = (-1, *[1] * (batch.dim() - 2))
    normal = (batch - mean.view(shape)) * (variance + layer.eps).rsqrt().view(shape)
    if layer.affine:
        normal = normal * layer.weight.view(shape) + layer.bias.view(shape)
    return normal.to(batch.dtype)
