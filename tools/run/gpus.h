/* Counts the GPUs that a CUDA program would see. */
#pragma once

/* 0 where there is no driver. */
int fs_gpus_count(void);
