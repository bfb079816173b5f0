// Presents strided batches of matrices to product.cl.

typedef MatMul Problem;

typedef struct {
  Operand a, b;
  int top;
} Reader;

INLINE void open_reader(Reader* reader, const Problem* p, const Tiles* tiles, int batch, int top,
                        global const A* a, global const ELEMENT* b) {
  *reader = (Reader){{a + offset_of(&p->a.batch, batch), tiles->rows, tiles->depth, p->a.row_stride,
                      p->a.column_stride},
                     {b + offset_of(&p->b.batch, batch), tiles->columns, tiles->depth,
                      p->b.column_stride, p->b.row_stride},
                     top};
}

INLINE void stage_rows(const Problem* p, const Reader* reader, local float* staged, int front) {
  stage_lines(staged, false, false, reader->a, reader->top, front);
}

INLINE void stage_columns(const Problem* p, const Reader* reader, local float* staged, int left,
                          int front) {
  stage_lines(staged, true, false, reader->b, left, front);
}

INLINE void find_site(Site* site, const Problem* p, const Tiles* tiles, int batch, int row,
                      int column) {
  const int i = offset_of(&p->y.batch, batch) + row * p->y.row_stride + column * p->y.column_stride;
  *site = (Site){i, i, p->y.column_stride, column, tiles->columns - column};
}
