#include <cuda_runtime.h>

__global__ void mark(int* flag) { *flag = 1; }

int main() {
  int* flag = nullptr;
  cudaMalloc(&flag, sizeof *flag);
  mark<<<1, 1>>>(flag);
}
