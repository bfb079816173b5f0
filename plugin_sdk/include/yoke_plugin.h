/* The whole contract between yoke (the host) and a device plugin, in C99.
 *
 * A plugin is a shared library that exports one symbol, yoke_plugin_entry, and a YAML manifest that
 * names it. The host calls: list, open, query, compile, then bind once for each set of input shapes
 * and run for each request, and at last release on every handle, children before their parents.
 *
 * Rules that hold throughout:
 * - Whatever the host passes is borrowed for that call alone, unless its comment says otherwise.
 * - A minor version may append fields to the structs that begin with their size, so arrays carry
 *   their stride. Index them with YOKE_AT, and read no field that lies past `size`.
 * - Strings are UTF-8 and end with NUL. Names come from the user's model: treat them as text.
 * - No exception or longjmp leaves a plugin. A function that fails returns a status other than
 *   YOKE_OK and writes one sentence into `error`.
 * - Any function may be called from any thread, and from several at once, except that one instance
 *   serves one run at a time. compile, bind and run are called inside the host's TBB arena.
 */
#ifndef YOKE_PLUGIN_H
#define YOKE_PLUGIN_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The host refuses a plugin of another major version. For minor ones, see the end of this file. */
#define YOKE_ABI_MAJOR 1
#define YOKE_ABI_MINOR 0

/* Element `index` of an array whose elements lie `stride` bytes apart. */
#define YOKE_AT(type, array, stride, index) \
  ((type*)((uintptr_t)(array) + (size_t)(stride) * (size_t)(index)))

typedef int32_t yoke_status;
enum {
  YOKE_OK = 0,
  YOKE_FAILED = 1,        /* anything not listed below, such as an index out of range */
  YOKE_REFUSED = 2,       /* the device cannot do this at all */
  YOKE_OUT_OF_MEMORY = 3, /* the device's memory, or the host's */
  YOKE_CANCELLED = 4,
  YOKE_DEVICE_LOST = 5
};

typedef struct yoke_error {
  char message[1024];
} yoke_error;

/* ---- The graph ------------------------------------------------------------------------------ */

/* Element types, numbered as in ONNX's TensorProto.DataType. A bool is one byte, 0 or 1. An element
 * of 2, 4 or 6 bits has a byte to itself, in whose low bits it lies; the others are 0. */
typedef int32_t yoke_type;
enum {
  YOKE_FLOAT32 = 1,
  YOKE_UINT8 = 2,
  YOKE_INT8 = 3,
  YOKE_UINT16 = 4,
  YOKE_INT16 = 5,
  YOKE_INT32 = 6,
  YOKE_INT64 = 7,
  YOKE_STRING = 8,
  YOKE_BOOL = 9,
  YOKE_FLOAT16 = 10,
  YOKE_FLOAT64 = 11,
  YOKE_UINT32 = 12,
  YOKE_UINT64 = 13,
  YOKE_COMPLEX64 = 14,
  YOKE_COMPLEX128 = 15,
  YOKE_BFLOAT16 = 16,
  YOKE_FLOAT8_E4M3FN = 17,
  YOKE_FLOAT8_E4M3FNUZ = 18,
  YOKE_FLOAT8_E5M2 = 19,
  YOKE_FLOAT8_E5M2FNUZ = 20,
  YOKE_UINT4 = 21,
  YOKE_INT4 = 22,
  YOKE_FLOAT4_E2M1FN = 23,
  YOKE_FLOAT8_E8M0FNU = 24,
  YOKE_UINT2 = 25,
  YOKE_INT2 = 26,
  YOKE_FLOAT6_E2M3FN = 27,
  YOKE_FLOAT6_E3M2FN = 28
};

/* An element of a string tensor, which can be moved like any 16 bytes. The text has no closing NUL
 * and belongs to the host: a constant's lasts as long as the program, and any other's as long as
 * the run. Only a device without memory of its own is offered strings. */
typedef struct yoke_string {
  const char* text;
  size_t length;
} yoke_string;

/* An integer known at compile time (symbol < 0: it is `value`) or at bind time (symbols[symbol]).
 * Equal symbols are always equal; different symbols may happen to be. A size may turn out 0 or 1,
 * so settle broadcasting at bind time.
 *
 * A size that only the node's work reveals, like NonZero's count, is {-1, YOKE_LATE}. Such a value
 * is one of the graph's outputs, no node of the graph reads it, and it lies in the host's memory
 * even if the device has its own. */
#define YOKE_LATE (-1)
typedef struct yoke_dim {
  int64_t symbol;
  int64_t value;
} yoke_dim;

/* Read-only bytes that stay valid until whoever was given them calls release(owner), once. */
typedef struct yoke_blob {
  const void* data;
  size_t bytes;
  void* owner;
  void (*release)(void* owner);
} yoke_blob;

/* A weight. It stays in the model's file until it is read, so read it once, in pieces if need be,
 * straight into the form that the device wants. */
typedef struct yoke_constant {
  size_t size;
  uint64_t id; /* within one process, equal ids have equal bytes */
  size_t bytes;
  const void* source;
  /* Thread-safe, and valid until the query or compile call that carried it returns. */
  yoke_status (*read)(const void* source, size_t offset, size_t length, void* into,
                      yoke_error* error);
  /* 128 bits that stand for the bytes in any process: a part of a key for the host's cache. It can
   * cost as much as reading them. Thread-safe, and valid as long as `read`. */
  yoke_status (*digest)(const void* source, uint64_t digest[2], yoke_error* error);
  /* Like digest, for what is not much slower to make than the bytes are to read. It may stand for
   * their place in a file and that file's state, so the same bytes elsewhere may have another. */
  yoke_status (*fingerprint)(const void* source, uint64_t fingerprint[2], yoke_error* error);
  /* All the bytes, aligned to their element, for a table of which a run reads little. Where the
   * host can, they take memory only where they are touched. No later change to the model's files
   * reaches them. Not for strings. Thread-safe, and valid as long as `read`. */
  yoke_status (*map)(const void* source, yoke_blob* blob, yoke_error* error);
} yoke_constant;

typedef struct yoke_value {
  size_t size;
  const char* name;
  yoke_type type;
  int32_t rank;
  const yoke_dim* dims;
  const yoke_constant* constant; /* NULL unless the value is a constant */
  /* The contents of a small integer tensor that follow from the model and the input shapes, else
   * NULL. Always set for inputs that steer a shape (axes, slice bounds, split sizes, pads). This is
   * extra knowledge: the value is still a constant or one of the graph's inputs. */
  const yoke_dim* elements;
} yoke_value;

enum { YOKE_ATTRIBUTE_INTS = 1, YOKE_ATTRIBUTE_FLOATS = 2, YOKE_ATTRIBUTE_STRINGS = 3 };

/* A scalar attribute is a list of one. `data` is int64_t[], float[] or const char*[]. */
typedef struct yoke_attribute {
  size_t size;
  const char* name;
  int32_t kind;
  size_t count;
  const void* data;
} yoke_attribute;

/* The narrowest type in which a node's float32 work may be done; sums stay in float32. With
 * YOKE_EXACT, a device that cannot hold a float32 graph to 1e-4 relative error refuses the node.
 * YOKE_HALF is either. */
enum { YOKE_EXACT = 0, YOKE_FP16 = 1, YOKE_BF16 = 2, YOKE_HALF = 3 };

/* Operators are ONNX's, in their newest form: the host upgrades older opsets, checks types and
 * shapes, writes out every attribute that has a default, and makes `axis` attributes non-negative.
 * A plugin that refuses a composite operator (Gelu, Gemm, LayerNormalization...) is offered its
 * parts. Those that docs/operators.md lists as "parts" or "host" never arrive, Min and Max have two
 * inputs, and an operator that a plugin does not know is simply one to refuse.
 * Of those in the domain "yoke", only this composite is meant for other plugins:
 *   Attention(q, k, v, optional mask) = softmax(scale * q k^T + mask) v
 * With heads = 0, q is [B,H,Sq,D], k [B,H,Sk,D], v [B,H,Sk,Dv] and the result [B,H,Sq,Dv]. With
 * heads = H they are [B,Sq,H*D], [B,Sk,H*D], [B,Sk,H*Dv] and [B,Sq,H*Dv]. The mask has q's type and
 * broadcasts to [B,H,Sq,Sk]. A row whose softmax is NaN (it is all -inf, say) stays NaN, unless
 * nan_to_zero = 1, which makes its probabilities 0. */
typedef struct yoke_node {
  size_t size;
  const char* name;
  const char* domain; /* "" for ai.onnx */
  const char* op;
  const int32_t* inputs; /* indices into yoke_graph.values; -1 for an omitted one */
  size_t input_count;
  const int32_t* outputs; /* likewise */
  size_t output_count;
  const yoke_attribute* attributes;
  size_t attribute_count, attribute_stride;
  int32_t precision;
} yoke_node;

/* Nodes come in an order in which they can run. Every value that a node reads is a constant, one of
 * `inputs`, or an earlier node's output. Each of `outputs` is a node's output and is listed once;
 * it may have readers inside the graph too. Each graph numbers its own values, nodes and
 * symbols, so an index from query means nothing in compile. */
typedef struct yoke_graph {
  size_t size;
  const yoke_value* values;
  size_t value_count, value_stride;
  const yoke_node* nodes;
  size_t node_count, node_stride;
  const int32_t* inputs;
  size_t input_count;
  const int32_t* outputs;
  size_t output_count;
  size_t symbol_count;
  /* A likely value of each symbol: the sizes that query's times are for. Any others may come. */
  const int64_t* likely_symbols;
  const void* source;
  /* During the call that carried it, writes the graph as ONNX of the plugin's opset, in pieces.
   * Value, node and symbol i are "v<i>", "n<i>" and "s<i>"; fixed `elements` are initializers. */
  yoke_status (*as_onnx)(const void* source,
                         void (*write)(void* user, const void* data, size_t bytes), void* user,
                         yoke_error* error);
} yoke_graph;

/* ---- The host ------------------------------------------------------------------------------- */

enum { YOKE_LOG_DEBUG = 0, YOKE_LOG_INFO = 1, YOKE_LOG_WARNING = 2 };

typedef struct yoke_option {
  const char* key;
  const char* value;
} yoke_option;

/* Valid during list, and from open until the device's last handle is released. */
typedef struct yoke_host {
  size_t size;
  const yoke_option* options; /* the manifest's, overridden by the user's; refuse unknown keys */
  size_t option_count;
  int32_t threads; /* how many threads the session may use */
  void (*log)(int32_t level, const char* message);
  /* For compile, bind and run. Calls body(user, i) for each i below count on the host's threads,
   * and waits. A plugin that links TBB may use that instead, but beside yoke's wheel it then has a
   * pool of its own. */
  void (*parallel_for)(size_t count, void (*body)(void* user, size_t i), void* user);
  /* Keeps what is slow to make, such as compiled code, between processes. Both are NULL if the user
   * wants no cache. The key is any bytes, and must cover all that the contents depend on; the host
   * adds the plugin's library and options. cache_get returns 0 on a miss, and else gives checked
   * bytes aligned to 256. cache_put takes the blob over, and may write it later or never. */
  int32_t (*cache_get)(const struct yoke_host* host, const void* key, size_t key_bytes,
                       yoke_blob* blob);
  void (*cache_put)(const struct yoke_host* host, const void* key, size_t key_bytes,
                    yoke_blob blob);
} yoke_host;

/* ---- Devices -------------------------------------------------------------------------------- */

enum {
  YOKE_SHARES_HOST_CORES = 1, /* unless it is the host's own device, used only when asked for */
  YOKE_EMULATED = 2,          /* used only when asked for, and never timed */
  /* Its graphs have no symbols: it is asked, and compiles, once for each of the user's `shapes`.
   * Share weights between those programs by yoke_constant.id. */
  YOKE_STATIC_SHAPES = 4
};

typedef struct yoke_device_info {
  size_t size;             /* sizeof(yoke_device_info) */
  const char* id;          /* stable across runs on one machine */
  const char* description; /* what users see, and what `match` is compared with */
  const char* kind;        /* "cpu", "gpu", "npu"... */
  uint64_t memory_bytes;   /* what the scheduler may fill; 0 for no limit */
  uint32_t flags;
  const char*
      version;    /* of its driver, or NULL. The host times the device again when it changes. */
  uint64_t types; /* bit t is set if it computes in the yoke_type t; shown to users */
  const yoke_option* properties; /* limits and other facts to show to users */
  size_t property_count;
} yoke_device_info;

/* What the plugin made: a context, program, instance or buffer. release frees any of them. */
typedef void* yoke_handle;

/* One listed device. It stays valid until its last handle is released. */
typedef struct yoke_device {
  size_t size;
  const yoke_host* host;
  int32_t index;       /* its position in list's report */
  yoke_handle context; /* what open gave; NULL during open and for a plugin without it */
} yoke_device;

/* A plugin's word on one node. The host hands it in zeroed: refused, no time, no group.
 *
 * Supported nodes with the same `group` are run as one. A soft group is a fusion: a node that reads
 * from its group is taken to be free while it shares that node's partition, and to cost its time
 * otherwise. A hard group, such as DequantizeLinear, Conv and QuantizeLinear, is never cut: compile
 * gets all of it or none. No path may leave a hard group and come back, and each reader of a
 * DequantizeLinear has one of its own. compile is told of no groups, so find them again. */
typedef struct yoke_answer {
  size_t size;
  int32_t supported;
  double microseconds; /* its time when run alone, or 0 to leave the estimate to the host */
  char reason[160];    /* why not, such as "no int64 kernel"; if supported, an optional remark */
  int32_t group;       /* any number but 0, which means none */
  int32_t group_is_hard;
  yoke_type
      computes_in; /* the type of its factors, if narrower than its result's; shown to users */
} yoke_answer;

/* ---- Runs ----------------------------------------------------------------------------------- */

/* Row-major data, dense except by leave_room. For a plugin with alloc, `buffer` is one of its
 * handles and `offset` a multiple of 256, even for an empty tensor or scratch; tensors may share a
 * buffer. For any other, the data is at (char*)buffer + offset, aligned to its element. */
typedef struct yoke_tensor {
  void* buffer;
  size_t offset;
} yoke_tensor;

/* Valid, with all that it points to, until `done` is called or run fails. Inputs are read-only, and
 * inputs, outputs and scratch never overlap, except by take_over. */
typedef struct yoke_run {
  size_t size;
  const int64_t* symbols;
  const yoke_tensor* inputs; /* in the order of yoke_graph.inputs */
  yoke_tensor scratch;       /* as large as bind asked, aligned to 256; not kept from run to run */
  void* user;
  /* Where to write output `index`, given its shape. Call it once for each wanted output, even an
   * empty one, from any thread. It may call the plugin's alloc. */
  yoke_status (*output)(void* user, size_t index, const int64_t* dims, size_t rank,
                        yoke_tensor* tensor);
  /* Call it once, from any thread, when all outputs are written or the run has failed; `message` is
   * NULL on success. It may be called before run returns, and never calls into the plugin. */
  void (*done)(void* user, yoke_status status, const char* message);
  /* Copies text that the run has made into the host's keeping. Thread-safe. */
  yoke_status (*keep_text)(void* user, const char* text, size_t length, yoke_string* kept);
  /* NULL, or a flag for each output. Work that only unwanted outputs need may be left out. */
  const uint8_t* wanted;
  /* NULL if the run cannot be cancelled. Else ask it between kernels, from any thread, and end the
   * run with YOKE_CANCELLED once it returns other than 0. A run of several nodes must ask at least
   * once: if they make one kernel, before it. */
  int32_t (*cancelled)(void* user);
  /* NULL unless times are wanted. Reports, before `done`, when the kernel that begins with a node
   * ran, in microseconds since run was called. `node` indexes compile's graph. Thread-safe. */
  void (*trace)(void* user, size_t node, double begin, double end);
  /* NULL unless the caller gave up an input, such as a cache that the run extends. Asks that an
   * output lie where that input does. If it returns other than 0, `output` will give the input's
   * place, with its bytes as they were and room for the output. Ask only if the graph has no
   * further use for the input. */
  int32_t (*take_over)(void* user, size_t output, size_t input);
  /* NULL unless the caller keeps an output in the host's memory. Asks that an output be stored with
   * room to grow along `axis`, so that a later run which gets it as `input` can extend it without
   * moving what it holds. Ask after take_over and before `output`. It returns 0 for a dense output,
   * or else the room: write the output as the front of a tensor whose `axis` has that size.
   * Having asked once, every instance of the program must heed `rooms` for that input. Whoever else
   * reads the tensor gets a dense copy from the host. */
  int64_t (*leave_room)(void* user, size_t output, size_t axis, size_t input);
  /* NULL, or for each input what leave_room returned for it in an earlier run; 0 if it is dense. */
  const int64_t* rooms;
} yoke_run;

enum { YOKE_TO_DEVICE = 0, YOKE_TO_HOST = 1 };

typedef struct yoke_plugin {
  size_t size;
  uint32_t abi_major, abi_minor; /* these three fields keep their place in every version */
  /* The ai.onnx opset that the plugin was written against. It is never offered an operator whose
   * meaning has changed since. */
  int32_t opset;

  /* Required. Calls `report` for each device, making no context. With none, fail and say why. */
  yoke_status (*list)(const yoke_host* host, void (*report)(void* user, const yoke_device_info*),
                      void* user, yoke_error* error);

  /* Required. Fills one answer for each node. compile must take any set of supported nodes that
   * cuts no hard group, for every value of the symbols. */
  yoke_status (*query)(const yoke_device* device, const yoke_graph* graph, yoke_answer* answers,
                       size_t answer_stride, yoke_error* error);

  /* Required. Makes a program: immutable, shared between threads, holding the weights it needs. */
  yoke_status (*compile)(const yoke_device* device, const yoke_graph* graph, yoke_handle* program,
                         yoke_error* error);

  /* Required. Starts an instance or, for a plugin without bind, a program. If it returns YOKE_OK,
   * `done` follows; otherwise `done` is not called and nothing is left in flight. */
  yoke_status (*run)(yoke_handle executable, const yoke_run* run, yoke_error* error);

  /* Required. */
  void (*release)(yoke_handle handle);

  /* Optional. Prepares a program for one value of each symbol. It is called for every new input
   * shape, so keep it to sizes, offsets and loop bounds. The host provides the scratch, from alloc
   * if the plugin has that. */
  yoke_status (*bind)(yoke_handle program, const int64_t* symbols, yoke_handle* instance,
                      size_t* scratch_bytes, yoke_error* error);

  /* Optional. Makes the device's context, before the first query. */
  yoke_status (*open)(const yoke_device* device, yoke_handle* context, yoke_error* error);

  /* Optional, both or neither: for a device with its own memory. Neither is called with 0 bytes,
   * and copy returns when the bytes have arrived. It may be called during a run that uses other
   * parts of the same buffer. */
  yoke_status (*alloc)(const yoke_device* device, size_t bytes, yoke_handle* buffer,
                       yoke_error* error);
  yoke_status (*copy)(const yoke_device* device, int32_t direction, yoke_tensor tensor,
                      void* host_memory, size_t bytes, yoke_error* error);

  /* Needed by a plugin whose manifest adds operators. `graph` is one such node, whose outputs have
   * their types and no shapes yet. Calls `report` for each output. A size is a number, one of the
   * inputs' own, or YOKE_LATE. Failing refuses the model, with the message. */
  yoke_status (*infer)(const yoke_graph* graph,
                       void (*report)(void* user, size_t output, const yoke_dim* dims, size_t rank),
                       void* user, yoke_error* error);

  /* Optional, with alloc: for a device that can work in the host's memory. Gives a buffer that is
   * those bytes, or NULL to have them copied. It lasts for one run. With YOKE_TO_DEVICE they are an
   * input, which may be read-only and shared more than once. With YOKE_TO_HOST they are for an
   * output, and the host calls copy from the buffer to the same address before it reads them. */
  yoke_status (*share)(const yoke_device* device, int32_t direction, void* host_memory,
                       size_t bytes, yoke_handle* buffer, yoke_error* error);
} yoke_plugin;

/* The one exported symbol. The table lives as long as the library, which is never unloaded. */
__attribute__((visibility("default"))) const yoke_plugin* yoke_plugin_entry(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

/* A minor version only adds, and only what the other side may ignore. So a plugin refuses a node
 * with a type or a kind of attribute that it does not know, and takes an unknown precision for
 * YOKE_EXACT. The host takes an unknown status for a failure, and ignores unknown flags. */

#endif
