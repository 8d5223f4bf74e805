/* Lists a model's tensors, prints the first bytes of its first one, and then its digest.
 *
 *   cc fill.c $(pkg-config --cflags --libs sameseed) -o fill && ./fill gpt2.yaml 42 */
#include <sameseed/sameseed.h>
#include <stdio.h>
#include <stdlib.h>

static void check(sameseed_status status) {
  if (status == SAMESEED_OK) return;
  fprintf(stderr, "%s\n", sameseed_last_error());
  exit((int)status);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MANIFEST SEED\n", argv[0]);
    return 2;
  }
  sameseed_engine* engine;
  sameseed_options* options;
  sameseed_model* model;
  check(sameseed_engine_new("cpu", 0, &engine));
  check(sameseed_options_new(&options));
  check(sameseed_options_set(options, "seed", argv[2]));
  check(sameseed_model_open(argv[1], options, &model));

  const sameseed_tensor* tensor;
  for (size_t i = 0; i < sameseed_model_size(model); ++i) {
    check(sameseed_model_tensor(model, i, &tensor));
    printf("%s %s %llu bytes\n", tensor->name, tensor->dtype, (unsigned long long)tensor->bytes);
  }

  check(sameseed_model_tensor(model, 0, &tensor));
  const sameseed_buffer buffer = {.data = malloc(tensor->bytes), .size = tensor->bytes};
  check(sameseed_fill(engine, model, 0, NULL, 0, &buffer));
  printf("%s starts with bytes ", tensor->name);
  for (size_t i = 0; i < 16 && i < buffer.size; ++i)
    printf("%02x", ((unsigned char*)buffer.data)[i]);

  char digest[SAMESEED_DIGEST_SIZE];
  check(sameseed_hash(engine, model, NULL, 0, digest, sizeof(digest)));
  printf("\ndigest %s\n", digest);

  free(buffer.data);
  sameseed_model_free(model);
  sameseed_options_free(options);
  sameseed_engine_free(engine);
  return 0;
}
