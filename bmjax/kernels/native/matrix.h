// Dense weights as rows: what a position adds to all the gaps when it turns on.
#pragma once

#include "problem.h"

struct Span {
  int begin, end;
};

class Matrix {
 public:
  // A group's rows have only the columns of linked groups whose gaps will be read.
  struct Rows {
    std::vector<Span> columns;
    bool internal = false;
    int64_t stride = 0;
    int first_column = 0;
    Buffer<float> values;
  };
  std::vector<Rows> groups;
  std::vector<float> reach;  // the sum of each row, signs apart

  explicit Matrix(const Problem& problem)
      : groups(problem.groups.size()), reach(problem.positions + LINE), problem_(problem) {
    for (size_t g = 0; g < groups.size(); g++) {
      Rows& rows = groups[g];
      for (int other : problem.turns) {
        if (!link(g, other)) continue;
        const Span span{problem.groups[other].begin, round_up(problem.groups[other].end, LINE)};
        rows.internal |= other == int(g);
        if (rows.columns.empty() || rows.columns.back().end < span.begin)
          rows.columns.push_back(span);
        rows.columns.back().end = span.end;
      }
      if (rows.columns.empty()) continue;
      rows.first_column = rows.columns[0].begin;
      // With an odd number of lines in a row, those of a column do not fight for one set of a
      // cache.
      rows.stride = (rows.columns.back().end - rows.first_column) | LINE;
      rows.values = Buffer<float>(rows.stride * problem.groups[g].size + LINE);
      for (int row = 0; row < problem.groups[g].size; row += STRIP) strips_.push_back({g, row});
    }
  }

  float* at(int g, int p, int column) const {
    const Rows& rows = groups[g];
    return &rows.values[(p - problem_.groups[g].begin) * rows.stride + column - rows.first_column];
  }

  bool has(int g, int column) const {
    const auto& columns = groups[g].columns;
    return std::any_of(columns.begin(), columns.end(),
                       [&](Span span) { return span.begin <= column && column < span.end; });
  }

  int64_t strips() const { return strips_.size(); }

  void fill(int64_t strip) {
    const auto [g, first] = strips_[strip];
    const Group& own = problem_.groups[g];
    const int count = std::min(STRIP, own.size - first);
    for (size_t other = 0; other < groups.size(); other++) {
      const Link* found = link(g, other);
      if (!found) continue;
      const int size = problem_.groups[other].size;
      const int64_t stride = groups[g].stride;
      float* to = at(g, own.begin + first, problem_.groups[other].begin);
      const bool internal = found->first == found->second;
      if (found->second == g)
        transpose(found->weights + first, own.size, to, stride, internal ? first + count : size,
                  count);
      for (int i = first; i < first + count; i++, to += stride) {
        Span unit{0, 0};
        if (internal && own.codes) unit = {i, i + 1};
        if (internal && !own.codes)
          unit = {problem_.unit_begin[own.first_index + i] - own.first_index,
                  problem_.unit_end[own.first_index + i] - own.first_index};
        const float* from = found->weights + int64_t(i) * size;
        if (found->first == g) std::copy(from + unit.end, from + size, to + unit.end);
        std::fill(to + unit.begin, to + unit.end, 0);
        std::fill(to + size, to + round_up(size, LINE), 0);
        Floats sums{};
        for (int j = 0; j < size; j += WIDTH) sums += Floats(load<Words>(to + j) & 0x7FFFFFFF);
        reach[own.begin + i] += total(sums);
      }
    }
  }

 private:
  static constexpr int STRIP = 64;

  const Link* link(int g, int other) const {
    if (problem_.groups[other].turn < 0 && !problem_.records() && !problem_.energies)
      return nullptr;
    for (const Link& link : problem_.links)
      if (std::minmax(link.first, link.second) == std::minmax(g, other)) return &link;
    return nullptr;
  }

  const Problem& problem_;
  std::vector<std::pair<int, int>> strips_;
};

// A row of a group to add to the gaps, or to take from them.
struct Change {
  const float* row;
  float sign;
};

template <int VECTORS>
inline void add_rows(float* gaps, const Change* first, const Change* last, int from) {
  Floats sums[VECTORS];
  for (int v = 0; v < VECTORS; v++) sums[v] = load<Floats>(gaps + v * WIDTH);
  for (; first < last; first++) {
    const float* row = first->row + from;
    for (int v = 0; v < VECTORS; v++) sums[v] += first->sign * load<Floats>(row + v * WIDTH);
  }
  for (int v = 0; v < VECTORS; v++) store(gaps + v * WIDTH, sums[v]);
}
