"""torch.distributed, as a rank sees it: groups, calls, work and the store."""
