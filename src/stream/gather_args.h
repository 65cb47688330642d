/* What the gather kernel is told. Compiled for the host and for devices. */
typedef struct ferry_gather_args {
    u64 first[3], count[3], space[3];
    u64 offset;                      /* of the view in the array */
    u64 segment_from, segment_bytes; /* the part of the array that this launch sees */
    u64 packed_offset;
    u32 item, scatter;
    u64 extent[32], stride[32];
} ferry_gather_args;
