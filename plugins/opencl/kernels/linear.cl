// Presents a layer with packed weights to product.cl: a MatMul, or a Conv that reads each pixel of
// a channels-last image once.

typedef Linear Problem;

typedef struct {
  Operand a, b;
  int top;
} Reader;

INLINE void open_reader(Reader* reader, const Problem* p, const Tiles* tiles, int batch, int top,
                        global const A* a, global const ELEMENT* b) {
  const int depth = tiles->depth;
  *reader = (Reader){{(global const ELEMENT*)a, tiles->rows, depth, depth, 1},
                     {b, tiles->columns, depth, depth, 1},
                     top};
}

INLINE void stage_rows(const Problem* p, const Reader* reader, local float* staged, int front) {
  stage_lines(staged, false, true, reader->a, reader->top, front);
}

INLINE void stage_columns(const Problem* p, const Reader* reader, local float* staged, int left,
                          int front) {
  stage_lines(staged, true, true, reader->b, left, front);
}

INLINE void find_site(Site* site, const Problem* p, const Tiles* tiles, int batch, int row,
                      int column) {
  find_in_images(site, p->pixels, tiles->columns, row, column, tiles->columns - column);
}
