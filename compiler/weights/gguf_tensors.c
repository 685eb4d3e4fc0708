// A GGUF model's tensors, under Hugging Face's names and in its row order.
#include "compiler/weights/gguf.h"

#include "compiler/base/path.h"
#include "compiler/weights/gguf_types.h"

#include <string.h>

#define FUSED_QKV ".attn_qkv."

enum { READ_SIZE = 16384 };

// Names without their ".weight" or ".bias".
static const struct {
  const char *gguf, *name;
  bool rotated;
} MODULES[] = {
    {"token_embd.", "model.embed_tokens."},
    {"output_norm.", "model.norm."},
    {"output.", "lm_head."},
    {"attn_norm.", "input_layernorm."},
    {"attn_q.", "self_attn.q_proj.", true},
    {"attn_k.", "self_attn.k_proj.", true},
    {"attn_v.", "self_attn.v_proj."},
    {"attn_q_norm.", "self_attn.q_norm."},
    {"attn_k_norm.", "self_attn.k_norm."},
    {"attn_output.", "self_attn.o_proj."},
    {"ffn_norm.", "post_attention_layernorm."},
    {"ffn_gate.", "mlp.gate_proj."},
    {"ffn_up.", "mlp.up_proj."},
    {"ffn_down.", "mlp.down_proj."},
    {"enc.output_norm.", "hidden_norm."},
    {"markov_w1.", "markov_head.markov_w1."},
    {"markov_w2.", "markov_head.markov_w2."},
    {"conf_proj.", "confidence_head.proj."},
};

typedef struct {
  const WeightFile *file;
  const GgufType *type;
  uint64_t offset, row_bytes;
  uint32_t permuted_head; // the head size if the rows are permuted, or 0
} StoredTensor;

typedef struct {
  TensorSource source;
  WeightFile *files;
  size_t file_count;
} GgufSource;

// RoPE's partners lie half a head apart in Hugging Face's order, and side by side in GGUF's llama.
static uint64_t row_offset(const StoredTensor *stored, uint64_t row) {
  if (stored->permuted_head) {
    uint64_t within = row % stored->permuted_head, half = stored->permuted_head / 2;
    row = row - within + within % half * 2 + within / half;
  }
  return stored->offset + row * stored->row_bytes;
}

static bool unpack_blocks(const StoredTensor *stored, uint64_t offset, uint64_t size, Codes codes,
                          Error *error) {
  const GgufType *type = stored->type;
  uint8_t bytes[READ_SIZE];
  size_t capacity = sizeof bytes / type->block_bytes * type->block_bytes;
  for (uint64_t done = 0; done < size; done += capacity) {
    size_t part = size - done < capacity ? size - done : capacity;
    if (!weight_file_read(stored->file, offset + done, bytes, part, error)) return false;
    for (size_t at = 0; at < part; at += type->block_bytes) {
      type->unpack(bytes + at, codes);
      codes = codes_after(codes, type->block_weights);
    }
  }
  return true;
}

static bool read_codes(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                       size_t row_count, Codes codes, Error *error) {
  (void)source;
  const StoredTensor *stored = tensor->stored;
  size_t step = stored->permuted_head ? 1 : row_count;
  for (size_t row = 0; row < row_count; row += step)
    if (!unpack_blocks(stored, row_offset(stored, first_row + row), step * stored->row_bytes,
                       codes_after(codes, row * tensor->columns), error))
      return false;
  return true;
}

static bool read_rows(const TensorSource *source, const SourceTensor *tensor, uint64_t first_row,
                      size_t row_count, float *values, Error *error) {
  (void)source;
  const StoredTensor *stored = tensor->stored;
  size_t step = stored->permuted_head ? 1 : row_count;
  for (size_t row = 0; row < row_count; row += step)
    if (!weight_file_read_floats(stored->file, row_offset(stored, first_row + row), stored->type->float_type,
                                 values + row * tensor->columns, step * tensor->columns, error))
      return false;
  return true;
}

// A name that has no counterpart stays, to be refused as a tensor that the model does not use.
static const char *translate(Arena *arena, const char *name, bool *rotated) {
  const char *module = name, *layer = "";
  if (starts_with(name, "blk.") && strchr(name + 4, '.')) {
    module = strchr(name + 4, '.') + 1;
    layer = arena_format(arena, "model.layers.%.*s", (int)(module - name - 4), name + 4);
  }
  for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
    if (!starts_with(module, MODULES[i].gguf)) continue;
    *rotated = MODULES[i].rotated;
    return arena_format(arena, "%s%s%s", layer, MODULES[i].name, module + strlen(MODULES[i].gguf));
  }
  return name;
}

static void add_tensor(Arena *arena, TensorSource *source, const GgufEntry *entry, StoredTensor stored) {
  bool rotated = false;
  const char *name = translate(arena, entry->name, &rotated);
  if (!rotated) stored.permuted_head = 0;
  stored.offset = entry->offset;
  stored.row_bytes = entry->columns / stored.type->block_weights * stored.type->block_bytes;
  StoredTensor *kept = NEW(arena, StoredTensor, 1);
  *kept = stored;
  PUSH(arena, source->tensors,
       (SourceTensor){name, entry->rank, entry->rows, entry->columns, stored.type->format, kept});
}

// Q, K and V lie one after another, each as it would alone: a matrix's rows, or a bias's columns.
static bool split_qkv(Arena *arena, TensorSource *source, GgufEntry fused, StoredTensor stored,
                      const ModelConfig *model, Error *error) {
  const GgufType *type = stored.type;
  GgufEntry part = fused;
  uint64_t *extent = fused.rank == 1 ? &part.columns : &part.rows;
  uint64_t q = (uint64_t)model->heads * model->head_dim, kv = (uint64_t)model->kv_heads * model->head_dim;
  if (*extent != q + 2 * kv || (fused.rank == 1 && type->format))
    return fail(error, "tensor %.200s does not hold the Q, K and V that the configuration calls for",
                fused.name);
  const char *module = strstr(fused.name, FUSED_QKV);
  for (const char *which = "qkv"; *which; which++) {
    part.name = arena_format(arena, "%.*s.attn_%c.%s", (int)(module - fused.name), fused.name, *which,
                             module + strlen(FUSED_QKV));
    *extent = *which == 'q' ? q : kv;
    add_tensor(arena, source, &part, stored);
    part.offset += part.rows * (part.columns / type->block_weights * type->block_bytes);
  }
  return true;
}

static bool add_tensors(Arena *arena, TensorSource *source, const GgufHeader *part, StoredTensor stored,
                        const ModelConfig *model, Error *error) {
  for (size_t i = 0; i < part->entries.count; i++) {
    const GgufEntry *entry = &part->entries.items[i];
    if (!strcmp(entry->name, GGUF_ROPE_TENSOR)) continue;
    if (!gguf_find_type(entry->type, &stored.type, error)) return false;
    if (!strstr(entry->name, FUSED_QKV))
      add_tensor(arena, source, entry, stored);
    else if (!split_qkv(arena, source, *entry, stored, model, error))
      return false;
  }
  return true;
}

static bool add_parts(Arena *arena, GgufSource *files, const Gguf *gguf, const ModelConfig *model,
                      Error *error) {
  const char *architecture = json_string_value(json_object_get(gguf->metadata, "general.architecture"));
  uint32_t permuted_head = strcmp(architecture, "llama") ? 0 : model->head_dim;
  for (size_t i = 0; i < gguf->parts.count; i++)
    if (!weight_file_open(gguf->parts.items[i].path, &files->files[i], error) ||
        !add_tensors(arena, &files->source, &gguf->parts.items[i],
                     (StoredTensor){&files->files[i], .permuted_head = permuted_head}, model, error))
      return false;
  for (size_t i = 0; !strcmp(architecture, GGUF_DRAFTER) && i < files->source.tensors.count; i++) {
    SourceTensor *tensor = &files->source.tensors.items[i]; // a drafter's names have no prefix
    if (starts_with(tensor->name, "model.")) tensor->name += strlen("model.");
  }
  const SourceTensor *twin = source_sort(&files->source);
  return !twin || fail(error, "%s holds tensor %.200s twice", gguf->path, twin->name);
}

static void close_files(TensorSource *source) {
  GgufSource *files = (GgufSource *)source;
  for (size_t i = 0; i < files->file_count; i++) weight_file_close(&files->files[i]);
}

TensorSource *gguf_tensors(Arena *arena, const Gguf *gguf, const ModelConfig *model, Error *error) {
  GgufSource *files = NEW(arena, GgufSource, 1);
  *files = (GgufSource){{.read = read_rows, .read_codes = read_codes, .close = close_files},
                        NEW(arena, WeightFile, gguf->parts.count),
                        gguf->parts.count};
  if (add_parts(arena, files, gguf, model, error)) return &files->source;
  close_files(&files->source);
  return NULL;
}
