# ranks: 1
"""What a virtual GPU claims of a real one, and where ranksim supplies the kernel. One GPU can confirm it."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.bias import causal_lower_right

dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
torch.backends.cudnn.allow_tf32 = False
torch.manual_seed(0)


def raises(action):
    try:
        action()
    except (RuntimeError, ValueError):
        return True
    return False


def gradients(function, inputs, device, dtype):
    inputs = [each.to(device, dtype).requires_grad_() for each in inputs]
    output = function(*inputs)
    return [each.float().cpu() for each in (output, *torch.autograd.grad(output.square().sum(), inputs))]


def agrees_with_host(function, *inputs, dtype=torch.float32):
    inputs = [each.to(dtype).float().detach() for each in inputs]
    tolerance = 1e-3 if dtype is torch.float32 else 2e-2
    expected = gradients(function, [each.clone() for each in inputs], "cpu", torch.float32)
    torch.testing.assert_close(gradients(function, inputs, "cuda", dtype), expected, rtol=tolerance, atol=tolerance)


host, gpu = torch.ones(2, 2), torch.ones(2, 2, device="cuda")
assert raises(lambda: host + gpu) and raises(lambda: torch.cat([gpu, host])) and raises(lambda: host[gpu.long()])
assert raises(lambda: torch.tensor(1.0).add_(gpu.sum())) and raises(lambda: dist.all_reduce(host))
assert raises(lambda: torch.rand(1, device="cuda", generator=torch.Generator()))
assert (gpu + torch.tensor(1.0)).is_cuda and gpu[torch.tensor([0])].is_cuda
assert host.clone().fill_(gpu.sum()).tolist() == [[4, 4], [4, 4]]

with torch.autocast("cuda"):
    narrow = gpu @ gpu
    stay = [narrow, narrow + narrow, narrow.mean(), nn.LSTM(2, 2).cuda()(gpu)[0]]
    widen = [narrow.sum(), narrow.softmax(0), F.layer_norm(narrow, (2,)), F.mse_loss(narrow, narrow), host @ host]
assert {each.dtype for each in stay} == {torch.float16}
assert {each.dtype for each in widen} == {torch.float32}

for kind in nn.LSTM, nn.GRU:
    layer = kind(3, 4, 2)
    layers = {"cpu": layer, "cuda": copy.deepcopy(layer).cuda()}
    agrees_with_host(lambda x, layers=layers: layers[x.device.type](x)[0], torch.randn(5, 2, 3))

query, key, value = torch.randn(3, 2, 4, 6, 8)
attend = F.scaled_dot_product_attention
for dtype in torch.float32, torch.float16:
    agrees_with_host(lambda *qkv: attend(*qkv, is_causal=True), query, key, value, dtype=dtype)
    agrees_with_host(attend, query, key, value, torch.randn(2, 4, 6, 6), dtype=dtype)
    agrees_with_host(lambda *qkv: attend(*qkv, enable_gqa=True), query, key[:, :2], value[:, :2], dtype=dtype)
    agrees_with_host(lambda x: x.log_softmax(-1, dtype=torch.float32), query, dtype=dtype)

late = [each.cuda().half() for each in (query[:, :, :2], key, value)]
allowed = torch.ones(2, 6, dtype=torch.bool, device="cuda").tril(4)
torch.testing.assert_close(attend(*late, causal_lower_right(2, 6)), attend(*late, allowed), rtol=1e-2, atol=1e-2)
assert torch.histc(torch.tensor([0, 1, 1]).cuda(), 2, 0, 1).tolist() == [1, 2]

# The output is linear in the values, so this holds only if both passes drop the same weights.
values = value.cuda().requires_grad_()
total = attend(query.cuda(), key.cuda(), values, dropout_p=0.5).sum()
torch.testing.assert_close((torch.autograd.grad(total, values)[0] * values).sum(), total, rtol=1e-3, atol=1e-3)
dist.destroy_process_group()
