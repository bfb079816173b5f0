// The mean of each channel of channels-last images of X elements. A group takes BLOCKS blocks of
// channels of one image, and shares the pixels among the items of each.

#define LANES (GROUP / BLOCKS)

kernel FIXED_GROUP void image_mean(int pixels, int channels, Divisor groups_per_image,
                                   TENSOR(images) WRITER_PARAMETERS) {
  local float8 shared[GROUP];
  int image = get_group_id(0);
  const int item = get_local_id(0), lane = item / BLOCKS;
  const int channel = 8 * (BLOCKS * peel(&image, groups_per_image) + item % BLOCKS);
  const bool present = channel < channels;

  float8 sum = 0.0f;
  for (int first = present ? lane : pixels; first < pixels; first += STRETCH * LANES) {
    const int end = min(first + STRETCH * LANES, pixels);
    float8 part = 0.0f;
#pragma unroll 4
    for (int pixel = first; pixel < end; pixel += LANES) {
      part += TYPED(load, X)(DATA(X, images) + (image * pixels + pixel) * channels + channel);
    }
    sum += part;
  }
  shared[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane > 0 || !present) return;

  for (int other = 1; other < LANES; ++other) sum += shared[item + other * BLOCKS];
  const int i = image * channels + channel;
  const Site site = {i, i, 1, channel, 8};
  STORE(FINISH(sum / (float)pixels, site), site);
}
