// Counter-based random numbers: a word is a hash of its chain, cycle and position. Every sweep thus
// draws the same ones, whether its vectors run along chains or units, on any number of threads.
#pragma once

#include <algorithm>
#include <cmath>

#include "vectors.h"

// Independent streams: for binary updates, categorical updates, random order and first states.
enum Stream { THRESHOLDS, CATEGORIES, PICKS, START, STREAMS };
// The chance that Metropolis accepts a flip that changes no energy: see reference/noise.py.
constexpr float TIE_ACCEPTANCE = 7.f / 8;
// At T = 0 a trace of noise is left, to break ties fairly.
constexpr float MIN_TEMPERATURE = 1e-30f;

// Output number `count` of the SplitMix64 generator (Steele, Lea and Flood, 2014).
inline uint64_t split_mix(uint64_t seed, uint64_t count) {
  uint64_t x = seed + (count + 1) * 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// A fresh key of 64 bits for each chain, cycle and stream.
inline uint64_t stream_key(uint64_t chain_key, int64_t cycle, Stream stream) {
  return split_mix(chain_key, cycle * STREAMS + stream);
}

// A key of 64 bits in each lane, as its two halves.
struct Keys {
  Words low, high;

  static Keys of(uint64_t key) { return {Words{} + uint32_t(key), Words{} + uint32_t(key >> 32)}; }

  void set(int lane, uint64_t key) { low[lane] = key, high[lane] = key >> 32; }

  // A random word in each lane. The multipliers are those of Wellons's hash triple32.
  template <class Counter>
  Words words(Counter counter) const {
    Words x = (low ^ counter * 0x9E3779B9u) * 0xED5AD4BBu;
    x = ((x ^ x >> 16) + high) * 0xAC4C1B51u;
    x = (x ^ x >> 15) * 0x31848BABu;
    return x ^ x >> 16;
  }

  // The words of an even position and of the next. One hash holds the upper 16 bits of both, and
  // those decide nearly every update of `Int8Sweep`, which can then skip the second hash.
  template <class Counter>
  std::pair<Words, Words> pair(Counter even) const {
    const Words upper = words(even), lower = words(even + 1);
    return {upper << 16 | (lower & 0xFFFF), (upper & 0xFFFF0000) | lower >> 16};
  }
};

// The natural logarithm of positive normal numbers, by a polynomial that is accurate to 1e-7.
inline Floats logarithm(Floats x) {
  const Ints exponent = (Ints(x) - 0x3F3504F3) >> 23;  // This leaves a mantissa from √½ to √2.
  const Floats f = Floats(Words(x) - (Words(exponent) << 23)) - 1;
  Floats sum = splat(-0.100346176f);
  for (float c : {0.16335655f, -0.17325999f, 0.19888276f, -0.24961465f, 0.33335261f, -0.50000584f})
    sum = sum * f + c;
  return (sum * f + 1) * f + to_floats(exponent) * 0.69314718f;
}

// exp(x) for x ≤ 0, by a polynomial that is accurate to 2e-7. It is 0 below -87, and for NaN.
inline Floats exponential(Floats x) {
  const Floats power = maximum(x * 1.44269504f, splat(-127));
  const Floats shifted = power + 0x1.8p23f;  // Its low bits are the nearest integer.
  const Floats f = power - (shifted - 0x1.8p23f);
  Floats sum = splat(1.32647272e-3f);
  for (float c : {9.67151265e-3f, 5.55073374e-2f, 2.40222421e-1f, 6.93146978e-1f, 1.f})
    sum = sum * f + c;
  return sum * Floats((Words(shifted) + 127) << 23);
}

// A uniform number: the centre of one of 2³¹ equal parts of (0, 1). Floats resolve the parts only
// near 0, so callers must map their rare events there.
inline Floats uniform(Words below_2_to_31) {
  const Floats centre = to_floats(Ints(below_2_to_31)) * 0x1p-31f + 0x1p-32f;
  return centre < 1 - 0x1p-23f ? centre : 1 - 0x1p-23f;
}

// For Gibbs, T × logistic noise, which a local field must exceed for its unit to be on. For
// Metropolis, the largest rise in energy that a flip may cause. reference/noise.py gives both
// rules.
template <bool METROPOLIS>
inline Floats thresholds(Words words, Floats temperature) {
  if (METROPOLIS) {
    const Floats u = uniform(words >> 1);
    return -temperature * logarithm(u < TIE_ACCEPTANCE ? u : u * (1 / TIE_ACCEPTANCE));
  }
  const Floats u = uniform(words ^ Words(Ints(words) >> 31));
  return Floats(Words(temperature * logarithm(u / (2 - u))) ^ (words & 0x80000000));
}

// T × Gumbel noise, -T log(-log(1 - u)). A series keeps the inner logarithm accurate for small u.
inline Floats gumbel(Words words, Floats temperature) {
  const Floats u = uniform(words >> 1);
  const Floats series = u * (1 + u * (1.f / 2 + u * (1.f / 3 + u / 4)));
  return -temperature * logarithm(u < 0x1p-5f ? series : -logarithm(1 - u));
}

// `thresholds` from the `upper` 16 bits of its words alone, to within ROUGH_THRESHOLD_ERROR × T. It
// is NaN in the far tails. A float's bits, read as an integer, are its logarithm to within 0.06.
constexpr float ROUGH_THRESHOLD_ERROR = 0.11f;
template <bool METROPOLIS>
inline Floats rough_thresholds(Floats upper, Floats temperature) {
  const Floats centre = upper + 0.5f, rest = METROPOLIS ? splat(65536) : 65536 - centre;
  Floats logs = to_floats(Ints(centre) - Ints(rest)) * (0.69314718f / (1 << 23));
  if (METROPOLIS) logs = centre < TIE_ACCEPTANCE * 65536 ? -logs : -logs - 0.13353139f;
  return (centre > 16) & (rest > 16) ? temperature * logs : NAN;
}
