// The weights of a dense Potts model, a machine whose units are all categorical, laid out by unit.
#pragma once

#include "problem.h"

// For each unit, a matrix (all entries + 1, its values padded to a multiple of 8). The last row is
// zeros, and stands for a unit with no entry on.
//
// `Weight` is float, or int16_t for weights that are rounded to multiples of `step`. Both units of
// a pair read the same rounded number, so the chains sample the rounded machine exactly.
template <class Weight>
class PottsWeights {
 public:
  // This many rows are added up at once. Their sum must fit in a `Weight`.
  static constexpr int ROWS_AT_ONCE = 16;

  struct Unit {
    int group, begin, width, padded;  // `begin` is the index of its first entry.
    int64_t offset;
  };
  std::vector<Unit> units;  // They stand in the order of their updates.
  const float step;

  PottsWeights(const Problem& problem, float max_weight)
      : step(IS_ROUNDED ? std::max(max_weight, 1e-6f) / (INT16_MAX / ROWS_AT_ONCE) : 1),
        problem_(problem),
        units_of_group_(problem.groups.size()) {
    int64_t offset = 0;
    for (int g : problem.group_order) {
      const Group& group = problem.groups[g];
      for (int i = group.first_index; i < group.first_index + group.size; i = problem.unit_end[i]) {
        const int width = problem.unit_end[i] - i;
        units.push_back({g, i, width, round_up(width, 8), offset});
        units_of_group_[g].push_back(units.back());
        offset += int64_t(units.back().padded) * (problem.size + 1);
      }
    }
    values_ = Buffer<Weight>::of_zeros(offset);
  }

  const Weight* of(const Unit& unit) const { return &values_[unit.offset]; }

  // Copy the caller's rows of one unit. Threads may do that for different units at once.
  void fill(int64_t number) {
    const Unit& unit = units[number];
    const int first_row = unit.begin - problem_.groups[unit.group].first_index;
    for (const Link& link : problem_.links) {
      if (link.first != unit.group) continue;
      const Group& group = problem_.groups[link.second];
      const std::vector<Unit>& others = units_of_group_[link.second];
      const float* rows = link.weights + int64_t(first_row) * link.columns;
      if (link.is_folded) {
        const int count = others.size(), place = first_row / unit.width;
        for (int k = 0; k < folded_partners(place, count); k++)
          copy_block(rows + k * unit.width, link.columns, unit, others[(place + 1 + k) % count]);
        continue;
      }
      for (const Unit& other : others)
        if (link.first != link.second || other.begin > unit.begin)
          copy_block(rows + (other.begin - group.first_index), link.columns, unit, other);
    }
  }

 private:
  static constexpr bool IS_ROUNDED = std::is_integral_v<Weight>;
  static constexpr int CHUNK = std::min(WIDTH, 8);  // The weights that are converted at once.

  // Write the weights of one pair of units into the matrices of both.
  void copy_block(const float* block, int64_t stride, Unit first, Unit second) {
    Weight* __restrict for_second = &values_[second.offset + int64_t(first.begin) * second.padded];
    Weight* __restrict for_first = &values_[first.offset + int64_t(second.begin) * first.padded];
    const float scale = 1 / step;
    for (int a = 0; a < first.width; a++, block += stride, for_second += second.padded) {
      if (second.width < CHUNK)
        for (int b = 0; b < second.width; b++) convert<1>(block + b, scale, for_second + b);
      else
        for (int b = 0; b < second.width; b += CHUNK) {
          const int from = std::min(b, second.width - CHUNK);  // The last may overlap.
          convert<CHUNK>(block + from, scale, for_second + from);
        }
#pragma GCC unroll 4
      for (int b = 0; b < second.width; b++) for_first[b * first.padded + a] = for_second[b];
    }
  }

  template <int COUNT>
  static void convert(const float* from, float scale, Weight* to) {
    if constexpr (IS_ROUNDED) {
      // Beside 1.5 × 2²³ a float has no fraction, and its low bits are the nearest integer.
      const auto shifted = load<VectorOf<float, COUNT>>(from) * scale + 0x1.8p23f;
      const auto bits = load<VectorOf<int32_t, COUNT>>(&shifted);
      store(to, __builtin_convertvector(bits, VectorOf<Weight, COUNT>));
    } else {
      std::memcpy(to, from, COUNT * sizeof(float));
    }
  }

  const Problem& problem_;
  std::vector<std::vector<Unit>> units_of_group_;
  Buffer<Weight> values_;
};

// Whether every unit is categorical, and has at most one entry on in every chain.
inline bool is_potts_model(const Problem& problem) {
  if (problem.random_order || problem.sparse || problem.size >= UINT16_MAX) return false;
  for (const Group& group : problem.groups)
    if (group.codes) return false;
  int count = 0;
  for (int i = 0; i < problem.size; i = problem.unit_end[i], count++)
    if (problem.unit_end[i] == i + 1) return false;
  if (problem.size < 4 * count) return false;  // Most of a row would be padding.
  bool is_one_hot = true;
  for (int64_t c = 0; c < problem.clamp.rows; c++)
    for (int i = 0; i < problem.size; i = problem.unit_end[i]) {
      const int8_t *begin = problem.clamp[c] + i, *end = problem.clamp[c] + problem.unit_end[i];
      is_one_hot &= std::count(begin, end, 1) + (std::count(begin, end, -1) > 0) <= 1;
    }
  for (int64_t c = 0; problem.start && c < problem.chains; c++) {
    int free_from = 0;  // The end of the last unit that had a free entry on.
    for_each_above(0.5f, problem.start[c], problem.size, [&](int i) {
      if (problem.clamp[c][i] >= 0) return;
      is_one_hot &= i >= std::exchange(free_from, problem.unit_end[i]);
    });
  }
  return is_one_hot;
}

// The largest magnitude in the dense blocks. It is NaN if one of them is.
inline float max_dense_weight(const Problem& problem) {
  int32_t largest = 0;  // Without their sign, floats are ordered as their bits are.
  for (const Link& link : problem.links) {
    const int64_t count = int64_t(problem.groups[link.first].size) * link.columns;
    for (int64_t k = 0; k < count; k++)
      largest = std::max(largest, load<int32_t>(link.weights + k) & INT32_MAX);
  }
  return load<float>(&largest);
}
