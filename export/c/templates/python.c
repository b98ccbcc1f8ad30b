/* Entry points that CPython calls directly: ctypes would take longer than the model does.
 * They use only the stable ABI, through addresses that the loader hands over, so the library
 * builds without Python and loads without it. edge/backends/native.py is the other half.
 */
typedef struct {
    void *data, *owner;
    ptrdiff_t bytes, item_size;
    int read_only, dimensions;
    const char *format;
    const ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} python_buffer;

enum { PYTHON_WRITABLE = 0x1, PYTHON_FORMAT = 0x4, PYTHON_C_ORDER = 0x38 };

EXPORT struct {
    int (*get_buffer)(void *object, python_buffer *buffer, int flags);
    void (*release_buffer)(python_buffer *buffer);
    void *(*tuple_item)(void *tuple, ptrdiff_t index);
    void *(*call)(void *function, ...);
    void (*clear_error)(void);
    void *(*error)(void);
    void *(*dict_item)(void *dict, void *key);
    int (*dict_next)(void *dict, ptrdiff_t *position, void **key, void **value);
    double (*as_double)(void *number);
    void *(*as_pointer)(void *number);
    void *(*from_long)(long number);
} affect_python_api;

typedef struct {
    affect_state *state;
    void *otherwise; /* a Python function that takes any frame, and notes its keys in `usual` */
    void *none;
    size_t misses; /* of `usual` */
    void *names[AFFECT_FEATURES];
    struct { void *key; size_t feature; } usual[2 * AFFECT_FEATURES + 1]; /* up to a null key */
} python_stream;

/* Whether `value` was a number, None or left out. If not, there is a Python error to clear. */
__attribute__((always_inline)) static inline int read_number(const python_stream *stream, void *value, float *number) {
    const int missing = !value || value == stream->none;
    *number = missing ? __builtin_nanf("") : (float)affect_python_api.as_double(value);
    return !((missing || *number == -1) && affect_python_api.error());
}

/* A game gives the same key objects in the same order each frame, and walking beats looking up. */
static int read_as_usual(const python_stream *stream, void *dict, float *frame) {
    ptrdiff_t position = 0;
    size_t at = 0;
    void *key, *value;
    for (int i = 0; i < AFFECT_FEATURES; i++) frame[i] = __builtin_nanf("");
    for (; affect_python_api.dict_next(dict, &position, &key, &value); at++) {
        if (key != stream->usual[at].key) return 0;
        const size_t feature = stream->usual[at].feature;
        if (feature < AFFECT_FEATURES && !read_number(stream, value, frame + feature)) {
            affect_python_api.clear_error(); /* looking up meets it again */
            return 0;
        }
    }
    return at > 0;
}

static int read_frame(python_stream *stream, void *dict, float *frame) {
    if (read_as_usual(stream, dict, frame)) return 1;
    if (stream->misses++ % 256 == 0) return 0; /* the keys may have changed for good */
    int any = 0; /* a subclass of dict may keep its items elsewhere */
    for (int i = 0; i < AFFECT_FEATURES; i++) {
        void *const value = affect_python_api.dict_item(dict, stream->names[i]);
        if (!read_number(stream, value, frame + i)) return 0;
        any |= value != NULL;
    }
    return any;
}

/* `address` is that of a python_stream. The arguments are (values, seconds). */
EXPORT void *affect_python_push(void *address, void *const *arguments, ptrdiff_t count) {
    const __typeof__(affect_python_api) *const python = &affect_python_api;
    python_stream *const stream = python->as_pointer(address);
    float frame[AFFECT_FEATURES];
    if (count != 2) return NULL;
    if (read_frame(stream, arguments[0], frame)) {
        const double seconds = python->as_double(arguments[1]);
        if (is_time(seconds) && !(seconds == -1 && python->error()))
            return python->from_long(affect_push(stream->state, frame, seconds));
    }
    python->clear_error();
    return python->call(stream->otherwise, arguments[0], arguments[1], NULL);
}

/* `helpers` is (a function that makes a [1, outputs] array, a function for any other input). */
EXPORT void *affect_python_predict(void *helpers, void *windows) {
    const __typeof__(affect_python_api) *const python = &affect_python_api;
    python_buffer in, out;
    if (python->get_buffer(windows, &in, PYTHON_FORMAT | PYTHON_C_ORDER)) {
        python->clear_error();
    } else if (in.dimensions == 3 && in.shape[0] == 1 && in.shape[1] == AFFECT_WINDOW_TICKS &&
               in.shape[2] == AFFECT_FEATURES && in.format[0] == 'f' && !in.format[1]) {
        void *scores = python->call(python->tuple_item(helpers, 0), NULL);
        if (scores && python->get_buffer(scores, &out, PYTHON_WRITABLE)) scores = NULL;
        if (scores) {
            affect_predict(in.data, out.data);
            python->release_buffer(&out);
        }
        python->release_buffer(&in);
        return scores;
    } else {
        python->release_buffer(&in);
    }
    return python->call(python->tuple_item(helpers, 1), windows, NULL);
}
