// Arithmetic on bit planes. A plane holds one bit of every chain, and a number is a few planes.
#pragma once

#include "noise.h"

constexpr int PLANE_WORDS = WIDTH / 2, PLANE_LANES = 64 * PLANE_WORDS;
using Plane = Longs;

inline Plane plane_of(bool bit) { return Plane{} - uint64_t(bit); }
inline bool bit_in(const Plane& plane, int lane) { return plane[lane / 64] >> lane % 64 & 1; }
inline void set_bit(Plane& plane, int lane) { plane[lane / 64] |= uint64_t(1) << lane % 64; }

// A number of `BITS` bits in every lane, the lowest bit first. It must not overflow.
template <int BITS>
struct PlaneCounter {
  Plane bits[BITS];

  // `triples[n]` are the planes of the three bits of n, which is quicker than spreading each bit.
  void set(unsigned number, const Plane (&triples)[8][4]) {
#pragma GCC unroll 16
    for (int b = 0; b < BITS; b++) bits[b] = triples[number >> (b - b % 3) & 7][b % 3];
  }

  // Add `row(k)` for all k below `count`, a multiple of 4, by carry-save adders (Harley and Seal).
  template <class Row>
  __attribute__((always_inline)) void add(int count, Row row) {
    int k = 0;
    if constexpr (BITS > 5)
      for (; k + 16 <= count; k += 16) {
        const Plane first = add_eight(row, k), second = add_eight(row, k + 8);
        carry_from<4>(full_add(bits[3], first, second));
      }
    if constexpr (BITS > 3)
      for (; k + 8 <= count; k += 8) carry_from<3>(add_eight(row, k));
    for (; k < count; k += 4) carry_from<2>(add_four(row, k));
  }

 private:
  // Add two planes to `sum`, and return the carry.
  static Plane full_add(Plane& sum, Plane a, Plane b) {
    const Plane odd = a ^ b, carry = (a & b) | (odd & sum);
    sum ^= odd;
    return carry;
  }

  template <class Row>
  __attribute__((always_inline)) Plane add_four(Row row, int k) {
    const Plane first = full_add(bits[0], row(k), row(k + 1));
    return full_add(bits[1], first, full_add(bits[0], row(k + 2), row(k + 3)));
  }

  template <class Row>
  __attribute__((always_inline)) Plane add_eight(Row row, int k) {
    const Plane first = add_four(row, k), second = add_four(row, k + 4);
    return full_add(bits[2], first, second);
  }

  template <int FROM>
  void carry_from(Plane carry) {
#pragma GCC unroll 16
    for (int b = FROM; b < BITS; b++) carry &= std::exchange(bits[b], bits[b] ^ carry);
  }
};

// In each lane, how many of the planes `row(k)` for k below `count`, a multiple of 4, have a one.
template <class Row>
inline void count_ones(int64_t count, Row row, uint32_t (&counts)[PLANE_LANES]) {
  constexpr int BITS = 10, MAX_ROWS = (1 << BITS) - 8;
  std::fill_n(counts, PLANE_LANES, 0);
  for (int64_t from = 0; from < count; from += MAX_ROWS) {
    PlaneCounter<BITS> counter{};
    counter.add(std::min<int64_t>(MAX_ROWS, count - from), [&](int k) { return row(from + k); });
    uint32_t parts[BITS][WIDTH];
    std::memcpy(parts, counter.bits, sizeof parts);
    for (int lane = 0; lane < PLANE_LANES; lane += WIDTH) {
      const Words lane_bits = (Words{} + 1) << (iota() + lane % 32);
      Words sum{};
      for (int b = BITS - 1; b >= 0; b--)  // A true comparison is -1.
        sum += sum - Words((lane_bits & parts[b][lane / 32]) == lane_bits);
      store(counts + lane, load<Words>(counts + lane) + sum);
    }
  }
}

// Transpose a matrix of 64 × 64 bits, by exchanging ever smaller blocks.
inline void transpose_bits(uint64_t (&rows)[64]) {
  uint64_t mask = 0xFFFFFFFF;
#pragma GCC unroll 6
  for (int half = 32; half; half /= 2, mask ^= mask << half)
    for (int block = 0; block < 64; block += 2 * half)
      for (int k = block; k < block + half; k++) {
        const uint64_t changes = (rows[k] >> half ^ rows[k + half]) & mask;
        rows[k] ^= changes << half, rows[k + half] ^= changes;
      }
}

// Random planes: Doty-Humphrey's generator SFC64, with a separate one for every word. Its counter,
// which rules out short periods, is left out: a generator starts at 192 random bits in each cycle.
struct PlaneNoise {
  Plane a, b, c;

  explicit PlaneNoise(const uint64_t (&keys)[PLANE_WORDS]) {
    uint64_t words[3][PLANE_WORDS];
    for (int k = 0; k < 3; k++)
      for (int word = 0; word < PLANE_WORDS; word++) words[k][word] = split_mix(keys[word], k);
    a = load<Plane>(words[0]), b = load<Plane>(words[1]), c = load<Plane>(words[2]);
  }

  Plane next() {
    const Plane result = a + b;
    a = b ^ b >> 11, b = c + (c << 3), c = rotate_by_three_bytes(c) + result;
    return result;
  }
};
