/* sameseed: neural-network initial weights with the same bits everywhere.
 *
 * This is the whole C interface, in C99. Link with -lsameseed, or ask pkg-config for "sameseed".
 *
 * Errors. A function that can fail returns a sameseed_status, and sameseed_last_error then says
 * what was wrong. No exception leaves the library, and it prints only warnings about faulty
 * hardware.
 *
 * Ownership. What a _new, _open or _parse function gives is the caller's, to pass to the matching
 * _free, which also takes NULL. The library keeps no pointer that it is given. Text is UTF-8.
 *
 * Threads. Any number of threads may use one engine and one model at once. Options may be read by
 * many threads, but not while one changes them. Nothing may be freed while it is in use. After a
 * fork, the child may go on using its parent's handles on the CPU, though with one thread only. */
#ifndef SAMESEED_SAMESEED_H_
#define SAMESEED_SAMESEED_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These have the meanings of the command line's exit statuses. */
typedef enum sameseed_status {
  SAMESEED_OK = 0,
  SAMESEED_MISMATCH = 1,  /* Weights or checksums are not the expected ones. */
  SAMESEED_BAD_INPUT = 2, /* An argument, a manifest or a file is wrong. */
  SAMESEED_FAILURE = 3    /* A device, memory or I/O failed. */
} sameseed_status;

/* The release, such as "1.0.0". */
const char* sameseed_version(void);

/* Why this thread's last call that returned a status failed, or "" if it did not. The text lasts
 * until the thread's next such call. */
const char* sameseed_last_error(void);

/* An engine does the work. It tests the hardware that it will use, so keep one for many calls. */
typedef struct sameseed_engine sameseed_engine;

/* `device` is "cpu", "auto", "cuda", "hip", or one GPU such as "cuda:0", and NULL is "cpu". It says
 * where work for host memory and hashing are done; any engine can fill a GPU's memory. With 0
 * `threads`, it uses as many as the process may keep busy. No choice here changes a bit. */
sameseed_status sameseed_engine_new(const char* device, int threads, sameseed_engine** engine);
void sameseed_engine_free(sameseed_engine* engine);

/* How to open a model. */
typedef struct sameseed_options sameseed_options;

sameseed_status sameseed_options_new(sameseed_options** options);
void sameseed_options_free(sameseed_options* options);

/* Takes what the command line's flag of the same name does: "seed", "dtype", "scaling", "slice",
 * "shard", "layout", whose file is read now, or "only", which adds a glob each time. "trust_lock"
 * takes "true" or "false". */
sameseed_status sameseed_options_set(sameseed_options* options, const char* name,
                                     const char* value);

/* The tensors that were chosen from a manifest or a lock. Whatever is made from a lock is checked
 * against it. */
typedef struct sameseed_model sameseed_model;

/* From a file, or from `size` bytes of its text. `options` may be NULL. */
sameseed_status sameseed_model_open(const char* path, const sameseed_options* options,
                                    sameseed_model** model);
sameseed_status sameseed_model_parse(const char* text, size_t size, const sameseed_options* options,
                                     sameseed_model** model);
void sameseed_model_free(sameseed_model* model);

/* How many tensors a file of the model would hold: scales count, and a tie's second names do not.
 * They are numbered from 0. It is 0 for NULL. */
size_t sameseed_model_size(const sameseed_model* model);

/* The number of the tensor that holds the values of `name`, which may be a tie's. */
sameseed_status sameseed_model_find(const sameseed_model* model, const char* name, size_t* tensor);

/* [begin, end). */
typedef struct sameseed_range {
  uint64_t begin;
  uint64_t end;
} sameseed_range;

/* Later releases may add fields at its end, so only the library makes one. */
typedef struct sameseed_tensor {
  const char* name;
  size_t name_size;  /* In bytes, for a name that holds a zero byte. */
  const char* dtype; /* Such as "f32" or "bf16". Pairs of 4-bit values are "u8". */
  uint32_t bits;     /* Of one element. */
  size_t rank;
  const uint64_t* shape;       /* Of the whole tensor. */
  const sameseed_range* slice; /* For each axis, what the "slice" or "shard" option leaves. */
  uint64_t bytes;              /* Of that slice. */
} sameseed_tensor;

/* The description lasts as long as the model. */
sameseed_status sameseed_model_tensor(const sameseed_model* model, size_t tensor,
                                      const sameseed_tensor** description);

typedef enum sameseed_memory {
  SAMESEED_HOST_MEMORY = 0,
  SAMESEED_CUDA_MEMORY = 1,
  SAMESEED_HIP_MEMORY = 2
} sameseed_memory;

/* Zero every field that does not apply. */
typedef struct sameseed_buffer {
  void* data;
  uint64_t size;  /* In bytes. A buffer that is too small is refused, and left untouched. */
  int32_t memory; /* A sameseed_memory. */
  int32_t device; /* For a GPU's memory: that GPU's number, */
  void* stream;   /* and the cudaStream_t or hipStream_t to work on. */
} sameseed_buffer;

/* Writes a tensor's elements to the start of the buffer, little-endian and in row-major order.
 *
 * `slice` has one range for each of the tensor's `rank` axes, and costs only its own size. If it is
 * NULL, the slice is that of the description. Scales take no other.
 *
 * With a GPU's memory it may return before the stream has done the work. Memory that is not on the
 * named GPU is refused, and so is a stream that is being captured into a graph. After a failure,
 * the buffer's contents are undefined. */
sameseed_status sameseed_fill(sameseed_engine* engine, const sameseed_model* model, size_t tensor,
                              const sameseed_range* slice, size_t rank,
                              const sameseed_buffer* buffer);

typedef struct sameseed_checksum {
  uint64_t crc64; /* CRC-64/XZ of the slice's bytes. */
  uint64_t share; /* The shares of a tensor's shards XOR to the crc64 of the whole. */
} sameseed_checksum;

/* 64 hexadecimal digits and a zero byte. */
#define SAMESEED_DIGEST_SIZE 65

/* Gives each tensor's checksum, and the model's digest, which is "" for a slice or a shard. Either
 * output may be NULL. `count` and `digest_size` say how much room they have. */
sameseed_status sameseed_hash(sameseed_engine* engine, const sameseed_model* model,
                              sameseed_checksum* checksums, size_t count, char* digest,
                              size_t digest_size);

/* Whether `count` safetensors or npy files, or folders of them, hold the model's bytes. After
 * SAMESEED_MISMATCH, the error lists each tensor that differs, and how. */
sameseed_status sameseed_verify(sameseed_engine* engine, const sameseed_model* model,
                                const char* const* paths, size_t count);

#ifdef __cplusplus
}
#endif

#endif /* SAMESEED_SAMESEED_H_ */
