/* What the scan kernels are told. Compiled for the host and for devices. */
#ifndef FERRY_OPS_SCAN_ARGS_H
#define FERRY_OPS_SCAN_ARGS_H

#define LEAF 16 /* elements that are joined in order; from there on, neighbours join in pairs */

typedef struct ferry_scan_args {
    u64 input, output; /* byte offsets into those buffers */
    u64 lower, upper;  /* and into the scratch buffer, of two levels of the tree */
    u64 outer, length, inner;
    u64 parts; /* words per sequence in the upper level */
    u64 team;  /* work-items per word there */
    u64 fresh; /* 1: that level does not exist, and sequences start from nothing */
    u64 missing;
} ferry_scan_args;

#endif
