// Sequential Gibbs (heat-bath) sweeps of a dense Potts model.
//
// A state is stored as each unit's active entry, and a unit's local fields are the sum of those
// entries' rows of weights. The rows of a few units at a time stay in the first-level cache while
// all the chains add them up. The new value is drawn from softmax(h / T) with one uniform number.
#pragma once

#include "potts_weights.h"

template <class Weight>
class PottsSweep {
 public:
  static constexpr int MAX_CHAINS = 1024;

  PottsSweep(const Problem& problem, const PottsWeights<Weight>& weights, int64_t first, int count)
      : problem_(problem),
        weights_(weights),
        first_(first),
        count_(count),
        units_(weights.units.size()),
        active_(int64_t(count) * round_up(units_, BAND), problem.size),
        freedom_(int64_t(count) * units_),
        keys_(count),
        energies_(count) {
    std::vector<int> unit_of(problem.size);
    int widest = 0;
    for (int u = 0; u < units_; u++) {
      const Unit& unit = weights.units[u];
      std::fill_n(&unit_of[unit.begin], unit.width, u);
      widest = std::max(widest, unit.padded);
      for (int c = 0, free = 0; c < count; c++) {
        const int8_t* clamp_row = problem.clamp[first + c] + unit.begin;
        if (!c || problem.clamp.stride) free = std::count(clamp_row, clamp_row + unit.width, -1);
        freedom_[int64_t(u) * count + c] = !free ? HELD : free < unit.width ? PARTLY_FREE : FREE;
      }
    }
    for (int c = 0; c < count; c++)
      for_each_above(0, problem.states[first + c], problem.size,
                     [&](int i) { active_[slot(c, unit_of[i])] = i; });
    if (problem.best_states) best_ = active_;
    // A transpose reads whole tiles, which may reach past the last chain and the last value.
    fields_ = Buffer<float>::of_zeros(int64_t(round_up(count, WIDTH)) * widest + WIDTH);
    by_value_ = Buffer<float>(WIDTH * round_up(widest, WIDTH));
  }

  void cycle(int64_t number, int stage, bool) {
    for (int c = 0; c < count_; c++)
      keys_[c] = stream_key(problem_.key(first_ + c), number, CATEGORIES);
    for (int u = 0; u < units_ && problem_.groups[weights_.units[u].group].turn >= 0; u++) {
      moving_count_ = 0;
      for (int c = 0; c < count_; c++)
        if (freedom_[int64_t(u) * count_ + c] != HELD) moving_[moving_count_++] = c;
      set_stride(weights_.units[u].padded);
      for (int band = 0; band < units_; band += BAND) add_band(weights_.units[u], band, 0);
      for (int from = 0; from < moving_count_; from += WIDTH) draw(u, stage, from);
    }
  }

  // The energies. Updates keep them current, so they are summed only at first or to `recompute`.
  const double* energies(bool recompute) {
    if (std::exchange(energies_current_, true) && !recompute) return energies_.data();
    std::fill(energies_.begin(), energies_.end(), 0);
    for (int u = 0; u < units_; u++) {
      const Unit& unit = weights_.units[u];
      for (int c = 0; c < count_; c++) {
        const int value = active_[slot(c, u)] - unit.begin;
        if (value >= unit.width) continue;
        const Weight* column = weights_.of(unit) + value;
        double sum = 0;
        for (int j = 0; j < u; j++) sum += column[int64_t(active_[slot(c, j)]) * unit.padded];
        energies_[c] -= sum * weights_.step + (biases(unit, c) ? biases(unit, c)[value] : 0);
      }
    }
    return energies_.data();
  }

  void save_best(const bool* improved) {
    for (int c = 0; c < count_; c++)
      for (int u = 0; improved[c] && u < units_; u++) best_[slot(c, u)] = active_[slot(c, u)];
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++) {
      std::fill_n(to[first_ + c], problem_.size, 0);
      for (int u = 0; u < units_; u++)
        if (const int i = (best ? best_ : active_)[slot(c, u)]; i < problem_.size)
          to[first_ + c][i] = 1;
    }
  }

 private:
  using Unit = typename PottsWeights<Weight>::Unit;
  enum Freedom : int8_t { HELD, PARTLY_FREE, FREE };
  static constexpr int BAND = PottsWeights<Weight>::ROWS_AT_ONCE;  // The units in a band.

  // Where chain `c` keeps unit `u`. The order is (bands, chains, units of the band).
  size_t slot(size_t c, size_t u) const { return (u / BAND * count_ + c) * BAND + u % BAND; }

  const float* biases(const Unit& unit, int c) const {
    const Group& group = problem_.groups[unit.group];
    return group.biases ? group.biases[first_ + c] + (unit.begin - group.first_index) : nullptr;
  }

  // Make `row_offsets_` those of rows of this length.
  void set_stride(int stride) {
    if (std::exchange(stride_, stride) == stride) return;
    row_offsets_.resize(active_.size());
    for (size_t k = 0; k < active_.size(); k++) row_offsets_[k] = active_[k] * stride;
  }

  // Add the rows of one band of units to the local fields of `unit`, for its values from `from` on.
  // The first band starts the sums.
  template <int COUNT = 32>
  void add_band(const Unit& unit, int band, int from) {
    const int64_t stride = unit.padded;
    const int length = std::min(BAND, units_ - band), chains = moving_count_;
    const Unit& last = weights_.units[band + length - 1];
    const int lines_in_band = BAND * last.width * stride * sizeof(Weight) / 64;
    for (; from + COUNT <= stride; from += COUNT) {
      const Weight* rows = weights_.of(unit) + from;
      const auto next_band = uintptr_t(rows + (last.begin + last.width) * stride);
      const uint32_t* offsets = &row_offsets_[slot(0, band)];
      float* fields = fields_.data() + from;
      for (int m = 0; m < chains; m++, fields += stride) {
        if (m < lines_in_band)
          __builtin_prefetch(reinterpret_cast<void*>(next_band + 64 * m), 0, 2);
        if (length == BAND)  // With a constant length, the loop is unrolled.
          add_rows<COUNT>(rows, offsets + moving_[m] * BAND, BAND, band == 0, fields);
        else
          add_rows<COUNT>(rows, offsets + moving_[m] * BAND, length, band == 0, fields);
      }
    }
    if constexpr (COUNT > 8) add_band<COUNT - 8>(unit, band, from);
  }

  // The same for one chain. The values fill whole vectors, and perhaps half of another.
  template <int COUNT>
  __attribute__((always_inline)) static void add_rows(const Weight* rows, const uint32_t* offsets,
                                                      int length, bool is_first, float* fields) {
    constexpr int FLOATS = std::min(WIDTH, 8), LENGTH = FLOATS * sizeof(float) / sizeof(Weight);
    constexpr int WHOLE = COUNT / LENGTH;
    using Vector = VectorOf<Weight, LENGTH>;
    using Half = VectorOf<Weight, FLOATS>;
    Vector sums[WHOLE + 1] = {};
    Half rest{};
#pragma GCC unroll 16
    for (int k = 0; k < length; k++) {
      const Weight* row = rows + offsets[k];
      for (int v = 0; v < WHOLE; v++) sums[v] += load<Vector>(row + v * LENGTH);
      if (COUNT % LENGTH) rest += load<Half>(row + WHOLE * LENGTH);
    }
#pragma GCC unroll 8
    for (int k = 0; k < COUNT; k += FLOATS) {
      const void* sum = k < WHOLE * LENGTH ? static_cast<void*>(&sums[k / LENGTH]) : &rest;
      const auto part = load_widened<FLOATS>(static_cast<const Weight*>(sum) + k % LENGTH);
      store(fields + k, is_first ? part : part + load<VectorOf<float, FLOATS>>(fields + k));
    }
  }

  // Draw unit `u` in the moving chains from number `from` on, one in each lane.
  void draw(int u, int stage, int from) {
    const Unit& unit = weights_.units[u];
    const int width = unit.width, count = std::min(WIDTH, moving_count_ - from);
    const int* chains = moving_ + from;
    float* by_value = by_value_.data();  // (values, lanes)
    transpose(&fields_[int64_t(from) * unit.padded], unit.padded, by_value, WIDTH, WIDTH,
              round_up(width, WIDTH));
    const float* shared_biases = problem_.shared_biases ? biases(unit, 0) : nullptr;
    for (int k = 0; k < width; k++) {
      const float bias = shared_biases ? shared_biases[k] : 0;
      store(by_value + k * WIDTH, load<Floats>(by_value + k * WIDTH) * weights_.step + bias);
    }
    uint32_t low[WIDTH] = {}, high[WIDTH] = {};
    float temperatures[WIDTH];
    std::fill_n(temperatures, WIDTH, 1);
    for (int lane = 0; lane < count; lane++) {
      const int c = chains[lane];
      low[lane] = keys_[c], high[lane] = keys_[c] >> 32;
      temperatures[lane] = problem_.temperature(first_ + c, stage);
      if (!problem_.shared_biases && biases(unit, c))
        for (int k = 0; k < width; k++) by_value[k * WIDTH + lane] += biases(unit, c)[k];
      if (freedom_[int64_t(u) * count_ + c] == PARTLY_FREE)
        for (int k = 0; k < width; k++)
          if (problem_.clamp[first_ + c][unit.begin + k] >= 0) by_value[k * WIDTH + lane] = -INF;
    }
    const Keys keys{load<Words>(low), load<Words>(high)};
    const Floats level = uniform(keys.words(uint32_t(problem_.position[unit.begin])) >> 1);
    const Ints winners = inverse_cdf(by_value, width, load<Floats>(temperatures), level);
    for (int lane = 0; lane < count; lane++) {
      if (winners[lane] == width) continue;  // All its local fields are NaN.
      uint16_t& active = active_[slot(chains[lane], u)];
      if (energies_current_) {
        const int value = active - unit.begin;
        const double old = value < width ? by_value[value * WIDTH + lane] : 0;
        energies_[chains[lane]] -= by_value[winners[lane] * WIDTH + lane] - old;
      }
      active = unit.begin + winners[lane];
      row_offsets_[slot(chains[lane], u)] = active * stride_;
    }
  }

  // In each lane, the first value at which the running sum of softmax(h / T) passes `level`.
  Ints inverse_cdf(const float* fields, int width, Floats temperature, Floats level) {
    running_sums_.resize(width * WIDTH);
    float* running_sums = running_sums_.data();
    Floats max_field = splat(-INF), total{};
    for (int k = 0; k < width; k++)
      max_field = maximum(load<Floats>(fields + k * WIDTH), max_field);
    const Floats beta = 1 / temperature;
    for (int k = 0; k < width; k++) {
      total += exponential((load<Floats>(fields + k * WIDTH) - max_field) * beta);
      store(running_sums + k * WIDTH, total);
    }
    Ints passed{};  // A true comparison is -1.
    for (int k = 0; k < width; k++)
      passed -= load<Floats>(running_sums + k * WIDTH) <= level * total;
    return passed;
  }

  const Problem& problem_;
  const PottsWeights<Weight>& weights_;
  const int64_t first_;
  const int count_, units_;
  // By `slot`: the index of the entry that is on, or of the row of zeros if none is.
  std::vector<uint16_t> active_, best_;
  std::vector<uint32_t> row_offsets_;  // `active_` times `stride_`.
  int stride_ = 0;
  std::vector<Freedom> freedom_;  // (units, chains)
  std::vector<uint64_t> keys_;
  std::vector<double> energies_;
  bool energies_current_ = false;
  // For the unit being updated: the chains in which it is not held, and their local fields.
  int moving_[MAX_CHAINS], moving_count_ = 0;
  Buffer<float> fields_, by_value_;
  std::vector<float> running_sums_;
};
