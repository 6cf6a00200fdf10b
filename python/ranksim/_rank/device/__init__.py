"""Virtual GPUs: real CUDA tensors in the host's memory, worked on by the CPU's kernels."""
