// SIMD vectors, as wide as the instruction set allows. No other file knows which set that is.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// WIDTH is the number of floats in a vector. LANES is the number of bytes in a vector of bytes, and
// so the number of chains that `ChainLanes` updates at once.
#if defined(__AVX512BW__)
constexpr int WIDTH = 16, LANES = 32;
#elif defined(__AVX2__)
constexpr int WIDTH = 8, LANES = 32;
#else
constexpr int WIDTH = 4, LANES = 16;
#endif
constexpr int CACHE_LINE = 16;  // The number of floats in a cache line.
constexpr float INF = std::numeric_limits<float>::infinity();

typedef float Floats __attribute__((vector_size(4 * WIDTH)));
typedef int32_t Ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t Words __attribute__((vector_size(4 * WIDTH)));
typedef int8_t Bytes __attribute__((vector_size(LANES)));

template <class Element, int COUNT>
struct VectorType {
  typedef Element Type __attribute__((vector_size(COUNT * sizeof(Element))));
};
template <class Element, int COUNT>
using VectorOf = typename VectorType<Element, COUNT>::Type;

template <class Vector>
inline Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector>
inline void store(void* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

inline Floats splat(float value) { return value - Floats{}; }
inline Floats to_floats(Ints integers) { return __builtin_convertvector(integers, Floats); }
inline Floats maximum(Floats a, Floats b) { return a > b ? a : b; }
inline Floats minimum(Floats a, Floats b) { return a < b ? a : b; }
inline int round_up(int count, int step) { return (count + step - 1) / step * step; }

// The vector 0, 1, 2, ...
inline Words iota() {
  constexpr uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Words>(numbers);
}

// table[index] in every lane. The table's 16 entries are repeated to fill its vector.
inline Bytes lookup(Bytes table, Bytes index) {
#if defined(__AVX2__)
  return Bytes(_mm256_shuffle_epi8(__m256i(table), __m256i(index)));
#elif defined(__aarch64__)
  return Bytes(vqtbl1q_s8(int8x16_t(table), uint8x16_t(index)));
#else
  for (int lane = 0; lane < LANES; lane++) index[lane] = table[index[lane]];
  return index;
#endif
}

inline Floats gather(const float* table, Words indices) {
#if defined(__AVX512BW__)
  return _mm512_mask_i32gather_ps(Floats{}, -1, __m512i(indices), table, sizeof(float));
#elif defined(__AVX2__)
  return _mm256_i32gather_ps(table, __m256i(indices), sizeof(float));
#else
  return Floats{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
#endif
}

// min(|values|, max_value) in every lane, where -128 counts as 128.
inline Bytes magnitude(Bytes values, int8_t max_value) {
#if defined(__AVX2__)
  return Bytes(_mm256_min_epu8(_mm256_abs_epi8(__m256i(values)), _mm256_set1_epi8(max_value)));
#else
  const Bytes limit = Bytes{} + max_value;
  const Bytes clipped = values < -limit ? -limit : values > limit ? limit : values;
  return clipped < 0 ? -clipped : clipped;
#endif
}

// Store `words` in `rows[0]`. With AVX-512 they fill two rows, and the second is `rows[2]`.
inline void store_halves_apart(Bytes* rows, Words words) {
#if defined(__AVX512BW__)
  store(rows, _mm512_maskz_extracti64x4_epi64(-1, __m512i(words), 0));
  store(rows + 2, _mm512_maskz_extracti64x4_epi64(-1, __m512i(words), 1));
#else
  store(rows, words);
#endif
}

inline Floats load_as_floats(const float* from) { return load<Floats>(from); }
inline Floats load_as_floats(const int8_t* from) {
#if defined(__AVX512BW__)
  return to_floats(Ints(_mm512_maskz_cvtepi8_epi32(-1, load<__m128i>(from))));
#elif defined(__AVX2__)
  return to_floats(Ints(_mm256_cvtepi8_epi32(_mm_set_epi64x(0, load<int64_t>(from)))));
#else
  return to_floats(Ints{from[0], from[1], from[2], from[3]});
#endif
}

// `COUNT` floats or 16-bit integers, as floats.
template <int COUNT, class Element>
inline VectorOf<float, COUNT> load_widened(const Element* from) {
#if defined(__AVX512BW__)
  if constexpr (COUNT == 16 && std::is_same_v<Element, int16_t>)
    return to_floats(Ints(_mm512_maskz_cvtepi16_epi32(-1, load<__m256i>(from))));
#endif
#if defined(__AVX2__)
  if constexpr (COUNT == 8 && std::is_same_v<Element, int16_t>)
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(load<__m128i>(from)));
  if constexpr (COUNT == 8 && std::is_same_v<Element, uint16_t>)
    return _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load<__m128i>(from)));
#endif
  return __builtin_convertvector(load<VectorOf<Element, COUNT>>(from), VectorOf<float, COUNT>);
}

inline void store_lowest_bytes(int8_t* to, Ints values) {
  typedef int8_t PackedBytes __attribute__((vector_size(WIDTH)));
  store(to, __builtin_convertvector(values, PackedBytes));
}

inline bool any(Bytes mask) {
#if defined(__AVX2__)
  return _mm256_movemask_epi8(__m256i(mask));
#else
  return load<uint64_t>(&mask) | load<uint64_t>(reinterpret_cast<char*>(&mask) + 8);
#endif
}

using Longs = VectorOf<uint64_t, WIDTH / 2>;

// A bit for each word that is not 0.
inline uint32_t nonzero_words(Longs words) {
#if defined(__AVX512BW__)
  return _mm512_test_epi64_mask(__m512i(words), __m512i(words));
#elif defined(__AVX2__)
  return _mm256_movemask_pd(__m256d(words == 0)) ^ 15;
#else
  return (words[0] != 0) | (words[1] != 0) << 1;
#endif
}

// Each word rotated left by 24 bits. AVX2 has no rotation, but can shuffle bytes.
inline Longs rotate_by_three_bytes(Longs words) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
  constexpr uint64_t EVEN = 0x0403020100070605, ODD = 0x0C0B0A09080F0E0D;
  return Longs(lookup(Bytes(words), Bytes(Longs{EVEN, ODD, EVEN, ODD})));
#else
  return words << 24 | words >> 40;
#endif
}

// The words 0 and 1 exchanged, and 2 and 3, and so on.
inline Longs swap_neighbours(Longs words) {
  Longs swapped;
  for (int word = 0; word < WIDTH / 2; word++) swapped[word] = words[word ^ 1];
  return swapped;
}

// A bit for each lane in which `left` is the greater.
inline uint32_t greater_bits(Floats left, Floats right) {
#if defined(__AVX512BW__)
  return _mm512_cmp_ps_mask(left, right, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(left > right));
#else
  const Ints bits = (left > right) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// A bit for each of `count` values, at most 64, whose magnitude is above `threshold`.
inline uint64_t bits_above(float threshold, const float* values, int count) {
  uint64_t bits = 0;
  int k = 0;
  for (; k + WIDTH <= count; k += WIDTH) {
    const Floats magnitudes = Floats(load<Words>(values + k) & 0x7FFFFFFF);
    bits |= uint64_t(greater_bits(magnitudes, splat(threshold))) << k;
  }
  for (; k < count; k++) bits |= uint64_t(std::abs(values[k]) > threshold) << k;
  return bits;
}

// Call `visit` with the index of every value whose magnitude is above `threshold`, in order.
template <class Visit>
inline void for_each_above(float threshold, const float* values, int count, Visit visit) {
  for (int from = 0; from < count; from += 64) {
    uint64_t bits = bits_above(threshold, values + from, count - from < 64 ? count - from : 64);
    for (; bits; bits &= bits - 1) visit(from + __builtin_ctzll(bits));
  }
}

// Interleave the lanes of two vectors, starting at lane `FROM` of both.
template <int FROM, class Vector, int... LANE>
inline Vector zip(Vector even, Vector odd, std::integer_sequence<int, LANE...>) {
#if defined(__clang__)
  return __builtin_shufflevector(even, odd, (FROM + LANE / 2 + LANE % 2 * WIDTH)...);
#else
  return __builtin_shuffle(even, odd, Ints{(FROM + LANE / 2 + LANE % 2 * WIDTH)...});
#endif
}

template <int FROM, class Vector>
inline Vector zip(Vector even, Vector odd) {
  return zip<FROM>(even, odd, std::make_integer_sequence<int, WIDTH>());
}

// The greatest lane, in every lane.
inline Floats max_lane(Floats values) {
#pragma GCC unroll 4
  for (int round = 1; round < WIDTH; round *= 2)
    values = maximum(zip<0>(values, values), zip<WIDTH / 2>(values, values));
  return values;
}

inline float sum_lanes(Floats values) {
#pragma GCC unroll 4
  for (int round = 1; round < WIDTH; round *= 2)
    values = zip<0>(values, values) + zip<WIDTH / 2>(values, values);
  return values[0];
}

__attribute__((always_inline)) inline void transpose_tile(Floats (&tile)[WIDTH]) {
#pragma GCC unroll 4
  for (int round = 1; round < WIDTH; round *= 2) {
    Floats next[WIDTH];
    for (int k = 0; k < WIDTH / 2; k++) {
      next[2 * k] = zip<0>(tile[k], tile[k + WIDTH / 2]);
      next[2 * k + 1] = zip<WIDTH / 2>(tile[k], tile[k + WIDTH / 2]);
    }
    for (int k = 0; k < WIDTH; k++) tile[k] = next[k];
  }
}

// Write the transpose of a matrix of `rows` × `columns`.
inline void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                      int rows, int columns) {
  const int whole_rows = rows / WIDTH * WIDTH, whole_columns = columns / WIDTH * WIDTH;
  for (int i = 0; i < whole_rows; i += WIDTH) {
    for (int j = 0; j < whole_columns; j += WIDTH) {
      Floats tile[WIDTH];
      for (int k = 0; k < WIDTH; k++) tile[k] = load<Floats>(from + (i + k) * from_stride + j);
      transpose_tile(tile);
      for (int k = 0; k < WIDTH; k++) store(to + (j + k) * to_stride + i, tile[k]);
    }
  }
  for (int i = 0; i < rows; i++)
    for (int j = i < whole_rows ? whole_columns : 0; j < columns; j++)
      to[j * to_stride + i] = from[i * from_stride + j];
}

// Memory that starts on a cache line. It is not cleared, unless it comes from `of_zeros`.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t size = 0) : Buffer(std::malloc(size * sizeof(T) + 64), size) {}
  static Buffer of_zeros(int64_t size) { return {std::calloc(size * sizeof(T) + 64, 1), size}; }
  T* data() const { return reinterpret_cast<T*>((uintptr_t(memory_.get()) + 63) / 64 * 64); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  Buffer(void* memory, [[maybe_unused]] int64_t size) : memory_(memory, std::free) {
    if (!memory) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
    // In pages of 4 kB, the first touch of a large buffer would take longer than filling it.
    constexpr uintptr_t HUGE_PAGE = 1 << 21;
    const uintptr_t begin = (uintptr_t(memory) + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    const uintptr_t end = uintptr_t(data() + size) / HUGE_PAGE * HUGE_PAGE;
    if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
  }

  std::unique_ptr<void, void (*)(void*)> memory_;
};
