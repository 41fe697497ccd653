// What nvcc and the headers that it includes define. The architecture is the last before tensor cores and asynchronous
// copies, so that a kernel takes its portable branches.

#undef __CUDA__
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 610
#define __CUDA_ARCH_LIST__ __CUDA_ARCH__
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 8
#define CUDART_VERSION 12080
#define CUDA_VERSION 12080
#define __cplusplus 201703L
#define __linux__ 1
#define __LP64__ 1
// A raw string has no known size, so nothing can depend on what these hold.
#define __FILE__ R"()"
#define __func__ R"()"
#define __FUNCTION__ R"()"
#define __PRETTY_FUNCTION__ R"()"
#define __has_builtin(name) 0
#define __has_feature(name) 0
#define __has_attribute(name) 0
#define __has_cpp_attribute(name) 0

#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(...) ((void)0)
#define __builtin_unreachable() ((void)0)
#define __builtin_expect(value, likely) (value)
#define __builtin_assume_aligned(pointer, ...) (pointer)
#define assert(...) ((void)0)
#define offsetof(type, member) __builtin_offsetof(type, member)
#define NULL 0

#define INFINITY (1.0f / 0.0f)
#define NAN __uint_as_float(0x7fc00000u)
#define HUGE_VALF INFINITY
#define HUGE_VAL (1.0 / 0.0)
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_EXP 128
#define FLT_MIN_EXP (-125)
#define DBL_MAX 1.7976931348623157e308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 0x1p-52

#define CHAR_BIT 8
#define CHAR_MAX 127
#define CHAR_MIN (-128)
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 0xffffffffu
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 0xffffffffffffffffUL
#define LLONG_MAX 0x7fffffffffffffffLL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 0xffffffffffffffffULL
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define UINTPTR_MAX ULONG_MAX
#define INT32_C(number) number
#define UINT32_C(number) number##U
#define INT64_C(number) number##L
#define UINT64_C(number) number##UL

#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_MAX_NORMAL_F FLT_MAX
#define CUDART_PI_F 3.141592653589793f
#define CUDART_PIO2_F 1.5707963267948966f
#define CUDART_PIO4_F 0.7853981633974483f
#define CUDART_SQRT_TWO_F 1.4142135623730951f
#define CUDART_SQRT_HALF_F 0.7071067811865476f
#define CUDART_SQRT_2_OVER_PI_F 0.7978845608028654f
#define CUDART_L2E_F 1.4426950408889634f
#define CUDART_LN2_F 0.6931471805599453f
#define CUDART_PI M_PI
