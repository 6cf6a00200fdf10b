#!/usr/bin/env bash
# Submit from a folder that all nodes share: the processes meet in .ranksim there.
#SBATCH --job-name ranksim-nightly
#SBATCH --nodes 2
#SBATCH --ntasks-per-node 4
#SBATCH --gpus-per-node 4
#SBATCH --time 01:00:00
set -uo pipefail

# Both steps run, and the job fails if either does.
status=0
srun build/my_runner validate --backend nccl --random 1000 --junit "nightly-$SLURM_JOB_ID.xml" || status=$?
srun --nodes 1 --ntasks 1 pytest --ranksim-backend nccl --ranksim-seed "$SLURM_JOB_ID" \
  --junitxml "nightly-python-$SLURM_JOB_ID.xml" || status=$?
exit "$status"
