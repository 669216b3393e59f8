// A span is the run of pixels that one work-item handles at a time: 16 on a CPU (BANDS), 1 on a GPU.
// Rows of every image are `stride` long, which leaves at least MARGIN unused pixels after each.

#pragma OPENCL FP_CONTRACT OFF  // two passes over one shape must get the same bits

#define NOTHING INT_MAX
#define FAR 1e30f
#define FRINGE 0.5f  // a shape owns the pixels that it covers in part; `finish` blends them

#if BANDS
#define SPAN 16
typedef float16 span;
typedef int16 int_span;
#define CENTRES ((float16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) + 0.5f)
#define load(pointer) vload16(0, pointer)
#define store(value, pointer) vstore16(value, 0, pointer)
#define to_ints convert_int16
#define to_floats convert_float16
#define everywhere all
// Keeps the compiler from vectorising a second time, across work-items.
#define span_kernel kernel __attribute__((vec_type_hint(float16), reqd_work_group_size(1, 1, 1)))
#define FOR_OWN_COLUMNS(x, width) for (int x = 0; x < (width); x += SPAN)
#else
#define SPAN 1
typedef float span;
typedef int int_span;
#define CENTRES 0.5f
#define load(pointer) (*(pointer))
#define store(value, pointer) (*(pointer) = (value))
#define to_ints convert_int
#define to_floats convert_float
#define everywhere
#define span_kernel kernel
#define FOR_OWN_COLUMNS(x, width) for (int x = get_global_id(0); x < (width); x += get_global_size(0))
#endif

// The built-in functions spend most of their time on NaN, which never gets here.
span at_least(span value, float low) { return value > low ? value : (span)low; }
span saturated(span value) { return value < 1.0f ? at_least(value, 0) : (span)1.0f; }
