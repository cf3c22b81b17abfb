// Weights that are small multiples of one `step`, as lists of the bit planes that a unit counts.
//
// The planes are the units' states by position, then their complements, and then zeros. A weight
// of k steps lists its neighbour k times, and a negative one lists the neighbour's complement. If
// all are negative, the neighbours are counted down instead, which halves the planes in the cache.
#pragma once

#include <map>
#include <optional>

#include "bit_planes.h"
#include "graph.h"

struct BitWeights {
  // The counters' widths. Each is compiled, so the wide ones, which only hubs need, are far apart.
  static constexpr int MIN_BITS = 3, MAX_BITS = 13;
  static constexpr int next_width(int bits) { return bits < 7 ? bits + 1 : bits + 3; }
  // On average. With larger weights, multiplying floats is as quick.
  static constexpr int MAX_ROWS_PER_EDGE = 8;

  // A local field is `step` × (whole + fraction), where whole = `base` ± the count of its rows.
  struct Unit {
    uint32_t first_row, rows;  // Zeros pad the rows to a multiple of 4.
    int16_t base, reach;       // The whole part is at most `reach` from 0.
    uint16_t start;            // The counter's first value.
    uint8_t kind, bits;        // Its fraction's number, and its counter's width.
  };
  // The units that have one fraction share their probabilities.
  struct Kind {
    double fraction;
    int reach;
  };
  using RowPairs = std::vector<std::pair<uint32_t, uint32_t>>;

  double step;
  bool has_complements, counts_down;
  std::vector<Unit> units;
  std::vector<Kind> kinds;
  std::vector<uint32_t> rows;  // These are offsets in bytes.
  // The energy is the constant, and each of these costs for each of its pairs of rows that differ.
  std::map<double, RowPairs> energy_terms;
  double energy_constant = 0;

  // Returns nothing if the machine does not suit bits.
  static std::optional<BitWeights> of(const Problem& problem, const Graph& graph, float step) {
    double row_count = 0;
    for (float bound : graph.weight_bounds) row_count += bound / step;
    if (problem.positions >= 1 << 24 || row_count > 1 << 30) return {};
    if (row_count > double(MAX_ROWS_PER_EDGE) * graph.row_starts.back()) return {};
    BitWeights weights(problem, step);
    const Edge *begin = graph.edges.data(), *end = begin + graph.row_starts.back();
    const int64_t negative = std::count_if(begin, end, [](Edge edge) { return edge.weight < 0; });
    weights.counts_down = negative == end - begin;
    weights.has_complements = negative && !weights.counts_down;
    weights.rows.reserve(row_count + 3 * problem.size);
    for (const Group& group : problem.groups)
      for (int p = group.begin; p < group.end; p++)
        if (!weights.add_unit(p, graph, problem.bias(group, 0, p))) return {};
    if (problem.records_energies() || problem.energies) weights.list_energy_terms(problem);
    return weights;
  }

  uint32_t row_of(int p, bool complement) const {
    return (p + complement * positions_) * sizeof(Plane);
  }

 private:
  BitWeights(const Problem& problem, float step)
      : step(step),
        units(problem.positions),
        positions_(problem.positions),
        zeros_(2 * positions_ * sizeof(Plane)),
        // A kind's probabilities are worked out at each temperature, so units must share them.
        max_kinds_(std::min(2 + problem.size / 64, 16)) {}

  int sign() const { return counts_down ? -1 : 1; }

  bool add_unit(int p, const Graph& graph, float bias) {
    const size_t first_row = rows.size();
    const float inverse_step = 1 / step;
    int complement_rows = 0;
    for (const Edge& edge : graph.of(p)) {
      const int copies = std::abs(edge.weight) * inverse_step + 0.5f;
      const bool is_complement = has_complements & (edge.weight < 0);
      for (int k = 0; k < copies; k++) rows.push_back(row_of(edge.other, is_complement));
      complement_rows += is_complement * copies;
    }
    const int count = rows.size() - first_row;
    while (rows.size() % 4) rows.push_back(zeros_);
    // A bias that is a multiple of half a step, but for its rounding to float32, is taken as one.
    double steps = bias / step;
    const double nearest = std::rint(2 * steps) / 2;
    if (std::abs(steps - nearest) <= 0x1p-23 * std::abs(steps)) steps = nearest;
    const double fraction = steps - std::floor(steps), base = std::floor(steps) - complement_rows;
    const double reach = std::max(std::abs(base), std::abs(base + sign() * count));
    if (!(reach < 1 << (MAX_BITS - 1))) return false;
    int bits = MIN_BITS;
    while (reach >= 1 << (bits - 1)) bits = next_width(bits);
    size_t kind = 0;
    while (kind < kinds.size() && kinds[kind].fraction != fraction) kind++;
    if (kind == max_kinds_) return false;
    if (kind == kinds.size()) kinds.push_back({fraction, 0});
    kinds[kind].reach = std::max<int>(kinds[kind].reach, reach);
    const unsigned start = int(base) + (1 << (bits - 1));
    units[p] = {uint32_t(first_row), uint32_t(rows.size() - first_row),      int16_t(base),
                int16_t(reach),      uint16_t(counts_down ? ~start : start), uint8_t(kind),
                uint8_t(bits)};
    return true;
  }

  // In spins, a row that differs from its unit costs half a step, and a unit that is on gains its
  // mean local field. That field's whole part is cut into powers of two, so few costs differ.
  void list_energy_terms(const Problem& problem) {
    RowPairs& bonds = energy_terms[sign() * step / 2];
    for (const Group& group : problem.groups)
      for (int p = group.begin; p < group.end; p++) {
        const Unit& unit = units[p];
        int count = 0;
        for (uint32_t k = unit.first_row; k < unit.first_row + unit.rows; k++) {
          if (rows[k] == zeros_) break;
          count++;
          const bool is_complement = rows[k] >= row_of(0, true);
          if (rows[k] > row_of(p, is_complement)) continue;
          bonds.push_back({row_of(p, false), rows[k]});
          energy_constant -= is_complement * step / 2;  // With all units off, the energy is 0.
        }
        const double half_steps = 2 * (unit.base + kinds[unit.kind].fraction) + sign() * count;
        const int whole = std::floor(half_steps);
        auto add_gain = [&](double gain) {
          energy_terms[-gain * step / 2].push_back({row_of(p, false), zeros_});
        };
        if (half_steps != whole) add_gain(half_steps - whole);
        for (int rest = std::abs(whole); rest; rest &= rest - 1)
          add_gain(whole > 0 ? rest & -rest : -(rest & -rest));
      }
    for (auto& [cost, pairs] : energy_terms)
      while (pairs.size() % 4) pairs.push_back({zeros_, zeros_});
  }

  int positions_;
  uint32_t zeros_;
  size_t max_kinds_;
};
