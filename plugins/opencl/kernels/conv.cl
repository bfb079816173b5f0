// Presents a convolution to product.cl as one product for each group: a matrix of input patches,
// which is never stored, times the packed filters. A row is one output pixel of one image, and k
// runs through the channels of each tap in turn.
//
// If CHUNKED, the images are channels-last and a group's channels are whole chunks. Otherwise they
// are the model's own float32 planes, read one element at a time.

typedef Convolution Problem;

// A window's first tap, or the way from that to another: its x and y, and in z its offset.
typedef int3 Tap;

typedef struct {
  global const A* images;
  Tap corners[PASSES(TILE_ROWS)];
  Operand filters;
} Reader;

INLINE Tap tap_at(const Problem* p, int y, int x, int channel) {
  const int pixel = y * p->window.x.inputs + x;
  return (Tap)(x, y, CHUNKED ? pixel * p->stride + channel : channel * p->stride + pixel);
}

INLINE void open_reader(Reader* reader, const Problem* p, const Tiles* tiles, int group, int top,
                        global const A* images, global const ELEMENT* filters) {
  const int line = (tiles->depth + 7) & ~7;
  reader->images = images;
  reader->filters =
      (Operand){filters + group * tiles->columns * line, tiles->columns, tiles->depth, line, 1};
  UNROLL for (int pass = 0; pass < PASSES(TILE_ROWS); ++pass) {
    int image = min(top + line_in(pass), tiles->rows - 1);
    const int x = input_of(&p->window.x, peel(&image, p->window.x.outputs), 0);
    const int y = input_of(&p->window.y, peel(&image, p->window.y.outputs), 0);
    reader->corners[pass] = tap_at(p, y, x, group * p->channels.value);
    reader->corners[pass].z += image * p->image_size;
  }
}

// The offset of step k of the patch at `corner`, or -1 for padding.
INLINE int element_of(const Problem* p, const Reader* reader, Tap corner, int k) {
  int rest = k;
  const int channel = peel(&rest, p->channels);
  const int x = peel(&rest, p->window.x.taps) * p->window.x.dilation;
  const Tap tap = tap_at(p, rest * p->window.y.dilation, x, channel);
  const bool inside = (k < reader->filters.depth) & is_inside(&p->window.y, corner.y + tap.y) &
                      is_inside(&p->window.x, corner.x + tap.x);
  return inside ? corner.z + tap.z : -1;
}

INLINE void stage_rows(const Problem* p, const Reader* reader, local float* staged, int front) {
#if CHUNKED
  UNROLL for (int pass = 0; pass < PASSES(TILE_ROWS); ++pass) {
    const int offset = element_of(p, reader, reader->corners[pass], front + chunk_in(pass) * CHUNK);
    put_row_chunk(staged, TILE_ROWS, line_in(pass), chunk_in(pass), reader->images + max(offset, 0),
                  offset >= 0);
  }
#else
  float values[PASSES(TILE_ROWS)][CHUNK];
  UNROLL for (int pass = 0; pass < PASSES(TILE_ROWS); ++pass) {
    UNROLL for (int i = 0; i < CHUNK; ++i) {
      const int offset =
          element_of(p, reader, reader->corners[pass], front + chunk_in(pass) * CHUNK + i);
      values[pass][i] = offset >= 0 ? reader->images[offset] : 0.0f;
    }
  }
  UNROLL for (int pass = 0; pass < PASSES(TILE_ROWS); ++pass) {
    put_values(staged, TILE_ROWS, line_in(pass), chunk_in(pass), values[pass]);
  }
#endif
}

INLINE void stage_columns(const Problem* p, const Reader* reader, local float* staged, int left,
                          int front) {
  stage_lines(staged, true, true, reader->filters, left, front);
}

INLINE void find_site(Site* site, const Problem* p, const Tiles* tiles, int group, int row,
                      int column) {
  find_in_images(site, p->pixels, p->groups * tiles->columns, row, group * tiles->columns + column,
                 tiles->columns - column);
}
