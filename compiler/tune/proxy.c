#include "compiler/tune/proxy.h"

#include "compiler/backend/formats.h"
#include "compiler/base/numbers.h"
#include "compiler/base/path.h"
#include "compiler/metadata/metadata.h"
#include "compiler/tune/random_weights.h"
#include "compiler/tune/sweeps.h"
#include "compiler/weights/safetensors.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { SMALL_VOCABULARY = 2048, LAYERS_BYTES = 200 << 20, LEAST_LAYERS = 2 };

static const char *make_temporary_file(Arena *arena, Error *error) {
  const char *path;
  int descriptor = path_make_temporary(arena, "tune", &path), cause = errno;
  if (descriptor < 0) {
    fail(error, "cannot create a temporary file in %s: %s", path_temporary_folder(), strerror(cause));
    return NULL;
  }
  close(descriptor);
  return path;
}

static BackendOptions backend_options(const Proxy *proxy) {
  BackendOptions options = recipe_backend_options(&proxy->recipe);
  options.threads = proxy->threads;
  return options;
}

static bool build_model(Proxy *proxy, uint32_t layers, Error *error) {
  proxy->recipe.model.layers = layers;
  BackendOptions options = backend_options(proxy);
  return model_build(&proxy->recipe.job->arena, &options, NULL, &proxy->model, error);
}

static bool add_layers(Proxy *proxy, uint32_t most, Error *error) {
  uint64_t one_layer = proxy->model.weights_size;
  if (!build_model(proxy, 2, error)) return false;
  uint32_t wanted = (uint32_t)(LAYERS_BYTES / (proxy->model.weights_size - one_layer)) + 1;
  return build_model(proxy, smaller(larger(wanted, LEAST_LAYERS), most), error);
}

static bool finish_pack(PackWriter *writer, bool written, Error *error) {
  if (written) return pack_writer_commit(writer, error);
  pack_writer_abandon(writer);
  return false;
}

// The pack of weights alone takes the checkpoint's place at `path`.
static bool encode_weights(const Proxy *proxy, const char *path, Error *error) {
  TensorSource *source = safetensors_open(&proxy->recipe.job->arena, &path, 1, error);
  if (!source) return false;
  BackendOptions options = backend_options(proxy);
  PackWriter *writer = pack_writer_open(path, error);
  bool written =
      writer &&
      finish_pack(writer, model_write_weights(&proxy->model, source, &options, writer, error), error);
  source_close(source);
  return written;
}

static bool read_at(FILE *file, uint64_t offset, void *data, size_t size) {
  return !fseeko(file, (off_t)offset, SEEK_SET) && fread(data, size, 1, file) == 1;
}

static bool read_weights(Proxy *proxy, const char *path, Error *error) {
  proxy->weights = NEW(&proxy->recipe.job->arena, uint8_t, proxy->model.weights_size);
  PackHeader header;
  PackSection section;
  FILE *file = fopen(path, "rb");
  bool read = file && read_at(file, 0, &header, sizeof header) &&
              read_at(file, header.table_offset, &section, sizeof section) &&
              read_at(file, section.offset, proxy->weights, proxy->model.weights_size);
  if (file) fclose(file);
  return read || fail(error, "cannot read %s back", path);
}

bool proxy_make(const Recipe *recipe, bool whole_vocabulary, unsigned threads, Proxy *proxy, Error *error) {
  *proxy = (Proxy){*recipe, .threads = threads};
  Arena *arena = &recipe->job->arena;
  Recipe *own = &proxy->recipe;
  own->context = own->max_context = smaller(own->context, DEEPEST);
  own->prefill_chunk = smaller(own->prefill_chunk, own->context);
  own->quantization = (Quantization){recipe->quantization.format};
  if (!own->quantization.format) own->quantization.format = format_find("nl4"); // most of what auto chooses
  own->model.tied_head = true; // half the weights, and the same kernels
  if (!whole_vocabulary) own->model.vocab_size = smaller(own->model.vocab_size, SMALL_VOCABULARY);
  if (!build_model(proxy, 1, error)) return false;
  if (!whole_vocabulary && !add_layers(proxy, recipe->model.layers, error)) return false;

  uint64_t state = 1;
  proxy->tokens = NEW(arena, uint32_t, own->context);
  for (uint32_t i = 0; i < own->context; i++) proxy->tokens[i] = next_random(&state) % own->model.vocab_size;

  const char *path = make_temporary_file(arena, error);
  if (!path) return false;
  bool made = random_weights_write(&proxy->model.graph, path, error) && encode_weights(proxy, path, error) &&
              read_weights(proxy, path, error);
  unlink(path);
  return made;
}

static bool copy_weights(void *weights, unsigned worker, uint64_t offset, void *piece, size_t size,
                         Error *error) {
  (void)worker;
  (void)error;
  memcpy(piece, (const uint8_t *)weights + offset, size);
  return true;
}

static bool write_sections(const Proxy *proxy, const Bytes *variants, size_t count, PackWriter *writer,
                           Error *error) {
  Bytes metadata = metadata_build(&proxy->recipe.job->arena, &proxy->recipe,
                                  model_format_names(&proxy->model), &(TextAssets){0});
  if (!pack_writer_add(writer, PACK_SECTION_METADATA, PACK_SECTION_REQUIRED, metadata.items, metadata.count,
                       error))
    return false;
  for (size_t i = 0; i < count; i++)
    if (!pack_writer_add(writer, PACK_SECTION_VARIANT, PACK_SECTION_REQUIRED, variants[i].items,
                         variants[i].count, error))
      return false;
  return pack_writer_stream(writer, PACK_SECTION_WEIGHTS, PACK_SECTION_REQUIRED, proxy->model.weights_size,
                            copy_weights, proxy->weights, proxy->threads, error);
}

const char *proxy_write_pack(const Proxy *proxy, const Bytes *variants, size_t count, Error *error) {
  const char *path = make_temporary_file(&proxy->recipe.job->arena, error);
  if (!path) return NULL;
  PackWriter *writer = pack_writer_open(path, error);
  if (writer && finish_pack(writer, write_sections(proxy, variants, count, writer, error), error))
    return path;
  unlink(path);
  return NULL;
}
