#ifndef REGLOO_H
#define REGLOO_H

/* regloo's interface for C99, and for other languages. Programs that are compiled with it run with
 * every later release of the library. No function lets an exception out. */

/* NOLINTBEGIN: this is C. */

#include <stddef.h>
#include <stdint.h>

#ifndef REGLOO_API
#define REGLOO_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* One rank's membership of a group. */
typedef struct regloo_context regloo_context;
/* A call in flight. Its buffers belong to the library until it has finished. */
typedef struct regloo_work regloo_work;
/* Memory that the ranks of a host use where it lies. */
typedef struct regloo_buffer regloo_buffer;

/* Errors. Later releases may add codes. */

typedef int32_t regloo_status;
enum {
  REGLOO_OK = 0,
  REGLOO_BAD_ARGUMENT = 1, /* The context is still usable. */
  REGLOO_UNSUPPORTED = 2,  /* Not in this build, or not in the present state. */
  REGLOO_NO_MEMORY = 3,
  REGLOO_FAILED = 4,     /* For another cause than those below. */
  REGLOO_TIMEOUT = 5,    /* The culprits are late or do not answer. */
  REGLOO_RANK_LOST = 6,  /* The culprit has ended, or has closed its context. */
  REGLOO_MISMATCH = 7,   /* The culprits disagree on a call. */
  REGLOO_ABORTED = 8,    /* The culprit has called regloo_abort or regloo_shrink. */
  REGLOO_LINK_BROKEN = 9 /* The connection to the culprit has failed, but it may be running. */
};

/* These describe the calling thread's latest failure, and stay valid until its next one. */
REGLOO_API const char* regloo_error_message(void);
/* Returns the number of culprits. Unless `ranks` is null, it is pointed at them. */
REGLOO_API size_t regloo_error_ranks(const int** ranks);

/* Of the library that is running, such as "0.3.0". */
REGLOO_API const char* regloo_version(void);

enum { REGLOO_LOG_ERROR = 0, REGLOO_LOG_WARN = 1, REGLOO_LOG_INFO = 2, REGLOO_LOG_DEBUG = 3 };
/* Takes the log in place of stderr, or gives it back if it is null. It is called on any thread, and
 * must not call the library. */
REGLOO_API regloo_status regloo_set_log_callback(void (*callback)(int level, const char* message,
                                                                  void* user_data),
                                                 void* user_data);

/* Options. Each struct begins with its own size, so that later releases can add fields. A field
 * that is zero has its default, and so has a null pointer in place of the struct:
 *
 *   regloo_options options = {.struct_size = sizeof options, .tag = 7};
 */

#define REGLOO_NO_TIMEOUT (-1)

typedef struct regloo_connect_options {
  size_t struct_size;
  int32_t rank;
  int32_t size;          /* With 0, the launcher gives both rank and size. */
  const char* store;     /* A URL; or REGLOO_STORE, or the launcher's meeting point. */
  const char* transport; /* Or REGLOO_TRANSPORT. */
  const char* run_id;    /* Or REGLOO_RUN_ID. */
  int64_t timeout_ms;    /* Also of the context. Or REGLOO_TIMEOUT, or 30 s. */
} regloo_connect_options;

typedef int32_t regloo_type;
enum {
  REGLOO_BOOL = 1,
  REGLOO_INT8 = 2,
  REGLOO_UINT8 = 3,
  REGLOO_INT16 = 4,
  REGLOO_UINT16 = 5,
  REGLOO_INT32 = 6,
  REGLOO_UINT32 = 7,
  REGLOO_INT64 = 8,
  REGLOO_UINT64 = 9,
  REGLOO_FLOAT16 = 10,
  REGLOO_BFLOAT16 = 11,
  REGLOO_FLOAT32 = 12,
  REGLOO_FLOAT64 = 13
};

typedef int32_t regloo_op;
enum {
  REGLOO_SUM = 0,
  REGLOO_PRODUCT = 1,
  REGLOO_MIN = 2,
  REGLOO_MAX = 3,
  REGLOO_AVG = 4,
  REGLOO_BIT_AND = 5,
  REGLOO_BIT_OR = 6,
  REGLOO_BIT_XOR = 7,
  REGLOO_CUSTOM = 8 /* The `reduce` of the options. */
};

/* Where a call's buffers are. */
enum {
  REGLOO_HOST = 0,
  REGLOO_CUDA = 1,
  REGLOO_CUDA_QUEUED = 2 /* The call returns once it is queued, and holds the stream instead. */
};

enum {
  REGLOO_COMPRESSION_AUTO = 0,
  REGLOO_COMPRESSION_NONE = 1,
  REGLOO_COMPRESSION_BFLOAT16 = 2,
  REGLOO_COMPRESSION_INT8 = 3
};

typedef struct regloo_options {
  size_t struct_size;
  uint64_t tag;       /* That of a collective has at most 32 bits. */
  int64_t timeout_ms; /* Or the context's. */
  int32_t memory;
  int32_t compression;
  void* stream;          /* A cudaStream_t, for CUDA memory. */
  const char* algorithm; /* Such as "ring". */
  /* Commutative and associative. `out` may be either operand. It may run on another thread. */
  void (*reduce)(void* out, const void* left, const void* right, size_t count, void* user_data);
  void* user_data;
} regloo_options;

/* Groups. The caller frees each context that it gets. */

/* Joins the ranks that were started together by `regloo run`, torchrun, mpirun or srun. */
REGLOO_API regloo_status regloo_connect(const regloo_connect_options* options,
                                        regloo_context** context);
/* Fails the calls that are still in flight. It takes null, as the other two that free do. */
REGLOO_API void regloo_context_free(regloo_context* context);

/* Both are -1 for null. */
REGLOO_API int regloo_rank(const regloo_context* context);
REGLOO_API int regloo_size(const regloo_context* context);
REGLOO_API regloo_status regloo_set_timeout(regloo_context* context, int64_t timeout_ms);

/* Ranks of one colour form a group, ordered by key and then by rank. A negative one gives null. */
REGLOO_API regloo_status regloo_split(regloo_context* context, int color, int key,
                                      regloo_context** part);
/* Fails the context on all ranks. `reason` may be null. */
REGLOO_API regloo_status regloo_abort(regloo_context* context, const char* reason);
/* Collective among the ranks that are still there, usually after a failure. */
REGLOO_API regloo_status regloo_shrink(regloo_context* context, regloo_context** survivors);
/* Collective. Waits for so many processes to call regloo_join. The result is a new handle even if
 * nobody was waiting. */
#define REGLOO_THOSE_WAITING (-1)
REGLOO_API regloo_status regloo_grow(regloo_context* context, int newcomers,
                                     regloo_context** grown);
/* Waits until a running job takes this process in. Rank and size are ignored. */
REGLOO_API regloo_status regloo_join(const regloo_connect_options* options,
                                     regloo_context** context);
/* The rank that each member had in the context that this one was made from, or -1 for a newcomer.
 * Null if there is no such context. */
REGLOO_API const int* regloo_parent_ranks(const regloo_context* context);

/* Zeros. Of the options, `memory` and `stream` matter. The buffer may outlive the context. */
REGLOO_API regloo_status regloo_allocate(regloo_context* context, size_t bytes,
                                         const regloo_options* options, regloo_buffer** buffer);
REGLOO_API void* regloo_buffer_data(const regloo_buffer* buffer);
REGLOO_API void regloo_buffer_free(regloo_buffer* buffer);

/* Calls. Each blocks if `work` is null. Otherwise it returns at once, and the caller frees `*work`.
 * Counts are in elements, and lists of them have one for each rank. A call is in place if its
 * smaller buffer is this rank's block of the larger one, or if both are the same. */

REGLOO_API regloo_status regloo_allreduce(regloo_context* context, const void* input, void* output,
                                          size_t count, regloo_type type, regloo_op op,
                                          const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_reduce(regloo_context* context, const void* input, void* output,
                                       size_t count, regloo_type type, regloo_op op, int root,
                                       const regloo_options* options, regloo_work** work);
/* `count` is what each rank receives. */
REGLOO_API regloo_status regloo_reduce_scatter(regloo_context* context, const void* input,
                                               void* output, size_t count, regloo_type type,
                                               regloo_op op, const regloo_options* options,
                                               regloo_work** work);
REGLOO_API regloo_status regloo_reduce_scatterv(regloo_context* context, const void* input,
                                                void* output, const size_t* counts,
                                                regloo_type type, regloo_op op,
                                                const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_broadcast(regloo_context* context, void* data, size_t count,
                                          regloo_type type, int root, const regloo_options* options,
                                          regloo_work** work);
/* `count` is what each rank gives. */
REGLOO_API regloo_status regloo_allgather(regloo_context* context, const void* input, void* output,
                                          size_t count, regloo_type type,
                                          const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_allgatherv(regloo_context* context, const void* input, void* output,
                                           const size_t* counts, regloo_type type,
                                           const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_gather(regloo_context* context, const void* input, void* output,
                                       size_t count, regloo_type type, int root,
                                       const regloo_options* options, regloo_work** work);
/* `output` and `counts` matter only on the root. */
REGLOO_API regloo_status regloo_gatherv(regloo_context* context, const void* input, size_t count,
                                        void* output, const size_t* counts, regloo_type type,
                                        int root, const regloo_options* options,
                                        regloo_work** work);
REGLOO_API regloo_status regloo_scatter(regloo_context* context, const void* input, void* output,
                                        size_t count, regloo_type type, int root,
                                        const regloo_options* options, regloo_work** work);
/* `count` is what each rank sends to each. */
REGLOO_API regloo_status regloo_alltoall(regloo_context* context, const void* input, void* output,
                                         size_t count, regloo_type type,
                                         const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_alltoallv(regloo_context* context, const void* input,
                                          const size_t* send_counts, void* output,
                                          const size_t* receive_counts, regloo_type type,
                                          const regloo_options* options, regloo_work** work);
REGLOO_API regloo_status regloo_barrier(regloo_context* context, const regloo_options* options,
                                        regloo_work** work);

/* Messages match by rank and tag, in the order of posting, and may be shorter than the receive. */

#define REGLOO_ANY_SOURCE (-1)

REGLOO_API regloo_status regloo_send(regloo_context* context, const void* data, size_t count,
                                     regloo_type type, int to_rank, const regloo_options* options,
                                     regloo_work** work);
/* To learn the sender or the size, take the work and call regloo_work_received. */
REGLOO_API regloo_status regloo_recv(regloo_context* context, void* data, size_t count,
                                     regloo_type type, int from_rank, const regloo_options* options,
                                     regloo_work** work);

/* Work. The first three give the status of the call, once it has finished. */

REGLOO_API regloo_status regloo_work_wait(regloo_work* work);
/* Waits for no longer than that, which may be 0 or REGLOO_NO_TIMEOUT. The call goes on unless
   `*finished` is set. */
REGLOO_API regloo_status regloo_work_test(regloo_work* work, int64_t patience_ms, int* finished);
/* Waits for a receive. Either pointer may be null. */
REGLOO_API regloo_status regloo_work_received(regloo_work* work, int* rank, size_t* bytes);
/* It does not cancel the call. */
REGLOO_API void regloo_work_free(regloo_work* work);

#ifdef __cplusplus
}
#endif

/* NOLINTEND */

#endif
