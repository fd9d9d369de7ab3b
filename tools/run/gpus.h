/* Counts the GPUs that a CUDA program would see. */
#ifndef FS_RUN_GPUS_H
#define FS_RUN_GPUS_H

/* 0 where there is no driver. */
int fs_gpus_count(void);

#endif
