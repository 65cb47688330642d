/* Exponential smoothing: each result depends on the one before it in its row.
 *
 *     ferry run smooth.c image.npy -o smooth.npy --param alpha=0.25 */
FERRY_ROW(float pixel, float *out, FERRY_STATE float *level, FERRY_INDEX int64_t x,
          FERRY_PARAM float alpha)
{
    *level = x == 0 ? pixel : *level + alpha * (pixel - *level);
    *out = *level;
}
