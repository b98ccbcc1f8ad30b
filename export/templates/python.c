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
    double (*as_double)(void *number);
    void *(*as_pointer)(void *number);
    void *(*from_long)(long number);
} affect_python_api;

typedef struct {
    affect_state *state;
    void *otherwise; /* a Python function, for all but a dict that has a number for every name */
    void *names[AFFECT_FEATURES];
} python_stream;

/* `address` is that of a python_stream. The arguments are (values, seconds). */
EXPORT void *affect_python_push(void *address, void *const *arguments, ptrdiff_t count) {
    const __typeof__(affect_python_api) *const python = &affect_python_api;
    const python_stream *const stream = python->as_pointer(address);
    float frame[AFFECT_FEATURES];
    int found = 0;
    if (count != 2) return NULL;
    for (; found < AFFECT_FEATURES; found++) {
        void *const value = python->dict_item(arguments[0], stream->names[found]);
        if (!value || ((frame[found] = (float)python->as_double(value)) == -1 && python->error())) break;
    }
    if (found == AFFECT_FEATURES) {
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
