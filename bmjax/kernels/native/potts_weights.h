// The weights of a dense Potts model, a machine whose units are all categorical, laid out by unit.
#pragma once

#include "problem.h"

// Neighbouring units form a *window*, whose values fill a few vectors with hardly any padding. Each
// window has a matrix (all entries + 1, its values), with zeros in its own rows. The last row is
// zeros too, and stands for a unit with no entry on. The weights within a window are in a small
// matrix for each unit: (the window's entries, the unit's values).
//
// `Weight` is float, or int16_t for weights that are rounded to multiples of `step`. Both units of
// a pair read the same rounded number, so the chains sample the rounded machine exactly.
template <class Weight>
class PottsWeights {
 public:
  // This many rows are added up at once. Their sum must fit in a `Weight`.
  static constexpr int ROWS_AT_ONCE = 16;

  static constexpr int MAX_WINDOW_WIDTH = 64;  // Three amino acids fit. A wider unit stands alone.

  // Entries from the index `begin` on, and their matrix, whose rows are `padded` long.
  struct Columns {
    int begin, width, padded;
    int64_t offset;
  };
  struct Unit : Columns {
    int group, window;
  };
  struct Window : Columns {
    int first_unit, end_unit;
  };
  std::vector<Unit> units;  // They stand in the order of their updates.
  std::vector<Window> windows;
  const float step;

  PottsWeights(const Problem& problem, float max_weight)
      : step(IS_ROUNDED ? std::max(max_weight, 1e-6f) / (INT16_MAX / ROWS_AT_ONCE) : 1),
        problem_(problem),
        first_unit_of_group_(problem.groups.size()) {
    for (int g : problem.group_order) {
      const Group& group = problem.groups[g];
      first_unit_of_group_[g] = units.size();
      for (int i = group.first_index; i < group.first_index + group.size; i = problem.unit_end[i]) {
        const int width = problem.unit_end[i] - i, number = units.size();
        const bool fits = i > group.first_index &&
                          windows.back().width + width <= MAX_WINDOW_WIDTH &&
                          number - windows.back().first_unit < ROWS_AT_ONCE;
        if (!fits) windows.push_back({{i, 0, 0, 0}, number, number});
        windows.back().width += width, windows.back().end_unit++;
        units.push_back({{i, width, round_up(width, 8), 0}, g, int(windows.size()) - 1});
      }
    }
    int64_t size = 0;
    for (Window& window : windows) {
      window.padded = round_up(window.width, 16);
      window.offset = std::exchange(size, size + int64_t(window.padded) * (problem.size + 1));
    }
    for (Unit& unit : units)
      unit.offset = std::exchange(size, size + int64_t(unit.padded) * windows[unit.window].width);
    values_ = Buffer<Weight>::of_zeros(size + WIDTH);  // A vector may reach past the last row.
  }

  const Weight* of(const Columns& columns) const { return &values_[columns.offset]; }

  // The weights from one entry to the values of `unit`, and how far on the next entry's are.
  std::pair<Weight*, int64_t> row(const Unit& unit, int entry) const {
    const Window& window = windows[unit.window];
    if (const int64_t place = entry - window.begin; place >= 0 && place < window.width)
      return {&values_[unit.offset + place * unit.padded], unit.padded};
    const int64_t column = unit.begin - window.begin;
    return {&values_[window.offset + int64_t(entry) * window.padded + column], window.padded};
  }

  // Copy the caller's rows of one unit. Threads may do that for different units at once.
  void fill(int64_t number) {
    const Unit& unit = units[number];
    const int first_row = unit.begin - problem_.groups[unit.group].first_index;
    for (const Link& link : problem_.links) {
      if (link.first != unit.group) continue;
      const Group& group = problem_.groups[link.second];
      const Unit* others = units.data() + first_unit_of_group_[link.second];
      const float* rows = link.weights + int64_t(first_row) * link.columns;
      if (link.is_folded) {
        const int count = group.size / unit.width, place = first_row / unit.width;
        for (int k = 0; k < folded_partners(place, count); k++)
          copy_block(rows + k * unit.width, link.columns, unit, others[(place + 1 + k) % count]);
        continue;
      }
      for (int column = 0; column < group.size; column += others++->width)
        if (link.first != link.second || others->begin > unit.begin)
          copy_block(rows + column, link.columns, unit, *others);
    }
  }

 private:
  static constexpr bool IS_ROUNDED = std::is_integral_v<Weight>;
  static constexpr int CHUNK = std::min(WIDTH, 8);  // The weights that are converted at once.

  // Write the weights of one pair of units into the matrices of both.
  void copy_block(const float* block, int64_t stride, Unit first, Unit second) {
    auto [for_second, second_stride] = row(second, first.begin);
    const auto [for_first, first_stride] = row(first, second.begin);
    const float scale = 1 / step;
    for (int a = 0; a < first.width; a++, block += stride, for_second += second_stride) {
      if (second.width < CHUNK)
        for (int b = 0; b < second.width; b++) convert<1>(block + b, scale, for_second + b);
      else
        for (int b = 0; b < second.width; b += CHUNK) {
          const int from = std::min(b, second.width - CHUNK);  // The last may overlap.
          convert<CHUNK>(block + from, scale, for_second + from);
        }
#pragma GCC unroll 4
      for (int b = 0; b < second.width; b++) for_first[b * first_stride + a] = for_second[b];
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
  std::vector<int> first_unit_of_group_;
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
