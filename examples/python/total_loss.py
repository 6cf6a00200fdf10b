import torch
import torch.distributed as dist

dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
losses = [[0.5, 1.5], []][dist.get_rank()]  # the last rank gets no batch
total = torch.tensor(sum(losses)).cuda()
dist.all_reduce(total)
