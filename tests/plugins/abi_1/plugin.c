/* Stands for a plugin that was shipped for version 1.0 of the ABI, so it never changes. Its device
 * has memory of its own, and runs LeakyRelu and Sub on float32 tensors of one shape. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "yoke_plugin.h"

enum { MOST_AXES = 8 };

typedef struct {
  int32_t rank;
  yoke_dim dims[MOST_AXES];
  float* weights;
} Value;

/* x - y, or LeakyRelu(x) if y < 0. All but `output`, a place among the graph's, index values. */
typedef struct {
  int32_t x, y, result, output;
  float slope;
} Step;

/* Each handle is one allocation. A program's arrays and weights lie behind this head. */
typedef struct {
  size_t value_count, step_count, input_count;
  Value* values;
  Step* steps;
  int32_t* inputs;
} Program;

typedef struct {
  const Program* program;
  float* data[]; /* of each value, during a run */
} Instance;

static const yoke_value* value_at(const yoke_graph* graph, size_t i) {
  return YOKE_AT(const yoke_value, graph->values, graph->value_stride, i);
}

static const yoke_node* node_at(const yoke_graph* graph, size_t i) {
  return YOKE_AT(const yoke_node, graph->nodes, graph->node_stride, i);
}

static yoke_status allocate(size_t bytes, yoke_handle* handle, yoke_error* error) {
  *handle = malloc(bytes);
  if (*handle != NULL) return YOKE_OK;
  (void)snprintf(error->message, sizeof error->message, "no room for %zu bytes", bytes);
  return YOKE_OUT_OF_MEMORY;
}

static yoke_status list(const yoke_host* host, void (*report)(void*, const yoke_device_info*),
                        void* user, yoke_error* error) {
  const yoke_device_info info = {.size = sizeof info,
                                 .id = "0",
                                 .description = "A device of ABI 1.0",
                                 .kind = "npu",
                                 .flags = YOKE_SHARES_HOST_CORES,
                                 .types = (uint64_t)1 << YOKE_FLOAT32};
  if (host->option_count > 0) {
    (void)snprintf(error->message, sizeof error->message, "no option %s", host->options->key);
    return YOKE_FAILED;
  }
  report(user, &info);
  return YOKE_OK;
}

static yoke_status open_device(const yoke_device* device, yoke_handle* context, yoke_error* error) {
  device->host->log(YOKE_LOG_INFO, "the device of ABI 1.0 is open");
  return allocate(1, context, error);
}

static yoke_status alloc(const yoke_device* device, size_t bytes, yoke_handle* buffer,
                         yoke_error* error) {
  (void)device;
  return allocate(bytes, buffer, error);
}

static float* data_of(yoke_tensor tensor) { return (float*)((char*)tensor.buffer + tensor.offset); }

static yoke_status copy(const yoke_device* device, int32_t direction, yoke_tensor tensor,
                        void* host_memory, size_t bytes, yoke_error* error) {
  (void)device, (void)error;
  if (direction == YOKE_TO_DEVICE) memcpy(data_of(tensor), host_memory, bytes);
  if (direction == YOKE_TO_HOST) memcpy(host_memory, data_of(tensor), bytes);
  return YOKE_OK;
}

static int takes(const yoke_graph* graph, const yoke_node* node) {
  const int is_known = strcmp(node->op, "LeakyRelu") == 0 || strcmp(node->op, "Sub") == 0;
  if (node->domain[0] != '\0' || !is_known) return 0;
  const yoke_value* x = value_at(graph, node->inputs[0]);
  const yoke_value* y = value_at(graph, node->inputs[node->input_count - 1]);
  int fits = x->type == YOKE_FLOAT32 && x->rank <= MOST_AXES && x->rank == y->rank;
  for (int32_t i = 0; fits && i < x->rank; ++i) {
    const yoke_dim a = x->dims[i], b = y->dims[i];
    fits = a.symbol >= 0 ? a.symbol == b.symbol : b.symbol < 0 && a.value == b.value;
  }
  return fits;
}

static yoke_status query(const yoke_device* device, const yoke_graph* graph, yoke_answer* answers,
                         size_t stride, yoke_error* error) {
  (void)device, (void)error;
  for (size_t i = 0; i < graph->node_count; ++i) {
    yoke_answer* answer = YOKE_AT(yoke_answer, answers, stride, i);
    answer->supported = takes(graph, node_at(graph, i));
    if (!answer->supported) (void)snprintf(answer->reason, sizeof answer->reason, "no kernel");
  }
  return YOKE_OK;
}

static Step step_of(const yoke_graph* graph, const yoke_node* node) {
  Step step = {node->inputs[0], node->input_count > 1 ? node->inputs[1] : -1, node->outputs[0], -1};
  for (size_t i = 0; i < graph->output_count; ++i) {
    if (graph->outputs[i] == step.result) step.output = (int32_t)i;
  }
  for (size_t i = 0; i < node->attribute_count; ++i) {
    const yoke_attribute* a =
        YOKE_AT(const yoke_attribute, node->attributes, node->attribute_stride, i);
    if (a->kind == YOKE_ATTRIBUTE_FLOATS && strcmp(a->name, "alpha") == 0) {
      step.slope = *(const float*)a->data;
    }
  }
  return step;
}

static yoke_status compile(const yoke_device* device, const yoke_graph* graph, yoke_handle* handle,
                           yoke_error* error) {
  (void)device;
  size_t bytes = sizeof(Program) + graph->value_count * sizeof(Value) +
                 graph->node_count * sizeof(Step) + graph->input_count * sizeof(int32_t);
  for (size_t i = 0; i < graph->value_count; ++i) {
    if (value_at(graph, i)->constant != NULL) bytes += value_at(graph, i)->constant->bytes;
  }
  yoke_status status = allocate(bytes, handle, error);
  if (status != YOKE_OK) return status;

  Program* p = *handle;
  *p = (Program){graph->value_count, graph->node_count, graph->input_count, (Value*)(p + 1)};
  p->steps = (Step*)(p->values + p->value_count);
  p->inputs = (int32_t*)(p->steps + p->step_count);
  for (size_t i = 0; i < p->step_count; ++i) p->steps[i] = step_of(graph, node_at(graph, i));
  for (size_t i = 0; i < p->input_count; ++i) p->inputs[i] = graph->inputs[i];
  float* weights = (float*)(p->inputs + p->input_count);
  for (size_t i = 0; i < p->value_count && status == YOKE_OK; ++i) {
    const yoke_value* value = value_at(graph, i);
    const yoke_constant* constant = value->constant;
    p->values[i] = (Value){.rank = value->rank, .weights = weights};
    for (int32_t axis = 0; axis < value->rank; ++axis) p->values[i].dims[axis] = value->dims[axis];
    if (constant == NULL) continue;
    status = constant->read(constant->source, 0, constant->bytes, weights, error);
    weights += constant->bytes / sizeof(float);
  }
  if (status != YOKE_OK) free(p);
  return status;
}

/* Writes the shape, and returns the number of elements. */
static size_t measure(const Value* value, const int64_t* symbols, int64_t* shape) {
  size_t count = 1;
  for (int32_t i = 0; i < value->rank; ++i) {
    shape[i] = value->dims[i].symbol >= 0 ? symbols[value->dims[i].symbol] : value->dims[i].value;
    count *= shape[i];
  }
  return count;
}

static yoke_status bind(yoke_handle program, const int64_t* symbols, yoke_handle* instance,
                        size_t* scratch_bytes, yoke_error* error) {
  const Program* p = program;
  int64_t shape[MOST_AXES];
  *scratch_bytes = 0;
  for (const Step* step = p->steps; step < p->steps + p->step_count; ++step) {
    const size_t count = measure(&p->values[step->result], symbols, shape);
    if (step->output < 0) *scratch_bytes += count * sizeof(float);
  }
  const size_t bytes = sizeof(Instance) + p->value_count * sizeof(float*);
  const yoke_status status = allocate(bytes, instance, error);
  if (status == YOKE_OK) ((Instance*)*instance)->program = p;
  return status;
}

static yoke_status run_steps(const Program* p, float** data, const yoke_run* request) {
  yoke_tensor scratch = request->scratch;
  for (const Step* step = p->steps; step < p->steps + p->step_count; ++step) {
    if (request->cancelled != NULL && request->cancelled(request->user)) return YOKE_CANCELLED;
    const Value* result = &p->values[step->result];
    int64_t shape[MOST_AXES];
    const size_t count = measure(result, request->symbols, shape);
    yoke_tensor place = scratch;
    if (step->output < 0) {
      scratch.offset += count * sizeof(float);
    } else {
      const yoke_status status =
          request->output(request->user, step->output, shape, result->rank, &place);
      if (status != YOKE_OK) return status;
    }
    const float* x = data[step->x];
    float* z = data[step->result] = data_of(place);
    for (size_t i = 0; i < count; ++i) {
      z[i] = step->y >= 0 ? x[i] - data[step->y][i] : x[i] < 0 ? step->slope * x[i] : x[i];
    }
  }
  return YOKE_OK;
}

static yoke_status run(yoke_handle handle, const yoke_run* request, yoke_error* error) {
  (void)error;
  Instance* instance = handle;
  const Program* p = instance->program;
  float** data = instance->data;
  for (size_t i = 0; i < p->value_count; ++i) data[i] = p->values[i].weights;
  for (size_t i = 0; i < p->input_count; ++i) data[p->inputs[i]] = data_of(request->inputs[i]);
  const yoke_status status = run_steps(p, data, request);
  request->done(request->user, status, status == YOKE_OK ? NULL : "the run ended early");
  return YOKE_OK;
}

const yoke_plugin* yoke_plugin_entry(void) {
  static const yoke_plugin table = {.size = sizeof table,
                                    .abi_major = YOKE_ABI_MAJOR,
                                    .abi_minor = YOKE_ABI_MINOR,
                                    .opset = 29,
                                    .list = list,
                                    .query = query,
                                    .compile = compile,
                                    .run = run,
                                    .release = free,
                                    .bind = bind,
                                    .open = open_device,
                                    .alloc = alloc,
                                    .copy = copy};
  return &table;
}
